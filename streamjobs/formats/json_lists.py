"""From item ids to the JSON of output records, byte for byte as msgspec would write it."""

from collections.abc import Sequence
from functools import cache
from math import copysign
from typing import NamedTuple

import msgspec
import numpy as np

from streamjobs.mining.itemset import Itemset, Rule
from streamjobs.mining.native.intrinsics import load_word, store_word
from streamjobs.mining.native.jit import (
    Bytes,
    Floats,
    Int32s,
    Int64s,
    direct,
    hot_loop,
    inline,
    kernel,
    long_kernel,
    spliced,
)
from streamjobs.mining.native.messagepack import SLACK
from streamjobs.mining.results import Itemsets, Packed, RuleList
from streamjobs.mining.search.node_table import NodeTable
from streamjobs.mining.store.vocabulary import Vocabulary, text_size

_QUOTE, _COMMA, _OPEN, _CLOSE, _END, _ZERO = b'",[]}0'
_POINT_ZERO = int.from_bytes(b".0", "little")
_EXPONENT_FROM = 1e16  # a whole number below it is written as its digits and ".0"
_POWERS_OF_TEN = 10 ** np.arange(1, 19)
_MOST_A_NUMBER = 24  # bytes
_FLOATS_A_STEP = 100_000  # bounds the Python objects that exist at once

_encode = msgspec.json.Encoder().encode


class _Texts(NamedTuple):
    """Text i is `data[starts[i]:ends[i]]`. The data has slack, so words can be read."""

    data: Bytes
    starts: Int64s
    ends: Int64s

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "_Texts":
        data = np.frombuffer(bytearray().join([*texts, bytes(SLACK)]), np.uint8)
        bounds = np.cumsum([0, *map(len, texts)])
        return cls(data, bounds[:-1], bounds[1:])


# How each byte of UTF-8 is written within a string.
_ESCAPES = _Texts.of([_encode(chr(b))[1:-1] if b < 0x80 else bytes([b]) for b in range(256)])


def itemsets_as_json(itemsets: Itemsets) -> Packed:
    """Each set as the object of an output record, with a comma after it."""
    supports, values = itemsets.supports, itemsets.values
    measures = supports[np.newaxis] if values is None else np.stack([supports, values])
    every = np.arange(len(supports), dtype=np.int32)[np.newaxis]
    return _as_json(itemsets, Itemset.__struct_fields__, every, every[0], measures)


def rules_as_json(rules: RuleList) -> Packed:
    """As `itemsets_as_json`. An infinite conviction is null."""
    sides = np.stack([rules.rows.antecedents, rules.rows.consequents])
    unions = np.ascontiguousarray(rules.rows.unions, np.int32)
    return _as_json(rules, Rule.__struct_fields__, sides, unions, rules.measures())


def _as_json(
    source: Itemsets | RuleList,
    names: tuple[str, ...],
    sets: Int32s,
    counted: Int32s,
    measures: Floats,
) -> Packed:
    """The fields are some sets, the count of another, and some floats.

    Sets are rows of the source's table. Each array has a column for each entry.
    """
    table, labels = source.table, _labels(names[: len(sets) + 1 + len(measures)])
    wholes, others = _numbers(table, counted, measures)
    entries = source.reading.vocabulary, table, sets, wholes, _spelled(others)
    return Packed(*_write(*entries, labels, _ESCAPES))


@direct
@kernel
def _numbers(table: NodeTable, counted: Int32s, measures: Floats) -> tuple[Int64s, Floats]:
    """A row for each entry with its count and its floats, -1 unless whole; and those others."""
    wholes = np.empty((len(counted), 1 + len(measures)), np.int64)
    others, found = np.empty(measures.size), 0
    for entry, row in enumerate(counted):
        wholes[entry, 0] = table.nodes[row]["count"]
        for field in range(len(measures)):
            number = others[found] = measures[field, entry]
            is_plain = copysign(1, number) > 0 and number < _EXPONENT_FROM
            is_whole = is_plain and number == int(number)
            wholes[entry, 1 + field] = int(number) if is_whole else -1
            found += not is_whole
    return wholes, others[:found]


@cache
def _labels(names: tuple[str, ...]) -> _Texts:
    """What comes before each field."""
    return _Texts.of([(b"," if n else b"{") + _encode(name) + b":" for n, name in enumerate(names)])


def _spelled(floats: Floats) -> Bytes:
    """Each with a comma after it. Finding a float's shortest digits is best left to a library."""
    text = bytearray()
    for start in range(0, len(floats), _FLOATS_A_STEP):
        text += _encode(floats[start : start + _FLOATS_A_STEP].tolist())[1:-1] + b","
    return np.frombuffer(text, np.uint8)


@direct
@long_kernel
def _write(
    vocabulary: Vocabulary,
    table: NodeTable,
    sets: Int32s,
    wholes: Int64s,
    others: Bytes,
    labels: _Texts,
    escapes: _Texts,
) -> tuple[Bytes, Int64s]:
    """In `wholes`, a -1 stands for the next of `others`."""
    strings, size = _strings_in(vocabulary, table, sets.ravel(), escapes)
    lists, entries = sets.shape
    size += entries * (labels.ends[-1] + lists + _MOST_A_NUMBER * wholes.shape[1] + 2) + SLACK
    data, offsets = np.empty(size, np.uint8), np.empty(entries + 1, np.int64)
    _write_entries(table, sets, wholes, others, labels, strings, data, offsets)
    return data[: offsets[-1]], offsets


@spliced
def _strings_in(
    vocabulary: Vocabulary, table: NodeTable, rows: Int32s, escapes: _Texts
) -> tuple[_Texts, int]:
    """By id, the JSON of the items in these sets; and the bytes that all their uses take."""
    ids = len(vocabulary.entries)
    uses, used, distinct = np.zeros(ids, np.int64), np.empty(ids, np.int32), 0
    for row in rows:
        node = table.nodes[np.uint32(row)]
        for cell in range(np.uint32(node["start"]), np.uint32(node["start"] + node["length"])):
            item = np.uint32(table.items[cell])
            if not uses[item]:
                used[distinct], distinct = item, distinct + 1
            uses[item] += 1
    room = SLACK
    for item in used[:distinct]:
        room += 6 * text_size(vocabulary.entries[item]["fingerprint"]) + 3
    strings = _Texts(np.empty(room, np.uint8), np.empty(ids, np.int64), np.empty(ids, np.int64))
    at = size = 0
    for item in used[:distinct]:
        end = _write_string(vocabulary, item, escapes, strings.data, at)
        strings.starts[item], strings.ends[item] = at, end
        at, size = end, size + uses[item] * (end - at)
    return strings, size


@hot_loop
def _write_entries(
    table: NodeTable,
    sets: Int32s,
    wholes: Int64s,
    others: Bytes,
    labels: _Texts,
    strings: _Texts,
    data: Bytes,
    offsets: Int64s,
) -> None:
    lists, entries = sets.shape
    at = other = offsets[0] = 0
    for entry in range(entries):
        for field in range(lists):
            at, node = _copy(labels, field, data, at), table.nodes[np.uint32(sets[field, entry])]
            at = _put(_OPEN, data, at)
            for cell in range(np.uint32(node["start"]), np.uint32(node["start"] + node["length"])):
                at = _copy(strings, table.items[cell], data, at)
            _put(_CLOSE, data, at - 1)
        for field in range(wholes.shape[1]):
            at = _copy(labels, lists + field, data, at)
            if wholes[entry, field] >= 0:
                at = _write_whole(wholes[entry, field], field > 0, data, at)
                continue
            while others[np.uint64(other)] != _COMMA:
                at, other = _put(others[np.uint64(other)], data, at), other + 1
            other += 1
        at = offsets[entry + 1] = _put(_COMMA, data, _put(_END, data, at))


@inline
def _put(byte: int, data: Bytes, at: int) -> int:
    data[np.uint64(at)] = byte
    return at + 1


@inline
def _copy(texts: _Texts, index: int, data: Bytes, at: int) -> int:
    """Write one of the texts; return where it ends."""
    start = texts.starts[np.uint32(index)]
    size = int(texts.ends[np.uint32(index)] - start)
    store_word(data, at, load_word(texts.data, start))
    store_word(data, at + 8, load_word(texts.data, start + 8))
    offset = 16  # few are longer, and a loop's end is hard to predict
    while offset < size:
        store_word(data, at + offset, load_word(texts.data, start + offset))
        offset += 8
    return at + size


@inline
def _write_string(vocabulary: Vocabulary, item: int, escapes: _Texts, data: Bytes, at: int) -> int:
    """Write an item in quotes, and a comma; return where they end."""
    fingerprint, start = vocabulary.entries[item]["fingerprint"], vocabulary.entries[item]["start"]
    data[at], at = _QUOTE, at + 1
    for place in range(text_size(fingerprint)):
        byte = (
            fingerprint >> 8 * place & 0xFF if fingerprint >= 0 else vocabulary.text[start + place]
        )
        at = _copy(escapes, int(byte), data, at)
    data[at], data[at + 1] = _QUOTE, _COMMA
    return at + 2


@inline
def _write_whole(number: int, as_float: bool, data: Bytes, at: int) -> int:
    rest, end = np.uint64(number), at + 1
    for power in _POWERS_OF_TEN:
        if number < power:
            break
        end += 1
    for place in range(end - 1, at - 1, -1):
        tens = rest // np.uint64(10)
        _put(_ZERO + int(rest - tens * np.uint64(10)), data, place)
        rest = tens
    store_word(data, end, _POINT_ZERO)
    return end + 2 * as_float
