"""Sets of transactions as bits. A bitset is `words` words of an array, from an offset.

`words` is always a whole number of vectors. Mining spends most of its time in these loops, on
bitsets too short for the code that LLVM would vectorise by itself.
"""

import numpy as np

from streamjobs.mining import machine
from streamjobs.mining.jit import Int64s, inline, subroutine
from streamjobs.mining.machine import LANES, both, load_lanes, plus


@subroutine
def new_words(words: int) -> Int64s:
    """Uninitialised words, aligned so that no vector straddles two cache lines."""
    roomy = np.empty(words + LANES, np.int64)
    start = -(np.int64(roomy.ctypes.data) >> 3) & LANES - 1
    return roomy[start : start + words]


@inline
def words_for(bits: int) -> int:
    return (bits + 64 * LANES - 1) // (64 * LANES) * LANES


@inline
def clear(bits: Int64s, start: int, end: int) -> None:
    for word in range(start, end, LANES):
        machine.store_lanes(bits, word, machine.first_lane(0))


@inline
def add(bits: Int64s, at: int, position: int) -> None:
    bits[np.uint64(at + (position >> 6))] |= 1 << (position & 63)


@inline
def overlap(first: Int64s, at: int, second: Int64s, to: int, weights: Int64s) -> tuple[int, int]:
    """The count and the support of the transactions in both. Each word has one weight."""
    counts = supports = machine.first_lane(0)
    for word in range(0, len(weights), LANES):
        ones = machine.popcounts(both(load_lanes(first, at + word), load_lanes(second, to + word)))
        counts = plus(counts, ones)
        supports = plus(supports, machine.times(ones, load_lanes(weights, word)))
    return machine.total(counts), machine.total(supports)


@inline
def is_subset(first: Int64s, at: int, second: Int64s, to: int, words: int) -> bool:
    for word in range(0, words, LANES):
        own = load_lanes(first, at + word)
        if machine.any_bits(machine.differing(own, both(own, load_lanes(second, to + word)))):
            return False
    return True


@inline
def intersect(first: Int64s, at: int, second: Int64s, to: int, words: int, into: int) -> None:
    """Write the intersection to `first`, at `into`."""
    for word in range(0, words, LANES):
        common = both(load_lanes(first, at + word), load_lanes(second, to + word))
        machine.store_lanes(first, into + word, common)


@inline
def next_bit(bits: Int64s, at: int, words: int, position: int) -> int:
    """The first position from this one that is set, or -1."""
    mask = -1 << (position & 63)
    for word in range(position >> 6, words):
        if bits[at + word] & mask:
            return int(64 * word + machine.lowest_bit(bits[at + word] & mask))
        mask = -1
    return -1


@inline
def last_bit(bits: Int64s, words: int) -> int:
    """The highest position of a bitset that is not empty."""
    word = words - 1
    while bits[word] == 0:
        word -= 1
    return int(64 * word + 63 - machine.leading_zeros(bits[word]))
