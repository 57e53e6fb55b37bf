"""Watermarks of several sources, stragglers, and empty intervals."""

from streamjobs.config import DAY
from streamjobs.windowing.source_clock import Peers, SourceClock, SourceTime
from tests.support.windowing import Event, Worker, chunk, events_of, job, sizes

NOW = 1_000_000_000
KEYED = {"key": "store"}


def test_an_uneven_backlog_makes_nothing_late_and_holds_a_bounded_amount():
    config = job(batch={"interval": "100ms"}, time={"grace": "0s", "max_ahead": 200})
    clocks = {name: SourceClock(config, SourceTime()) for name in ("fast", "slow")}
    read = dict.fromkeys(clocks, 0)
    worker, most_held = Worker(config), 0
    while min(read.values()) < 5000:
        for name in ["fast"] * 10 + ["slow"]:
            clock, peers = clocks[name], Peers.of(each.time for each in clocks.values())
            if read[name] < 5000 and not clock.is_ahead(peers):
                events = [Event("a", time) for time in range(read[name], read[name] + 50)]
                assert len(clock.judge(events_of(events), NOW, lambda _: NOW, False).kept) == 50
                worker.feed(chunk(*events, watermark=clock.watermark_ms, source=name, sources=2))
                read[name] += 50
        worker.commit()
        most_held = max(most_held, sum(name.startswith(b"held/") for name in worker.stored))
    assert sizes(worker.records[None]) == [200] + [400] * 48
    assert 0 < most_held < 10


def test_nothing_closes_until_every_source_has_reported():
    worker = Worker(job(batch={"interval": "10ms"}))
    assert not worker.feed(chunk(Event("a", 1), watermark=50, sources=2))
    assert sizes(worker.feed(chunk(Event("a", 2), watermark=10, source="b", sources=2))) == [2]


def test_an_added_partition_is_waited_for_and_its_old_events_count_while_the_window_holds_them():
    worker = Worker(job(batch={"interval": "10ms"}, window={"weights": [5, 1]}))
    assert sizes(worker.feed(chunk(Event("a", 1), watermark=10))) == [1]
    assert not worker.feed(chunk(Event("a", 11), watermark=20, sources=2))
    worker.restart()
    old = chunk(Event("b", -1), Event("b", 3), watermark=20, source="b", sources=2)
    frequent, _ = worker.feed(old)
    assert (frequent["window"]["transactions"], frequent["window"]["weight"]) == (3, 7)
    assert worker.refused == [("late", Event("b", -1, arrival=-1))]


def test_the_lines_of_a_delayed_order_are_one_transaction_though_they_come_far_apart():
    config = job(input={"transaction": "id"}, batch={"interval": "1h"}, window={"batches": 9})
    worker, hour = Worker(config), 3_600_000
    lines = [
        Event(item, 5, order="1", arrival=3 * hour + n * 600_000) for n, item in enumerate("abc")
    ]
    for line in lines:
        worker.feed(chunk(line, watermark=line.arrival))
        worker.restart()
    frequent, _ = worker.feed(chunk(watermark=4 * hour + 60_000))
    assert (frequent["window"]["transactions"], frequent["itemsets"]["abc"]) == (1, (1, 1))


def test_a_key_with_one_event_has_two_slides_however_long_its_window_is():
    worker = Worker(job(input=KEYED, batch={"interval": "1m"}, window={"batches": 60}))
    records = worker.feed(chunk(*(Event("a", 0, str(key)) for key in range(100)), watermark=DAY))
    assert sorted(sizes(records)) == [0] * 100 + [1] * 100


def test_a_fading_window_with_nothing_frequent_publishes_only_its_start_and_end():
    tables = {"window": {"decay": 0.9}, "mining": {"min_support": 0, "min_count": 2}}
    worker = Worker(job(input=KEYED, batch={"interval": "1m"}, **tables))
    assert sizes(worker.feed(chunk(Event("a", 0, "x"), watermark=DAY))) == [1, 0]


def test_a_landmark_window_crosses_decades_of_empty_intervals_in_one_slide():
    worker, later = Worker(job(batch={"interval": "1m"}, window={"landmark": True})), 20_000 * DAY
    records = worker.feed(chunk(Event("a", 0), Event("a", later), watermark=later + DAY))
    assert [(each["slide"], each["window"]["batches"]) for each in records[::2]] == [
        (1, 1),
        (2, later // 60_000 + 1),
    ]
