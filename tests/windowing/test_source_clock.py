"""One partition's time: what it makes of odd timestamps, and what it does while it is quiet."""

import pytest

from streamjobs.config import DAY, HOUR, MINUTE
from streamjobs.windowing.source_clock import Peers, SourceClock, SourceTime
from tests.support.windowing import Event, events_of, job

NOW = 1_800_000_000_000
PAST = NOW - 5000 * DAY
BOTH = {"size": 100, "interval": "10s"}
INTERVAL = {"interval": "10s"}
RESETTING = {"batch": {"size": 5}, "window": {"landmark": True, "reset_interval": "1d"}}


def clock_of(batch=INTERVAL, **tables):
    return SourceClock(job(batch=batch, **{"time": {"grace": "1s"}} | tables), SourceTime())


def judge(clock, *times_ms, now=NOW, is_final=True):
    """Each was written to Kafka just now."""
    events = events_of([Event("a", time) for time in times_ms])
    verdict = clock.judge(events, now, lambda _: now, is_final)
    fates = ["ok"] * verdict.judged + ["held"] * (len(times_ms) - verdict.judged)
    for reason, places in verdict.untimely.items():
        for place in places:
            fates[place] = reason
    return fates


def stay_idle(clock, seconds, *others, start=NOW):
    for second in range(seconds + 1):
        clock.idle(start + 1000 * second, Peers.of([clock.time, *others]), is_topic_used=True)


def test_an_event_is_late_only_once_no_slide_to_come_holds_its_interval():
    times = [PAST + ms for ms in (30_000, 30_500, 31_000, 20_000, 19_999)]
    assert judge(clock_of(), *times) == ["ok"] * 4 + ["late"]


def test_with_a_size_nothing_is_late_and_a_straggler_arrives_at_the_watermark():
    clock = clock_of(BOTH)
    events = events_of([Event("a", PAST + ms) for ms in (0, 1, 5000, -DAY)])
    kept = clock.judge(events, NOW, lambda _: NOW, is_final=True).kept
    assert (kept.times[-1], kept.arrivals[-1]) == (PAST - DAY, PAST + 4000)


@pytest.mark.parametrize("tables", [{}, {"batch": BOTH}, RESETTING])
@pytest.mark.parametrize("wild", [0, NOW, NOW + 365 * DAY])
@pytest.mark.parametrize("place", [0, 1, 5])
def test_a_wild_time_is_set_aside_and_moves_nothing(tables, wild, place):
    times, clock = [PAST + 1000 * n for n in range(10)], clock_of(**tables)
    fates = judge(clock, *times[:place], wild, *times[place:])
    assert fates.pop(place) != "ok" and set(fates) == {"ok"}
    assert clock.time.progress_ms == PAST + 8000


def test_a_partitions_only_event_is_a_stray_if_it_is_of_1970_and_its_peers_are_not():
    verdict = clock_of().judge(events_of([Event("a", 0)]), NOW, lambda _: NOW, False, PAST)
    assert (verdict.judged, len(verdict.kept), verdict.untimely["stray"].tolist()) == (1, 0, [0])


def test_a_leap_is_held_until_the_next_events_settle_it():
    clock = clock_of()
    assert judge(clock, PAST, PAST, PAST, NOW, PAST, is_final=False) == ["ok"] * 3 + ["held"] * 2
    assert judge(clock, NOW, NOW, NOW, is_final=False) == ["ok"] * 3
    assert clock.time.progress_ms == NOW - 1000


def test_a_last_leap_is_believed_if_it_looks_like_history_or_has_a_second():
    clock = clock_of()
    judge(clock, PAST, PAST, PAST, PAST + DAY)
    assert clock.time.progress_ms == PAST + DAY - 1000
    assert judge(clock, NOW) == ["ok"]
    stay_idle(clock, 600)
    assert clock.time.progress_ms == PAST + DAY - 1000
    judge(clock, NOW + 1, now=NOW + HOUR)
    assert clock.time.progress_ms == NOW + 1 - 1000


def test_an_event_somewhat_ahead_of_its_neighbours_waits_for_its_time():
    clock = clock_of()
    assert set(judge(clock, *[PAST] * 3, PAST + DAY, *[PAST] * 3)) == {"ok"}
    assert clock.time.progress_ms == PAST - 1000


def test_a_fast_clock_does_not_make_the_present_late():
    assert judge(clock_of(), *[NOW + 10 * MINUTE] * 3, NOW) == ["ok"] * 4


def test_the_wall_clock_does_not_age_a_replay():
    clock = clock_of()
    judge(clock, *[PAST] * 3)
    stay_idle(clock, 3600)
    assert judge(clock, PAST + 1, now=NOW + HOUR) == ["ok"]
    assert clock.time.progress_ms == PAST + 1 - 1000


def test_a_quiet_live_partition_follows_the_wall_clock_after_the_idle_time():
    clock = clock_of(BOTH)
    judge(clock, *[NOW] * 3)
    stay_idle(clock, 4)
    assert clock.watermark_ms == NOW - 1000
    clock.idle(NOW + 5000, Peers.of([clock.time]), is_topic_used=True)
    assert clock.watermark_ms == NOW + 4000


def test_a_lone_first_event_of_the_present_starts_the_clock_only_after_a_wait():
    clock = clock_of(BOTH)
    judge(clock, NOW)
    stay_idle(clock, 20)
    assert clock.watermark_ms is None
    stay_idle(clock, 10, start=NOW + 20_000)
    assert clock.watermark_ms == NOW + 29_000


def test_an_outage_is_not_idleness():
    clock = clock_of(BOTH)
    judge(clock, *[NOW] * 3)
    stay_idle(clock, 0)
    stay_idle(clock, 0, start=NOW + HOUR)
    assert clock.watermark_ms == NOW - 1000


def test_an_unused_partition_follows_its_furthest_peer_and_an_unused_job_has_no_time():
    clock = clock_of(BOTH)
    stay_idle(clock, 60)
    assert clock.watermark_ms is None
    stay_idle(clock, 3, SourceTime(), SourceTime(PAST), SourceTime(PAST - 9), start=NOW + MINUTE)
    assert clock.watermark_ms == PAST


@pytest.mark.parametrize(
    ("start", "behind", "every"),
    [(NOW, MINUTE, 10_000), (NOW, HOUR, 5 * MINUTE), (NOW, 6000, 10_000), (PAST, MINUTE, 10_000)],
)
def test_a_source_that_is_behind_and_comes_in_bursts_loses_nothing_and_is_given_up_at_last(
    start, behind, every
):
    clock, peer = clock_of({"interval": "1s"}), SourceTime(is_live=start == NOW)
    for elapsed in range(0, 10 * every + 3 * behind + MINUTE, 1000):
        peer.progress_ms = start + elapsed - 1000
        if elapsed % every == 0 and elapsed <= 10 * every:
            burst = range(start + elapsed - behind - every, start + elapsed - behind, 500)
            assert set(judge(clock, *burst, now=NOW + elapsed)) == {"ok"}
        stay_idle(clock, 0, peer, start=NOW + elapsed)
    assert clock.time.progress_ms >= peer.progress_ms - 2000


@pytest.mark.parametrize(
    ("tables", "needed_ms"),
    [
        ({}, 30_000),
        ({"batch": BOTH}, 10_000),
        ({"input": {"transaction": "id"}}, 60_000),
        ({"batch": {"size": 5}, "state": {"key_idle": "10m"}}, 10 * MINUTE),
    ],
)
def test_news_of_the_wall_clock_ends_once_nothing_can_be_pending(tables, needed_ms):
    clock, told = clock_of(**tables), []
    judge(clock, *[NOW] * 3)
    for elapsed in range(0, HOUR, 500):
        stay_idle(clock, 0, start=NOW + elapsed)
        if clock.is_worth_telling(told[-1] if told else None, Peers.of([clock.time])):
            told.append(clock.watermark_ms)
    assert NOW + needed_ms <= told[-1] <= NOW + 1.5 * needed_ms
    assert len(told) < 70
