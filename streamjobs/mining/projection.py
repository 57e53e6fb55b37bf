"""Mine a matrix item by item: project it on each item's transactions, and search that."""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining import bitsets
from streamjobs.mining.jit import Int32s, Int64s, hot_loop, long_kernel, subroutine
from streamjobs.mining.matrix import CELL_COST, Layout, Matrix, lay_out, new_layout
from streamjobs.mining.outside import Outside
from streamjobs.mining.search import (
    CELLS_PER_NODE,
    NODES,
    WORK,
    Found,
    Goal,
    Projection,
    Stack,
    new_stack,
    part_of,
    search,
)
from streamjobs.mining.table import Table


class _Workspace(NamedTuple):
    """What one projection after another is built in."""

    layout: Layout
    bits: Int64s
    ids: Int32s  # for each row of bits
    partners: Int32s  # the ranks that occur with the item
    supports: Int64s  # by rank; zero between projections
    row_of: Int32s  # by rank; zero between projections
    scratch: Int64s


@long_kernel
def mine_part(
    matrix: Matrix, goal: Goal, table: Table, part: int, parts: int
) -> tuple[int, int, bool]:
    """Write one thread's share of the nodes. Return their end, the work, and if that is all."""
    room = len(table.nodes) // parts
    found, stack = part_of(table, part, parts), new_stack(room)
    complete = _mine_part(matrix, goal, _new_workspace(matrix, room), stack, found, part, parts)
    return found.cursor[NODES], found.cursor[WORK], complete


@subroutine
def _new_workspace(matrix: Matrix, room: int) -> _Workspace:
    ranks = len(matrix.ids) + 1
    return _Workspace(
        new_layout(len(matrix.weights), len(matrix.shared.weights)),
        bitsets.new_words(room * CELLS_PER_NODE),
        np.empty(ranks, np.int32),
        np.empty(ranks, np.int32),
        np.zeros(ranks, np.int64),
        np.zeros(ranks, np.int32),
        np.zeros(2 * ranks, np.int64),
    )


@hot_loop
def _mine_part(
    matrix: Matrix, goal: Goal, space: _Workspace, stack: Stack, found: Found, part: int, parts: int
) -> bool:
    if len(matrix.shared_ids):
        outside = Outside(matrix.alone, matrix.ranked, matrix.shared.transaction_at, space.scratch)
        view = Projection(matrix.shared_bits, matrix.shared.weights, matrix.shared_ids, outside)
        if not search(view, goal, stack, found, part, parts):
            return False
    floor = min(goal.frequent_floor, goal.closed_floor)
    for rank in range(matrix.alone - 1 - part, -1, -parts):
        rows, words, cells = _project(matrix, rank, floor, space)
        found.cursor[WORK] += cells * CELL_COST
        outside = Outside(rank, matrix.ranked, space.layout.transaction_at, space.scratch)
        view = Projection(space.bits, space.layout.weights[:words], space.ids[:rows], outside)
        if not (rows and search(view, goal, stack, found, int64(0), int64(1))):
            return False
    return True


@hot_loop
def _project(matrix: Matrix, rank: int, floor: int, space: _Workspace) -> tuple[int, int, int]:
    """Make bitsets of the item and its frequent partners: rows (0: no room), words, cells."""
    first, last = matrix.occurrences.ends[rank], matrix.occurrences.ends[rank + 1]
    transactions = matrix.occurrences.transactions[first:last]
    rests = matrix.occurrences.rests[first:last]
    ranks, ends = matrix.ranked
    supports, row_of = space.supports, space.row_of

    partners = cells = 0
    for place, transaction in enumerate(transactions):
        weight = matrix.weights[transaction]
        cells += ends[transaction + 1] - rests[place] + 4
        for cell in range(np.uint32(rests[place]), np.uint32(ends[transaction + 1])):
            other = np.uint32(ranks[cell])
            space.partners[np.uint32(partners)] = other
            partners += supports[other] == 0
            supports[other] += weight

    rows, space.ids[0] = 1, matrix.ids[rank]
    for other in space.partners[:partners]:
        if supports[other] >= floor:
            row_of[other], space.ids[rows] = rows, matrix.ids[other]
            rows += 1
        supports[other] = 0

    words = lay_out(transactions, matrix.weights, space.layout)
    if rows * words > len(space.bits):
        return 0, words, cells
    bitsets.clear(space.bits, 0, rows * words)
    for place, transaction in enumerate(transactions):
        position = space.layout.positions[place]
        # From the item's own cell. It and the infrequent partners all land in the root's row.
        end = ends[transaction + 1] if rows > 1 else rests[place]
        for cell in range(np.uint32(rests[place] - 1), np.uint32(end)):
            bitsets.add(space.bits, row_of[np.uint32(ranks[cell])] * words, position)
    for other in space.partners[:partners]:
        row_of[other] = 0
    return rows, words, cells
