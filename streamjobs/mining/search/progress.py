"""How far a search has come: what its threads share, and where each of them is.

A thread can stop at any node. All that it keeps is its cursor and its path, from which it finds
the node again, even if the table has moved or the floors have risen meanwhile.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native.intrinsics import LANES, fetch_add, touch
from streamjobs.mining.native.jit import Int32s, Int64s, Records, inline, subroutine
from streamjobs.mining.search.node_table import NEVER, UNUSED, NodeTable

CELLS_PER_NODE = 16  # of the room that a search is given
CELLS_A_VECTOR = 2 * LANES
HUGE_PAGE = 1 << 21  # bytes; a large table starts on one

DONE, PAUSED, TABLE_FULL, SCRATCH_FULL, WORTH_MERGING = range(5)  # why a search returns
NODES, CELLS, ROOTS = range(3)  # the places of `Progress.drawn`
NOWHERE = -1
NO_ROOM = -1  # in place of a size or a number

_FEWEST_IN_BLOCK, _MOST_IN_BLOCK = 16, 1024  # nodes

CURSOR = np.dtype(
    [
        *[(name, "i8") for name in ("nodes", "nodes_end")],  # the rest of its block of nodes
        *[(name, "i8") for name in ("cells", "cells_end")],  # likewise in the table's items
        *[(name, "i8") for name in ("work", "most_work")],  # it pauses past the most
        *[(name, "i8") for name in ("passed", "most_passed")],  # nodes, in a maximal search
        *[(name, "i8") for name in ("has_root", "root")],  # the rank that it is searching
        ("depth", "i8"),
        ("resume_depth", "i8"),  # where its path ends, until it is back there; else NOWHERE
        ("apart", "i8", LANES),  # so that no two cursors share a cache line
    ]
)


class Progress(NamedTuple):
    """One thread's hold on a search. Only the cursor and the path are its own.

    A counter that threads draw from may run past the end of what it counts.
    """

    table: NodeTable
    drawn: Int64s  # how many of the table's NODES and CELLS, and of the ROOTS
    children_drawn: Int64s  # for each root
    cursor: Records  # one
    path: Int32s  # by depth: how many of the level's candidates came before the current one


@subroutine
def alone_in(table: NodeTable) -> Progress:
    """For a search that has a table to itself, and is not resumed."""
    drawn = np.zeros(ROOTS + 2, np.int64)
    drawn[NODES], drawn[CELLS] = len(table.nodes), len(table.items)
    cursors = np.zeros(1, CURSOR)
    cursor = cursors[0]
    cursor["nodes_end"], cursor["cells_end"] = drawn[NODES], drawn[CELLS]
    cursor["most_work"] = cursor["most_passed"] = NEVER
    return Progress(table, drawn, drawn[ROOTS + 1 :], cursors, table.items[:0])


@inline
def draw_child(progress: Progress) -> int:
    """The number of a child of the cursor's root, which no other thread will get."""
    # Neighbouring roots are searched at the same time, so their counters lie far apart.
    root, spread = progress.cursor[0]["root"], len(progress.children_drawn) // LANES
    at = root % LANES * spread + root // LANES
    return int(fetch_add(progress.children_drawn, at, int64(1)))


@inline
def make_room(progress: Progress, length: int) -> bool:
    """Have the cursor point at room for a node, and for a vector past its items. False if full."""
    cursor, (nodes, items) = progress.cursor[0], progress.table
    cells = length + CELLS_A_VECTOR
    if cursor["nodes"] < cursor["nodes_end"] and cursor["cells"] + cells <= cursor["cells_end"]:
        return True
    block = min(max(len(nodes) >> 6, _FEWEST_IN_BLOCK), _MOST_IN_BLOCK)
    if cursor["nodes"] == cursor["nodes_end"]:
        cursor["nodes"], cursor["nodes_end"] = _draw(progress, NODES, block, nodes)
    if cursor["cells"] + cells > cursor["cells_end"]:
        wanted = max(block * CELLS_PER_NODE // cells, 1) * cells
        cursor["cells"], cursor["cells_end"] = _draw(progress, CELLS, wanted, items)
    return bool(
        cursor["nodes"] < cursor["nodes_end"] and cursor["cells"] + cells <= cursor["cells_end"]
    )


@inline
def _draw(progress: Progress, counter: int, wanted: int, array: Records) -> tuple[int, int]:
    """One thread gets the next huge page early. All that met there would each clear one."""
    start, page = fetch_add(progress.drawn, counter, wanted), HUGE_PAGE // array.itemsize
    ahead = start + wanted + page // 2
    if ahead < len(array) and ahead * array.itemsize % HUGE_PAGE < wanted * array.itemsize:
        touch(array, ahead)
    return min(start, len(array)), min(start + wanted, len(array))


@inline
def mark_unused(progress: Progress) -> None:
    """Before the table is read: mark the rest of the cursor's block."""
    cursor = progress.cursor[0]
    for row in range(cursor["nodes"], cursor["nodes_end"]):
        progress.table.nodes[row]["length"] = UNUSED
