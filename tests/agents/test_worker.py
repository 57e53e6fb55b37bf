"""One worker on Apache Kafka, as an operator sees it."""

import json
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import msgpack
from confluent_kafka import Producer

from benchmarks import datasets
from benchmarks.peer import PeerWindow
from streamjobs.agents.mine import stored_window
from streamjobs.config import load
from tests.support.baskets import baskets, batched, expected_slides
from tests.support.brute_force import as_dict
from tests.support.jobs import eventually
from tests.support.manual import DOCS
from tests.support.meddling import (
    fail_commits_while,
    hang_in_mine,
    hang_the_first_commit,
    limit_descriptors,
    purge_often,
    slow_slides,
)
from tests.support.needs import needs_data


def test_slides_equal_brute_force_across_a_restart_in_mid_batch_with_used_chunks_deleted(new_job):
    job, rows = new_job(), baskets(80)
    for part in (rows[:35], rows[35:]):
        job.send({"items": row} for row in part)
        worker = job.start(prepare=purge_often)
        job.catch_up()
        eventually(lambda: not job.messages("chunks"))
        worker.stop()
    assert job.slides() == {None: expected_slides(batched(rows))}
    events = [json.loads(line)["event"] for line in worker.log.splitlines()]
    assert (events[0], events[-1]) == ("started", "stopped")


def test_metrics_count_what_was_committed_and_are_as_documented(new_job):
    job, rows = new_job(), baskets(40)
    job.send([*rows, b"\xc1"])
    worker = job.start()
    job.catch_up()
    eventually(lambda: worker.metric("slides_total") == 4 and worker.metric("messages_total") == 41)
    last = expected_slides(batched(rows))[-1]
    assert worker.metric("transactions_total") == 40
    assert worker.metric("dead_letters_total", reason="undecodable") == 1
    assert worker.metric("batches_total", trigger="size") == 4
    assert worker.metric("window_transactions") == 30
    assert worker.metric("itemsets", output="frequent") == len(last["frequent"])
    changes = partial(worker.metric, "closed_changes_total")
    assert changes(kind="added") - changes(kind="removed") == len(last["closed"])
    assert worker.get("/healthz")[0] == worker.get("/readyz")[0] == 200

    manual = (DOCS / "operations.md").read_text()
    documented = re.findall(r"^\| `(streamjobs_\w+)` \| (\w+) \|.*\| (.*) \|$", manual, re.M)
    page = worker.get("/metrics")[1]
    served = re.findall(r"# HELP (streamjobs_\w+) (.*)\n# TYPE \w+ (\w+)", page)
    assert sorted(documented) == sorted((name, kind, text) for name, text, kind in served)


def test_a_dead_letter_keeps_its_message_and_gains_connect_headers(new_job):
    job, large = new_job(), b"\xc1" * 990_000
    job.send([{"no items": 1}], key=b"k", headers=[("trace", b"7"), ("empty", None)])
    job.send([large, *baskets(10)])
    job.start()
    job.catch_up()
    letters = {message.value(): message for message in job.messages("dead-letters")}
    letter = letters[msgpack.packb({"no items": 1})]
    headers = dict(letter.headers())
    assert large in letters and letter.key() == b"k"
    assert letter.headers()[:2] == [("trace", b"7"), ("empty", None)]
    assert headers["__connect.errors.topic"] == job.input.encode()
    assert headers["__connect.errors.offset"] == b"0"
    assert b"items" in headers["__connect.errors.exception.message"]
    assert len(job.slides()[None]) == 1


def test_aborted_input_is_never_counted(new_job, bootstrap):
    job, rows = new_job(), baskets(20)
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": job.name})
    producer.init_transactions()
    for part, end in (
        (rows[:10], producer.commit_transaction),
        ([["x"]] * 10, producer.abort_transaction),
        (rows[10:], producer.commit_transaction),
    ):
        producer.begin_transaction()
        for row in part:
            producer.produce(job.input, msgpack.packb(row))
        producer.flush()
        end()
    job.start()
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}


def test_a_registry_outage_pauses_and_dead_letters_nothing(new_job, registry):
    job = new_job(
        input={"format": "avro", "items": "lines[].sku", "registry": {"url": registry.url}}
    )
    rows, encode = baskets(20), registry.orders("avro", job.input, coupons=False)
    job.send([encode({"lines": [{"sku": item} for item in row]}) for row in rows])
    registry.failure = 503
    worker = job.start()
    eventually(lambda: worker.metric("paused_partitions") == 1 and worker.metric("consumer_lag"))
    registry.failure = None
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}
    assert not job.messages("dead-letters")


def test_a_quiet_key_gets_snapshots_and_any_worker_can_read_its_window(new_job):
    job, rows = new_job(input={"key": "store"}, output={"snapshot_interval": "200ms"}), baskets(25)
    job.send({"store": "north", "items": row} for row in rows)
    worker = job.start()
    job.catch_up()
    eventually(lambda: worker.metric("snapshots_total") >= 3)
    assert sum(record["type"] == "snapshot" for record in job.records("closed")) >= 3
    miner, slide = stored_window(load(job.path), job.admin, "north")
    assert (slide, as_dict(miner.closed)) == (2, job.slides()["north"][-1]["closed"])
    assert stored_window(load(job.path), job.admin, "south") is None


def test_ten_thousand_keys_work_in_one_worker(new_job):
    job = new_job(partitions=2, input={"key": "store"}, batch={"size": 2})
    for partition in (0, 1):
        job.send(({"store": key, "items": ["a", key]} for key in range(10_000)), partition)
    job.start()
    job.catch_up()
    slides = job.slides()
    assert len(slides) == 10_000
    assert all(slide["closed"] == {(key, "a"): (2, 6)} for key, [slide] in slides.items())


def test_a_slide_may_outlast_the_session_and_transaction_timeouts(new_job):
    job, rows = new_job(kafka={"transaction.timeout.ms": 3000}), baskets(10)
    job.send(rows)
    worker = job.start(prepare=partial(slow_slides, 7))
    eventually(lambda: worker.is_ready() and worker.metric("consumer_lag", stage="mine"))
    while not worker.metric("slides_total"):
        assert worker.is_ready() and worker.get("/healthz")[0] == 200
        time.sleep(0.5)
    assert job.slides() == {None: expected_slides(batched(rows))}
    assert "released" not in worker.log


def test_a_long_slide_holds_up_neither_queries_nor_a_stop(new_job):
    job, rows = new_job(kafka={"session.timeout.ms": 300_000}), baskets(20)
    job.send(rows[:10])
    worker = job.start()
    job.catch_up()
    worker.stop()
    worker = job.start(prepare=partial(hang_in_mine, hanging := job.folder / "hanging"))
    job.send(rows[10:])
    eventually(hanging.exists)
    assert worker.get("/api/job")[0] == 200
    assert json.loads(worker.get("/api/query")[1])["slide"] == 1
    worker.stop()
    assert "giving up" in worker.log
    job.start()
    job.catch_up()  # long before the session's end, so it has left its groups
    assert job.slides() == {None: expected_slides(batched(rows))}


def test_256_input_partitions_take_few_descriptors_and_no_commits_when_idle(new_job):
    job = new_job(partitions=256, input={"key": "store"}, batch={"size": 1})
    for partition in range(256):
        job.send([{"store": partition, "items": ["a"]}], partition, flush=partition == 255)
    worker = job.start(prepare=partial(limit_descriptors, 400))
    job.catch_up()
    eventually(lambda: worker.is_ready() and worker.metric("slides_total") == 256)
    commits = worker.metric("commit_seconds_count", stage="ingest")
    time.sleep(1.5)
    assert worker.metric("commit_seconds_count", stage="ingest") == commits < 64
    assert not worker.metric("recoveries_total")
    worker.stop()
    assert len(job.slides()) == 256


def test_a_worker_that_cannot_commit_is_not_ready_and_says_why(new_job):
    job, rows = new_job(), baskets(10)
    job.send(rows)
    (outage := job.folder / "outage").touch()
    worker = job.start(prepare=partial(fail_commits_while, outage))
    eventually(lambda: worker.metric("recoveries_total") >= 3)
    status, reason = worker.get("/readyz")
    assert status == 503 and f"cannot commit {job.input}-0" in reason
    assert worker.metric("consumer_lag", stage="ingest") == 10
    assert worker.log.count("will try again") < worker.metric("recoveries_total")
    outage.unlink()
    job.catch_up()
    eventually(worker.is_ready)
    assert job.slides() == {None: expected_slides(batched(rows))}


def test_health_fails_when_an_agent_hangs(new_job):
    job = new_job(kafka={"max.poll.interval.ms": 6000})
    job.send(baskets(10))
    worker = job.start(prepare=partial(slow_slides, 1000))
    eventually(lambda: worker.get("/healthz")[0] == 503)


def test_a_window_larger_than_a_message_is_restored_and_takes_new_settings(new_job):
    job = new_job(batch={"size": 600}, mining={"min_count": 2})
    rows = baskets(1800)
    bulky = [[*row, f"{serial:04000}"] for serial, row in enumerate(rows)]
    job.send(bulky[:1500])
    worker = job.start()
    job.catch_up()
    worker.stop()
    job.configure(window={"weights": [5, 1]})
    job.send(bulky[1500:])
    worker = job.start()
    job.catch_up()
    worker.stop()
    batches = batched(rows, 600)
    assert job.slides()[None] == expected_slides(batches)[:2] + expected_slides(batches, [5, 1])[1:]
    job.configure(input={"key": "store"})
    assert "input.key" in job.start().failure()


@needs_data
def test_retail_through_produce_run_and_watch_equals_pyfim_despite_a_kill(new_job):
    weights = list(range(10, 0, -1))
    job = new_job(batch={"size": 1000}, window={"weights": weights}, mining={"min_support": 0.002})
    command, data = [sys.executable, "-m", "streamjobs"], datasets.FOLDER
    worker = job.start()
    produce = ["produce", job.path, Path(data, "retail.dat.gz"), "--rate", "30000"]
    with subprocess.Popen([*command, *produce]) as producing:
        eventually(lambda: worker.metric("slides_total") >= 30)
        worker.kill()
    assert producing.returncode == 0
    job.start()
    job.catch_up()

    watch = ["watch", job.path, "--output", "jsonl", "--once"]
    lines = subprocess.run([*command, *watch], capture_output=True, check=True).stdout.splitlines()
    watched = [record for record in map(json.loads, lines) if record["type"] == "frequent"]
    assert watched == job.records("frequent")
    batches, slides = batched(datasets.baskets("retail"), 1000), job.slides()[None]
    assert len(slides) == len(batches) == 88
    for number, slide in enumerate(slides, 1):
        peer = PeerWindow(batches[:number], weights, 0.002)
        for output, sets in slide.items():
            assert {items: support for items, (_, support) in sets.items()} == peer.supports(output)


def test_a_commit_that_never_answers_is_given_up_and_done_again(new_job):
    job, rows = new_job(), baskets(20)
    job.send(rows)
    worker = job.start(prepare=hang_the_first_commit)
    job.catch_up()
    assert worker.metric("recoveries_total") == 1
    assert job.slides() == {None: expected_slides(batched(rows))}


def test_a_spare_worker_takes_a_global_window_over_and_only_what_moves_is_restored(new_job):
    job, rows = new_job(), baskets(40)
    job.send(rows[:25])
    first = job.start()
    job.catch_up()
    second = job.start()
    eventually(lambda: second.metric("partitions", stage="mine") == 2)
    assert first.metric("restore_seconds_count", stage="mine") == 4
    (owner,) = [worker for worker in (first, second) if worker.metric("windows")]
    owner.stop()
    job.send(rows[25:])
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}
