import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from random import Random

import msgpack
import pytest
from confluent_kafka import Producer, TopicPartition

from streamjobs import Subscriber
from streamjobs.config import load
from streamjobs.errors import StreamjobsError
from streamjobs.formats.results import Changes, Snapshot
from streamjobs.formats.views import Gap
from streamjobs.kafka.subscriber import CaughtUp
from tests.support.brute_force import as_dict
from tests.support.records import closed_topic, counts_of
from tests.support.stores import STORES, Stores

SLIDES = [{("a",): n, (f"item {n}",): 1} for n in range(1, 9)]
HOUR_MS = 3_600_000
PATIENCE_S = 60


@pytest.fixture
def topic(new_topic):
    return new_topic(".closed", partitions=2)


@pytest.fixture
def publish(bootstrap, topic):
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": topic})
    producer.init_transactions(PATIENCE_S)

    def in_one_transaction(records, hours_ago=0, abort=False):
        at_ms = int(time.time() * 1000) - hours_ago * HOUR_MS
        producer.begin_transaction()
        for each in records:
            producer.produce(topic, msgpack.packb(each), partition=0, timestamp=at_ms)
        producer.flush()
        (producer.abort_transaction if abort else producer.commit_transaction)(PATIENCE_S)
        # A commit returns before readers can see it. One more transaction waits until they can.
        producer.begin_transaction()
        producer.produce(topic, msgpack.packb({"version": 1, "type": "unknown"}), partition=1)
        producer.commit_transaction(PATIENCE_S)

    return in_one_transaction


@pytest.fixture
def subscribe(bootstrap, job_name):
    return lambda **options: Subscriber(job_name, {"bootstrap.servers": bootstrap}, **options)


def of_slides(first, last, **options):
    return [each for each in closed_topic(SLIDES, **options) if first <= each["slide"] <= last]


def test_it_catches_up_in_silence_then_follows_what_is_committed(publish, subscribe):
    publish(of_slides(1, 3))
    with subscribe() as subscriber:
        assert subscriber.poll(PATIENCE_S) == CaughtUp()
        assert counts_of(subscriber.closed[None]) == SLIDES[2]
        assert subscriber.poll(0) is None
        publish(of_slides(7, 7), abort=True)
        publish(of_slides(4, 5))
        for slide in (4, 5):
            assert subscriber.poll(PATIENCE_S).slide == slide
            assert counts_of(subscriber.closed[None]) == SLIDES[slide - 1]


def test_it_joins_after_the_early_slides_have_left_retention(admin, topic, publish, subscribe):
    publish(of_slides(1, 8, snapshot_every=5))
    for deletion in admin.delete_records([TopicPartition(topic, 0, 7)]).values():
        deletion.result()
    with subscribe(history=True) as subscriber:
        events = list(iter(subscriber.poll, CaughtUp()))
        assert [type(event) for event in events] == [Gap, Snapshot, Changes, Changes, Changes]
        assert counts_of(subscriber.closed[None]) == SLIDES[7]


def test_it_reads_no_further_back_than_the_snapshots_require(publish, subscribe):
    publish([{"version": 99, "type": "closed"}], hours_ago=9)  # would be refused if read
    publish(of_slides(1, 8, snapshot_every=5))
    with subscribe() as subscriber:
        assert subscriber.poll(PATIENCE_S) == CaughtUp()
        assert counts_of(subscriber.closed[None]) == SLIDES[7]


def test_it_looks_further_back_for_a_key_with_no_recent_snapshot(publish, subscribe):
    publish(of_slides(1, 4), hours_ago=9)
    publish(of_slides(5, 8))
    with subscribe() as subscriber:
        assert subscriber.poll(PATIENCE_S) == CaughtUp()
        assert counts_of(subscriber.closed[None]) == SLIDES[7]


def test_a_key_with_no_snapshot_at_all_is_a_gap(publish, subscribe):
    publish(of_slides(5, 8))
    with subscribe() as subscriber:
        assert [subscriber.poll(PATIENCE_S) for _ in range(2)] == [CaughtUp(), Gap(None, 0, 5)]
        assert not subscriber.closed


def test_async_iteration_loses_nothing_to_a_cancellation(publish, subscribe):
    async def follow():
        async with subscribe() as subscriber:
            assert await anext(aiter(subscriber)) == CaughtUp()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(aiter(subscriber)), 0.01)
            publish(of_slides(1, 8))
            seen = []
            async for event in subscriber:
                seen.append(counts_of(subscriber.closed[event.key]))
                if event.slide == 8:
                    subscriber.close()
            return seen

    assert asyncio.run(follow()) == SLIDES


def test_a_missing_topic_is_named(subscribe, job_name):
    with subscribe() as subscriber, pytest.raises(StreamjobsError, match=f"{job_name}.closed"):
        subscriber.poll(0)


def test_joining_at_random_moments_through_kills_it_always_holds_the_workers_sets(new_job):
    job = new_job(
        input={"key": "store"},
        mining={"min_support": 0.05},
        output={"snapshot_interval": "1s", "max_record_bytes": 1000},
    )
    stores, random, worker = Stores(job, items="abcdefg"), Random(3), job.start()
    expected = cache(lambda store, slide: stores.expected(store, "closed", slide, min_support=0.05))

    def follow(subscriber):
        """Checks every view after every event, and returns the slides that they reached."""
        for event in subscriber:
            assert not isinstance(event, Gap)
            for store, view in subscriber.closed.items():
                assert as_dict(view.itemsets.values()) == expected(store, view.slide)
            slides = {store: view.slide for store, view in subscriber.closed.items()}
            if slides == dict.fromkeys(STORES, 40):
                return slides
        return None

    stores.send(slides=4)
    job.catch_up()
    with ThreadPoolExecutor(12) as pool, ExitStack() as subscribers:
        followers = []
        for round in range(12):
            stores.send(slides=3)
            time.sleep(random.uniform(0, 0.4))
            subscriber = subscribers.enter_context(Subscriber.of(load(job.path)))
            followers.append(pool.submit(follow, subscriber))
            if round in (3, 9):
                worker.kill()
                worker = job.start()
            elif round == 6:
                job.catch_up()
        assert all(follower.result(2 * PATIENCE_S) for follower in followers)
