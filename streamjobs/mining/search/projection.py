"""Project a matrix on one item's transactions, for the search of the sets that belong to it."""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native import bitsets, intrinsics
from streamjobs.mining.native.intrinsics import LANES
from streamjobs.mining.native.jit import Int32s, Int64s, Records, inline, spliced, subroutine
from streamjobs.mining.search.closure import TALLY, LowerRanks
from streamjobs.mining.search.crosswise import SAMPLED, Crosswise, not_crosswise
from streamjobs.mining.search.depth_first import COUNTED_DEPTH, Goal
from streamjobs.mining.search.expansion import shell_sort
from streamjobs.mining.search.layout import BitLayout, lay_out, new_layout
from streamjobs.mining.search.matrix import (
    CELL_COST,
    OCCURRENCE_COST,
    Matrix,
)
from streamjobs.mining.search.node_table import NEVER
from streamjobs.mining.search.progress import CELLS_A_VECTOR, CELLS_PER_NODE, NO_ROOM
from streamjobs.mining.search.stack import Projection

_BOTH_HALVES = np.int64(2**32 + 1)  # times a 32-bit number, fills a word with it
_AHEAD = 12  # occurrences, whose transactions lie all over memory
_MOST_WORDS_A_CELL = 16  # of a crosswise projection, which keeps its size within the window's


class Workspace(NamedTuple):
    """What one projection after another is built in."""

    layout: BitLayout
    bits: Int64s  # the rows, and after them the crosswise bitsets
    ids: Int32s  # for each row of bits
    gathered: Int32s  # ranks from the item's transactions, end to end
    positions: Int32s  # of the transaction that each of those came from
    partners: Int32s  # the frequent ones among them: the higher ranks, then the lower
    ranks: Int32s  # 0, 1, 2, …
    supports: Int64s  # by rank; zero between projections
    row_of: Int32s  # by rank, plus one; zero between projections
    tallies: Records  # for `LowerRanks`
    sample: Int32s  # for `Crosswise`


@subroutine
def new_workspace(matrix: Matrix, room: int) -> Workspace:
    """Scratch in proportion to that of a stack."""
    ranks, most = len(matrix.ids) + 1, 0
    for rank in range(matrix.alone):
        most = max(most, matrix.occurrences.ends[rank] - matrix.occurrences.starts[rank])
    return Workspace(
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
        np.empty(SAMPLED, np.int32),
    )


@inline
def shared_view(matrix: Matrix, rank: int, space: Workspace) -> Projection:
    """The shared bit matrix, with one of its items as the root."""
    return Projection(
        matrix.shared_bits,
        matrix.shared.weights,
        matrix.shared.repeats,
        matrix.ids[matrix.alone :],
        rank - matrix.alone,
        LowerRanks(
            matrix.alone,
            matrix.ranked,
            matrix.shared.first_indices,
            matrix.transactions,
            matrix.signatures,
            space.tallies,
        ),
        not_crosswise(space.sample, space.bits),
    )


@spliced
def own_view(
    matrix: Matrix, rank: int, goal: Goal, space: Workspace, crosswise_cost: int
) -> tuple[Projection, int]:
    """Bitsets of an item and its frequent partners; and the work that they took, or NO_ROOM.

    If much searching is in store, the projection is also made crosswise, and lower-ranked partners
    get earlier rows. `crosswise_cost` weighs that; it never affects results.
    """
    first, last = matrix.occurrences.starts[rank], matrix.occurrences.ends[rank]
    transactions = matrix.occurrences.transactions[first:last]
    words = lay_out(
        transactions, matrix.weights, matrix.has_one_weight, matrix.counts, space.layout
    )
    floor, nothing = min(goal.frequent_floor, goal.closed_floor), shared_view(matrix, rank, space)
    cells = _gather(matrix, first, last, np.bool_(False), space, int64(0))
    if cells == NO_ROOM:
        return nothing, NO_ROOM
    later, met = _list_partners(
        space, int64(0), cells, space.ranks[rank + 1 :], floor, space.partners
    )
    if goal.min_length > COUNTED_DEPTH or goal.maximal:  # what is counted follows the order of ties
        shell_sort(space.partners, later)

    partners_each = met / matrix.supports[rank]
    searching = later * later + partners_each * partners_each * len(transactions)
    is_crosswise = goal.maximal or searching >= crosswise_cost * len(transactions)
    earlier, all_cells = 0, cells
    if is_crosswise and goal.closed_floor != NEVER:
        all_cells = _gather(matrix, first, last, np.bool_(True), space, cells)
        if all_cells == NO_ROOM:
            return nothing, NO_ROOM
        lower, listed = space.ranks[:rank], space.partners[later:]
        earlier, _ = _list_partners(space, cells, all_cells, lower, floor, listed)
    if (earlier + later) * words > _MOST_WORDS_A_CELL * all_cells + 64 * LANES:
        is_crosswise, earlier, all_cells = False, 0, cells

    rows = earlier + 1 + later
    across = bitsets.words_for(rows) * is_crosswise
    positions = space.layout.positions[: len(transactions)]
    masks_at = rows * words + (positions[-1] + 1) * across
    if masks_at + 2 * across > len(space.bits):
        return nothing, NO_ROOM
    bitsets.clear(space.bits, 0, masks_at + across)
    bits, masks = space.bits, space.bits[masks_at:]
    crosswise = Crosswise(across, bits[rows * words :], masks, masks[across:], space.sample)
    view = Projection(
        bits,
        space.layout.weights[:words],
        space.layout.repeats,
        space.ids[:rows],
        earlier,
        LowerRanks(
            0 if is_crosswise else rank,
            matrix.ranked,
            space.layout.first_indices,
            transactions,
            matrix.occurrences.signatures[first:last],
            space.tallies,
        ),
        crosswise,
    )
    view.ids[earlier] = matrix.ids[rank]
    end = len(transactions)
    for word in range(positions[-1] >> 6, -1, -1):  # each is filled from its lowest bit
        start = space.layout.first_indices[word]
        bits[earlier * words + word], end = ~(-bitsets.bit(end - start - 1) << 1), start
    if rows > 1:
        _fill_partners(matrix, view, space, all_cells)
    return view, all_cells * CELL_COST + len(transactions) * OCCURRENCE_COST


@inline
def _gather(
    matrix: Matrix, first: int, last: int, is_lower: np.bool_, space: Workspace, cells: int
) -> int:
    """Add the higher or lower ranks of these occurrences; return the cells now, or NO_ROOM.

    It copies whole vectors, past the end of most transactions: a loop of varying length costs more.
    """
    ranks, ends = matrix.ranked
    rests, transactions = matrix.occurrences.rests, matrix.occurrences.transactions
    for place in range(np.uint32(first), np.uint32(last)):
        transaction = np.uint32(transactions[place])
        intrinsics.prefetch(ranks, rests[min(place + _AHEAD, last - 1)])
        start = ends[transaction] if is_lower else rests[place]
        end = rests[place] - 1 if is_lower else ends[np.uint32(transaction + 1)]
        if cells + end - start + CELLS_A_VECTOR > len(space.gathered):
            return NO_ROOM
        position = intrinsics.repeated(
            space.layout.positions[np.uint32(place - first)] * _BOTH_HALVES
        )
        copied = 0
        while True:
            intrinsics.store_lanes(
                space.gathered, cells + copied, intrinsics.load_lanes(ranks, start + copied)
            )
            intrinsics.store_lanes(space.positions, cells + copied, position)
            copied += CELLS_A_VECTOR
            if start + copied >= end:
                break
        cells += end - start
    return cells


@inline
def _list_partners(
    space: Workspace, start: int, end: int, possible: Int32s, floor: int, partners: Int32s
) -> tuple[int, float]:
    """List the ranks that are frequent in some cells; return how many, and their support."""
    gathered, positions, supports = (
        space.gathered[start:end],
        space.positions[start:],
        space.supports,
    )
    weights, count_at = space.layout.weights, space.layout.count_at
    if len(count_at):
        for cell, other in enumerate(gathered):
            supports[np.uint32(other)] += weights[positions[cell] >> 6] * count_at[positions[cell]]
    else:
        for cell, other in enumerate(gathered):
            supports[np.uint32(other)] += weights[np.uint32(positions[cell]) >> 6]
    listed, met = 0, 0.0
    for other in gathered if len(gathered) < len(possible) else possible:
        if supports[np.uint32(other)] >= floor:
            partners[listed] = other
            listed, met = listed + 1, met + supports[np.uint32(other)]
        supports[np.uint32(other)] = 0
    return listed, met


@inline
def _fill_partners(matrix: Matrix, view: Projection, space: Workspace, cells: int) -> None:
    """Set the ids and the bits of every row but the root."""
    gathered, positions, row_of = space.gathered, space.positions, space.row_of
    partners, crosswise = space.partners[: len(view.ids) - 1], view.crosswise
    later = len(partners) - view.earlier
    for place, other in enumerate(partners):
        row = view.earlier + 1 + place if place < later else place - later
        row_of[np.uint32(other)], view.ids[row] = row + 1, matrix.ids[np.uint32(other)]
    kept = 0
    for cell, other in enumerate(gathered[:cells]):
        row = row_of[np.uint32(other)] - 1
        gathered[np.uint32(kept)], positions[np.uint32(kept)] = row, positions[cell]
        kept += row >= 0
    for cell in range(kept):
        bitsets.add(view.bits, gathered[cell] * len(view.weights), positions[cell])
    if crosswise.words:
        for cell in range(kept):
            bitsets.add(crosswise.by_position, positions[cell] * crosswise.words, gathered[cell])
        for row in range(view.earlier):
            bitsets.flip(crosswise.earlier, row)
    for other in partners:
        row_of[np.uint32(other)] = 0
