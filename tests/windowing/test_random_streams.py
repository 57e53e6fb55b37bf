"""Random jobs on random streams, disturbed in every way that must not matter."""

from itertools import compress
from random import Random

import pytest

from streamjobs.formats.records import RecordEncoder
from streamjobs.windowing import journal
from streamjobs.windowing.offline import replay
from streamjobs.windowing.watermarks import SourceClock
from tests.support.slow_job import expected_records
from tests.support.windowing import Event, Worker, chunk, decoded, events_of, job

NOW = 10**9
UNTIL = 2000  # long after every stream has ended and aged out
BATCHES = {
    "size": {"size": 3},
    "one": {"size": 1},
    "interval": {"interval": "10ms"},
    "both": {"size": 4, "interval": "15ms"},
}
WINDOWS = [
    {"weights": [3, 2, 1]},
    {"weights": [1]},
    {"weights": [1] * 12},
    {"landmark": True, "reset_interval": "70ms"},
]


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(journal, "MIN_SEGMENT_BYTES", 40)


def random_job(rng, batch):
    fields = {name: name for name in ("key", "transaction") if rng.random() < 0.5}
    return job(
        input=fields,
        batch=batch,
        window=rng.choice(WINDOWS),
        mining={"min_support": rng.choice([0, 0.25, 0.5])},
        time={"grace": "6ms"},
        orders={"gap": "8ms", "max_duration": "12ms"},
        state={"key_idle": "40ms"} if "size" in batch and rng.random() < 0.5 else {},
    )


def random_events(rng, config, disorder):
    time = rng.randrange(-30, 30)
    for _ in range(rng.randint(1, 50)):
        time += rng.choices([0, 1, 3, 9, 60], [8, 8, 6, 2, 1])[0]
        yield Event(
            "".join(rng.sample("abcd", rng.randint(0, 3))),
            time - rng.randint(0, disorder),
            config.input.key and rng.choices("xyz", [6, 3, 1])[0],
            config.input.transaction and rng.choice("123"),
        )


def random_log(rng, config):
    """The chunks of up to three sources, unevenly read, and each event as the job saw it."""
    disorder = 12 if config.batch.interval_ms else 6  # past the grace only where it can be late
    unread = {
        name: list(random_events(rng, config, disorder)) for name in "pqr"[: rng.randint(1, 3)]
    }
    clocks = {name: SourceClock(config) for name in unread}
    log, arrivals, watermark = [], [], -NOW
    while names := [name for name in unread if unread[name]]:
        name, count = rng.choice(names), rng.randint(1, 9)
        read, unread[name] = unread[name][:count], unread[name][count:]
        kept = list(compress(read, clocks[name].judge(events_of(read).times_ms, NOW).kept))
        log.append(
            chunk(*kept, watermark=clocks[name].watermark_ms, source=name, sources=len(clocks))
        )
        marks = [clock.watermark_ms for clock in clocks.values()]
        before, watermark = watermark, -NOW if None in marks else min(marks)
        arrivals += [(event, name, min(max(event.time, before), watermark)) for event in kept]
    log += [chunk(watermark=UNTIL, source=name, sources=len(clocks)) for name in clocks]
    return log, arrivals


@pytest.mark.parametrize("batch", BATCHES)
def test_records_depend_on_nothing_but_the_chunk_log(batch):
    for seed in range(60):
        rng = Random(seed)
        config = random_job(rng, BATCHES[batch])
        log, arrivals = random_log(rng, config)
        expected = expected_records(arrivals, config, UNTIL)

        undisturbed = Worker(config)
        undisturbed.feed(*log)
        undisturbed.finish()
        assert undisturbed.records == expected, seed

        worker = Worker(config)
        while log:
            count = rng.randint(0, 3)
            worker.feed(*log[:count], max_slides=rng.choice([None, None, 0, 1, 2]))
            del log[:count]
            rng.choice([worker.commit, worker.restart, worker.publish])()
        worker.finish()
        assert worker.records == expected, seed


@pytest.mark.parametrize("batch", BATCHES)
def test_a_file_gives_the_slides_of_a_topic_with_the_same_events(batch):
    for seed in range(25):
        rng = Random(seed)
        config = random_job(rng, BATCHES[batch])
        events = list(random_events(rng, config, disorder=0))
        step = rng.randint(1, 20)
        pieces = [events_of(events[at : at + step]) for at in range(0, len(events), step)]
        encode = RecordEncoder(config).slide
        records = [decoded(record) for keyed in replay(config, pieces) for record in encode(keyed)]

        period, end = config.batch.period_ms, events[-1].time
        until = (end // period + 1) * period if period else end
        expected = expected_records([(event, "", event.time) for event in events], config, until)
        assert {key: [r for r in records if r["key"] == key] for key in expected} == expected, seed
