"""Itemsets as arrays of item ids: how they are stored, expanded and compared."""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.jit import Int32s, Record, Records, direct, hot_loop, inline, kernel

NODE = np.dtype(
    [
        ("support", "i8"),
        ("count", "i4"),
        ("start", "i4"),
        ("length", "i4"),
        ("optional", "i4"),
        ("key", "u4"),
        ("kind", "i4"),
    ]
)
OPEN, CLOSED, MAXIMAL = range(3)  # what is known of a node's full set
MAX_CELLS = 2**31 - 1
WHOLE = 0
NO_COUNTS = np.empty(0, np.int32)


class Table(NamedTuple):
    """A node holds `items[start:start + length]`, in no order; `key` is the sum of their keys.

    The last `optional` of them occur wherever the others do. So one node stands for 2^optional
    frequent sets with the same count, of which only the full set can be closed.
    """

    nodes: Records
    items: Int32s


@kernel
def new_table(nodes: int, cells: int) -> Table:
    """NumPy would ask for huge pages, which are slow to get and here stay mostly unused."""
    return Table(np.empty(nodes, NODE), np.empty(cells, np.int32))


@inline
def item_key(item: int) -> int:
    mixed = (np.uint64(item) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return int(np.int64(mixed >> np.uint64(32)))


@inline
def sets_in(node: Record, min_length: int, max_length: int) -> float:
    """How many of a node's sets have such a length. A float, since it can pass 2^63."""
    optional = node["optional"]
    fixed = node["length"] - optional
    sets, ways = 0.0, 1.0
    for taken in range(min(optional, max_length - fixed) + 1):
        if fixed + taken >= min_length:
            sets += ways
        ways = ways * (optional - taken) / (taken + 1)
    return sets


class Nodes(NamedTuple):
    """Some nodes of a table, and which of their sets are meant."""

    table: Table
    rows: Int32s
    counts: Int32s  # for each of the rows, in place of its count and support; or empty
    min_length: int  # WHOLE: only the full sets
    max_length: int


@kernel
def select(chosen: Nodes) -> Table:
    """A compact copy."""
    table, rows = chosen.table, chosen.rows
    cells = 0
    for row in rows:
        cells += table.nodes[row]["length"]
    copied = new_table(len(rows), cells)
    cells = 0
    for place, row in enumerate(rows):
        copied.nodes[place] = table.nodes[row]
        node = copied.nodes[place]
        cells = copy_items(table, node, copied.items, cells)
        node["start"] = cells - node["length"]
        if chosen.min_length == WHOLE:
            node["optional"] = 0
        if len(chosen.counts):
            node["count"] = node["support"] = chosen.counts[place]
    return copied


@inline
def copy_items(table: Table, node: Record, target: Int32s, at: int) -> int:
    start = node["start"]
    for place in range(node["length"]):
        target[at + place] = table.items[start + place]
    return int(at + node["length"])


@kernel
def expand(table: Table, min_length: int, max_length: int) -> Table:
    """One node for each set that the nodes stand for, items in rising order."""
    sets = cells = longest = 0
    for node in table.nodes:
        in_node = int(sets_in(node, min_length, max_length))
        sets += in_node
        cells += in_node * min(node["length"], max_length)
        longest = max(longest, node["length"])
    if cells + longest > MAX_CELLS:
        raise MemoryError("the result has more than 2^31 items; set max_length or max_itemsets")
    flat = new_table(sets, cells + longest)
    scratch = np.empty((4, longest + 1), np.int32)
    ordered, is_taken, places, choice = scratch[0], scratch[1], scratch[2], scratch[3]
    cells = _expand(table, min_length, max_length, flat, ordered, is_taken, places, choice)
    return Table(flat.nodes, flat.items[:cells])


@hot_loop
def _expand(
    table: Table,
    min_length: int,
    max_length: int,
    flat: Table,
    ordered: Int32s,
    is_taken: Int32s,
    optional_places: Int32s,
    choice: Int32s,
) -> int:
    sets = cells = 0
    for node in table.nodes:
        length, optional = node["length"], node["optional"]
        fixed = length - optional
        for place in range(length):
            ordered[place] = 2 * table.items[node["start"] + place] + (place < fixed)
        _shell_sort(ordered, length)
        fixed_key = node["key"] + 0
        for place in range(fixed, length):
            fixed_key -= item_key(table.items[node["start"] + place])
        found = 0
        for place in range(length):
            is_taken[place], optional_places[found] = ordered[place] & 1, place
            found += 1 - is_taken[place]
            ordered[place] >>= 1
        for taken in range(max(min_length - fixed, 0), min(max_length - fixed, optional) + 1):
            for place in range(taken):
                choice[place] = place
            more = True
            while more:
                flat.nodes[sets] = node
                written = flat.nodes[sets]
                written["start"], written["length"], written["optional"] = cells, fixed + taken, 0
                key = fixed_key
                for place in range(taken):
                    is_taken[optional_places[choice[place]]] = 1
                    key += item_key(ordered[optional_places[choice[place]]])
                written["key"] = key
                for place in range(length):
                    flat.items[cells] = ordered[place]
                    cells += is_taken[place]
                for place in range(taken):
                    is_taken[optional_places[choice[place]]] = 0
                sets += 1
                more = _next_choice(choice, taken, optional)
    return cells


@inline
def _next_choice(choice: Int32s, taken: int, out_of: int) -> bool:
    """Step to the next way of taking so many, in lexicographic order, if there is one."""
    moved = taken - 1
    while moved >= 0 and choice[moved] == out_of - taken + moved:
        moved -= 1
    if moved < 0:
        return False
    choice[moved] += 1
    for place in range(moved + 1, taken):
        choice[place] = choice[place - 1] + 1
    return True


@inline
def _shell_sort(values: Int32s, length: int) -> None:
    gap = length // 16 + 1
    while gap:
        for start in range(gap, length):
            value, place = values[start], start
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
        gap = (gap + 1) // 3


@inline
def find(slots: Int32s, held: Table, other: Table, wanted: Record, marks: Int32s) -> int:
    """The slot that names, as row + 1, the held node with the full set of `wanted`; or a free one.

    `marks` has a place for every item id. Its last place counts the checks made with it.
    """
    slot = np.int64(wanted["key"]) & len(slots) - 1
    while slots[slot]:
        node = held.nodes[slots[slot] - 1]
        if node["key"] == wanted["key"] and node["length"] == wanted["length"]:
            marks[-1] += 1
            stamp, common = marks[-1], 0
            for place in range(node["length"]):
                marks[held.items[node["start"] + place]] = stamp
            for place in range(node["length"]):
                common += marks[other.items[wanted["start"] + place]] == stamp
            if common == node["length"]:
                break
        slot = slot + 1 & len(slots) - 1
    return int(slot)


@inline
def slots_for(nodes: int) -> int:
    slots = 16
    while slots < 2 * nodes:
        slots *= 2
    return slots


@hot_loop
def index_rows(slots: Int32s, table: Table, rows: Int32s) -> None:
    """Enter nodes, whose full sets all differ, into the slots."""
    for row in rows:
        slot = np.int64(table.nodes[row]["key"]) & len(slots) - 1
        while slots[slot]:
            slot = slot + 1 & len(slots) - 1
        slots[slot] = row + 1


class Published(NamedTuple):
    """Some full sets of a table, whose supports are published × numerator ÷ denominator."""

    table: Table
    rows: Int32s
    numerator: float
    denominator: float


@direct
@kernel
def compare(old: Published, new: Published, ids: int) -> tuple[Int32s, Int32s, Int32s]:
    """The rows of `new` that were added and updated, and those of `old` that were removed."""
    slots = np.zeros(slots_for(len(old.rows)), np.int32)
    index_rows(slots, old.table, old.rows)
    changed = np.empty((3, max(len(old.rows), len(new.rows)) + 1), np.int32)
    stays = np.zeros(len(old.table.nodes), np.int32)
    added, updated, removed = _compare(old, new, slots, np.zeros(ids + 1, np.int32), stays, changed)
    return changed[0][:added], changed[1][:updated], changed[2][:removed]


@hot_loop
def _compare(
    old: Published, new: Published, slots: Int32s, marks: Int32s, stays: Int32s, changed: Int32s
) -> tuple[int, int, int]:
    added = updated = removed = 0
    for row in new.rows:
        node = new.table.nodes[row]
        old_row = slots[find(slots, old.table, new.table, node, marks)] - 1
        if old_row < 0:
            changed[0, added] = row
            added += 1
            continue
        stays[old_row] = True
        was = old.table.nodes[old_row]
        changed[1, updated] = row
        updated += (was["count"] != node["count"]) | (
            was["support"] * old.numerator / old.denominator
            != node["support"] * new.numerator / new.denominator
        )
    for row in old.rows:
        changed[2, removed] = row
        removed += 1 - stays[row]
    return added, updated, removed
