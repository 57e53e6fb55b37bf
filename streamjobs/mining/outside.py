"""The items that a projection leaves out, which still decide what is closed or maximal."""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.bitsets import next_bit
from streamjobs.mining.jit import Int32s, Int64s, hot_loop, inline, subroutine
from streamjobs.mining.window import Transactions


class Outside(NamedTuple):
    """The items ranked below `rank` have no row in the projection."""

    rank: int
    ranked: Transactions  # as rising ranks
    transaction_at: Int32s  # for each bit position
    scratch: Int64s  # two zeros for each rank; one for each thread


@subroutine
def nothing_outside() -> Outside:
    empty = np.empty(0, np.int32)
    return Outside(int64(0), Transactions(empty, empty), empty, np.empty(0, np.int64))


@inline
def has_common_item(outside: Outside, bits: Int64s, at: int, words: int) -> bool:
    """Whether an outside item is in all of these transactions. Two of them usually settle it."""
    if outside.rank == 0:
        return False
    ranks, ends = outside.ranked
    position = next_bit(bits, at, words, 0)
    first = outside.transaction_at[position]
    for suspect in ranks[ends[first] : ends[first + 1]]:
        if suspect >= outside.rank:
            break
        other = next_bit(bits, at, words, position + 1)
        while other >= 0 and _holds(outside.ranked, outside.transaction_at[other], suspect):
            other = next_bit(bits, at, words, other + 1)
        if other < 0:
            return True
    return False


@inline
def _holds(ranked: Transactions, transaction: int, rank: int) -> bool:
    # The transaction has an item of the projection, which ranks higher and so ends the loop.
    place = ranked.ends[transaction] + 0
    while ranked.items[place] < rank:
        place += 1
    return bool(ranked.items[place] == rank)


@hot_loop
def has_frequent_item(
    outside: Outside, bits: Int64s, at: int, weights: Int64s, floor: int, min_count: int
) -> bool:
    """Whether an outside item is frequent within these transactions."""
    if outside.rank == 0:
        return False
    ranks, ends = outside.ranked
    tally, frequent = outside.scratch, False
    for step in (1, -1):  # count, then undo
        position = next_bit(bits, at, len(weights), 0)
        while position >= 0:
            transaction = outside.transaction_at[position]
            for rank in ranks[ends[transaction] : ends[transaction + 1]]:
                if rank >= outside.rank:
                    break
                tally[2 * rank] += step * weights[position >> 6]
                tally[2 * rank + 1] += step
                frequent |= tally[2 * rank] >= floor and tally[2 * rank + 1] >= min_count
            position = next_bit(bits, at, len(weights), position + 1)
    return frequent
