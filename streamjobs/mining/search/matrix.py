"""The inverted matrix: for each frequent item, where it occurs and the rest of that transaction.

Items are ranked by rising support, and a set belongs to its lowest-ranked item. A rare item is
mined on its own, from bitsets over just its transactions. The most common items, for which that
would save nothing, share one bit matrix over the whole window.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.intrinsics import LANES, leading_zeros
from streamjobs.mining.native.jit import (
    Int32s,
    Int64s,
    Records,
    direct,
    hot_loop,
    inline,
    long_kernel,
    spliced,
)
from streamjobs.mining.search import threads
from streamjobs.mining.search.bounds import items_bytes
from streamjobs.mining.search.closure import TALLY
from streamjobs.mining.search.inversion import SPARE_PLACES, Occurrences, Sections, fill
from streamjobs.mining.search.layout import BitLayout, lay_out_window
from streamjobs.mining.search.progress import CELLS_A_VECTOR
from streamjobs.mining.store.vocabulary import Vocabulary, sort_items
from streamjobs.mining.store.window_log import IdRows

# Measured costs, in the time that one word of a bitset takes.
OCCURRENCE_COST = 80
CELL_COST = 20
SHARED_WORD_COST = 8  # with all the search below a pair, which the wider bitsets slow too
# A maximal set of the shared matrix is checked against the cells of the items that are alone. Where
# those are this share of all, that makes the shared matrix so many times dearer.
_SPARSE_SHARE, _MAXIMAL_COST_FACTOR = 0.25, 8
_CELLS_A_SECTION = 50_000
_CELLS_AN_ID = 4  # at least, in a section, since it has a count for every id
_CELLS_WORTH_A_THREAD = 100_000
_QUICKER_AS_BITS = 8  # is a cell, when no occurrences are listed


class Shaping(NamedTuple):
    """The options that bear on the matrix. An item that the window does not have is id -1."""

    excluded: Int32s
    required: Int32s
    maximal: bool = False


class Matrix(NamedTuple):
    """A window's frequent items, ready to be searched."""

    ids: Int32s  # by rank
    supports: Int64s  # likewise
    occurrences: Occurrences  # its places are empty unless some item is mined on its own
    ranked: IdRows  # as rising ranks; empty likewise
    weights: Int64s  # for each transaction
    counts: Int64s  # likewise, or empty
    signatures: Int64s  # likewise, of the ranks that are mined on their own
    transactions: Int32s  # 0, 1, 2, …
    has_one_weight: bool
    alone: int  # the ranks below this are mined on their own
    roots: int  # the ranks below this have sets to find: all, or those that are required
    shared_bits: Int64s  # for each root that is not alone
    shared: BitLayout
    cost: int  # of finding the frequent pairs
    strongest: int  # no set has more support
    largest_item: int  # the most `items_bytes` of any of its items


def build(
    vocabulary: Vocabulary,
    rows: IdRows,
    weights: Int64s,
    counts: Int64s,
    shaping: Shaping,
    floor: int,
    word_cost: int,
) -> Matrix:
    """The matrix of the items whose support reaches the floor.

    `word_cost` weighs the shared bit matrix against mining items alone; it never affects results.
    """
    cells, ids = rows.ends.item(-1) - rows.ends.item(0), len(vocabulary.entries) + 1
    if cells > _CELLS_A_SECTION:
        _keep_freed_memory()
    pieces = cells // max(_CELLS_A_SECTION, _CELLS_AN_ID * ids) or 1
    matrix, sections = _plan(vocabulary, rows, weights, counts, shaping, floor, word_cost, pieces)
    empty = matrix.occurrences, matrix.ranked, matrix.signatures, matrix.shared_bits
    call = rows, sections, matrix.ids, matrix.alone, matrix.roots, *empty, ids
    work = cells if matrix.alone else cells // _QUICKER_AS_BITS
    team = min(threads.THREADS, pieces, 1 + work // _CELLS_WORTH_A_THREAD)
    threads.run_together(fill, [call] * team)
    return matrix


@cache
def _keep_freed_memory() -> None:
    """Spare each slide the page faults of getting its scratch from the system again.

    The GNU C library keeps twice as much as the largest block that has been freed.
    """
    np.empty(16 << 20, np.uint8)


@direct
@long_kernel
def _plan(
    vocabulary: Vocabulary,
    rows: IdRows,
    weights: Int64s,
    counts: Int64s,
    shaping: Shaping,
    floor: int,
    word_cost: int,
    pieces: int,
) -> tuple[Matrix, Sections]:
    """A matrix that has its ranks and its room, and so many sections to `fill` it by."""
    transactions = np.arange(len(weights), dtype=np.int32)
    layout, has_one_weight = lay_out_window(transactions, weights, counts)
    words, first_indices = _cut(layout, pieces)
    # The place past the last id takes the -1 of an unknown item.
    most_ids = len(vocabulary.entries) + 1
    whole_weights = weights * counts if len(counts) else weights
    supports, tallies = _tally(rows, whole_weights, words, first_indices, most_ids)
    strongest = _highest(supports)
    ids, required = _rank(vocabulary, supports.copy(), shaping, floor)
    largest_item, ranked_supports = 0, np.empty(len(ids), np.int64)
    places = np.empty((pieces + 1, len(ids)), np.int32)
    start = size = pieces * SPARE_PLACES
    for rank, item in enumerate(ids):
        ranked_supports[rank] = supports[item]
        largest_item = max(largest_item, items_bytes(vocabulary.entries, ids, rank, rank + 1))
        for section in range(pieces + 1):
            places[section, rank] = size + tallies[section, item]
        size += tallies[pieces, item]
    starts, ends, meeting = places[0], places[pieces], _meeting(rows.ends)
    pair_cost = word_cost * (len(layout.weights) + 4 * LANES)
    alone, cost = _divide(starts, ends, meeting, pair_cost)
    if shaping.maximal and alone and ends[alone - 1] - start > _SPARSE_SHARE * (size - start):
        alone, cost = _divide(starts, ends, meeting, _MAXIMAL_COST_FACTOR * pair_cost)
    roots = len(ids)
    if len(shaping.required):
        alone = roots = required
    size, listed = size * (alone > 0) + CELLS_A_VECTOR, len(weights) * (alone > 0)
    # One block of a round size, so that the next slide's most likely takes its place in memory.
    size = (size | (1 << 61 - leading_zeros(size)) - 1) + 1
    block = np.empty(5 * size, np.int32)
    signatures, by_cell = block[: 2 * size].view(np.int64), block[2 * size :]
    shared_bits = bitsets.new_words((roots - alone) * len(layout.weights))
    bitsets.clear(shared_bits, 0, len(shared_bits))
    matrix = Matrix(
        ids,
        ranked_supports,
        Occurrences(starts, ends, by_cell[:size], by_cell[size : 2 * size], signatures),
        IdRows(by_cell[2 * size :], np.zeros(listed + 1, np.int32)),
        weights,
        counts,
        np.zeros(listed, np.int64),
        transactions,
        has_one_weight,
        alone,
        roots,
        shared_bits,
        layout,
        cost,
        strongest,
        largest_item,
    )
    return matrix, Sections(words, first_indices, places, np.zeros(1, np.int64))


@spliced
def _cut(layout: BitLayout, pieces: int) -> tuple[Int64s, Int32s]:
    """The first two fields of `Sections`."""
    used = (layout.positions[-1] >> 6) + 1 if len(layout.positions) else 0
    words, first_indices = np.empty(pieces + 1, np.int64), np.empty(used + 1, np.int32)
    for section in range(pieces + 1):
        words[section] = used * section // pieces
    for word in range(used):
        first_indices[word] = layout.first_indices[word]
    first_indices[used] = len(layout.positions)
    return words, first_indices


@spliced
def _tally(
    rows: IdRows, weights: Int64s, words: Int64s, first_indices: Int32s, ids: int
) -> tuple[Int64s, Int32s]:
    """By id, the support; and by section and id, the rows before that section."""
    sums, before = np.zeros(ids, TALLY), np.zeros((len(words), ids), np.int32)
    supports = np.empty(ids, np.int64)
    for section in range(1, len(words)):
        first, stop = first_indices[words[section - 1]], first_indices[words[section]]
        _add_rows(rows, int64(first), int64(stop), weights, sums)
        for item in range(ids):
            supports[item], before[section, item] = sums[item]["support"], sums[item]["count"]
    return supports, before


@hot_loop
def _add_rows(rows: IdRows, first: int, stop: int, weights: Int64s, sums: Records) -> None:
    for end in range(first + 1, stop + 1):
        weight = weights[np.uint64(first)]
        if end == stop or weights[np.uint64(end)] != weight:
            for item in rows.items[rows.ends[first] : rows.ends[end]]:
                own = sums[np.uint32(item)]
                own["support"], own["count"] = own["support"] + weight, own["count"] + 1
            first = end


@hot_loop
def _highest(supports: Int64s) -> int:
    highest = 0
    for support in supports:
        highest = max(highest, support)
    return highest


@spliced
def _rank(
    vocabulary: Vocabulary, supports: Int64s, shaping: Shaping, floor: int
) -> tuple[Int32s, int]:
    """The frequent items in order, and how many required ones lead them. It spoils `supports`."""
    for item in shaping.excluded:
        supports[item] = 0
    ids, frequent, required = np.empty(len(supports), np.int32), 0, 0
    for item in range(len(supports)):
        ids[frequent] = item
        frequent += supports[item] >= floor
    for item in shaping.required:
        required += supports[item] >= floor
        supports[item] = 0
    return sort_items(vocabulary, ids[:frequent], supports), required


@inline
def _meeting(ends: Int32s) -> float:
    """The chance that two cells share a transaction."""
    squares = 0
    for transaction in range(len(ends) - 1):
        length = int64(ends[transaction + 1] - ends[transaction])
        squares += length * length
    return squares / max(float(ends[-1] - ends[0]), 1.0) ** 2


@hot_loop
def _divide(starts: Int32s, ends: Int32s, meeting: float, pair_cost: int) -> tuple[int, int]:
    """How many items are cheaper to mine on their own, and what finding all pairs will cost."""
    alone = ranks = len(ends)
    cost = later_cells = 0
    for rank in range(ranks - 1, -1, -1):
        count = int(ends[rank] - starts[rank])
        own_cost = count * OCCURRENCE_COST + int(count * later_cells * meeting) * CELL_COST
        shared_cost = (ranks - rank) * pair_cost
        if alone == rank + 1 and shared_cost <= own_cost:
            alone = rank
        cost += shared_cost if alone == rank else own_cost
        later_cells += count
    return alone, cost
