"""Depth-first search of a bit matrix for frequent, closed or maximal sets. Every method runs this.

A node is a set of rows, extended only by its later siblings. A sibling that occurs wherever the
node does joins it as an optional item and is never branched on. The node's full set is closed
unless an earlier sibling, or an item outside the matrix, also occurs wherever it does.
"""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.bitsets import Sparse
from streamjobs.mining.native.intrinsics import load_lanes, store_lanes
from streamjobs.mining.native.jit import Int32s, Record, inline, spliced
from streamjobs.mining.search.closure import has_common_item
from streamjobs.mining.search.crosswise import has_common_row, narrow, take_sample
from streamjobs.mining.search.look_ahead import Minimum, is_maximal, look_ahead
from streamjobs.mining.search.node_table import CLOSED, NEVER, OPEN, item_key
from streamjobs.mining.search.progress import (
    CELLS_A_VECTOR,
    NO_ROOM,
    Progress,
    make_room,
)
from streamjobs.mining.search.stack import Projection, Stack, overlap, transactions_of

# A node too short for `min_length` is written with no items, to be counted, once it has branched on
# this many. Above that depth there are only items and pairs, whose order the matrix may vary.
COUNTED_DEPTH = 3

_SIBLINGS_WORTH_NARROWING = 6


class Goal(NamedTuple):
    """A floor is the least support of an output, in integer weights."""

    frequent_floor: int = NEVER
    closed_floor: int = NEVER
    min_count: int = 1
    min_length: int = 1
    max_length: int = NEVER
    maximal: bool = False  # in place of the closed sets; one search then finds no frequent ones
    max_work: int = NEVER
    max_depth: int = NEVER  # in items branched on; a search that stops there misses sets


@inline
def floor_under(goal: Goal, level: Record) -> int:
    """The least support that is wanted under a level's node."""
    is_closed = level["kind"] == CLOSED
    return min(goal.frequent_floor, goal.closed_floor if is_closed else NEVER)


@inline
def visit(
    view: Projection,
    goal: Goal,
    stack: Stack,
    progress: Progress,
    outermost: int,
    depth: int,
    is_new: bool,
) -> int:
    """Make the current candidate the node of the level below, and write it if it is new.

    Returns the rows that this tried, or NO_ROOM in the table.
    """
    level, below = stack.levels[depth], stack.levels[depth + 1]
    node, siblings = stack.candidates[level["current"]], level["end"] - level["current"] - 1
    _enter(view, stack, level, below)
    may_be_closed = (
        level["kind"] == CLOSED
        and node["support"] >= goal.closed_floor
        and below["fixed"] + below["optional"] <= goal.max_length
    )
    is_frequent = node["support"] >= goal.frequent_floor
    if node["count"] < goal.min_count or not (may_be_closed or is_frequent):
        return 0
    if may_be_closed or siblings:
        above = transactions_of(stack, level)
        own = bitsets.intersect(above, view.bits, node["row"] * len(view.weights), above.stop)
        below["first_vector"], below["end_vector"] = own.start, own.stop
        is_sampled = view.crosswise.words > 0 and (
            may_be_closed or siblings >= _SIBLINGS_WORTH_NARROWING
        )
        sampled = take_sample(view.crosswise, own) if is_sampled else 0
        if may_be_closed and not _is_within_earlier(view, stack, outermost, depth, own, sampled):
            below["kind"] = CLOSED
        elif not is_frequent:
            return 0
        if siblings and (below["kind"] == CLOSED or below["fixed"] < goal.max_length):
            _branch(view, goal, stack, depth, sampled)
    if goal.maximal:
        tried = _record_maximal(view, goal, stack, progress, outermost, depth + 1, is_new)
        return siblings + tried if tried != NO_ROOM else NO_ROOM
    return siblings if not is_new or _record(goal, stack, progress, node, below) else NO_ROOM


@inline
def _enter(view: Projection, stack: Stack, level: Record, below: Record) -> None:
    """Begin the level below as an open node with no children."""
    below["start"] = below["current"] = below["top"] = below["end"] = level["end"]
    below["fixed"], below["optional"] = level["fixed"], level["optional"]
    below["key"], below["kind"], below["most_to_merge"] = level["key"], OPEN, level["most_to_merge"]
    item = view.ids[np.uint64(stack.candidates[level["current"]]["row"])]
    if item >= 0:
        stack.fixed[below["fixed"]] = item
        below["fixed"] += 1
        below["key"] += item_key(item)


@inline
def _is_within_earlier(
    view: Projection, stack: Stack, outermost: int, depth: int, own: Sparse, sampled: int
) -> bool:
    """Whether an earlier row or a lower-ranked item has all these transactions."""
    words = len(view.weights)
    if sampled:
        return has_common_row(view.crosswise, sampled, own, view.bits, words)
    support = stack.candidates[stack.levels[depth]["current"]]["support"]
    for above in range(depth, outermost - 1, -1):
        level = stack.levels[above]
        for sibling in range(level["current"] - 1, level["start"] - 1, -1):
            earlier = stack.candidates[np.uint64(sibling)]
            if earlier["support"] < support:
                break
            if bitsets.is_subset(own, view.bits, earlier["row"] * words):
                return True
    for row in range(view.earlier):
        if bitsets.is_subset(own, view.bits, row * words):
            return True
    return has_common_item(view.lower, own)


@inline
def _branch(view: Projection, goal: Goal, stack: Stack, depth: int, sampled: int) -> None:
    """Sort the later siblings into optional items, and children by rising support."""
    level, below = stack.levels[depth], stack.levels[depth + 1]
    candidates, own, floor = (
        stack.candidates,
        transactions_of(stack, below),
        floor_under(goal, below),
    )
    node, first = candidates[level["current"]], level["end"]
    own_count, end = node["count"], first
    is_narrowed = (
        sampled > 0
        and first - level["current"] > _SIBLINGS_WORTH_NARROWING
        and narrow(view.crosswise, sampled, node["support"] - floor, view.weights, view.repeats)
    )
    for sibling in range(level["current"] + 1, first):
        row = candidates[np.uint64(sibling)]["row"]
        if is_narrowed and not bitsets.has(view.crosswise.hopeful, row):
            continue
        count, support = overlap(view, own, row)
        if count == own_count:
            _add_optional(stack, below, view.ids[np.uint64(row)])
        elif support >= floor and count >= goal.min_count:
            place = end
            while place > first and candidates[np.uint64(place - 1)]["support"] > support:
                candidates[np.uint64(place)] = candidates[np.uint64(place - 1)]
                place -= 1
            child = candidates[np.uint64(place)]
            child["support"], child["count"], child["row"] = support, count, row
            end += 1
    below["current"] = below["top"] = below["end"] = end


@inline
def _add_optional(stack: Stack, level: Record, item: int) -> None:
    stack.optional[level["optional"]] = item
    level["optional"] += 1
    level["key"] += item_key(item)


@inline
def _record(goal: Goal, stack: Stack, progress: Progress, node: Record, level: Record) -> bool:
    """Write a level's node, if an output or a bound wants it. False if the table is full."""
    fixed, optional, key = level["fixed"], level["optional"], level["key"]
    kind = level["kind"] if fixed + optional <= goal.max_length else OPEN
    if kind == OPEN and node["support"] < goal.frequent_floor:
        return True
    if fixed + optional < goal.min_length:
        if fixed < COUNTED_DEPTH:
            return True
        fixed = optional = 0
    elif kind == OPEN and fixed == goal.max_length:  # no set of it has an optional item
        for place in range(optional):
            key -= item_key(stack.optional[place])
        optional = 0
    if not make_room(progress, fixed + optional):
        return False
    written = _write(stack, progress, fixed, optional, key)
    written["support"], written["count"], written["kind"] = node["support"], node["count"], kind
    return True


@spliced
def _record_maximal(
    view: Projection,
    goal: Goal,
    stack: Stack,
    progress: Progress,
    outermost: int,
    depth: int,
    is_new: bool,
) -> int:
    """Look ahead from a level's node, and write what that reaches if it is maximal.

    Returns the rows that this tried, or NO_ROOM in the table.
    """
    level, least = stack.levels[depth], Minimum(goal.min_count, goal.closed_floor)
    reach = look_ahead(view, least, stack, depth)
    joined, key = level["end"] - level["top"], level["key"]
    optional, tried, is_wanted = level["optional"] + joined, 0, False
    if is_new and goal.min_length <= level["fixed"] + optional <= goal.max_length:
        is_wanted, tried = is_maximal(view, least, stack, outermost, depth, reach)
    if is_wanted:
        if not make_room(progress, level["fixed"] + optional):
            return NO_ROOM
        for place in range(joined):
            item = view.ids[stack.candidates[level["top"] + place]["row"]]
            stack.optional[level["optional"] + place], key = item, key + item_key(item)
        node = _write(stack, progress, level["fixed"], optional, key)
        node["support"], node["count"], node["kind"] = reach.support, reach.transactions, CLOSED
    # Whether a root is visited for nothing depends on the matrix, so roots are not counted.
    progress.cursor[0]["passed"] += is_new and depth > 1 and not is_wanted
    return int(2 * joined + tried)


@inline
def _write(stack: Stack, progress: Progress, fixed: int, optional: int, key: int) -> Record:
    """The next node, with the first so many fixed and optional items."""
    cursor, items = progress.cursor[0], progress.table.items
    node, first = progress.table.nodes[np.uint64(cursor["nodes"])], cursor["cells"]
    node["start"], node["length"], node["optional"] = first, fixed + optional, optional
    node["key"] = np.uint32(key)
    _copy_vectors(stack.fixed, fixed, items, first)
    _copy_vectors(stack.optional, optional, items, first + fixed)
    cursor["nodes"] += 1
    cursor["cells"] += fixed + optional
    return node


@inline
def _copy_vectors(source: Int32s, length: int, target: Int32s, at: int) -> None:
    """Copies past the end, since a loop of varying length costs more."""
    for place in range(0, length + 1, CELLS_A_VECTOR):
        store_lanes(target, at + place, load_lanes(source, place))
