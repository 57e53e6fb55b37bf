"""Alerts over days of a shop that is open from 8 to 20, with a window of two hours."""

from collections import Counter

import pytest

from tests.support.schema import check_record
from tests.support.windowing import Event, Worker, chunk, job

HOUR = 3_600_000
USUAL = {"ap": 200, "bp": 120, "bq": 80, "apF": 2, "bqF": 1}  # F is a failure


def shop(**alerts):
    tables = {"batch": {"interval": "1h"}, "input": {"key": "k"}, "alerts": alerts}
    return job(**tables, mining={"min_support": 0.01, "emit": ["alerts"]})


def hours(count, changes=()):
    """A chunk for each hour. `changes` is {hours: {row: count}}."""
    for hour in range(count):
        rows = dict(USUAL) if 8 <= hour % 24 < 20 else {}
        for when, change in dict(changes).items():
            rows |= change if hour in when else {}
        events = [Event(row, hour * HOUR, "k", count=n) for row, n in rows.items() if n]
        yield chunk(*events, watermark=(hour + 1) * HOUR)


def brief(records, after=3 * 24):
    """With the hour of its batch."""
    told = [(r["time"] // HOUR - 1, r["state"], r["kind"], "".join(r["items"])) for r in records]
    return [each for each in told if each[0] >= after]


def story(chunks, **alerts):
    return brief(Worker(shop(**alerts)).feed(*chunks))


def test_the_daily_round_is_quiet_but_the_same_traffic_at_night_is_not():
    assert story(hours(8 * 24)) == []
    assert story(hours(8 * 24, {(170,): {"ap": 900}})) == [
        (170, "firing", "rise", "ap"),
        (172, "resolved", "rise", "ap"),
    ]


def test_a_combination_that_vanishes_stays_firing_through_the_night():
    assert story(hours(9 * 24, {range(185, 201): {"bq": 0, "bqF": 0}})) == [
        (185, "firing", "drop", "bq"),
        (202, "resolved", "drop", "bq"),
    ]


def test_a_key_that_does_not_open_fires_and_is_at_last_forgotten():
    worker = Worker(shop())
    records = worker.feed(*hours(7 * 24), chunk(watermark=30 * 24 * HOUR))
    assert brief(records) == [(176, "firing", "drop", ""), (200, "resolved", "drop", "")]
    assert records[-1]["reason"] == "accepted as normal"
    check_record(records[-1])
    assert records[-1]["slide"] == records[-2]["slide"] + 1
    worker.commit()
    worker.windows.tick(10**13)
    worker.commit()
    assert not [name for name in worker.stored if name.startswith(b"key/")]


def test_a_stream_that_stops_on_its_first_day_fires_and_its_return_is_no_rise():
    config = job(batch={"interval": "1s"}, mining={"min_support": 0.1, "emit": ["alerts"]})
    events = [Event("a", 1000 * n, count=50) for n in (*range(30), *range(130, 170))]
    records = Worker(config).feed(chunk(*events, watermark=170_000))
    assert [(each["state"], each["kind"]) for each in records] == [
        ("firing", "drop"),
        ("resolved", "drop"),
    ]
    assert records[0]["time"] == 31_000 and records[1]["time"] > 130_000


def test_an_outcome_names_where_its_rate_rose_and_ignores_a_shift_of_the_mix():
    alerts = {"outcomes": ["F"], "rises": False, "drops": False}
    assert story(hours(5 * 24, {(106,): {"bq": 8000, "bqF": 100}}), **alerts) == []
    assert story(hours(5 * 24, {(106,): {"bq": 40, "bqF": 41}}), **alerts) == [
        (106, "firing", "outcome", "Fq"),
        (108, "resolved", "outcome", "Fq"),
    ]


def test_stragglers_are_no_rise_of_the_batch_that_they_arrive_in():
    def told(late_by):
        chunks = list(hours(6 * 24, {(131,): {"ap": 0}, (132,): {"ap": 0}}))
        moved = Event("ap", (133 - late_by) * HOUR, "k", count=600, arrival=133 * HOUR)
        chunks.insert(133, chunk(moved, watermark=133 * HOUR))
        return [each[0] for each in story(chunks, drops=False) if each[1] == "firing"]

    assert (told(late_by=0), told(late_by=1)) == ([133], [])


def test_restarts_change_no_alert_and_no_stored_byte():
    changes = {range(100, 130): {"x": 90}, range(150, 156): {"bq": 0}, (180,): {"apF": 60}}
    chunks, config = [*hours(8 * 24, changes), chunk(watermark=300 * HOUR)], shop(outcomes=["F"])
    restarting, undisturbed = Worker(config), Worker(config)
    for each in chunks:
        restarting.feed(each)
        restarting.restart()
    assert restarting.records["k"] == undisturbed.feed(*chunks)
    assert {each["kind"] for each in restarting.records["k"]} == {"rise", "drop", "outcome"}
    undisturbed.commit()
    memories = [
        {name: value for name, value in worker.stored.items() if name[6:7].isalpha()}
        for worker in (restarting, undisturbed)
    ]
    assert memories[0] == memories[1] != {}


def test_a_course_has_current_figures_and_starts_before_its_alert():
    worker = Worker(shop())
    worker.feed(*hours(4 * 24 + 12, {(106,): {"x": 90}, (107,): {"x": 70}}))
    worker.restart()
    (course,) = worker.windows.courses("k")
    assert [(point.time_ms // HOUR, point.observed) for point in course.points[-3:]] == [
        (106, 0),
        (107, 90),
        (108, 70),
    ]


def test_memory_is_bounded_and_a_checkpoint_costs_only_what_changed():
    worker, stored = Worker(shop()), Counter()
    for hour in range(30 * 24):
        rows = (f"a{chr(0x10000 + 600 * hour + n)}" for n in range(600 if hour % 8 == 0 else 20))
        worker.feed(chunk(*(Event(r, hour * HOUR, "k") for r in rows), watermark=(hour + 1) * HOUR))
        changes = worker.commit()
        stored[hour // 24] = sum(map(len, worker.stored.values()))
    assert stored[29] < 1.02 * stored[23]
    assert sum(len(value or b"") for value in changes.values()) < stored[29] / 50


@pytest.mark.parametrize(("events", "has_memory"), [(3, False), (30, True)])
def test_only_a_key_with_enough_traffic_has_a_memory(events, has_memory):
    worker = Worker(shop())
    worker.feed(chunk(*[Event("a", 0, "k")] * events, watermark=HOUR))
    worker.commit()
    assert (b"key/k/s0" in worker.stored) == has_memory
    worker.restart(job(batch={"interval": "1h"}, input={"key": "k"}))
    worker.commit()
    assert b"key/k/s0" not in worker.stored
