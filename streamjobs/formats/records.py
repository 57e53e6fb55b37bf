"""Slides and snapshots as output records. `records.schema.json` describes them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgpack
import msgspec
import numpy as np
from msgspec.structs import asdict

from streamjobs.config import JobConfig
from streamjobs.formats.results import VERSION, Itemset, Rule
from streamjobs.mining.results import Itemsets, Packed, RuleList, WindowSize
from streamjobs.windowing.journal import Stamp
from streamjobs.windowing.key_window import EMPTY, KeyedSlide
from streamjobs.windowing.windows import Snapshot

FIELD_BYTES = 24  # covers a list's name and header, and the growth of `part` and `parts`
SETS_A_STEP = 50_000  # bounds the Python objects that exist at once on the way to JSON
NOTHING = Packed(np.zeros(0, np.uint8), np.zeros(1, np.int64))


class Record(NamedTuple):
    topic_suffix: str
    key: bytes
    value: bytes


class MessagePackLists:
    """A kernel has encoded each itemset already, so a list is a header and a slice of that."""

    encode = msgspec.msgpack.Encoder().encode
    _header = msgpack.Packer().pack_array_header

    def pack(self, itemsets: Itemsets | RuleList) -> Packed:
        return itemsets.pack() if len(itemsets) else NOTHING

    def splice(self, packed: Packed, start: int, stop: int) -> bytes:
        body = packed.data.data[packed.offsets[start] : packed.offsets[stop]]
        return b"".join((self._header(stop - start), body))


class JsonLists:
    """Each itemset is packed as JSON with a comma after it."""

    encode = msgspec.json.Encoder().encode
    _encode_lines = msgspec.json.Encoder().encode_lines
    _decode_itemsets = msgspec.msgpack.Decoder(list[Itemset]).decode
    _decode_rules = msgspec.msgpack.Decoder(list[Rule]).decode

    def pack(self, itemsets: Itemsets | RuleList) -> Packed:
        source = MessagePackLists()
        decode = self._decode_rules if isinstance(itemsets, RuleList) else self._decode_itemsets
        packed, lines = source.pack(itemsets), bytearray()
        for start in range(0, len(itemsets), SETS_A_STEP):
            step = source.splice(packed, start, min(start + SETS_A_STEP, len(itemsets)))
            lines += self._encode_lines(decode(step))
        data = np.frombuffer(lines, np.uint8)
        newlines = np.flatnonzero(data == ord("\n"))  # one inside an item is escaped
        data[newlines] = ord(",")
        return Packed(data, np.append(0, newlines + 1))

    def splice(self, packed: Packed, start: int, stop: int) -> bytes:
        body = packed.data.data[packed.offsets[start] : packed.offsets[stop]]
        return b"".join((b"[", body[:-1], b"]"))


class RecordEncoder:
    def __init__(self, config: JobConfig) -> None:
        self._job, self._emit = config.name, config.mining.emit
        self._max_bytes = config.output.max_record_bytes
        self._lists = JsonLists() if config.output.format == "json" else MessagePackLists()

    def slide(self, keyed: KeyedSlide) -> Iterator[Record]:
        """At least one record for each output but alerts, also when it has nothing to say."""
        slide, pack = keyed.slide, self._lists.pack
        if "frequent" in self._emit:
            envelope = self._envelope("frequent", keyed, slide.window, slide.frequent)
            yield from self._parts("frequent", envelope, {"itemsets": pack(slide.frequent)})
        if "closed" in self._emit:
            changes = slide.changes
            lists = {
                "added": pack(changes.added),
                "updated": pack(changes.updated),
                "removed": pack(changes.removed),
            }
            envelope = self._envelope("closed", keyed, slide.window, changes.added)
            yield from self._parts("closed", envelope, lists)
        if "rules" in self._emit:
            envelope = self._envelope("rules", keyed, slide.window, slide.rules)
            yield from self._parts("rules", envelope, {"rules": pack(slide.rules)})
        for alert in keyed.alerts:
            fields = self._header("alert", keyed) | {"time": keyed.end_ms} | asdict(alert)
            yield Record("alerts", self._kafka_key(keyed.key), self._lists.encode(fields))

    def snapshot(self, snapshot: Snapshot) -> Iterator[Record]:
        miner = snapshot.miner
        closed = None if miner is None else miner.closed
        size = EMPTY if miner is None else miner.window
        packed = NOTHING if closed is None else self._lists.pack(closed)
        envelope = self._envelope("snapshot", snapshot, size, closed)
        return self._parts("closed", envelope, {"itemsets": packed})

    def _kafka_key(self, key: str | None) -> bytes:
        return (self._job if key is None else key).encode()

    def _header(self, kind: str, stamp: Stamp) -> dict[str, Any]:
        return {
            "version": VERSION,
            "type": kind,
            "job": self._job,
            "key": stamp.key,
            "slide": stamp.number,
        }

    def _envelope(
        self, kind: str, stamp: Stamp, size: WindowSize, itemsets: Itemsets | RuleList | None
    ) -> dict[str, Any]:
        return self._header(kind, stamp) | {
            "part": 0,
            "parts": 1,
            "window": {
                "batches": size.batches,
                "transactions": size.transactions,
                "weight": size.weight,
                "start": stamp.start_ms,
                "end": stamp.end_ms,
            },
            "threshold": 0.0 if itemsets is None else itemsets.threshold,
            "truncated": itemsets is not None and itemsets.truncated,
        }

    def _parts(
        self, topic_suffix: str, envelope: dict[str, Any], lists: Mapping[str, Packed]
    ) -> Iterator[Record]:
        """Lay the lists end to end, and give each part the next run of entries that fits."""
        key = self._kafka_key(envelope["key"])
        room = self._max_bytes - len(self._lists.encode(envelope)) - FIELD_BYTES * (len(lists) + 1)
        cuts = _cuts(list(lists.values()), room)
        envelope["parts"] = len(cuts) - 1
        for envelope["part"], (start, stop) in enumerate(pairwise(cuts)):
            for name, packed in lists.items():
                length = len(packed.offsets) - 1
                run = self._lists.splice(packed, min(start, length), min(stop, length))
                envelope[name] = msgspec.Raw(run)
                start, stop = max(start - length, 0), max(stop - length, 0)
            yield Record(topic_suffix, key, self._lists.encode(envelope))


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
