"""Sets of transactions as bits, a vector of words at a time.

Mining spends most of its time in these loops, on bitsets too short for the code that LLVM would
vectorise by itself. A plain bitset is a whole number of vectors in an array, from an offset.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native import intrinsics
from streamjobs.mining.native.intrinsics import (
    LANES,
    both,
    differing,
    load_lanes,
    plus,
    store_lanes,
)
from streamjobs.mining.native.jit import Int32s, Int64s, hot_loop, inline, subroutine
from streamjobs.mining.native.repeats import Repeats, transactions_in

VECTOR_BITS = 64 * LANES


class Sparse(NamedTuple):
    """A bitset as its vectors that are not empty, which deep in a search are few.

    Each k from `start` up to `stop` is vector k of `bits`, and stands for the vector at word
    `words[k]` of a plain bitset. A *place* counts bits in `bits`, a *position* in the plain one.
    """

    bits: Int64s
    words: Int32s
    start: int
    stop: int


@subroutine
def new_words(words: int) -> Int64s:
    """Uninitialised words, aligned so that no vector straddles two cache lines."""
    roomy = np.empty(words + LANES, np.int64)
    start = -(np.int64(roomy.ctypes.data) >> 3) & LANES - 1
    return roomy[start : start + words]


@inline
def bit(position: int) -> int:
    """The word that has only this position's bit."""
    return int64(1) << (position & 63)  # type: ignore[no-any-return]


@inline
def words_for(bits: int) -> int:
    """The words of a bitset with so many bits: whole vectors."""
    return (bits + VECTOR_BITS - 1) // VECTOR_BITS * LANES


@inline
def clear(bits: Int64s, start: int, end: int) -> None:
    """Zero the whole vectors from one word up to another."""
    for word in range(start, end, LANES):
        store_lanes(bits, word, intrinsics.repeated(0))


@inline
def add(bits: Int64s, at: int, position: int) -> None:
    """Set a position of the plain bitset that starts at word `at`."""
    bits[np.uint64(at + (position >> 6))] |= bit(position)


@inline
def has(bits: Int64s, position: int) -> bool:
    """Whether a position is set in the plain bitset that starts the array."""
    return bool(bits[np.uint64(position >> 6)] & bit(position))


@inline
def flip(bits: Int64s, position: int) -> None:
    """Set or clear a position of the plain bitset that starts the array."""
    bits[np.uint64(position >> 6)] ^= bit(position)


@inline
def as_sparse(plain: Int64s, at: int, words: int, bits: Int64s, sparse_words: Int32s) -> Sparse:
    """A copy of a plain bitset, at the start of the last two arrays."""
    for word in range(0, words, LANES):
        store_lanes(bits, word, load_lanes(plain, at + word))
        sparse_words[word // LANES] = word
    return Sparse(bits, sparse_words, int64(0), words // LANES)


@inline
def intersect(own: Sparse, plain: Int64s, at: int, start: int) -> Sparse:
    """The transactions in both, written to the arrays of `own` from `start`."""
    stop = start
    for vector in range(own.start, own.stop):
        word = own.words[np.uint64(vector)]
        common = both(load_lanes(own.bits, LANES * vector), load_lanes(plain, at + word))
        store_lanes(own.bits, LANES * stop, common)
        own.words[np.uint64(stop)] = word
        stop += intrinsics.has_bits(common)
    return Sparse(own.bits, own.words, start, stop)


@inline
def overlap(
    own: Sparse, plain: Int64s, at: int, weights: Int64s, repeats: Repeats
) -> tuple[int, int]:
    """The count and the support of the transactions in both. Each word has one weight."""
    if len(repeats.terms):
        return _counted_overlap(own, plain, at, weights, repeats)
    counts = supports = intrinsics.repeated(0)
    for vector in range(own.start, own.stop):
        word = own.words[np.uint64(vector)]
        common = both(load_lanes(own.bits, LANES * vector), load_lanes(plain, at + word))
        ones = intrinsics.popcounts(common)
        counts = plus(counts, ones)
        supports = plus(supports, intrinsics.times(ones, load_lanes(weights, word)))
    return intrinsics.total(counts), intrinsics.total(supports)


@inline
def _counted_overlap(
    own: Sparse, plain: Int64s, at: int, weights: Int64s, repeats: Repeats
) -> tuple[int, int]:
    """A loop of its own, since a test for counts within the other would slow it by a tenth."""
    counts = supports = intrinsics.repeated(0)
    for vector in range(own.start, own.stop):
        word = own.words[np.uint64(vector)]
        common = both(load_lanes(own.bits, LANES * vector), load_lanes(plain, at + word))
        transactions = transactions_in(repeats, word, common)
        counts = plus(counts, transactions)
        supports = plus(supports, intrinsics.times(transactions, load_lanes(weights, word)))
    return intrinsics.total(counts), intrinsics.total(supports)


@inline
def is_subset(own: Sparse, plain: Int64s, at: int) -> bool:
    """Whether the plain bitset has all of these transactions."""
    for vector in range(own.start, own.stop):
        other = load_lanes(plain, at + own.words[np.uint64(vector)])
        if intrinsics.has_bits(intrinsics.without(load_lanes(own.bits, LANES * vector), other)):
            return False
    return True


@inline
def next_place(own: Sparse, after: int) -> int:
    """The first place past this one that is set, or -1. Start with -1."""
    place = max(after + 1, own.start * VECTOR_BITS)
    mask = -bit(place)
    for word in range(place >> 6, own.stop * LANES):
        bits = own.bits[np.uint64(word)] & mask
        if bits:
            return int(64 * word + intrinsics.lowest_bit(bits))
        mask = -1
    return -1


@inline
def last_place(own: Sparse) -> int:
    """The highest place that is set. There must be one."""
    word = own.stop * LANES - 1
    while own.bits[word] == 0:
        word -= 1
    return int(64 * word + 63 - intrinsics.leading_zeros(own.bits[word]))


@inline
def position_of(own: Sparse, place: int) -> int:
    """The position in a plain bitset that a place stands for."""
    return int(64 * own.words[np.uint64(place // VECTOR_BITS)] + (place & VECTOR_BITS - 1))


@hot_loop
def transpose(bits: Int64s, at: int) -> None:
    """In each lane of the 64 vectors from word `at`, swap bit b of vector v and bit v of b."""
    half, low_halves = 32, 2**32 - 1
    while half:
        shift, mask = intrinsics.repeated(half), intrinsics.repeated(low_halves)
        for pair in range(32):
            upper_at = at + LANES * (pair + (pair & -half))
            lower_at = upper_at + LANES * half
            upper, lower = load_lanes(bits, upper_at), load_lanes(bits, lower_at)
            swap = both(differing(intrinsics.shifted_down(upper, shift), lower), mask)
            store_lanes(bits, upper_at, differing(upper, intrinsics.shifted_up(swap, shift)))
            store_lanes(bits, lower_at, differing(lower, swap))
        half >>= 1
        low_halves ^= low_halves << half
