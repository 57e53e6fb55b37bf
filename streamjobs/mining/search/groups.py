"""Gather a node's equal transactions into groups, and write those as a smaller projection.

A group is written once for each binary digit of its count, so that every word has one count as
well as one weight. A transaction's rows are handled as its *pattern*, a word with a bit for each.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.bitsets import VECTOR_BITS, Sparse
from streamjobs.mining.native.intrinsics import (
    LANES,
    leading_zeros,
    load_lanes,
    lowest_bit,
    popcounts,
    store_lanes,
    total,
)
from streamjobs.mining.native.jit import (
    Int32s,
    Int64s,
    Records,
    inline,
    spliced,
)
from streamjobs.mining.native.repeats import count_at
from streamjobs.mining.search.closure import index_at
from streamjobs.mining.search.stack import Projection

MOST_ROWS = 63  # the last bit of a pattern says that the transaction is there
_PRESENT = np.int64(-(2**63))

GROUP = np.dtype(
    [
        ("pattern", "i8"),  # the rows that all of its transactions have
        *[(name, "i8") for name in ("weight", "count")],
        *[(name, "i8") for name in ("signature", "transaction")],  # as in `LowerRanks`
    ]
)


class GroupScratch(NamedTuple):
    """Scratch for the grouping of one node."""

    groups: Records
    slots: Int32s  # a hash table of them
    patterns: Int64s  # by position, in the order that `bitsets.transpose` leaves


@spliced
def group_transactions(
    view: Projection, own: Sparse, rows: Int32s, compared: int, maximal: bool, space: GroupScratch
) -> int:
    """Group the transactions that have one weight, and the same `compared` bits of their patterns.

    Returns how many groups that makes. Lower-ranked items are known only by signature, so
    transactions that might share one, or for maximal sets that have any, stay apart.
    """
    (groups, slots, patterns), lower, made = space, view.lower, 0
    shift = leading_zeros(size_of(own)) - 1
    slots = slots[: 1 << 64 - shift]
    slots[:] = -1
    for vector in range(own.start, own.stop):
        _read_patterns(view, rows, own.words[vector], patterns)
        for lane in range(LANES):
            bits, word = own.bits[LANES * vector + lane], own.words[vector] + lane
            while bits:
                position, bits = 64 * word + lowest_bit(bits), bits & bits - 1
                pattern = patterns[np.uint64(_place_in_vectors(position))]
                weight, count = view.weights[word], count_at(view.repeats, position)
                index = index_at(lower, position) if lower.rank else 0
                signature = lower.signatures[index] if lower.rank else 0
                slot = _slot_of(groups, slots, shift, pattern, compared, weight)
                group = groups[np.uint32(max(slots[slot], 0))]
                known = group["signature"]
                if slots[slot] >= 0 and not (known | signature if maximal else known & signature):
                    group["pattern"], group["signature"] = group["pattern"] & pattern, 0
                    group["count"] += count
                    continue
                group, slots[slot], made = groups[made], made, made + 1
                group["pattern"], group["weight"], group["count"] = pattern, weight, count
                group["signature"] = signature
                group["transaction"] = lower.transactions[index] if signature else 0
    return made


@inline
def size_of(own: Sparse) -> int:
    """How many positions are set, whatever their counts."""
    size = 0
    for vector in range(own.start, own.stop):
        size += total(popcounts(load_lanes(own.bits, LANES * vector)))
    return size


@spliced
def _read_patterns(view: Projection, rows: Int32s, word: int, patterns: Int64s) -> None:
    """Those of the vector of transactions that starts at a word."""
    for bit, row in enumerate(rows):
        store_lanes(patterns, LANES * bit, load_lanes(view.bits, row * len(view.weights) + word))
    bitsets.clear(patterns, LANES * len(rows), VECTOR_BITS)
    bitsets.transpose(patterns, int64(0))


@inline
def _place_in_vectors(position: int) -> int:
    """Where a transaction's pattern is among the 64 vectors that hold its vector's."""
    return LANES * (position & 63) + (position >> 6 & LANES - 1)


@inline
def _slot_of(
    groups: Records, slots: Int32s, shift: int, pattern: int, compared: int, weight: int
) -> np.uint64:
    """The slot of the newest group like this, or a free one."""
    mixed = np.uint64((pattern & compared) + weight) * np.uint64(0x9E3779B97F4A7C15)
    slot = mixed >> np.uint64(shift)
    while slots[slot] >= 0:
        group = groups[np.uint32(slots[slot])]
        if not (group["pattern"] ^ pattern) & compared and group["weight"] == weight:
            break
        slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
    return slot


@inline
def _run_from(groups: Records, start: int) -> tuple[int, int]:
    """Where the groups with this one's weight end, and the digits that their counts use."""
    end, digits = start, 0
    while end < len(groups) and groups[end]["weight"] == groups[start]["weight"]:
        end, digits = end + 1, digits | groups[end]["count"]
    return end, digits


@inline
def words_for_groups(groups: Records) -> int:
    """The words of each row, once these are written."""
    start = positions = 0
    while start < len(groups):
        end, digits = _run_from(groups, start)
        while digits:
            digit, digits = lowest_bit(digits), digits & digits - 1
            for group in groups[start:end]:
                positions += group["count"] >> digit & 1
            positions = positions + 63 & -64
        start = end
    return bitsets.words_for(positions)


@spliced
def write_groups(groups: Records, view: Projection, patterns: Int64s) -> bool:
    """Fill a view with the groups, and a row past its last with all of them.

    Returns whether any count is above 1.
    """
    words, terms, lower = len(view.weights), view.repeats.terms, view.lower
    bitsets.clear(patterns, 0, 64 * words)
    view.weights[:], terms[:words], terms[words:] = 0, -1, 0
    start = position = all_digits = 0
    while start < len(groups):
        end, digits = _run_from(groups, start)
        all_digits |= digits
        while digits:
            amount, digits, first = digits & -digits, digits & digits - 1, position >> 6
            for group in groups[start:end]:
                if group["count"] & amount:
                    at = (position & -VECTOR_BITS) + _place_in_vectors(position)
                    patterns[np.uint64(at)] = group["pattern"] | _PRESENT
                    if lower.rank:
                        lower.signatures[position] = group["signature"]
                        lower.transactions[position] = group["transaction"]
                    position += 1
            position = position + 63 & -64
            for word in range(first, position >> 6):
                view.weights[word], terms[words + word] = groups[start]["weight"], amount
                lower.first_indices[word] = 64 * word
        start = end
    for word in range(0, words, LANES):
        bitsets.transpose(patterns, 64 * word)
        for row in range(len(view.ids) + 1):
            at = 64 * word + LANES * (row if row < len(view.ids) else MOST_ROWS)
            store_lanes(view.bits, row * words + word, load_lanes(patterns, at))
    return all_digits > 1
