"""Watermarks across real partitions."""

import time

from tests.support.baskets import baskets, batched, expected_slides
from tests.support.jobs import eventually

START_MS = 1_600_000_000_000
TIMED = {"input": {"time": "at"}, "batch": {"size": None, "interval": "1s"}}


def timed_job(new_job, partitions, **time_table):
    job = new_job(partitions, time=time_table)
    job.configure(**TIMED)
    return job


def stamped(rows, start_ms=START_MS):
    """Ten to the second."""
    return [{"items": row, "at": start_ms + 100 * serial} for serial, row in enumerate(rows)]


def test_late_and_far_future_records_are_dead_lettered_and_move_no_time(new_job):
    job, rows = timed_job(new_job, 1, grace="0s", idle="1h"), baskets(31)
    messages = stamped(rows)
    next_year_ms = int(time.time() + 365 * 86_400) * 1000
    untimely = [{"items": ["x"], "at": START_MS}, {"items": ["x"], "at": next_year_ms}]
    job.send([b"\xc1", *messages[:15], *untimely, *messages[15:]])
    job.start()
    job.catch_up()
    headers = [dict(message.headers()) for message in job.messages("dead-letters")]
    reasons = {
        int(h["__connect.errors.offset"]): h["__connect.errors.exception.class.name"]
        for h in headers
    }
    assert reasons == {0: b"undecodable", 16: b"late", 17: b"future"}
    assert job.slides() == {None: expected_slides(batched(rows))}


def test_neither_an_unused_partition_nor_a_quiet_topic_holds_a_batch_open(new_job):
    job, rows = timed_job(new_job, 3, grace="0s", idle="500ms"), baskets(20)
    job.send(stamped(rows))
    worker = job.start()
    eventually(lambda: worker.metric("slides_total") >= 5)
    assert job.slides() == {None: expected_slides([*batched(rows), [], [], []])}


def test_a_partition_far_ahead_waits_for_the_others_and_nothing_is_late(new_job):
    job, rows = timed_job(new_job, 2, grace="0s", idle="1h", max_ahead=20), baskets(202)
    messages = stamped(rows)
    job.send(messages[0:100:2], partition=0)
    worker = job.start()
    eventually(lambda: worker.metric("paused_partitions") == 1)
    job.send(messages[100::2], partition=0)
    eventually(lambda: worker.metric("consumer_lag", stage="ingest") == 51)
    job.send(messages[1::2], partition=1)
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}
    assert not job.messages("dead-letters")


def test_an_order_is_assembled_across_partitions_and_a_killed_worker(new_job):
    job = new_job(
        2,
        input={"time": "at", "transaction": "order", "items": "sku"},
        batch={"size": 1},
        orders={"gap": "10s"},
        time={"idle": "1h"},
    )
    job.send([{"order": 1, "sku": "a", "at": START_MS}], partition=0)
    worker = job.start()
    job.catch_up()
    worker.kill()
    job.send([{"order": 1, "sku": "b", "at": START_MS + 1000}], partition=1)
    for partition in (0, 1):
        job.send([{"order": 2, "sku": "c", "at": START_MS + 60_000}], partition)
    job.start()
    job.catch_up()
    assert job.slides() == {None: expected_slides([[["a", "b"]]])}
