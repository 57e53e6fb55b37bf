"""From item ids to MessagePack, for records and for Python objects alike."""

from itertools import pairwise

import numpy as np

from streamjobs.mining.native import messagepack
from streamjobs.mining.native.intrinsics import (
    float_bits,
    load_word,
    release_gil,
    restore_gil,
    store_word,
)
from streamjobs.mining.native.jit import (
    Bytes,
    Floats,
    Int32s,
    Int64s,
    direct,
    hot_loop,
    inline,
    kernel,
)
from streamjobs.mining.search.expansion import expand
from streamjobs.mining.search.node_table import Nodes, NodeTable, select
from streamjobs.mining.store.counted import CountedRows, counted_rows
from streamjobs.mining.store.line_values import with_values
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import Vocabulary, sort_items, text_key, text_size
from streamjobs.mining.store.window_log import IdRows, WindowLog

# What comes before each field of an itemset's map: its bytes as a word, and how many they are.
_ITEMS, _COUNT, _SUPPORT, _VALUE = (
    (int.from_bytes(label, "little"), len(label))
    for label in (b"\x83\xa5items", b"\xa5count", b"\xa7support", b"\xa5value")
)
_MOST_BESIDE_ITEMS = 59


@direct
@kernel
def flatten(vocabulary: Vocabulary, chosen: Nodes) -> NodeTable:
    """One node for each set, its items in the order of their text. The keys are of no use."""
    table = select(chosen)
    ids, ranks = rank_by_text(vocabulary, table.items)
    _translate(table.items, ranks)
    flat = expand(table, chosen.min_length, chosen.max_length)
    _translate(flat.items, ids)
    return flat


@kernel
def rank_by_text(vocabulary: Vocabulary, items: Int32s) -> tuple[Int32s, Int32s]:
    """The different ids among these in the order of their text, and by id the place in that."""
    keys = np.empty(len(vocabulary.entries), np.int64)
    ranks = np.zeros(len(vocabulary.entries), np.int32)
    ids, distinct = np.empty(min(len(items), len(ranks)), np.int32), 0
    for item in items:
        if not ranks[item]:
            ranks[item], keys[item], ids[distinct] = 1, text_key(vocabulary, item), item
            distinct += 1
    ids = sort_items(vocabulary, ids[:distinct], keys)
    for rank, item in enumerate(ids):
        ranks[item] = rank
    return ids, ranks


@hot_loop
def _translate(items: Int32s, into: Int32s) -> None:
    for place in range(len(items)):
        items[place] = into[np.uint32(items[place])]


@direct
@kernel
def pack(
    vocabulary: Vocabulary, flat: NodeTable, numerator: float, denominator: float, values: Floats
) -> tuple[Bytes, Int64s]:
    """An array of the sets, and where each one starts. `values` may be empty."""
    size = len(flat.nodes) * _MOST_BESIDE_ITEMS + 2 * messagepack.SLACK
    size += items_size(vocabulary, flat.items, 0, len(flat.items))
    data, offsets = np.empty(size, np.uint8), np.empty(len(flat.nodes) + 1, np.int64)
    gil = release_gil(len(flat.items))
    _pack(vocabulary, flat, numerator, denominator, values, data, offsets)
    restore_gil(gil)
    return data[: offsets[-1]], offsets


@hot_loop
def _pack(
    vocabulary: Vocabulary,
    flat: NodeTable,
    numerator: float,
    denominator: float,
    values: Floats,
    data: Bytes,
    offsets: Int64s,
) -> None:
    at = offsets[0] = messagepack.write_array(data, 0, len(flat.nodes))
    for row, node in enumerate(flat.nodes):
        start, at = node["start"], _write_label(data, at, _ITEMS)
        at = write_items(vocabulary, flat.items, start, start + node["length"], data, at)
        at = messagepack.write_count(data, _write_label(data, at, _COUNT), node["count"])
        support = float_bits(node["support"] * numerator / denominator)
        at = _write_label(data, at, _SUPPORT)
        at = messagepack.write_tagged(data, at, messagepack.FLOAT64, support, 8)
        if len(values):
            data[offsets[row]] += 1  # the map has one more field
            at = _write_label(data, at, _VALUE)
            at = messagepack.write_tagged(data, at, messagepack.FLOAT64, float_bits(values[row]), 8)
        offsets[row + 1] = at


@inline
def _write_label(data: Bytes, at: int, label: tuple[int, int]) -> int:
    word, size = label
    store_word(data, at, word)
    return at + size


def pack_batches(window: WindowLog) -> list[CountedRows]:
    """A window's batches, oldest first, with their counts and values."""
    held = window.newest(len(window))
    rows = Rows(*pack_rows(window.vocabulary, held))
    if window.values is not None:
        rows = with_values(rows, window.values[held.ends[0] : held.ends[-1]])
    counts = window.counts_of(window.first, window.end)
    bounds = pairwise(np.cumsum([0, *reversed(window.batch_rows)]).tolist())
    return [
        counted_rows(rows[start:stop], counts[start:stop] if len(counts) else None)
        for start, stop in bounds
    ]


@kernel
def pack_rows(vocabulary: Vocabulary, rows: IdRows) -> tuple[Bytes, Int64s]:
    """Transactions as the data and offsets of `Rows`."""
    items, ends = rows
    size = items_size(vocabulary, items, ends[0], ends[-1]) + 5 * len(ends) + messagepack.SLACK
    data, offsets = np.empty(size, np.uint8), np.zeros(len(ends), np.int64)
    gil = release_gil(ends[-1] - ends[0])
    for row in range(len(ends) - 1):
        at = offsets[row]
        offsets[row + 1] = write_items(vocabulary, items, ends[row], ends[row + 1], data, at)
    restore_gil(gil)
    return data, offsets


@inline
def items_size(vocabulary: Vocabulary, items: Int32s, start: int, end: int) -> int:
    """At least the bytes that these items take when written."""
    size = 3 * (end - start)
    for place in range(np.uint32(start), np.uint32(end)):
        size += text_size(vocabulary.entries[np.uint32(items[place])]["fingerprint"])
    return size


@inline
def write_items(
    vocabulary: Vocabulary, items: Int32s, start: int, end: int, data: Bytes, at: int
) -> int:
    """Write some items as an array of text; return where it ends."""
    at = messagepack.write_array(data, at, end - start)
    for place in range(np.uint32(start), np.uint32(end)):
        entry = vocabulary.entries[np.uint32(items[place])]
        size = text_size(entry["fingerprint"])
        at = messagepack.write_text_size(data, at, size)
        if entry["fingerprint"] >= 0:
            store_word(data, at, entry["fingerprint"])
        else:
            for offset in range(0, size, 8):
                store_word(data, at + offset, load_word(vocabulary.text, entry["start"] + offset))
        at += size
    return at
