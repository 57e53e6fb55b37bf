"""The items that a projection leaves out, which still decide what is closed or maximal."""

from typing import NamedTuple

from numba import int64

from streamjobs.mining.bitsets import Sparse, next_place, position_of
from streamjobs.mining.jit import Int32s, Int64s, hot_loop, inline, subroutine
from streamjobs.mining.window import Transactions


class Outside(NamedTuple):
    """The items ranked below `rank` have no row in the projection."""

    rank: int
    ranked: Transactions  # as rising ranks
    transaction_at: Int32s  # for each bit position
    scratch: Int64s  # two zeros for each rank; one for each thread


@subroutine
def nothing_outside(some: Int32s, words: Int64s) -> Outside:
    """Any two arrays will do: they lend their types."""
    return Outside(int64(0), Transactions(some[:0], some[:0]), some[:0], words[:0])


@inline
def has_common_item(outside: Outside, own: Sparse) -> bool:
    """Whether an outside item is in all of these transactions. Two of them usually settle it."""
    if outside.rank == 0:
        return False
    ranks, ends = outside.ranked
    first = next_place(own, -1)
    second = next_place(own, first)
    transaction = outside.transaction_at[position_of(own, first)]
    for suspect in ranks[ends[transaction] : ends[transaction + 1]]:
        if suspect >= outside.rank:
            break
        place = second
        while place >= 0 and _holds(outside, position_of(own, place), suspect):
            place = next_place(own, place)
        if place < 0:
            return True
    return False


@inline
def _holds(outside: Outside, position: int, rank: int) -> bool:
    # The transaction has an item of the projection, which ranks higher and so ends the loop.
    ranks, ends = outside.ranked
    cell = ends[outside.transaction_at[position]] + 0
    while ranks[cell] < rank:
        cell += 1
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
            for rank in ranks[ends[transaction] : ends[transaction + 1]]:
                if rank >= outside.rank:
                    break
                tally[2 * rank] += step * weights[position >> 6]
                tally[2 * rank + 1] += step
                frequent |= tally[2 * rank] >= floor and tally[2 * rank + 1] >= min_count
            place = next_place(own, place)
    return frequent
