import numpy as np

from streamjobs.windowing.watermarks import SourceClock
from tests.support.windowing import Event, Worker, chunk, events_of, job, sizes

NOW = 1_000_000_000
BOTH = {"size": 100, "interval": "10s"}


def clock_of(batch=BOTH, progress_ms=None, **time):
    return SourceClock(job(batch=batch, time={"grace": "1s"} | time), progress_ms)


def judge(clock, *times_ms):
    verdict = clock.judge(np.array(times_ms), NOW)
    return [
        "late" if late else "future" if future else "ok"
        for late, future in zip(*verdict, strict=True)
    ]


def stay_idle(clock, seconds, peers=()):
    for second in range(1, seconds + 1):
        clock.idle(NOW + 1000 * second, peers)


def test_an_event_is_late_once_its_partition_is_more_than_the_grace_ahead():
    assert judge(clock_of(), 5000, 4000, 3999, 9000, 5000) == ["ok", "ok", "late", "ok", "late"]


def test_an_event_is_in_time_while_its_interval_is_open():
    clock = clock_of({"interval": "10s"})
    assert judge(clock, 10_999, 0, 11_000, 9999, 10_000) == ["ok", "ok", "ok", "late", "ok"]
    assert clock.watermark_ms == 10_000


def test_lateness_survives_a_restart():
    clock = clock_of()
    judge(clock, 5000)
    assert judge(clock_of(progress_ms=clock.progress_ms), 3999, 4000) == ["late", "ok"]


def test_size_only_batches_take_any_time():
    clock = clock_of({"size": 5})
    assert judge(clock, 5000, 0, 2 * NOW) == ["ok"] * 3
    assert clock.watermark_ms is None


def test_an_event_far_in_the_future_does_not_move_time():
    clock = clock_of()
    assert judge(clock, 5000, 2 * NOW, 4500) == ["ok", "future", "ok"]
    assert clock.watermark_ms == 4000


def test_a_fast_clock_does_not_make_the_present_late():
    assert judge(clock_of(), NOW + 600_000, NOW) == ["ok", "ok"]


def test_an_idle_partition_advances_by_the_wall_time_that_has_passed():
    clock = clock_of()
    judge(clock, 5000)
    stay_idle(clock, 4)
    assert clock.watermark_ms == 4000
    clock.idle(NOW + 5000)
    assert clock.watermark_ms == 9000
    clock.idle(NOW + 5500)
    assert clock.watermark_ms == 9500


def test_an_outage_is_not_idleness():
    clock = clock_of()
    judge(clock, 5000)
    clock.idle(NOW + 3_600_000)
    assert clock.watermark_ms == 4000


def test_an_unused_partition_follows_its_peers_and_then_judges_by_their_time():
    clock = clock_of()
    stay_idle(clock, 6, peers=[None, 70_000, 50_000])
    assert clock.watermark_ms == 70_000
    assert judge(clock, 69_999, 70_000) == ["late", "ok"]


def test_an_unused_topic_has_no_time():
    clock = clock_of()
    stay_idle(clock, 60, peers=[None, None])
    assert clock.watermark_ms is None


def test_an_uneven_backlog_makes_nothing_late_and_holds_a_bounded_amount():
    config = job(batch={"interval": "100ms"}, time={"grace": "0s", "max_ahead": 200})
    clocks = {"fast": SourceClock(config), "slow": SourceClock(config)}
    read = dict.fromkeys(clocks, 0)
    worker, most_stored = Worker(config), 0
    while min(read.values()) < 5000:
        for name, step in [("fast", 50)] * 10 + [("slow", 50)]:
            peers = [clock.progress_ms for clock in clocks.values()]
            if read[name] < 5000 and not clocks[name].is_ahead(peers):
                events = [Event("a", time) for time in range(read[name], read[name] + step)]
                assert clocks[name].judge(events_of(events).times_ms, NOW).kept.all()
                worker.feed(
                    chunk(*events, watermark=clocks[name].watermark_ms, source=name, sources=2)
                )
                read[name] += step
        worker.commit()
        most_stored = max(most_stored, len(worker.stored))
    assert sizes(worker.records[None]) == [200] + [400] * 48
    assert most_stored < 20


def test_nothing_closes_until_every_source_has_reported():
    worker = Worker(job(batch={"interval": "10ms"}))
    assert not worker.feed(chunk(Event("a", 1), watermark=50, sources=2))
    assert sizes(worker.feed(chunk(Event("a", 2), watermark=10, source="b", sources=2))) == [2]


def test_an_added_partition_is_waited_for_and_its_old_events_still_count():
    worker = Worker(job(batch={"interval": "10ms"}, window={"batches": 1}))
    assert sizes(worker.feed(chunk(Event("a", 1), watermark=10))) == [1]
    assert not worker.feed(chunk(Event("a", 11), watermark=20, sources=2))
    worker.restart()
    assert sizes(worker.feed(chunk(Event("b", 3), watermark=20, source="b", sources=2))) == [2]
