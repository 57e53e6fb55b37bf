"""Maximal sets, found without visiting the sets below them.

If a node is frequent together with its strongest few children, their branches hold only subsets
of that one set. It is checked against the data, not against the sets found so far, so threads
share nothing and memory follows the answer.
"""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.bitsets import Sparse
from streamjobs.mining.native.intrinsics import lowest_bit
from streamjobs.mining.native.jit import inline, spliced
from streamjobs.mining.search.closure import has_frequent_item
from streamjobs.mining.search.crosswise import narrow, take_sample
from streamjobs.mining.search.stack import Projection, Stack, overlap, transactions_of


class Minimum(NamedTuple):
    """The least that a frequent set has."""

    min_count: int
    floor: int


class Reach(NamedTuple):
    """A node together with its children from the level's `top` on."""

    own: Sparse
    transactions: int
    support: int


@inline
def look_ahead(view: Projection, least: Minimum, stack: Stack, depth: int) -> Reach:
    """Lower the `top` of a new level past the children that need no visit."""
    level, above = stack.levels[depth], stack.levels[depth - 1]
    own, node = transactions_of(stack, level), stack.candidates[above["current"]]
    count, support = node["count"], node["support"]
    while level["top"] > level["start"]:
        row = stack.candidates[level["top"] - 1]["row"]
        joint_count, joint_support = overlap(view, own, row)
        if joint_support < least.floor or joint_count < least.min_count:
            break
        own = bitsets.intersect(own, view.bits, row * len(view.weights), level["end_vector"])
        count, support = joint_count, joint_support
        level["top"] -= 1
    level["current"] = level["top"]
    return Reach(own, count, support)


@spliced
def is_maximal(
    view: Projection, least: Minimum, stack: Stack, outermost: int, depth: int, reach: Reach
) -> tuple[bool, int]:
    """Whether no earlier row or lower-ranked item makes a frequent superset; and the rows tried."""
    crosswise, own, tried = view.crosswise, reach.own, 0
    is_narrowed = crosswise.words > 0 and narrow(
        crosswise,
        take_sample(crosswise, own),
        reach.support - least.floor,
        view.weights,
        view.repeats,
    )
    # The nearest and strongest siblings are the likeliest. The mask has all but the new level's.
    for above in range(depth, depth - 1 if is_narrowed else outermost - 1, -1):
        level = stack.levels[above]
        for sibling in range(level["current"] - 1 - (above == depth), level["start"] - 1, -1):
            tried += 1
            if is_frequent(view, least, own, stack.candidates[np.uint64(sibling)]["row"]):
                return False, tried
    if is_narrowed:
        for word in range(crosswise.words - 1, -1, -1):
            rows = crosswise.hopeful[word] & crosswise.earlier[word]
            while rows:
                tried += 1
                if is_frequent(view, least, own, 64 * word + lowest_bit(rows)):
                    return False, tried
                rows &= rows - 1
    else:
        for row in range(view.earlier - 1, -1, -1):
            tried += 1
            if is_frequent(view, least, own, row):
                return False, tried
    return view.lower.rank == 0 or not has_frequent_item(
        view.lower, own, view.weights, view.repeats, least.floor, least.min_count
    ), tried


@inline
def is_frequent(view: Projection, least: Minimum, own: Sparse, row: int) -> bool:
    """Whether a row is frequent within these transactions."""
    count, support = overlap(view, own, row)
    return support >= least.floor and count >= least.min_count
