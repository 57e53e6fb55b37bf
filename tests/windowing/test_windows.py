import pytest

from streamjobs.errors import InputError, LimitError, SettingsError
from streamjobs.windowing.chunks import partition_of, route
from streamjobs.windowing.windows import Windows
from tests.support.windowing import Event, Worker, chunk, events_of, job, sizes

KEYED = {"key": "store"}


def baskets(*items, key=None):
    return chunk(*(Event(each, key=key) for each in items))


def test_an_order_spans_partitions_and_a_restart():
    worker = Worker(job(input={"transaction": "id"}, batch={"size": 1}, orders={"gap": "8ms"}))
    worker.feed(chunk(Event("a", 1, order="7"), watermark=4, sources=2))
    worker.feed(chunk(watermark=4, source="b", sources=2))
    worker.restart()
    worker.feed(chunk(Event("b", 5, order="7"), watermark=20, source="b", sources=2))
    frequent, _ = worker.feed(chunk(watermark=20, sources=2))
    assert set(frequent["itemsets"]) == {"a", "b", "ab"}
    assert frequent["window"]["end"] == 5


def test_a_quiet_key_ages_out_is_dropped_and_carries_on_numbering():
    worker = Worker(job(input=KEYED, batch={"interval": "10ms"}))
    worker.feed(chunk(Event("ab", 3, "x"), watermark=10))
    worker.commit()
    records = worker.feed(chunk(watermark=10**12))
    assert sizes(records) == [1, 0]
    assert records[-1]["removed"] == {"ab": (1, 1)}
    worker.restart()
    assert len(worker.windows) == 0
    assert not any(name.startswith((b"key/", b"held/")) for name in worker.stored)
    frequent, _ = worker.feed(chunk(Event("c", 10**12, "x"), watermark=10**12 + 10))
    assert frequent["slide"] == 4


def test_key_idle_publishes_the_open_batch_and_then_the_removals():
    worker = Worker(job(input=KEYED, state={"key_idle": "1s"}))
    assert not worker.feed(chunk(Event("a", 0, "x"), watermark=999))
    assert sizes(worker.feed(chunk(watermark=1000))) == [1, 0]
    assert len(worker.windows) == 0


def test_key_idle_reaches_keys_that_fell_quiet_before_it_was_set():
    worker = Worker(job(input=KEYED))
    worker.feed(baskets("a", "a", key="x"))
    worker.restart(job(input=KEYED, state={"key_idle": "1s"}))
    assert sizes(worker.feed(chunk(watermark=1000))) == [0]


def test_one_key_too_many_stops_the_job_until_the_limit_is_raised():
    worker = Worker(job(input=KEYED, state={"max_keys": 2}))
    worker.feed(baskets("a", key="x"), baskets("a", key="y"))
    worker.commit()
    more = baskets("a", key="x"), baskets("a", "a", key="z")
    with pytest.raises(LimitError, match=r"'z'.*state\.max_keys = 2"):
        worker.feed(*more)
    raised = Windows(job(input=KEYED, state={"max_keys": 3}), worker.stored)
    raised.feed(more)
    assert [keyed.key for keyed in raised.slides()] == ["x", "z"]


def test_ten_thousand_keys_are_restored_and_only_the_active_ones_are_written():
    worker = Worker(job(input=KEYED, mining={"min_support": 1, "emit": ["frequent"]}))
    worker.feed(chunk(*(Event("a", key=str(key % 10_000)) for key in range(11_000))))
    worker.restart()
    assert len(worker.windows) == 10_000
    assert len(worker.windows.keys()) == 1000
    assert sizes(worker.feed(baskets("a", key="9999"))) == [2]
    assert len(worker.commit()) == 1


def test_a_slide_of_a_long_window_writes_little_and_state_stays_bounded():
    worker = Worker(job(batch={"size": 1}, window={"batches": 500}))
    worker.commit()
    for _ in range(1500):
        worker.feed(baskets("ab"))
        assert sum(len(value or b"") for value in worker.commit().values()) < 1200
    assert len(worker.stored) < 12


def test_an_open_interval_is_not_stored_as_an_entry_for_each_chunk():
    worker = Worker(job(batch={"interval": "1d"}))
    for time in range(300):
        worker.feed(chunk(Event("ab", time), watermark=0))
        worker.commit()
    assert len(worker.stored) < 10


def test_a_segment_is_kept_for_an_empty_batch_after_its_rows_have_expired():
    worker = Worker(job(batch={"interval": "10ms"}, window={"batches": 3}))
    worker.feed(chunk(*[Event("a", 0)] * 200, watermark=20))
    worker.commit()
    worker.feed(chunk(Event("b", 25), watermark=40))
    worker.restart()
    assert worker.windows.miner(None).batch_sizes.tolist() == [0, 1, 0]


def test_a_checkpoint_with_nothing_new_is_empty():
    worker = Worker(job(batch={"interval": "10ms"}))
    worker.feed(chunk(Event("a", 1), Event("a", 30), watermark=10))
    worker.restart()
    assert not worker.feed()
    assert worker.commit() == {}


def test_new_settings_apply_to_the_stored_window_with_changes_against_the_last_slide():
    worker = Worker(job(input=KEYED, window={"batches": 3}, mining={"min_support": 0.1}))
    worker.feed(baskets("a", "b", "a", "c", "a", "c", key="x"))
    worker.restart(job(input=KEYED, window={"batches": 5}))  # x stays quiet under this one
    worker.feed(baskets("a", "a", key="y"))
    worker.restart(job(input=KEYED, window={"weights": [2, 1]}, batch={"size": 1}))
    _, changes = worker.feed(baskets("a", key="x"))
    assert (changes["slide"], changes["window"]["transactions"]) == (4, 3)
    assert changes["updated"] == {"a": (2, 3)}
    assert changes["removed"] == {"b": (1, 1), "c": (2, 2)}
    worker.restart()
    worker.commit()
    assert sum(name.startswith(b"settings/") for name in worker.stored) == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"input": {"topics": ["t"], "key": "store"}}, "input.key was not set and is now store"),
        ({"input": {"topics": ["t"], "transaction": "id"}}, "input.transaction"),
        ({"input": {"topics": ["u"]}}, "input.topics no longer has t"),
        ({"batch": {"interval": "2s"}}, "batch.interval was 1000ms and is now 2000ms"),
        ({"batch": {"interval": "1s", "size": 5}}, "batch.size"),
        ({"state": {"partitions": 8}}, "state.partitions was 4"),
    ],
)
def test_a_change_that_cannot_apply_is_refused_by_name(change, named):
    tables = {"input": {"topics": ["t"]}, "batch": {"interval": "1s"}}
    worker = Worker(job(**tables))
    with pytest.raises(SettingsError, match=named):
        worker.restart(job(**tables | change))


def test_state_that_is_from_another_release_damaged_or_incomplete_is_refused():
    worker = Worker(job())
    for _ in range(2):
        worker.feed(baskets("a", "b"))
        worker.restart()
    first = min(name for name in worker.stored if name.startswith(b"key/"))
    for value, complaint in [(b"\x02", "format version 1"), (b"\x01\x90", "damaged")]:
        with pytest.raises(InputError, match=complaint):
            Windows(job(), worker.stored | {first: value})
    del worker.stored[first]
    with pytest.raises(InputError, match="incomplete"):
        Windows(job(), worker.stored)


def test_a_full_landmark_window_stops_with_nothing_lost():
    worker = Worker(job(batch={"size": 40_000}, window={"landmark": True, "max_memory_mb": 1}))
    with pytest.raises(LimitError, match="max_memory_mb"):
        worker.feed(baskets(*["abc"] * 200_000))
    worker.restart(job(batch={"size": 40_000}, window={"landmark": True}))
    last = worker.publish()[-1]
    assert (last["slide"], last["window"]["transactions"]) == (5, 200_000)


def test_every_key_gets_a_snapshot_in_each_interval_even_when_quiet_or_dropped():
    config = job(input=KEYED, batch={"interval": "10ms"}, output={"snapshot_interval": "1m"})
    worker = Worker(config)
    worker.feed(chunk(Event("a", 0, "gone"), Event("bc", 25, "quiet"), watermark=30))
    first = worker.snapshots(now_ms=1000)
    found = {each["key"]: (each["type"], each["slide"], each["itemsets"]) for each in first}
    assert found == {"gone": ("snapshot", 3, {}), "quiet": ("snapshot", 1, {"bc": (1, 1)})}
    assert worker.snapshots(now_ms=60_999) == []
    assert worker.snapshots(now_ms=61_000) == first
    worker.restart()
    assert worker.snapshots(now_ms=61_001) == first


def test_closed_sets_that_are_switched_on_later_start_with_a_snapshot():
    worker = Worker(job(mining={"min_support": 1, "emit": ["frequent"]}))
    worker.feed(baskets("a", "a"))
    assert worker.snapshots(now_ms=0) == []
    worker.restart(job())
    assert worker.snapshots(now_ms=0) == []
    worker.feed(baskets("a", "a"))
    assert [each["itemsets"] for each in worker.snapshots(now_ms=1)] == [{"a": (4, 4)}]


def test_a_key_always_goes_to_the_same_partition_and_keeps_its_order():
    routed = route(events_of([Event("a", time, f"store {time % 9}") for time in range(90)]), 4)
    assert sum(map(len, routed.values())) == 90
    for partition, events in routed.items():
        assert {partition_of(key, 4) for key in events.keys} == {partition}
        assert events.keys == [f"store {time % 9}" for time in sorted(events.times_ms)]
    assert partition_of("123456789", 1000) == 0xCBF43926 % 1000  # the check value of CRC-32
