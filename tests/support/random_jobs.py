"""Random settings, and random events as the ingest agent would pass them on."""

from collections import Counter

import pytest

from streamjobs.config import DAY
from streamjobs.mining.together import union
from streamjobs.state import key_store
from streamjobs.windowing import crowd, miners, windows
from streamjobs.windowing.source_clock import Peers, SourceClock, SourceTime
from tests.support.windowing import Event, chunk, events_of, listed

START = 1_300_000_000_000
UNTIL = START + 2000  # long after every stream has ended and aged out
NOW = START + 5000 * DAY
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
    {"weights": [2, 2, 1, 1, 1]},
    {"landmark": True},
    {"landmark": True, "weights": [3, 1], "reset_interval": "75ms"},
    {"landmark": True, "reset_every": 5},
]


@pytest.fixture
def small_limits(monkeypatch):
    """Keys are mined together, and alone, in turn."""
    monkeypatch.setattr(windows, "SMALLEST_CROWD", 2)
    monkeypatch.setattr(crowd, "MAX_ROWS", 12)
    monkeypatch.setattr(union, "SETS_A_WINDOW", 6)
    monkeypatch.setattr(key_store, "SEGMENT_BYTES", 200)
    monkeypatch.setattr(miners, "MAX_SMALL_MINERS", 2)


def random_tables(rng, batch):
    fields = {name: name for name in ("key", "transaction", "count") if rng.random() < 0.5}
    if "transaction" in fields:
        fields.pop("count", None)
    return {
        "input": fields,
        "batch": BATCHES[batch],
        "window": rng.choice(WINDOWS),
        "mining": {"min_support": rng.choice([0, 0.25, 0.5, 1])},
        "time": {"grace": "6ms"},
        "orders": {"gap": "8ms", "max_duration": "12ms"},
        "state": {"key_idle": "40ms"} if batch != "interval" and rng.random() < 0.5 else {},
    }


def random_events(rng, config, delays=(0,), keys="xxxxxxyyyz"):
    time = START + rng.randrange(-30, 30)
    for _ in range(rng.randint(1, 50)):
        time += rng.choices([0, 1, 3, 9, 60], [8, 8, 6, 2, 1])[0]
        yield Event(
            "".join(rng.sample("abcd", rng.randint(0, 3))),
            time - rng.choice(delays),
            config.input.key and rng.choice(keys),
            config.input.transaction and rng.choice("123"),
            rng.choice([1, 1, 2, 5]) if config.input.count else 1,
        )


def random_sources(rng, config, **options):
    """Up to three, with disorder within the grace period and stragglers beyond it."""
    delays = [0] * 9 + [2, 5, 12, 25, 70]
    return {
        n: list(random_events(rng, config, delays, **options)) for n in "pqr"[: rng.randint(1, 3)]
    }


def ingested(rng, config, sources):
    """The chunks of the sources, read unevenly with pauses, and each event as the job saw it."""
    unread = {name: list(events) for name, events in sources.items()}
    clocks = {name: SourceClock(config, SourceTime()) for name in sources}
    log, arrivals, watermark, now = [], [], -NOW, NOW
    held = Counter()
    while names := [name for name in unread if unread[name]]:
        name = rng.choice(names)
        count = read = held[name] + rng.randint(1, 9)
        kept = unread[name][:count]
        if config.uses_time:
            is_final = count >= len(unread[name])
            count, kept, _ = clocks[name].judge(events_of(kept), now, lambda _: NOW, is_final)
            kept = listed(kept)
        held[name] = read - count
        del unread[name][:count]
        for _ in range(100 * (len(sources) == 1 and rng.random() < 0.1)):
            now += 1000
            clocks[name].idle(now, Peers.of([clocks[name].time]), is_topic_used=True)
        log.append(
            chunk(*kept, watermark=clocks[name].watermark_ms, source=name, sources=len(clocks))
        )
        marks = [clock.watermark_ms for clock in clocks.values()]
        before, watermark = watermark, -NOW if None in marks else min(marks)
        if not config.orders_by_time:
            kept = [each._replace(arrival=min(max(each.time, before), watermark)) for each in kept]
        arrivals += [(event, name) for event in kept]
    log += [chunk(watermark=UNTIL, source=name, sources=len(clocks)) for name in clocks]
    return log, arrivals
