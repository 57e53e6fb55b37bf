"""Output, work and memory follow the input, and what waits shows."""

import json
import time
from contextlib import suppress
from functools import partial
from random import Random

import msgpack

from tests.support.baskets import baskets, batched, expected_slides
from tests.support.jobs import eventually
from tests.support.meddling import slow_slides

START_MS, HOUR_MS = 1_600_041_600_000, 3_600_000


def test_a_day_of_large_orders_in_small_stores_publishes_little(new_job):
    rng, products = Random(1), [f"{number}A" for number in range(20_000, 21_500)]
    job = new_job(input={"key": "store", "time": "at"}, mining={"min_support": 0.02})
    job.configure(batch={"size": None, "interval": "1h"}, window={"weights": [1] * 24})
    for order in range(138):
        items = rng.sample(products, rng.choice([1, 5, 12, 20, 35, 80]))
        job.send(
            [{"store": order % 10, "items": items, "at": START_MS + order * 240_000}], flush=False
        )
    job.send([{"store": 0, "items": [], "at": START_MS + 40 * HOUR_MS}] * 3)
    job.start()
    job.catch_up()
    assert any(record["truncated"] for record in job.records("frequent"))
    assert sum(len(m.value()) for out in ("frequent", "closed") for m in job.messages(out)) < 5e6


def test_one_key_of_huge_near_identical_baskets_is_cut_short_and_holds_nobody_up(new_job):
    job, rows = new_job(input={"key": "store"}, batch={"size": 1000}), baskets(1000)
    items = [f"item {number}" for number in range(1000)]
    job.send({"store": "huge", "items": items[:n] + items[n + 1 :]} for n in range(1000))
    job.send({"store": "calm", "items": row} for row in rows)
    worker = job.start()
    eventually(lambda: worker.get("/api/job")[0] == 200 and worker.metric("slides_total") == 2)
    assert job.slides()["calm"] == expected_slides([rows])
    assert {each["truncated"] for each in job.records("closed") if each["key"] == "huge"} == {True}
    assert json.loads(worker.get("/api/query?key=calm")[1])["slide"] == 1
    assert worker.peak_mb() < 800


def test_lag_counts_the_slides_that_wait_to_be_mined(new_job):
    job = new_job(batch={"size": 1})
    job.send(baskets(12_000))
    worker = job.start(prepare=partial(slow_slides, 0.01))
    eventually(lambda: worker.metric("slides_total"))
    eventually(lambda: worker.metric("consumer_lag", stage="mine") > 5000, 10)
    assert not any(job.committed(f"{job.name}.chunks", "mine").values())


def test_at_the_key_limit_new_keys_are_dead_letters_and_the_job_goes_on(new_job):
    job, rows = new_job(input={"key": "store"}, state={"partitions": 1, "max_keys": 2}), baskets(20)
    job.send({"store": store, "items": row} for row in rows for store in "xyz")
    job.start()
    job.catch_up()
    assert job.slides() == dict.fromkeys("xy", expected_slides(batched(rows)))
    assert job.set_aside() == {"too_many_keys": 20}
    assert [(each["key"], each["items"]) for each in job.records("dead-letters")] == [
        ("z", row) for row in rows
    ]


def test_counted_messages_give_the_slides_of_their_repeats(new_job):
    job, rows, counts = new_job(input={"count": "n"}), baskets(7), [4, 0, 9, -1, 2.5, 10, 3]
    job.send({"items": row, "n": count} for row, count in zip(rows, counts, strict=True))
    job.start()
    job.catch_up()
    assert job.slides() == {None: expected_slides([[rows[0]] * 4 + [rows[2]] * 9, [rows[5]] * 10])}
    assert job.set_aside() == {"bad_value": 2}


def test_an_order_whose_items_fit_no_message_is_set_aside(new_job):
    job = new_job(input={"transaction": "id", "items": "sku", "time": "at"}, batch={"size": 1})
    job.send({"id": 1, "sku": f"{line:04000}", "at": START_MS} for line in range(400))
    job.send({"id": order, "sku": "a", "at": START_MS + order * 60_000} for order in (2, 3))
    job.start()
    job.catch_up()
    assert job.slides() == {None: expected_slides([[["a"]]])}
    assert job.set_aside() == {"too_large": 1}


def test_a_landmark_window_is_full_well_within_the_charts_memory_limit(new_job):
    job = new_job(batch={"size": 50_000}, window={"weights": None, "landmark": True})
    job.configure(mining={"max_length": 1})
    rows = [msgpack.packb(Random(seed).sample(range(250), 200)) for seed in range(1000)]
    for _ in range(5):
        job.send(rows * 50)
    worker, peak_mb = job.start(), 0
    with suppress(OSError, IndexError):  # it has ended
        while True:
            peak_mb = worker.peak_mb()
            time.sleep(0.02)
    assert "max_memory_mb = 256" in worker.failure()
    assert 256 < peak_mb < 1500
