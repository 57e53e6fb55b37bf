"""The kernels of rules. A cell of a flat table stands for its set without that item."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.itemset import Rule
from streamjobs.mining.native import messagepack
from streamjobs.mining.native.intrinsics import float_bits
from streamjobs.mining.native.jit import Bytes, Int32s, Int64s, inline, long_kernel
from streamjobs.mining.packing import items_size, write_items
from streamjobs.mining.search.comparison import slots_for
from streamjobs.mining.search.node_table import NodeTable, item_key
from streamjobs.mining.store.vocabulary import Vocabulary
from streamjobs.mining.store.window_log import IdRows

# A run of a table's items, without the one at `skipped`; a whole set skips the cell after it.
_SUBSET = np.dtype([("start", "i4"), ("length", "i4"), ("skipped", "i4"), ("key", "u4")])
_MOST_BESIDE_LABELS = 42  # two array headers, a count and three floats

_LABELS = [msgspec.msgpack.encode(name) for name in Rule._fields]
_LABELS[0] = b"\x86" + _LABELS[0]
# What comes before each field of a rule's map, end to end; and where each of those ends.
RULE_LABELS = np.frombuffer(b"".join(_LABELS), np.uint8), np.cumsum([0, *map(len, _LABELS)])


@long_kernel
def find_antecedents(
    table: NodeTable, wanted: NDArray[np.bool_], may_be_hidden: bool
) -> tuple[Int64s, Int32s, Int32s, Int64s]:
    """The cell, the row and the antecedent of each rule whose consequent is a `wanted` id.

    An antecedent is a row of the table. Those that the table lacks are numbered on from its
    end; the last array has, for each of them, the place of the first rule that needs it.
    """
    nodes, items = table
    most_hidden = len(items) if may_be_hidden else 0
    subsets = np.empty(len(nodes) + most_hidden + 1, _SUBSET)
    slots = np.zeros(slots_for(len(subsets)), np.int32)
    for row, node in enumerate(nodes):
        whole, start, end = subsets[row], node["start"], node["start"] + node["length"]
        whole["start"], whole["length"], whole["skipped"], whole["key"] = start, end - start, end, 0
        for cell in range(start, end):
            whole["key"] += np.uint32(item_key(items[cell]))
        slots[_slot_of(slots, subsets, items, row)] = row + 1

    cells, hidden = np.empty(len(items), np.int64), np.empty(most_hidden, np.int64)
    rows, antecedents = np.empty(len(items), np.int32), np.empty(len(items), np.int32)
    rules, known = 0, len(nodes)
    for row in range(len(nodes)):
        whole = subsets[row]
        for cell in range(whole["start"], whole["skipped"]):
            if whole["length"] == 1 or not wanted[items[cell]]:
                continue
            rest = subsets[known]
            rest["start"], rest["length"] = whole["start"], whole["length"] - 1
            rest["skipped"], rest["key"] = cell, np.uint32(whole["key"] - item_key(items[cell]))
            slot = _slot_of(slots, subsets, items, known)
            if not slots[slot]:
                hidden[known - len(nodes)] = rules
                slots[slot] = known = known + 1
            cells[rules], rows[rules], antecedents[rules] = cell, row, slots[slot] - 1
            rules += 1
    return cells[:rules], rows[:rules], antecedents[:rules], hidden[: known - len(nodes)]


@inline
def _slot_of(slots: Int32s, subsets: NDArray[np.void], items: Int32s, index: int) -> int:
    """The slot that names, as index + 1, a subset with the items of this one; or a free one."""
    own = subsets[index]
    slot = np.int64(own["key"]) & len(slots) - 1
    while slots[slot]:
        held = subsets[slots[slot] - 1]
        if held["key"] == own["key"] and held["length"] == own["length"]:
            differences = 0
            for place in range(own["length"]):
                here, there = own["start"] + place, held["start"] + place
                here, there = here + (here >= own["skipped"]), there + (there >= held["skipped"])
                differences |= items[np.uint32(here)] ^ items[np.uint32(there)]
            if not differences:
                break
        slot = slot + 1 & len(slots) - 1
    return int(slot)


@long_kernel
def without(table: NodeTable, rows: Int32s, cells: Int64s) -> IdRows:
    """The set of each row, without the item at its cell."""
    size = 0
    for row in rows:
        size += table.nodes[row]["length"]
    if size >= 2**31:
        raise MemoryError("the rules have more than 2^31 items; set max_length or max_itemsets")
    items, ends = np.empty(size, np.int32), np.zeros(len(rows) + 1, np.int32)
    end = 0
    for place, row in enumerate(rows):
        node = table.nodes[row]
        for cell in range(node["start"], node["start"] + node["length"]):
            items[end] = table.items[cell]
            end += cell != cells[place]
        ends[place + 1] = end
    return IdRows(items[:end], ends)


@long_kernel
def pack_rules(
    vocabulary: Vocabulary,
    antecedents: IdRows,
    consequents: Int32s,
    counts: Int64s,
    measures: NDArray[np.float64],
    labels: Bytes,
    label_ends: Int64s,
) -> tuple[Bytes, Int64s]:
    """An array of the rules, and where each one starts. `measures` has a row for each float."""
    items, ends = antecedents
    size = len(counts) * (len(labels) + _MOST_BESIDE_LABELS) + 2 * messagepack.SLACK
    size += items_size(vocabulary, items, 0, len(items))
    size += items_size(vocabulary, consequents, 0, len(counts))
    data, offsets = np.empty(size, np.uint8), np.empty(len(counts) + 1, np.int64)
    at = offsets[0] = messagepack.write_array(data, 0, len(counts))
    for rule in range(len(counts)):
        for field in range(len(label_ends) - 1):
            at = messagepack.copy_bytes(labels, label_ends[field], label_ends[field + 1], data, at)
            if field == 0:
                at = write_items(vocabulary, items, ends[rule], ends[rule + 1], data, at)
            elif field == 1:
                at = write_items(vocabulary, consequents, rule, rule + 1, data, at)
            elif field == 2:
                at = messagepack.write_count(data, at, counts[rule])
            else:
                bits = float_bits(measures[field - 3, rule])
                at = messagepack.write_tagged(data, at, messagepack.FLOAT64, bits, 8)
        offsets[rule + 1] = at
    return data[:at], offsets
