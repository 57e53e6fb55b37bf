"""A restart with another config: refused without a trace, or in effect at once."""

import json

from tests.support.baskets import baskets, batched, expected_slides
from tests.support.commands import invoke
from tests.support.jobs import eventually


def orders(rows, first=0):
    """One line for each, a minute apart."""
    return [
        {"items": row, "store": "north", "till": "7", "id": n, "at": 1_600_000_000 + 60 * n}
        for n, row in enumerate(rows, first)
    ]


def ends(job):
    return [job.ends(f"{job.name}.{suffix}") for suffix in ("chunks", "state", "closed")]


def test_a_refused_start_leaves_no_trace_and_check_foresees_it(new_job):
    settings, rows = {"key": "store", "transaction": "id", "time": "at"}, baskets(42)
    job = new_job(input=settings)
    job.send(orders(rows[:22]))
    worker = job.start()
    job.catch_up()
    worker.stop()
    job.send(orders(rows[22:], 22))
    before = ends(job)

    for name, value in [("key", "till"), ("transaction", None)]:
        job.configure(input=settings | {name: value})
        checked, cause = invoke("check", job.path), f"input.{name} was"
        assert checked.exit_code == 1 and cause in checked.output
        assert cause in job.start().failure()
        assert ends(job) == before

    job.configure(input=settings)
    job.start()
    job.catch_up()
    assert job.slides() == {"north": expected_slides(batched(rows))}


def test_a_refused_worker_leaves_a_running_one_alone_even_before_any_message(new_job):
    job, rows = new_job(2, input={"key": "store"}), baskets(20)
    healthy = job.start()
    eventually(lambda: healthy.metric("commit_seconds_count", stage="ingest"))
    rebalances = healthy.metric("rebalances_total", stage="ingest")
    for part in (rows[:10], rows[10:]):
        assert "input.key was store" in job.start({"STREAMJOBS_INPUT__KEY": "till"}).failure()
        job.send(orders(part))
        job.catch_up()
    assert healthy.metric("rebalances_total", stage="ingest") == rebalances
    assert job.slides() == {"north": expected_slides(batched(rows))}


def test_a_job_that_has_read_nothing_takes_any_settings(new_job):
    job, rows = new_job(input={"key": "stroe"}), baskets(10)
    worker = job.start()
    eventually(lambda: worker.metric("commit_seconds_count", stage="ingest"))
    worker.stop()
    job.configure(input={"key": "store"})
    job.send(orders(rows))
    job.start()
    job.catch_up()
    assert job.slides() == {"north": expected_slides(batched(rows))}


def test_an_excluded_item_leaves_the_queries_and_the_outputs_without_a_new_batch(new_job):
    job, rows = new_job(), baskets(20)
    job.send(rows)
    worker = job.start()
    job.catch_up()
    worker.stop()
    job.configure(mining={"exclude": ["a"]})
    worker = job.start()
    eventually(worker.is_ready)
    expected = expected_slides(batched(rows), exclude=["a"])[-1]
    found = json.loads(worker.get("/api/query")[1])["itemsets"]
    assert {tuple(each["items"]) for each in found} == expected["frequent"].keys()
    eventually(lambda: worker.metric("batches_total", trigger="settings"))
    assert job.slides()[None] == [*expected_slides(batched(rows)), expected]
