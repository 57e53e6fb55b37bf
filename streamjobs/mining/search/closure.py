"""The items that a projection leaves out, which still decide what is closed or maximal."""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native.bitsets import Sparse, next_place, position_of
from streamjobs.mining.native.jit import Int32s, Int64s, hot_loop, inline, subroutine
from streamjobs.mining.store.transaction_log import Transactions


class Outside(NamedTuple):
    """The items ranked below `rank` have no row in the projection."""

    rank: int
    ranked: Transactions  # as rising ranks
    counts: Int64s  # by transaction, or empty
    transaction_at: Int32s  # for each bit position
    signature_at: Int64s  # likewise: the `signature_bit`s of its outside items
    scratch: Int64s  # two zeros for each rank; one for each thread


@subroutine
def nothing_outside(some: Int32s, words: Int64s) -> Outside:
    """Any two arrays will do: they lend their types."""
    return Outside(
        int64(0), Transactions(some[:0], some[:0]), words[:0], some[:0], words[:0], words[:0]
    )


@inline
def signature_bit(rank: int) -> int:
    return 1 << (rank & 63)


@inline
def has_common_item(outside: Outside, own: Sparse) -> bool:
    """Whether an outside item is in all of these transactions. Signatures usually rule it out."""
    if outside.rank == 0:
        return False
    ranks, ends = outside.ranked
    first = place = next_place(own, -1)
    signature = -1
    while place >= 0:
        signature &= outside.signature_at[np.uint64(position_of(own, place))]
        if not signature:
            return False
        place = next_place(own, place)
    transaction = outside.transaction_at[position_of(own, first)]
    for suspect in ranks[ends[transaction] : ends[transaction + 1]]:
        if suspect >= outside.rank:
            break
        place = first
        while place >= 0 and signature & signature_bit(suspect):
            if not _holds(outside, position_of(own, place), suspect):
                break
            place = next_place(own, place)
        if place < 0:
            return True
    return False


@inline
def _holds(outside: Outside, position: int, rank: int) -> bool:
    """A binary search of a transaction that is not empty."""
    ranks, ends = outside.ranked
    transaction = outside.transaction_at[position]
    cell, left = np.uint64(ends[transaction]), np.uint64(ends[transaction + 1] - ends[transaction])
    while left > 1:
        half = left >> np.uint64(1)
        cell, left = cell + half * np.uint64(ranks[cell + half] <= rank), left - half
    return bool(ranks[cell] == rank)


@hot_loop
def has_frequent_item(
    outside: Outside, own: Sparse, weights: Int64s, floor: int, min_count: int
) -> bool:
    """Whether an outside item is frequent within these transactions."""
    if outside.rank == 0:
        return False
    ranks, ends = outside.ranked
    tally, frequent = outside.scratch, False
    for step in (1, -1):  # count, then undo
        place = next_place(own, -1)
        while place >= 0:
            position = position_of(own, place)
            transaction = outside.transaction_at[position]
            count = step * outside.counts[transaction] if len(outside.counts) else step
            for rank in ranks[ends[transaction] : ends[transaction + 1]]:
                if rank >= outside.rank:
                    break
                tally[2 * rank] += count * weights[position >> 6]
                tally[2 * rank + 1] += count
                frequent |= tally[2 * rank] >= floor and tally[2 * rank + 1] >= min_count
            place = next_place(own, place)
    return frequent
