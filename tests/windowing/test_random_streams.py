"""Random jobs on random streams, disturbed in every way that must not matter."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from streamjobs.config import DAY
from streamjobs.formats.records import RecordEncoder
from streamjobs.windowing import intake, merging
from streamjobs.windowing.intervals import Intervals
from streamjobs.windowing.offline import OfflineJob
from tests.support.random_jobs import (
    BATCHES,
    NOW,
    UNTIL,
    ingested,
    random_events,
    random_sources,
    random_tables,
)
from tests.support.slow_job import expected_records
from tests.support.windowing import Worker, decoded, events_of, job

WILD_TIMES = [0, NOW, NOW + 365 * DAY]
pytestmark = pytest.mark.usefixtures("small_limits")
each_batch = pytest.mark.parametrize("batch", BATCHES)


def undisturbed(config, log):
    worker = Worker(config)
    worker.feed(*log)
    worker.finish()
    return worker


def disturbed(rng, config, log):
    worker, log = Worker(config), list(log)
    while log:
        count = rng.randint(0, 3)
        worker.feed(*log[:count], max_steps=rng.choice([None, None, 0, 1, 2]))
        del log[:count]
        rng.choice([worker.commit, worker.restart, worker.publish])()
    worker.finish()
    return worker


def without_thresholds(records):
    return {
        key: [{name: v for name, v in record.items() if name != "threshold"} for record in own]
        for key, own in records.items()
    }


@each_batch
def test_records_depend_on_nothing_but_the_chunk_log(batch):
    for seed in range(100):
        rng = Random(seed)
        config = job(**random_tables(rng, batch))
        log, arrivals = ingested(rng, config, random_sources(rng, config))
        records = undisturbed(config, log).records
        assert without_thresholds(records) == expected_records(arrivals, config, UNTIL), seed
        assert disturbed(rng, config, log).records == records, seed


def test_merging_equal_events_changes_no_record(monkeypatch):
    monkeypatch.setattr(merging, "FEWEST_ROWS", 2)
    monkeypatch.setattr(intake, "FEWEST_ROWS", 2)
    events_in = rows_out = 0
    for seed in range(60):
        rng = Random(seed)
        tables = random_tables(rng, "interval")
        tables["input"].pop("transaction", None)
        config, sources = job(**tables), {}
        for name, events in random_sources(rng, config).items():
            copies = ([event] * rng.choice([1, 3, 12]) for event in events)
            sources[name] = [e._replace(time=e.time + rng.randrange(3)) for c in copies for e in c]
        log, arrivals = ingested(rng, config, sources)
        events_in += len(arrivals)
        log = [replace(each, events=merging.merged(each.events, Intervals(10))) for each in log]
        rows_out += sum(len(each.events) for each in log)
        records = disturbed(rng, config, log).records
        assert without_thresholds(records) == expected_records(arrivals, config, UNTIL), seed
    assert rows_out < 0.7 * events_in


def test_every_event_counts_in_its_own_interval_unless_the_window_has_passed_it():
    config = job(
        batch={"interval": "10ms"},
        window={"batches": 4},
        mining={"min_support": 0},
        time={"grace": "0s"},
    )
    stragglers = 0
    for seed in range(20):
        rng = Random(seed)
        events = [
            each._replace(items=chr(256 + n))
            for n, each in enumerate(random_events(rng, config, [0, 0, 25, 70]))
        ]
        records = undisturbed(config, ingested(rng, config, {"p": events})[0]).records[None]
        for place, event in enumerate(events):
            newest = max(each.time for each in events[: place + 1])
            ends = [
                each["window"]["end"] for each in records if event.items in each.get("itemsets", ())
            ]
            first_end, last_end = newest // 10 * 10 + 10, event.time // 10 * 10 + 40
            assert ends == list(range(first_end, last_end + 1, 10)), seed
            stragglers += 0 < len(ends) < 4
    assert stragglers > 20


@each_batch
def test_wild_times_change_nothing_else(batch):
    for seed in range(40):
        rng = Random(seed)
        config = job(**random_tables(rng, batch))
        clean = [*random_events(rng, config, delays=[0, 0, 3])]
        clean += [clean[-1]._replace(order=config.input.transaction and str(n)) for n in range(4)]
        wild = list(clean)
        for place in sorted(range(rng.choice([0, 3]), len(clean) - 4, 14), reverse=True):
            stray = wild[place]._replace(time=rng.choice(WILD_TIMES), items="w")
            lines = [stray._replace(order="w")] * 3 if config.input.transaction else [stray]
            wild[place:place] = lines
        if config.uses_time:
            logs = (ingested(Random(0), config, {"p": each})[0] for each in (clean, wild))
            expected, found = (undisturbed(config, log).records for log in logs)
            assert found == expected, seed


@pytest.mark.parametrize("batch", ["size", "interval", "both"])
def test_the_key_limit_refuses_only_keys_that_there_is_no_room_for(batch):
    refusals = Counter()
    for seed in range(40):
        rng = Random(seed)
        tables = random_tables(rng, batch) | {
            "input": {"key": "key"},
            "window": {"weights": [1, 1]},
        }
        tables["state"] = {} if batch == "interval" else {"key_idle": "20ms"}
        config = job(**tables)
        events = list(random_events(rng, config, keys="stuvwxyz"))
        log, arrivals = ingested(rng, config, {"p": events})

        limit, gone, admitted = rng.randint(2, 7), {}, []
        for event, source in arrivals:
            gone = {key: time for key, time in gone.items() if time > event.arrived}
            if event.key in gone or len(gone) < limit:
                admitted.append((event, source))
                gone[event.key] = (
                    event.time // 10 * 10 + 30 if batch == "interval" else event.time + 20
                )
        limited = job(**tables | {"state": tables["state"] | {"max_keys": limit}})
        for worker in (undisturbed(limited, log), disturbed(rng, limited, log)):
            assert without_thresholds(worker.records) == expected_records(
                admitted, config, UNTIL
            ), seed
            assert [reason for reason, _ in worker.refused] == ["too_many_keys"] * (
                len(events) - len(admitted)
            )
        refusals[bool(worker.refused)] += 1
    assert min(refusals[True], refusals[False]) > 3


@each_batch
def test_after_a_change_of_settings_subscribers_see_what_a_job_that_always_had_them_shows(batch):
    def view(worker):
        closed = {}
        for key, records in worker.records.items():
            assert [each["slide"] for each in records[::2]] == list(range(1, len(records) // 2 + 1))
            sets = {}
            for changes in records[1::2]:
                assert changes["removed"].items() <= sets.items()
                sets = {k: v for k, v in sets.items() if k not in changes["removed"]}
                sets |= changes["added"] | changes["updated"]
            closed[key] = sets, records[-2]["itemsets"]
        return closed

    for seed in range(40):
        rng = Random(seed)
        tables = random_tables(rng, batch)
        change = {"mining": {"min_support": rng.choice([0, 0.4]), "exclude": [rng.choice("abe")]}}
        if not tables["window"].get("landmark"):
            length = rng.randint(1, len(tables["window"]["weights"]))
            change["window"] = {"weights": [rng.randint(1, 3) for _ in range(length)]}
        old, new = job(**tables), job(**tables | change)
        log, _ = ingested(rng, new, random_sources(rng, new))
        changed, always, at = Worker(old), Worker(new), rng.randrange(len(log))
        for worker in (changed, always):
            worker.feed(*log[:at])
        changed.restart(new)
        changed.publish(max_steps=rng.randint(0, 1))
        changed.restart()
        for more in ([], log[at : at + 2]):
            for worker in (changed, always):
                worker.feed(*more)
            assert view(changed) == view(always), seed


@each_batch
def test_a_file_gives_the_slides_of_a_topic_with_the_same_events(batch):
    for seed in range(25):
        rng = Random(seed)
        config = job(**random_tables(rng, batch))
        events = list(random_events(rng, config))
        step = rng.randint(1, 20)
        pieces = [events_of(events[at : at + step]) for at in range(0, len(events), step)]
        encode, slides = RecordEncoder(config).slide, OfflineJob(config, pytest.fail).slides(pieces)
        records = [decoded(record) for keyed in slides for record in encode(keyed)]

        period, end = config.batch.period_ms, events[-1].time
        until = (end // period + 1) * period if period else end
        expected = expected_records([(event, "") for event in events], config, until)
        by_key = {key: [each for each in records if each["key"] == key] for key in expected}
        assert without_thresholds(by_key) == expected, seed
