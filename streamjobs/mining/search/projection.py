"""Mine a matrix item by item: project it on each item's transactions, and search that."""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native import bitsets, intrinsics
from streamjobs.mining.native.intrinsics import LANES
from streamjobs.mining.native.jit import (
    Int32s,
    Int64s,
    Records,
    direct,
    hot_loop,
    inline,
    long_kernel,
    subroutine,
)
from streamjobs.mining.search.closure import TALLY, LowerRanks
from streamjobs.mining.search.depth_first import (
    CELLS_PER_NODE,
    COUNTED_DEPTH,
    Goal,
    NodeWriter,
    Projection,
    Stack,
    new_stack,
    part_of,
    search,
)
from streamjobs.mining.search.expansion import shell_sort
from streamjobs.mining.search.matrix import (
    CELL_COST,
    OCCURRENCE_COST,
    RANKS_A_VECTOR,
    BitLayout,
    Matrix,
    lay_out,
    new_layout,
)
from streamjobs.mining.search.node_table import NodeTable

_BOTH_HALVES = np.int64(2**32 + 1)  # times a 32-bit number, fills a word with it


class _Workspace(NamedTuple):
    """What one projection after another is built in."""

    layout: BitLayout
    bits: Int64s
    ids: Int32s  # for each row of bits
    gathered: Int32s  # the rests of the item's transactions, end to end
    positions: Int32s  # of the transaction that each of those came from
    partners: Int32s  # the rank of each row of bits
    ranks: Int32s  # 0, 1, 2, …
    supports: Int64s  # by rank; zero between projections
    row_of: Int32s  # by rank; zero between projections
    tallies: Records  # for `LowerRanks`


@direct
@long_kernel
def mine_part(
    matrix: Matrix, goal: Goal, table: NodeTable, scratch: int, part: int, parts: int
) -> tuple[int, int, bool, bool]:
    """Write one thread's share of the nodes.

    Returns their end, the work, whether they are complete, and if not whether the table is full.
    """
    writer, space = part_of(table, part, parts), _new_workspace(matrix, scratch)
    complete = _mine_part(matrix, goal, space, new_stack(scratch), writer, part, parts)
    return (
        writer.cursor[0]["nodes"],
        writer.cursor[0]["work"],
        complete,
        writer.cursor[0]["is_full"] > 0,
    )


@subroutine
def _new_workspace(matrix: Matrix, room: int) -> _Workspace:
    ranks, most = len(matrix.ids) + 1, 0
    for rank in range(matrix.alone):
        most = max(most, matrix.occurrences.ends[rank] - matrix.occurrences.starts[rank])
    return _Workspace(
        new_layout(most, min(most + LANES, len(matrix.shared.weights)), matrix.counts),
        bitsets.new_words(room * CELLS_PER_NODE),
        np.empty(ranks, np.int32),
        np.empty(room * CELLS_PER_NODE, np.int32),
        np.empty(room * CELLS_PER_NODE, np.int32),
        np.empty(ranks, np.int32),
        np.arange(ranks, dtype=np.int32),
        np.zeros(ranks, np.int64),
        np.zeros(ranks, np.int32),
        np.zeros(ranks, TALLY),
    )


@hot_loop
def _mine_part(
    matrix: Matrix,
    goal: Goal,
    space: _Workspace,
    stack: Stack,
    writer: NodeWriter,
    part: int,
    parts: int,
) -> bool:
    if len(matrix.shared_ids):
        lower = _lower_ranks(matrix, matrix.alone, matrix.shared, space)
        weights, repeats = matrix.shared.weights, matrix.shared.repeats
        view = Projection(matrix.shared_bits, weights, repeats, matrix.shared_ids, lower)
        if not search(view, goal, stack, writer, part, parts):
            return False
    for rank in range(matrix.alone - 1 - part, -1, -parts):
        rows, words, cells = _project(matrix, rank, goal, space)
        writer.cursor[0]["work"] += cells * CELL_COST
        lower = _lower_ranks(matrix, rank, space.layout, space)
        weights, repeats = space.layout.weights[:words], space.layout.repeats
        view = Projection(space.bits, weights, repeats, space.ids[:rows], lower)
        if not (rows and search(view, goal, stack, writer, int64(0), int64(1))):
            return False
    return True


@inline
def _lower_ranks(matrix: Matrix, rank: int, layout: BitLayout, space: _Workspace) -> LowerRanks:
    return LowerRanks(
        rank,
        matrix.ranked,
        matrix.counts,
        layout.transaction_at,
        layout.signature_at,
        space.tallies,
    )


@inline
def _project(matrix: Matrix, rank: int, goal: Goal, space: _Workspace) -> tuple[int, int, int]:
    """Make bitsets of the item and its frequent partners: rows (0: no room), words, cells."""
    first, last = matrix.occurrences.starts[rank], matrix.occurrences.ends[rank]
    transactions = matrix.occurrences.transactions[first:last]
    words = lay_out(transactions, matrix.weights, matrix.counts, space.layout)
    cells = _gather(matrix, first, last, space)
    if cells < 0:
        return 0, words, 0
    gathered, positions = space.gathered[:cells], space.positions
    supports, row_of = space.supports, space.row_of
    floor = min(goal.frequent_floor, goal.closed_floor)

    weights, count_at = space.layout.weights, space.layout.count_at
    if len(count_at):
        for cell, other in enumerate(gathered):
            supports[np.uint32(other)] += weights[positions[cell] >> 6] * count_at[positions[cell]]
    else:
        for cell, other in enumerate(gathered):
            supports[np.uint32(other)] += weights[np.uint32(positions[cell]) >> 6]
    rows, space.ids[0], higher = 1, matrix.ids[rank], space.ranks[rank + 1 :]
    for other in gathered if cells < len(higher) else higher:
        if supports[np.uint32(other)] >= floor:
            space.partners[rows] = other
            rows += 1
        supports[np.uint32(other)] = 0
    if goal.min_length > COUNTED_DEPTH:  # which short sets are counted follows the order of ties
        shell_sort(space.partners[1:], rows - 1)
    for row in range(1, rows):
        other = space.partners[row]
        row_of[np.uint32(other)], space.ids[row] = row * words, matrix.ids[np.uint32(other)]

    if rows * words > len(space.bits):
        return 0, words, cells
    bitsets.clear(space.bits, 0, rows * words)
    bitsets.add_rising(space.bits, 0, space.layout.positions[: last - first])
    for place, signature in enumerate(matrix.occurrences.signatures[first:last]):
        space.layout.signature_at[np.uint32(space.layout.positions[place])] = signature
    kept = 0
    for cell, other in enumerate(gathered[: cells * (rows > 1)]):
        at = row_of[np.uint32(other)]
        gathered[np.uint32(kept)], positions[np.uint32(kept)] = at, positions[cell]
        kept += at > 0
    for cell in range(kept):
        bitsets.add(space.bits, gathered[cell], positions[cell])
    for other in space.partners[1:rows]:
        row_of[np.uint32(other)] = 0
    return rows, words, cells + OCCURRENCE_COST // CELL_COST * (last - first)


@inline
def _gather(matrix: Matrix, first: int, last: int, space: _Workspace) -> int:
    """The cells gathered, or -1 if no room.

    It copies whole vectors, past the end of most rests: a loop of varying length costs more.
    """
    (ranks, ends), cells = matrix.ranked, 0
    rests, transactions = matrix.occurrences.rests, matrix.occurrences.transactions
    for place in range(np.uint32(first), np.uint32(last)):
        start, end = rests[place], ends[np.uint32(transactions[place] + 1)]
        if cells + end - start + RANKS_A_VECTOR > len(space.gathered):
            return -1
        position = intrinsics.repeated(
            space.layout.positions[np.uint32(place - first)] * _BOTH_HALVES
        )
        copied = 0
        while True:
            intrinsics.store_lanes(
                space.gathered, cells + copied, intrinsics.load_lanes(ranks, start + copied)
            )
            intrinsics.store_lanes(space.positions, cells + copied, position)
            copied += RANKS_A_VECTOR
            if start + copied >= end:
                break
        cells += end - start
    return cells
