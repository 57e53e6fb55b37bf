"""Write out every set that a table's nodes stand for."""

import numpy as np
from numba import int64

from streamjobs.mining.native.intrinsics import lowest_bit, release_gil, restore_gil
from streamjobs.mining.native.jit import Int32s, Record, hot_loop, inline, kernel, spliced
from streamjobs.mining.search.node_table import MAX_CELLS, NodeTable, item_key, new_table, sets_of
from streamjobs.mining.store.window_log import IdRows

_SHORT = 24  # items, which are sorted sooner by comparing all pairs, as that takes no branch


@kernel
def expand(table: NodeTable, min_length: int, max_length: int) -> NodeTable:
    """One node for each set that the nodes stand for, items in rising order."""
    sets = cells = longest = 0
    for node in table.nodes:
        in_node = int(sets_of(node, min_length, max_length))
        sets += in_node
        cells += in_node * min(int(node["length"]), max_length)
        longest = max(longest, node["length"])
    if cells + longest > MAX_CELLS:
        raise MemoryError("the result has more than 2^31 items; set max_length or max_itemsets")
    flat = new_table(sets, cells + longest)
    scratch = np.empty((4, longest + 1), np.int32)
    ordered, is_taken, places, choice = scratch[0], scratch[1], scratch[2], scratch[3]
    gil = release_gil(cells)
    cells = _expand(table, min_length, max_length, flat, ordered, is_taken, places, choice)
    restore_gil(gil)
    return NodeTable(flat.nodes, flat.items[:cells])


def as_id_rows(flat: NodeTable) -> IdRows:
    """The sets of a table whose items lie end to end, as `expand` and `select` leave them."""
    return IdRows(flat.items, np.append(flat.nodes["start"], np.int32(len(flat.items))))


@hot_loop
def _expand(
    table: NodeTable,
    min_length: int,
    max_length: int,
    flat: NodeTable,
    ordered: Int32s,
    is_taken: Int32s,
    optional_places: Int32s,
    choice: Int32s,
) -> int:
    sets = cells = 0
    for node in table.nodes:
        length, optional = int(node["length"]), int(node["optional"])
        fixed, items = length - optional, table.items[node["start"] :]
        _sort_marked(items, length, fixed, ordered)
        fixed_key, found = int64(node["key"]), 0
        for place in range(fixed, length):
            fixed_key -= item_key(items[place])
        for place in range(length):
            is_taken[place], optional_places[np.uint64(found)] = ordered[place] & 1, place
            found += 1 - is_taken[place]
            ordered[place] >>= 1
        if min_length <= fixed and length <= max_length:  # as usual: one item changes at each step
            key, size = fixed_key, fixed
            for step in range(1, (1 << optional) + 1):
                cells = _write_set(node, ordered, is_taken, size, key, flat, sets, cells)
                sets += 1
                if not step >> optional:
                    changed = np.uint32(optional_places[np.uint64(lowest_bit(step))])
                    is_taken[changed] ^= 1
                    sign = 2 * int(is_taken[changed]) - 1
                    key, size = key + sign * item_key(ordered[changed]), size + sign
            continue
        for taken in range(max(min_length - fixed, 0), min(max_length - fixed, optional) + 1):
            for place in range(taken):
                choice[place] = place
            more = True
            while more:
                key = fixed_key
                for place in range(taken):
                    is_taken[optional_places[choice[place]]] = 1
                    key += item_key(ordered[optional_places[choice[place]]])
                cells = _write_set(node, ordered, is_taken, fixed + taken, key, flat, sets, cells)
                for place in range(taken):
                    is_taken[optional_places[choice[place]]] = 0
                sets += 1
                more = _next_choice(choice, taken, optional)
    return cells


@spliced
def _sort_marked(items: Int32s, length: int, fixed: int, ordered: Int32s) -> None:
    """Each item doubled, plus one if it is fixed, in rising order."""
    for place in range(length):
        at = place
        if length <= _SHORT:
            at = other = 0
            while other < length:
                at, other = at + int(items[np.uint64(other)] < items[place]), other + 1
        ordered[np.uint64(at)] = 2 * items[place] + (place < fixed)
    if length > _SHORT:
        shell_sort(ordered, length)


@inline
def _write_set(
    node: Record,
    ordered: Int32s,
    is_taken: Int32s,
    size: int,
    key: int,
    flat: NodeTable,
    row: int,
    cells: int,
) -> int:
    """Write the taken items of a node; return where they end."""
    flat.nodes[np.uint64(row)] = node
    written = flat.nodes[np.uint64(row)]
    written["start"], written["length"], written["optional"] = cells, size, 0
    written["key"] = np.uint32(key)
    for place in range(node["length"]):
        flat.items[np.uint64(cells)] = ordered[place]
        cells += is_taken[place]
    return cells


@spliced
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
def shell_sort(values: Int32s, length: int) -> None:
    """Sort the first so many values in place."""
    gap = length // 16 + 1
    while gap:
        for start in range(gap, length):
            value, place = values[start], start
            while place >= gap and values[place - gap] > value:
                values[place] = values[place - gap]
                place -= gap
            values[place] = value
        gap = (gap + 1) // 3
