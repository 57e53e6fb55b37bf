"""Small jobs, and a worker with a dict for its state topic."""

from collections import defaultdict
from itertools import chain, islice
from typing import NamedTuple

import msgspec
import numpy as np

from streamjobs.config import JobConfig
from streamjobs.events import Events
from streamjobs.formats.records import RecordEncoder
from streamjobs.mining.store.rows import Rows
from streamjobs.windowing.chunks import Chunk, decode_chunk, encode_chunk
from streamjobs.windowing.windows import Windows

LISTS = ("itemsets", "added", "updated", "removed")


def job(**tables):
    defaults = {"batch": {"size": 2}, "window": {"batches": 2}, "mining": {"min_support": 0.5}}
    return JobConfig.model_validate({"name": "test"} | defaults | tables)


class Event(NamedTuple):
    items: str  # a letter for each
    time: int = 0
    key: str | None = None
    order: str | None = None
    count: int = 1
    arrival: int | None = None  # None: its own time

    @property
    def arrived(self):
        return self.time if self.arrival is None else self.arrival


def events_of(listed):
    def numbers(name, is_needed=True):
        return np.array([getattr(event, name) for event in listed], np.int64) if is_needed else None

    return Events(
        Rows.of([list(event.items) for event in listed]),
        numbers("time"),
        [event.key for event in listed if event.key is not None] or None,
        [event.order for event in listed if event.order is not None] or None,
        numbers("count", any(event.count != 1 for event in listed)),
        numbers("arrived", any(event.arrival is not None for event in listed)),
    )


def listed(events):
    """The inverse of `events_of`."""
    keys, orders = (column or [None] * len(events) for column in (events.keys, events.orders))
    numbers = events.times.tolist(), events.repeats.tolist(), events.arrivals.tolist()
    rows = map("".join, events.rows.tolist())
    return list(map(Event, rows, numbers[0], keys, orders, *numbers[1:]))


def chunk(*events, watermark=None, source="a", sources=1):
    return Chunk(events_of(events), source, watermark, sources)


def decoded(record):
    """With each list as {letters: (count, support)}, since lists come in no order."""
    value = msgspec.msgpack.decode(record.value)
    for name in value.keys() & LISTS:
        sets = {"".join(each["items"]): (each["count"], each["support"]) for each in value[name]}
        assert len(sets) == len(value[name])
        value[name] = sets
    return value


class Worker:
    def __init__(self, config):
        self.stored = {}
        self.records = defaultdict(list)  # by key
        self.refused = []  # (reason, event)
        self._start(config)

    def _start(self, config):
        self.config, self.windows = config, Windows(config, dict(self.stored))

    def feed(self, *chunks, max_steps=None, max_bytes=900_000):
        sent = [message for each in chunks for message in encode_chunk(each, max_bytes)]
        self.windows.feed(list(map(decode_chunk, sent)))
        return self.publish(max_steps)

    def finish(self):
        self.windows.finish()
        return self.publish()

    def publish(self, max_steps=None):
        encoder = RecordEncoder(self.config)
        slides = chain.from_iterable(islice(self.windows.steps(), max_steps))
        records = [decoded(record) for keyed in slides for record in encoder.slide(keyed)]
        for record in records:
            self.records[record["key"]].append(record)
        for reason, events in self.windows.take_refused():
            self.refused += [(reason, event) for event in listed(events)]
        return records

    def snapshots(self, now_ms):
        encode = RecordEncoder(self.config).snapshot
        self.windows.tick(now_ms)
        snapshots = chain.from_iterable(self.windows.snapshots())
        return [decoded(part) for each in snapshots for part in encode(each)]

    def commit(self):
        changes = self.windows.checkpoint()
        self.stored = {name: value for name, value in (self.stored | changes).items() if value}
        return changes

    def restart(self, config=None):
        self.commit()
        self._start(config or self.config)


def sizes(records):
    return [each["window"]["transactions"] for each in records if each["type"] == "frequent"]
