"""A file as Kafka messages, in which a job finds what `mine` finds in the file."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamjobs.config import InputConfig, JobConfig
from streamjobs.errors import InputError, SettingsError
from streamjobs.events import NO_TIME, Events
from streamjobs.inputs.fields.shape import Decoded, Shape
from streamjobs.inputs.fields.times import iso_time
from streamjobs.inputs.fields.values import ABSENT, as_text, brief
from streamjobs.inputs.files.blocks import Block, FileOptions, joined_rows
from streamjobs.inputs.files.ordering import Progress, StreamOrder
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.files.reading import planned_events
from streamjobs.inputs.messages.decoder import header_name
from streamjobs.inputs.messages.keys import as_java_long
from streamjobs.mining.store.rows import Rows

ENCODERS = {"msgpack": msgspec.msgpack.encode, "json": msgspec.json.encode}
# A job with one of these reads its fields in a way that finished transactions cannot be put back.
ONE_WAY_SETTINGS = ("attributes", "filter", "time_format", "value")


class InputMessage(NamedTuple):
    topic: str
    value: bytes
    key: str | bytes | None
    headers: list[tuple[str, Any]]
    timestamp_ms: int = 0  # 0: when it is sent


class Replay:
    plan: FilePlan  # of the latest file

    def __init__(self, config: JobConfig, topic: str) -> None:
        self._config = config
        self._topic = topic
        self._shape = Shape(config.input)
        self._outside = [path for path in self._shape.paths.values() if path.head.startswith("$")]
        self._encoder = cache(self._new_encoder)
        self.slow_orders = 0  # those that `[orders]` would cut in two

    def messages(
        self, path: Path | str, reading: InputConfig, options: FileOptions, progress: Progress
    ) -> Iterator[InputMessage]:
        """`reading` describes the file. Where it is the job's own table, records go as they are."""
        self.plan = plan = FilePlan(reading, options, whole=reading == self._config.input)
        if plan.whole:
            return self._records(path, plan, progress)
        joined = [name for name in ("key", "time") if len(getattr(self._shape, name)) > 1]
        for name in (*ONE_WAY_SETTINGS, *joined):
            if getattr(self._config.input, name):
                raise SettingsError(
                    f"the job sets input.{name}, so the file must have the job's own fields; "
                    "put these options in its config"
                )
        if reading.value:
            raise SettingsError("--value needs input.value in the job, or the values would be lost")
        blocks = planned_events(path, plan, StreamOrder(progress))
        return (message for events in blocks for message in self._transactions(events))

    def _records(
        self, path: Path | str, plan: FilePlan, progress: Progress
    ) -> Iterator[InputMessage]:
        """Each record is sorted as an event whose row is its message."""
        shape, limits = self._shape, self._config.orders
        order = StreamOrder(progress, whole_orders=False, limits=limits, joins_runs=False)
        names: Any = [["\0"] if paths else None for paths in (shape.key, shape.order)]
        before = Events(Rows.of([[]]), np.array([NO_TIME]) if shape.time else None, *names)

        def carriers(block: Block, decoded: Decoded) -> Events:
            """A record that the filter drops goes too, in the place of the event before it."""
            nonlocal before
            events, records = decoded.events, np.arange(len(block))
            kept = records if decoded.kept is None else decoded.kept
            keys = np.full(len(block), None)
            keys[kept] = np.array(events.keys or events.orders, object)
            messages = map(self._message, block.documents(), keys.tolist())
            rows = joined_rows(list(map(msgspec.msgpack.encode, messages)))
            events = Events.concat([before, events]).take(np.searchsorted(kept, records, "right"))
            before = events[-1:]
            return replace(events, rows=rows)

        for events in planned_events(path, plan, order, carriers):
            for topic, value, key, headers, _ in events.rows.entries():
                yield InputMessage(topic, value, key, list(map(tuple, headers)))
        self.slow_orders = order.slow_orders

    def _transactions(self, events: Events) -> Iterator[InputMessage]:
        shape = self._shape
        times = repeat(0) if events.times_ms is None else events.times_ms.tolist()
        keys: Any = events.keys or repeat(None)
        if events.counts is not None and not shape.count:
            raise SettingsError("--count needs input.count in the job, or the counts would be lost")
        columns = events.rows.tolist(), times, keys, events.repeats.tolist()
        for items, time_ms, key, count in zip(*columns, strict=False):
            document: dict[str, Any] = {}
            if shape.items:
                shape.items.put(document, items)
            for path in shape.key:
                path.put(document, key)
            for path in shape.time:
                path.put(document, iso_time(time_ms))
            if shape.count:
                shape.count.put(document, count)
            for path in shape.order:
                path.put(document, uuid.uuid4().hex)
            yield self._message(document, key)._replace(timestamp_ms=0 if shape.time else time_ms)

    def _message(self, document: Any, key: str | bytes | None) -> InputMessage:
        topic, headers = self._topic, []
        if self._outside and type(document) is dict:
            for path in self._outside:
                value = path.follow(document.get(path.head, ABSENT))
                text = None if value is None or value is ABSENT else as_text(value)
                match path.head:
                    case "$key" if path.rest and path.head in document:
                        key = msgspec.json.encode(document[path.head])
                    case "$key" if text and self._config.input.key_format == "integer":
                        key = as_java_long(text)
                    case "$key":
                        key = text
                    case "$header":
                        headers.append((header_name(path), text))
                    case "$topic":
                        topic = text or topic
            for head in ("$key", "$header", "$topic"):
                document.pop(head, None)
        return InputMessage(topic, self._encoder(topic)(document), key, headers)

    def _new_encoder(self, topic: str) -> Callable[[Any], bytes]:
        settings = self._config.input
        if topic not in settings.topics:
            raise InputError(f"the topic {brief(topic)} is not among input.topics")
        if settings.registry:
            from streamjobs.inputs.messages.registry import Registry

            return Registry(settings).writer(topic)
        encode = ENCODERS[settings.format]

        def encoded(document: Any) -> bytes:
            try:
                return encode(document)
            except (OverflowError, TypeError) as error:
                raise InputError(
                    f"{brief(document)} cannot be {settings.format}: {error}"
                ) from None

        return encoded
