"""Depth-first search of a bit matrix for frequent and closed sets. Every method runs this.

A node is a set of rows, extended only by its later siblings. A sibling that occurs wherever the
node does joins it as an optional item and is never branched on. The node's full set is closed
unless an earlier sibling, or an item outside the matrix, also occurs wherever it does.
"""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.bitsets import Sparse
from streamjobs.mining.native.intrinsics import LANES
from streamjobs.mining.native.jit import (
    Int32s,
    Int64s,
    Record,
    Records,
    hot_loop,
    inline,
    subroutine,
)
from streamjobs.mining.native.repeats import Repeats
from streamjobs.mining.search.closure import LowerRanks, has_common_item, has_frequent_item
from streamjobs.mining.search.node_table import CLOSED, MAXIMAL, NEVER, OPEN, NodeTable, item_key

# A node too short for `min_length` is written with no items, to be counted, once it has branched on
# this many. Above that depth there are only items and pairs, whose order the matrix may vary.
COUNTED_DEPTH = 3
CELLS_PER_NODE = 16  # of the room that a search is given

_NODE_WORK = 16  # beside its siblings, counted as so many more of them

_CANDIDATE = np.dtype([("support", "i8"), ("count", "i8"), ("row", "i8")])
_LEVEL = np.dtype(
    [
        *[(name, "i8") for name in ("start", "current", "end")],  # its candidates
        *[(name, "i8") for name in ("first_vector", "end_vector")],  # its node's transactions
        *[(name, "i8") for name in ("fixed", "optional", "key", "kind")],  # and items
    ]
)
_CURSOR = np.dtype(
    [
        *[(name, "i8") for name in ("nodes", "nodes_end")],  # the next node to write, and the limit
        *[(name, "i8") for name in ("cells", "cells_end")],  # likewise in the table's items
        *[(name, "i8") for name in ("work", "is_full")],
    ]
)


class Goal(NamedTuple):
    """A floor is the least support of an output, in integer weights."""

    frequent_floor: int = NEVER
    closed_floor: int = NEVER
    min_count: int = 1
    min_length: int = 1
    max_length: int = NEVER
    maximal: bool = False
    max_work: int = NEVER
    max_depth: int = NEVER  # in items branched on; a search that stops there misses sets


class Projection(NamedTuple):
    """Some transactions, as one bitset for each item. Row 0 is the root: all of them."""

    bits: Int64s
    weights: Int64s  # for each word of a row
    repeats: Repeats
    ids: Int32s  # for each row; -1 for a root that is no item
    lower: LowerRanks


class Stack(NamedTuple):
    """The path of the search. Level d lists the children of the node d items deep."""

    levels: Records
    candidates: Records
    bits: Int64s  # the transactions of each level's node, as `Sparse` bitsets
    words: Int32s
    fixed: Int32s
    optional: Int32s


class NodeWriter(NamedTuple):
    """Where nodes are written."""

    table: NodeTable
    cursor: Records  # one


@subroutine
def new_stack(room: int) -> Stack:
    """A stack for so many candidates."""
    return Stack(
        np.empty(room, _LEVEL),
        np.empty(room, _CANDIDATE),
        bitsets.new_words(room * CELLS_PER_NODE),
        np.empty(room * CELLS_PER_NODE // LANES, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
    )


@subroutine
def part_of(table: NodeTable, part: int, parts: int) -> NodeWriter:
    """A writer for one of the equal parts of a table, which threads fill at once."""
    nodes, cells = len(table.nodes) // parts, len(table.items) // parts
    writer = NodeWriter(table, np.zeros(1, _CURSOR))
    cursor = writer.cursor[0]
    cursor["nodes"], cursor["nodes_end"] = part * nodes, (part + 1) * nodes
    cursor["cells"], cursor["cells_end"] = part * cells, (part + 1) * cells
    return writer


@hot_loop
def search(
    view: Projection, goal: Goal, stack: Stack, writer: NodeWriter, part: int, parts: int
) -> bool:
    """Write this part's share of the root's branches. False if room or allowed work ran out.

    Strong branches come first, so that a search that is cut short has seen high supports.
    """
    levels, candidates, words = stack.levels, stack.candidates, len(view.weights)
    if len(view.ids) + 2 > len(candidates) or words > len(stack.bits):
        return False
    _start(view, stack)
    depth, deepest = 0, min(goal.max_length, goal.max_depth)
    while depth >= 0:
        level, below = levels[depth], levels[depth + 1]
        level["current"] -= 1
        if level["current"] < level["start"]:
            depth -= 1
            continue
        if depth == 1 and parts > 1 and level["current"] % parts != part:
            continue
        siblings = level["end"] - level["current"] - 1
        if level["fixed"] + level["optional"] + 1 + siblings < goal.min_length:
            continue
        vectors = level["end_vector"] - level["first_vector"]
        if (
            level["end"] + siblings > len(candidates)
            or level["end_vector"] + vectors > len(stack.words)
            or writer.cursor[0]["work"] > goal.max_work
        ):
            return False
        writer.cursor[0]["work"] += (siblings + _NODE_WORK) * (vectors + 2) * LANES
        if _enter(view, goal, stack, depth):
            _branch(view, goal, stack, depth)
            if (depth or part == 0) and not _record(view, goal, stack, depth, writer):
                return False
            if below["end"] > below["start"] and below["fixed"] < deepest:
                depth += 1
    return True


@inline
def _start(view: Projection, stack: Stack) -> None:
    """Make level 0, which lists every row but visits only the root."""
    level, root = stack.levels[0], stack.candidates[0]
    level["start"], level["current"], level["end"] = 0, 1, len(view.ids)
    level["fixed"], level["optional"], level["key"], level["kind"] = 0, 0, 0, CLOSED
    for row in range(len(view.ids)):
        stack.candidates[row]["row"] = row
    everything = bitsets.as_sparse(view.bits, 0, len(view.weights), stack.bits, stack.words)
    level["first_vector"], level["end_vector"] = everything.start, everything.stop
    root["count"], root["support"] = _overlap(view, everything, 0)


@inline
def _overlap(view: Projection, own: Sparse, row: int) -> tuple[int, int]:
    return bitsets.overlap(own, view.bits, row * len(view.weights), view.weights, view.repeats)


@inline
def _transactions(stack: Stack, level: Record) -> Sparse:
    return Sparse(stack.bits, stack.words, level["first_vector"], level["end_vector"])


@inline
def _enter(view: Projection, goal: Goal, stack: Stack, depth: int) -> bool:
    """Make the level's current candidate the node below, unless nothing under it is wanted."""
    level, below, words = stack.levels[depth], stack.levels[depth + 1], len(view.weights)
    node = stack.candidates[level["current"]]
    item = view.ids[node["row"]]
    below["fixed"], below["optional"], below["key"] = (
        level["fixed"],
        level["optional"],
        level["key"],
    )
    if item >= 0:
        stack.fixed[below["fixed"]] = item
        below["fixed"] += 1
        below["key"] += item_key(item)
    length = below["fixed"] + below["optional"]
    if node["count"] < goal.min_count:
        return False
    above = _transactions(stack, level)
    own = bitsets.intersect(above, view.bits, node["row"] * words, above.stop)
    below["first_vector"], below["end_vector"] = own.start, own.stop
    may_be_closed = (
        level["kind"] == CLOSED
        and node["support"] >= goal.closed_floor
        and length <= goal.max_length
        and not _is_within_earlier(view, stack, depth, own, node["support"])
        and not has_common_item(view.lower, own)
    )
    below["kind"] = CLOSED if may_be_closed else OPEN
    return bool(may_be_closed or node["support"] >= goal.frequent_floor)


@inline
def _is_within_earlier(
    view: Projection, stack: Stack, depth: int, own: Sparse, support: int
) -> bool:
    words = len(view.weights)
    for above in range(depth, 0, -1):
        level = stack.levels[above]
        for sibling in range(level["current"] - 1, level["start"] - 1, -1):
            earlier = stack.candidates[np.uint64(sibling)]
            if earlier["support"] < support:
                break
            if bitsets.is_subset(own, view.bits, earlier["row"] * words):
                return True
    return False


@inline
def _branch(view: Projection, goal: Goal, stack: Stack, depth: int) -> None:
    """Sort the later siblings into optional items, and children by rising support."""
    level, below = stack.levels[depth], stack.levels[depth + 1]
    candidates, own = stack.candidates, _transactions(stack, below)
    floor = goal.frequent_floor
    if below["kind"] == CLOSED:
        floor = min(floor, goal.closed_floor)
    own_count, start = candidates[level["current"]]["count"], level["end"]
    end = start
    if below["kind"] == CLOSED or below["fixed"] < goal.max_length:
        for sibling in range(level["current"] + 1, start):
            row = candidates[sibling]["row"]
            count, support = _overlap(view, own, row)
            if count == own_count:
                stack.optional[below["optional"]] = view.ids[row]
                below["optional"] += 1
                below["key"] += item_key(view.ids[row])
            elif support >= floor and count >= goal.min_count:
                place = end
                while place > start and candidates[place - 1]["support"] > support:
                    candidates[place] = candidates[place - 1]
                    place -= 1
                child = candidates[place]
                child["support"], child["count"], child["row"] = support, count, row
                end += 1
    below["start"], below["current"], below["end"] = start, end, end


@inline
def _record(view: Projection, goal: Goal, stack: Stack, depth: int, writer: NodeWriter) -> bool:
    below, cursor = stack.levels[depth + 1], writer.cursor[0]
    own = stack.candidates[stack.levels[depth]["current"]]
    fixed, optional, key = below["fixed"], below["optional"], below["key"]
    length, start = fixed + optional, cursor["cells"]
    kind = below["kind"] if length <= goal.max_length else OPEN
    if kind == OPEN and own["support"] < goal.frequent_floor:
        return True
    if length < goal.min_length:
        if fixed < COUNTED_DEPTH:
            return True
        length = fixed = optional = 0
    elif kind == OPEN and fixed == goal.max_length:  # no set of it has an optional item
        for place in range(optional):
            key -= item_key(stack.optional[place])
        length, optional = fixed, 0
    if cursor["nodes"] == cursor["nodes_end"] or start + length > cursor["cells_end"]:
        cursor["is_full"] = True
        return False
    if goal.maximal and length and kind == CLOSED and _is_maximal(view, goal, stack, depth):
        kind = MAXIMAL
    node = writer.table.nodes[cursor["nodes"]]
    node["support"], node["count"], node["key"] = own["support"], own["count"], np.uint32(key)
    node["start"], node["length"], node["optional"], node["kind"] = start, length, optional, kind
    for place in range(fixed):
        writer.table.items[start + place] = stack.fixed[place]
    for place in range(optional):
        writer.table.items[start + fixed + place] = stack.optional[place]
    cursor["nodes"] += 1
    cursor["cells"] += length
    return True


@hot_loop
def _is_maximal(view: Projection, goal: Goal, stack: Stack, depth: int) -> bool:
    """Whether no child, earlier sibling or lower-ranked item makes a frequent superset."""
    below, floor = stack.levels[depth + 1], goal.closed_floor
    if below["end"] > below["start"] and stack.candidates[below["end"] - 1]["support"] >= floor:
        return False
    own = _transactions(stack, below)
    for level in stack.levels[1 : depth + 1]:
        for earlier in stack.candidates[level["start"] : level["current"]]:
            count, support = _overlap(view, own, earlier["row"])
            if support >= floor and count >= goal.min_count:
                return False
    return not has_frequent_item(view.lower, own, view.weights, floor, goal.min_count)
