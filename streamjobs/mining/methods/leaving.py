"""Take the leaving rows out of the sets that a search found with them still present."""

import numpy as np

from streamjobs.mining.methods.chains import Source, add_bitset, has_row, may_reach, rows_in
from streamjobs.mining.native import bitsets
from streamjobs.mining.native.bitsets import Sparse
from streamjobs.mining.native.intrinsics import lowest_bit, popcount
from streamjobs.mining.native.jit import (
    Int32s,
    inline,
)
from streamjobs.mining.search.closure import signature_bit
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.node_table import NEVER, NodeTable
from streamjobs.mining.search.stack import Projection, Stack

_ROWS_SAMPLED = 6


@inline
def discount_leaving(
    source: Source, goal: Goal, space: Projection, staying: int, stack: Stack, sets: NodeTable
) -> tuple[int, bool]:
    """Give the sets their final counts. Returns the last row of bits in use, and if there was room.

    Row `staying` has the transactions that stay. Bitsets made on demand follow it.
    """
    floor, last = min(goal.frequent_floor, goal.closed_floor), staying
    for node in sets.nodes:
        items = sets.items[node["start"] : node["start"] + node["length"]]
        leaving = _count_leaving(source, space, items)
        count = node["count"] - leaving
        if leaving and count >= floor and goal.closed_floor != NEVER:
            own = _rows_with(source, space, staying, items, stack)
            if _may_share_more(source, own, items):
                most = len(items) + 1
                common, last, had_room = _count_common_items(source, space, last, own, count, most)
                if not had_room:
                    return last, False
                count *= common == len(items)
        node["count"] = count if count >= floor else 0
    return last, True


@inline
def _count_leaving(source: Source, space: Projection, items: Int32s) -> int:
    span, leaving = source.span, 0
    for word in range(span.gone >> 6, span.first + 63 >> 6):
        rows = rows_in(word, span.gone, span.first)
        for item in items:
            rows &= space.bits[source.chains.bits_at[item] + word - (span.gone >> 6)]
        leaving += popcount(rows)
        while rows and span.surplus:
            leaving += source.counts[64 * word + lowest_bit(rows)] - 1
            rows &= rows - 1
    return leaving


@inline
def _rows_with(
    source: Source, space: Projection, among: int, items: Int32s, stack: Stack
) -> Sparse:
    words = len(space.weights)
    own = bitsets.as_sparse(space.bits, among * words, words, stack.bits, stack.words)
    for item in items:
        own = bitsets.intersect(own, space.bits, source.chains.bits_at[item], own.start)
    return own


@inline
def _may_share_more(source: Source, own: Sparse, items: Int32s) -> bool:
    """Another item in all of these rows would set a new bit in each, or a known one twice."""
    once = twice = -1
    for item in items:
        once &= ~signature_bit(item)
    place, base = bitsets.next_place(own, -1), source.span.gone & -64
    for _ in range(_ROWS_SAMPLED):
        row = np.uint64(base + bitsets.position_of(own, place))
        once &= source.chains.signatures[row]["once"]
        twice &= source.chains.signatures[row]["twice"]
        place = bitsets.next_place(own, place)
        if place < 0 or not once | twice:
            break
    return bool(once | twice)


@inline
def _count_common_items(
    source: Source, space: Projection, last: int, own: Sparse, count: int, most: int
) -> tuple[int, int, bool]:
    """The items in all these rows, up to `most`; the projection's last row now; if it had room.

    An item gets a bitset only if it is in both the first and the last of them, which few are.
    """
    chains, base = source.chains, source.span.gone & -64
    items, ends = source.rows
    one = base + bitsets.position_of(own, bitsets.next_place(own, -1))
    other = base + bitsets.position_of(own, bitsets.last_place(own))
    if ends[one + 1] - ends[one] > ends[other + 1] - ends[other]:
        one, other = other, one
    common = 0
    for item in items[ends[one] : ends[one + 1]]:
        if not may_reach(source, item, count):
            continue
        if one != other and not chains.bits_at[item]:
            shared = False
            for cell in range(np.uint32(ends[other]), np.uint32(ends[other + 1])):
                shared |= items[cell] == item
            if not shared:
                continue
            if not has_row(space, last + 1):
                return 0, last, False
            last += 1
            add_bitset(source, space, last, item)
        common += one == other or bitsets.is_subset(own, space.bits, chains.bits_at[item])
        if common == most:
            break
    return common, last, True
