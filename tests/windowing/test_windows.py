import weakref
from dataclasses import replace

import pytest

from streamjobs import Miner
from streamjobs.config import DAY
from streamjobs.errors import InputError, LimitError, SettingsError
from streamjobs.state.settings import FixedSettings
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
    assert sizes(records) == [0]
    assert records[-1]["removed"] == {"ab": (1, 1)}
    worker.restart()
    assert len(worker.windows) == 0
    frequent, changes = worker.feed(chunk(Event("c", 10**12, "x"), watermark=10**12 + 10))
    assert (frequent["slide"], changes["from_empty"]) == (3, True)


def test_a_key_that_has_been_empty_for_the_retention_is_forgotten():
    worker = Worker(job(input=KEYED, batch={"interval": "10ms"}))
    for day in range(30):
        worker.windows.tick(day * DAY)
        events = [
            Event("a", 100 * day, key) for key in (f"only {day}", f"weekly {day % 7}", "daily")
        ]
        worker.feed(chunk(*events, watermark=100 * day + 100))
        worker.restart()
    assert sum(name.startswith(b"key/") for name in worker.stored) == 7 + 7 + 1
    assert [each["slide"] for each in worker.records["weekly 0"][::2]] == [1, 2] * 5
    assert worker.records["daily"][-1]["slide"] == 60


def test_a_key_does_not_hold_on_to_the_sets_that_its_last_slide_removed():
    windows = Windows(job(input=KEYED, batch={"size": 2}, window={"batches": 1}))
    windows.feed([baskets("ab", "ab", "cd", "cd", key="x")])
    removed = [keyed.slide.changes.removed for keyed in windows.slides()][-1]
    assert len(removed) == 1
    held, removed = weakref.ref(removed), None
    assert held() is None


def test_key_idle_publishes_the_open_batch_and_then_the_removals():
    worker = Worker(job(input=KEYED, state={"key_idle": "1s"}))
    assert not worker.feed(chunk(Event("a", 0, "x"), watermark=999))
    assert sizes(worker.feed(chunk(watermark=1000))) == [1, 0]
    assert len(worker.windows) == 0


def test_key_idle_reaches_keys_that_fell_quiet_before_it_was_set():
    worker = Worker(job(input=KEYED))
    worker.feed(baskets("a", "a", key="x"))
    worker.restart(job(input=KEYED, state={"key_idle": "1s"}))
    assert not worker.feed(chunk(watermark=999))
    assert sizes(worker.feed(chunk(watermark=1000))) == [0]


def test_at_the_key_limit_new_keys_are_set_aside_until_key_idle_makes_room():
    worker = Worker(job(input=KEYED, state={"max_keys": 2}))
    worker.feed(baskets("a", key="x"), baskets("a", key="y"))
    assert [
        each["key"] for each in worker.feed(baskets("a", "b", key="z"), baskets("a", key="x"))
    ] == ["x"] * 2
    assert [(reason, event.key) for reason, event in worker.refused] == [("too_many_keys", "z")] * 2
    worker.restart(job(input=KEYED, state={"max_keys": 2, "key_idle": "1s"}))
    worker.feed(chunk(Event("a", 5000, "z"), Event("a", 5000, "z"), watermark=5000))
    assert (len(worker.refused), len(worker.windows), sizes(worker.records["z"])) == (2, 1, [2])


def test_a_restore_mines_nothing_and_one_key_is_read_or_written_alone(monkeypatch):
    worker = Worker(job(input=KEYED, mining={"min_support": 1, "emit": ["frequent"]}))
    worker.feed(chunk(*(Event("a", key=str(key % 10_000)) for key in range(11_000))))
    worker.commit()
    assert sum(map(len, worker.stored.values())) < 10_000 * 150
    with monkeypatch.context() as patched:
        patched.delattr(Miner, "of")
        worker.restart()
        assert not worker.publish() and not worker.snapshots(now_ms=1) and not worker.commit()
    assert (len(worker.windows), worker.windows.census.windows) == (10_000, 1000)
    alone = {
        name: v
        for name, v in worker.stored.items()
        if not name.startswith(b"key/") or name == b"key/7/0"
    }
    miner, slide = Windows(worker.config, alone).window("7")
    assert (miner.window.transactions, slide) == (2, 1)
    assert sizes(worker.feed(baskets("a", key="9999"))) == [2]
    assert list(worker.commit()) == [b"key/9999/0"]


def test_keys_take_turns_and_the_backlog_counts_what_waits():
    worker = Worker(job(input=KEYED))
    worker.feed(baskets(*"a" * 5000, key="busy"), baskets("a", "a", key="calm"), max_steps=0)
    assert [each["key"] for each in worker.publish(max_steps=2)[::2]][:2] == ["busy", "calm"]
    assert worker.windows.backlog == 2499


def test_a_chunk_that_was_made_with_other_settings_is_set_aside():
    worker, other = Worker(job()), FixedSettings.of(job(input=KEYED)).fingerprint
    assert not worker.feed(replace(baskets("a", "a", key="x"), fingerprint=other))
    assert [reason for reason, _ in worker.refused] == ["other_settings"] * 2


def test_order_lines_that_have_no_order_id_count_once():
    worker = Worker(job(input={"transaction": "id"}))
    worker.feed(chunk(Event("a", 0), Event("a", 0), watermark=DAY))
    worker.feed(chunk(watermark=2 * DAY))
    assert sizes(worker.records[None]) == [2]


def test_a_count_that_would_overflow_a_window_is_set_aside_alone():
    worker = Worker(job(batch={"size": 1}, window={"weights": [1, 0.123456789]}))
    records = worker.feed(chunk(Event("a", count=2), Event("b", count=10**12), Event("c", count=3)))
    assert sizes(records) == [2, 5]
    assert [(reason, event.items) for reason, event in worker.refused] == [("window_full", "b")]


def test_a_slide_of_a_long_window_writes_little_and_state_stays_bounded():
    worker = Worker(job(batch={"size": 1}, window={"batches": 500}))
    worker.commit()
    for _ in range(1500):
        worker.feed(baskets("ab"))
        assert sum(len(value or b"") for value in worker.commit().values()) < 2400
    assert len(worker.stored) < 25


def test_an_open_interval_is_not_stored_as_an_entry_for_each_chunk():
    worker = Worker(job(batch={"interval": "1d"}))
    for time in range(300):
        worker.feed(chunk(Event("ab", time), watermark=0))
        worker.commit()
    assert len(worker.stored) < 12


def test_state_grows_with_the_different_events_of_each_interval_and_not_with_their_repeats():
    worker = Worker(job(batch={"interval": "10ms"}, window={"batches": 50}))
    for time in range(500):
        worker.feed(chunk(*[Event(chr(256 + n % 20), time) for n in range(400)], watermark=time))
        assert sum(len(value or b"") for value in worker.commit().values()) < 4000
    worker.restart()
    assert sum(map(len, worker.stored.values())) < 50 * 20 * 50
    assert worker.windows.window(None)[0].batch_sizes.tolist() == [4000] * 49


def test_a_segment_is_kept_for_an_empty_batch_after_its_rows_have_expired():
    worker = Worker(job(batch={"interval": "10ms"}, window={"batches": 3}))
    worker.feed(chunk(*[Event("a", 0)] * 200, watermark=20))
    worker.commit()
    worker.feed(chunk(Event("b", 25), watermark=40))
    worker.restart()
    assert worker.windows.window(None)[0].batch_sizes.tolist() == [0, 1, 0]


def test_a_checkpoint_with_nothing_new_is_empty():
    worker = Worker(job(batch={"interval": "10ms"}))
    worker.feed(chunk(Event("a", 1), Event("a", 30), watermark=10))
    worker.restart()
    assert not worker.feed()
    assert worker.commit() == {}


def test_new_settings_show_at_once_with_changes_against_the_last_slide():
    worker = Worker(job(input=KEYED, window={"batches": 3}, mining={"min_support": 0.1}))
    worker.feed(baskets("a", "b", "a", "c", "a", "c", key="x"))
    worker.restart(job(input=KEYED, window={"batches": 5}))  # it stops before x meets this one
    worker.restart(
        job(input=KEYED, window={"weights": [2, 1]}, mining={"min_support": 0.5, "exclude": ["c"]})
    )
    assert list(worker.windows.window("x")[0].query().frequent) == [(("a",), 2, 3)]
    _, changes = worker.publish()
    assert (changes["slide"], changes["window"]["transactions"]) == (4, 4)
    assert changes["updated"] == {"a": (2, 3)}
    assert changes["removed"] == {"b": (1, 1), "c": (2, 2)}
    worker.restart()
    assert not worker.publish()
    worker.commit()
    assert sum(name.startswith(b"settings/") for name in worker.stored) == 1


def test_new_settings_that_change_no_record_are_no_slide():
    worker = Worker(job())
    worker.feed(baskets("a", "b"))
    worker.restart(job(mining={"min_support": 0.5, "exclude": ["z"]}, batch={"size": 5}))
    assert not worker.publish()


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


def test_state_that_is_from_a_later_release_damaged_or_incomplete_is_refused():
    worker = Worker(job(batch={"size": 200}))
    worker.feed(baskets(*"a" * 200))
    worker.commit()
    for value, complaint in [(b"\x03", "format version 1 or 2"), (b"\x02\x90", "damaged")]:
        for name in (b"global/0", b"global/1"):
            with pytest.raises(InputError, match=complaint):
                Windows(job(), worker.stored | {name: value})
    del worker.stored[b"global/1"]
    with pytest.raises(InputError, match="incomplete"):
        Windows(job(), worker.stored)


TINY_LANDMARK = {"landmark": True, "max_memory_mb": 1}
SINGLE_ITEMS = {"min_support": 0.5, "max_length": 1}


def filling(time, key=None):
    """One batch that is over a megabyte."""
    return [Event([f"{row}{item:4000}" for item in range(40)], time, key) for row in range(4)]


def test_a_jobs_only_window_stops_it_when_full_and_sets_nothing_aside():
    worker = Worker(job(batch={"size": 4}, window=TINY_LANDMARK, mining=SINGLE_ITEMS))
    with pytest.raises(LimitError, match="max_memory_mb"):
        worker.feed(chunk(*filling(0)))
    assert not worker.windows.take_refused() and not worker.records


def test_a_full_overall_window_leaves_the_keys_their_events():
    tables = {"input": KEYED | {"overall": True}, "batch": {"size": 4}}
    worker = Worker(job(**tables, window=TINY_LANDMARK, mining=SINGLE_ITEMS))
    spread = [event._replace(key=key) for event, key in zip(filling(0), "stuv", strict=True)]
    for each in (chunk(*spread), baskets(*"abcd", key="x")):
        worker.feed(replace(each, homes=1))
    assert (sizes(worker.records[None]), sizes(worker.records["x"])) == ([4], [4])
    assert [reason for reason, _ in worker.refused] == ["overall_full"] * 4


@pytest.mark.parametrize(
    ("batch", "reset", "refused", "expected"),
    [
        ({"size": 4}, {"reset_interval": "30ms"}, [15] * 4, [4, 4, 8]),
        ({"size": 4}, {"reset_every": 9}, [], [4, 4, 8, 12]),
        ({"interval": "10ms"}, {"reset_interval": "30ms"}, [15] * 4, [4, 4, 8]),
        ({"interval": "10ms"}, {"reset_every": 3}, [15] * 4, [4, 4, 8]),
    ],
)
def test_a_full_landmark_window_starts_over_with_all_the_events_of_the_next(
    batch, reset, refused, expected
):
    worker = Worker(
        job(input=KEYED, batch=batch, window=TINY_LANDMARK | reset, mining=SINGLE_ITEMS)
    )
    worker.feed(chunk(*filling(5, "x"), watermark=10))
    for time in (15, 30, 45):
        worker.feed(chunk(*[Event("b", time, "x")] * 4, watermark=time // 10 * 10 + 10))
    assert [event.time for _, event in worker.refused for _ in range(event.count)] == refused
    assert sizes(worker.records["x"]) == expected


def test_a_full_keyed_landmark_window_takes_no_more_while_the_others_go_on():
    tables = {"input": KEYED, "batch": {"size": 10_000}}
    worker = Worker(job(**tables, window={"landmark": True, "max_memory_mb": 1}))
    for key in "xxxxy":
        worker.feed(baskets(*["abc"] * 10_000, key=key))
    assert (sizes(worker.records["x"])[-1], sizes(worker.records["y"])) == (20_000, [10_000])
    assert {reason for reason, _ in worker.refused} == {"window_full"}
    worker.restart(job(**tables, window={"landmark": True}))
    worker.publish()
    assert sizes(worker.feed(baskets(*["abc"] * 10_000, key="x"))) == [30_000]


def test_a_key_that_needed_a_miner_of_its_own_rejoins_the_crowd():
    worker = Worker(job(input=KEYED, batch={"size": 1}, window={"batches": 1}))
    alone = []
    for items in ("abcdefghijklmnop", "ab", "ac"):
        worker.windows.feed([chunk(*(Event(items, key=key) for key in "stuvwxyz"))])
        steps = list(worker.windows.steps())
        alone.append(sum(len(step) == 1 for step in steps))
    assert alone == [8, 8, 0]
    added, _, removed = steps[0][0].slide.changes
    assert ([s.items for s in added], [s.items for s in removed]) == ([("a", "c")], [("a", "b")])


def test_every_key_with_a_window_gets_a_snapshot_in_each_interval_also_across_a_restart():
    config = job(input=KEYED, batch={"interval": "10ms"}, output={"snapshot_interval": "1m"})
    worker = Worker(config)
    worker.feed(chunk(Event("a", 0, "gone"), Event("bc", 25, "quiet"), watermark=30))
    assert worker.snapshots(now_ms=1000) == worker.snapshots(now_ms=60_999) == []
    (first,) = worker.snapshots(now_ms=61_000)
    assert (first["key"], first["slide"], first["itemsets"]) == ("quiet", 1, {"bc": (1, 1)})
    worker.restart()
    assert worker.snapshots(now_ms=120_999) == []
    assert worker.snapshots(now_ms=121_000) == [first]


def test_closed_sets_that_are_switched_on_later_start_at_once_and_need_no_past():
    worker = Worker(job(mining={"min_support": 0.5, "emit": ["frequent"]}))
    worker.feed(baskets("a", "a"))
    worker.restart(job())
    _, changes = worker.publish()
    assert (changes["slide"], changes["from_empty"], changes["added"]) == (2, True, {"a": (2, 2)})


def test_a_key_always_goes_to_the_same_partition_and_keeps_its_order():
    routed = route(events_of([Event("a", time, f"store {time % 9}") for time in range(90)]), 4)
    assert sum(map(len, routed.values())) == 90
    for partition, events in routed.items():
        assert {partition_of(key, 4) for key in events.keys} == {partition}
        assert events.keys == [f"store {time % 9}" for time in sorted(events.times_ms)]
    assert partition_of("123456789", 1000) == 0xCBF43926 % 1000  # the check value of CRC-32


def test_small_keys_are_mined_together_and_one_with_too_many_sets_alone(monkeypatch):
    built, build = [], Miner.of
    monkeypatch.setattr(Miner, "of", lambda *settings: built.append(1) or build(*settings))
    worker = Worker(job(input=KEYED, output={"snapshot_interval": "1m"}))
    worker.feed(
        *(baskets("ab", "a", key=str(key)) for key in range(50)),
        baskets(*["abcdefghijk"] * 2, key="x"),
    )
    assert (len(built), len(worker.records), worker.records["x"][0]["truncated"]) == (1, 51, True)
    worker.snapshots(now_ms=0)
    worker.restart()
    snapshots = {each["key"]: each["itemsets"] for each in worker.snapshots(now_ms=60_000)}
    assert snapshots == {key: own[1]["added"] for key, own in worker.records.items()}
    assert len(built) == 1
