"""Small jobs, and a worker with a dict for its state topic."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from streamjobs.config import JobConfig
from streamjobs.events import Events
from streamjobs.formats.records import RecordEncoder
from streamjobs.mining.store.rows import Rows
from streamjobs.windowing.chunk_messages import decode_chunk, encode_chunk
from streamjobs.windowing.chunks import Chunk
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


def events_of(listed):
    return Events(
        Rows.of([list(event.items) for event in listed]),
        np.array([event.time for event in listed], np.int64),
        [event.key for event in listed if event.key is not None] or None,
        [event.order for event in listed if event.order is not None] or None,
    )


def chunk(*listed, watermark=None, source="a", sources=1):
    return Chunk(events_of(listed), source, watermark, sources)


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
        self._start(config)

    def _start(self, config):
        self.config, self.windows = config, Windows(config, dict(self.stored))

    def feed(self, *chunks, max_slides=None, max_bytes=900_000):
        sent = [message for each in chunks for message in encode_chunk(each, max_bytes)]
        self.windows.feed(list(map(decode_chunk, sent)))
        return self.publish(max_slides)

    def finish(self):
        self.windows.finish()
        return self.publish()

    def publish(self, max_slides=None):
        encoder = RecordEncoder(self.config)
        slides = islice(self.windows.slides(), max_slides)
        records = [decoded(record) for keyed in slides for record in encoder.slide(keyed)]
        for record in records:
            self.records[record["key"]].append(record)
        return records

    def snapshots(self, now_ms):
        encode = RecordEncoder(self.config).snapshot
        return [decoded(part) for each in self.windows.snapshots(now_ms) for part in encode(each)]

    def commit(self):
        changes = self.windows.checkpoint()
        self.stored = {name: value for name, value in (self.stored | changes).items() if value}
        return changes

    def restart(self, config=None):
        self.commit()
        self._start(config or self.config)


def sizes(records):
    return [each["window"]["transactions"] for each in records if each["type"] == "frequent"]
