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
    inline,
    kernel,
    long_kernel,
)
from streamjobs.mining.native.messagepack import SLACK
from streamjobs.mining.results import Itemsets, Packed, RuleList
from streamjobs.mining.search.node_table import NodeTable
from streamjobs.mining.store.vocabulary import Vocabulary, text_size

_QUOTE, _COMMA, _OPEN, _CLOSE, _END, _ZERO = b'",[]}0'
_POINT_ZERO = int.from_bytes(b".0", "little")
_EXPONENT_FROM = 1e16  # a whole number below it is written as its digits and ".0"
_MOST_A_NUMBER = 24  # bytes
_FLOATS_A_STEP = 100_000  # bounds the Python objects that exist at once

_encode = msgspec.json.Encoder().encode


class _Texts(NamedTuple):
    """Text i is `data[bounds[i]:bounds[i + 1]]`. The data has slack, so words can be read."""

    data: Bytes
    bounds: Int64s

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "_Texts":
        data = np.frombuffer(bytearray().join([*texts, bytes(SLACK)]), np.uint8)
        return cls(data, np.cumsum([0, *map(len, texts)]))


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
    (nodes, items), (lists, entries) = table, sets.shape
    uses = np.zeros(len(vocabulary.entries), np.int64)
    for row in sets.ravel():
        for cell in range(nodes[row]["start"], nodes[row]["start"] + nodes[row]["length"]):
            uses[np.uint32(items[cell])] += 1
    size = SLACK
    for item in range(len(uses)):
        size += (uses[item] > 0) * (6 * text_size(vocabulary.entries[item]["fingerprint"]) + 3)
    strings = _Texts(np.empty(size, np.uint8), np.zeros(len(uses) + 1, np.int64))
    size = entries * (labels.bounds[-1] + lists + _MOST_A_NUMBER * wholes.shape[1] + 2) + SLACK
    for item in range(len(uses)):
        at = strings.bounds[item]
        end = _write_string(vocabulary, item, escapes, strings.data, at) if uses[item] else at
        strings.bounds[item + 1], size = end, size + uses[item] * (end - at)

    data, offsets, other = np.empty(size, np.uint8), np.zeros(entries + 1, np.int64), 0
    for entry in range(entries):
        at = offsets[entry]
        for field in range(lists):
            at, node = _copy(labels, field, data, at), nodes[sets[field, entry]]
            data[at], at = _OPEN, at + 1
            for cell in range(node["start"], node["start"] + node["length"]):
                at = _copy(strings, items[cell], data, at)
            data[at - 1] = _CLOSE
        for field in range(wholes.shape[1]):
            at = _copy(labels, lists + field, data, at)
            if wholes[entry, field] >= 0:
                at = _write_whole(wholes[entry, field], field > 0, data, at)
                continue
            while others[other] != _COMMA:
                data[at], at, other = others[other], at + 1, other + 1
            other += 1
        data[at], data[at + 1], offsets[entry + 1] = _END, _COMMA, at + 2
    return data[: offsets[-1]], offsets


@inline
def _copy(texts: _Texts, index: int, data: Bytes, at: int) -> int:
    """Write one of the texts; return where it ends."""
    start, end = texts.bounds[np.uint32(index)], texts.bounds[np.uint32(index + 1)]
    for offset in range(0, end - start, 8):
        store_word(data, at + offset, load_word(texts.data, start + offset))
    return int(at + end - start)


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
    end, rest = at + 1, number // 10
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, at - 1, -1):
        data[place], number = _ZERO + number % 10, number // 10
    store_word(data, end, _POINT_ZERO)
    return end + 2 * as_float
