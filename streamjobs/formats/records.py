"""Slides and snapshots as output records. `records.schema.json` describes them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any

import msgpack
import msgspec
import numpy as np
from msgspec import Raw
from msgspec.structs import asdict

from streamjobs.config import JobConfig
from streamjobs.events import Events, Key
from streamjobs.formats.json_lists import itemsets_as_json, rules_as_json
from streamjobs.formats.results import (
    VERSION,
    Alert,
    Changes,
    Frequent,
    Itemset,
    Rules,
    Snapshot,
    Window,
    kafka_key,
)
from streamjobs.mining.options import Output
from streamjobs.mining.results import Itemsets, Packed, RuleList
from streamjobs.mining.store.line_values import values_of
from streamjobs.windowing.slides import KeyedSlide, KeyedSnapshot, Stamp

FEW_SETS = 1000  # are likely to fit one record, which is tried first
GROWTH_BYTES = 32  # covers the headers of the lists, and the growth of `part` and `parts`
HANDFUL = 50  # of sets, which msgspec turns into JSON sooner than the kernel is called
NOTHING = Packed(np.zeros(0, np.uint8), np.zeros(1, np.int64))


class Encoded(msgspec.Struct, gc=False):
    """A record as a Kafka message."""

    output: Output
    key: bytes
    value: bytes


class _Frame(msgspec.Struct, gc=False):
    """What the records of one slide share."""

    kafka_key: bytes
    key: Key
    slide: int
    window: Window


class MessagePackLists:
    """A kernel has encoded each itemset already, so a list is a header and a slice of that."""

    encode = msgspec.msgpack.Encoder().encode
    _header = msgpack.Packer().pack_array_header

    def pack(self, itemsets: Itemsets | RuleList | None) -> Packed:
        return itemsets.pack() if itemsets else NOTHING

    def whole(self, listed: Itemsets | RuleList) -> Any:
        return Raw(listed.encode())

    def splice(self, packed: Packed, start: int, stop: int) -> bytes:
        body = packed.data.data[packed.offsets[start] : packed.offsets[stop]]
        return b"".join((self._header(stop - start), body))


class JsonLists:
    """Each itemset is packed as JSON with a comma after it."""

    encode = msgspec.json.Encoder().encode
    _decode_itemsets = msgspec.msgpack.Decoder(list[Itemset]).decode

    def pack(self, listed: Itemsets | RuleList | None) -> Packed:
        if not listed:
            return NOTHING
        return rules_as_json(listed) if isinstance(listed, RuleList) else itemsets_as_json(listed)

    def whole(self, listed: Itemsets | RuleList) -> Any:
        if len(listed) > HANDFUL:
            return Raw(self.splice(self.pack(listed), 0, len(listed)))
        if isinstance(listed, Itemsets):
            return self._decode_itemsets(listed.encode())
        return Raw(self.encode(msgspec.msgpack.decode(listed.encode())))

    def splice(self, packed: Packed, start: int, stop: int) -> bytes:
        body = packed.data.data[packed.offsets[start] : packed.offsets[stop]]
        return b"".join((b"[", body[:-1], b"]"))


class RecordEncoder:
    def __init__(self, config: JobConfig) -> None:
        self._job, self._emit = config.name, config.mining.emit
        self._max_bytes = config.output.max_record_bytes
        self._lists = JsonLists() if config.output.format == "json" else MessagePackLists()

    def slide(self, keyed: KeyedSlide) -> list[Encoded]:
        """At least one record for each output but alerts, also when it has nothing to say."""
        outputs, records = keyed.slide.outputs, []
        frame = self._frame(keyed)
        if "frequent" in self._emit:
            records += self._listing("frequent", Frequent, frame, [outputs["frequent"]])
        if "closed" in self._emit:
            from_empty = keyed.from_empty and keyed.number > 1
            total = None if keyed.from_empty else len(outputs["closed"])
            changes = outputs["changes"]
            records += self._listing("closed", Changes, frame, changes, from_empty, total)
        if "rules" in self._emit:
            records += self._listing("rules", Rules, frame, [outputs["rules"]])
        for alert in keyed.alerts:
            header = VERSION, self._job, keyed.key, keyed.number
            value = self._lists.encode(Alert(*header, **asdict(alert), time=keyed.end_ms))
            records.append(Encoded("alerts", frame.kafka_key, value))
        return records

    def snapshot(self, snapshot: KeyedSnapshot) -> list[Encoded]:
        encode = self._parts if snapshot.closed is None else self._listing
        return encode("closed", Snapshot, self._frame(snapshot), [snapshot.closed])

    def events(self, events: Events) -> Iterator[tuple[Key, bytes]]:
        """The keys and values of dead letters, for events whose messages are no longer at hand."""
        keys, orders = events.keys or repeat(None), events.orders or repeat(None)
        columns = events.rows.tolist(), keys, events.times.tolist(), events.repeats.tolist(), orders
        names = "items", "key", "time", "count", "transaction", "values"
        for event in zip(*columns, values_of(events.rows), strict=False):
            fields = zip(names, event, strict=True)
            yield event[1], self._lists.encode({n: v for n, v in fields if v is not None})

    def _frame(self, stamp: Stamp) -> _Frame:
        key, (batches, transactions, weight) = stamp.key, stamp.window
        window = Window(batches, transactions, weight, stamp.start_ms, stamp.end_ms)
        return _Frame(kafka_key(self._job, key), key, stamp.number, window)

    def _record(
        self, kind: Any, frame: _Frame, sets: Any, part: int, parts: int, fields: list[object]
    ) -> bytes:
        """A kernel has encoded the lists, so they go into the record's fields as raw bytes."""
        limits = (0.0, False) if sets is None else (sets.reading.threshold, sets.reading.truncated)
        header = VERSION, self._job, frame.key, frame.slide, part, parts, frame.window
        return self._lists.encode(kind(*header, *limits, *fields))

    def _listing(
        self, output: Output, kind: Any, frame: _Frame, listed: Sequence[Any], *more: object
    ) -> list[Encoded]:
        """In one record if they fit, which spares a small slide the work of cutting."""
        if sum(map(len, listed)) <= FEW_SETS:
            fields = [*map(self._lists.whole, listed), *more]
            whole = self._record(kind, frame, listed[0], 0, 1, fields)
            if len(whole) <= self._max_bytes:
                return [Encoded(output, frame.kafka_key, whole)]
        return self._parts(output, kind, frame, listed, *more)

    def _parts(
        self, output: Output, kind: Any, frame: _Frame, listed: Sequence[Any], *more: object
    ) -> list[Encoded]:
        """Lay the lists end to end, and give each part the next run of entries that fits."""
        splice = self._lists.splice
        lists = [*map(self._lists.pack, listed)]
        bare = self._record(kind, frame, listed[0], 0, 1, [*[()] * len(lists), *more])
        cuts, parts = _cuts(lists, self._max_bytes - len(bare) - GROWTH_BYTES), []
        for part, (start, stop) in enumerate(pairwise(cuts)):
            runs = []
            for packed in lists:
                length = len(packed.offsets) - 1
                runs.append(Raw(splice(packed, min(start, length), min(stop, length))))
                start, stop = max(start - length, 0), max(stop - length, 0)
            value = self._record(kind, frame, listed[0], part, len(cuts) - 1, [*runs, *more])
            parts.append(Encoded(output, frame.kafka_key, value))
        return parts


def _cuts(lists: Sequence[Packed], room: int) -> list[int]:
    """Where the parts begin and end. An entry that is too large by itself gets its own part."""
    if sum(len(packed.data) for packed in lists) <= room:
        return [0, sum(len(packed.offsets) - 1 for packed in lists)]
    offsets = np.concatenate([[0], *(np.diff(packed.offsets) for packed in lists)]).cumsum()
    cuts = [0]
    while len(cuts) == 1 or cuts[-1] < len(offsets) - 1:
        fitting = int(offsets.searchsorted(offsets[cuts[-1]] + room, "right")) - 1
        cuts.append(min(max(fitting, cuts[-1] + 1), len(offsets) - 1))
    return cuts
