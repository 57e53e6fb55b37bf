"""Find the itemsets that a few entering and leaving transactions change.

A transaction changes only its own subsets. So the window is projected on its items and searched,
with the entering and the leaving rows both present: whatever is closed before or after the slide
is closed there. Discounting the leaving rows then gives each set's final count.
"""

import numpy as np
from numba import int64

from streamjobs.mining.methods.chains import EXCLUDED, Source, count_of, link, link_counts, project
from streamjobs.mining.methods.leaving import discount_leaving
from streamjobs.mining.native import bitsets
from streamjobs.mining.native.jit import (
    direct,
    hot_loop,
    inline,
    long_kernel,
)
from streamjobs.mining.search.closure import no_lower_ranks
from streamjobs.mining.search.crosswise import Crosswise
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.expansion import expand
from streamjobs.mining.search.node_table import NEVER, NodeTable, item_key, new_table, sets_of
from streamjobs.mining.search.progress import CELLS_PER_NODE, Progress, alone_in
from streamjobs.mining.search.stack import Projection, Stack, new_stack
from streamjobs.mining.search.walking import search


@direct
@long_kernel
def find_changed_sets(source: Source, goal: Goal, room: int) -> tuple[NodeTable, bool]:
    """Sets with their counts after the slide, 0 if they drop out; and whether the room sufficed.

    The goal wants either frequent or closed sets. A set may be listed more than once.
    """
    span = source.span
    link(source.rows, source.chains, span.linked, span.end)
    repeats = link_counts(source, span.linked)
    weights = bitsets.new_words(bitsets.words_for(span.end - (span.gone & -64)))
    weights[:] = 1
    bits = bitsets.new_words(room * CELLS_PER_NODE)
    ids = np.empty(room, np.int32)
    lower, crosswise = no_lower_ranks(ids, bits), Crosswise(int64(0), bits, bits, bits, ids)
    space = Projection(bits, weights, repeats, ids, int64(0), lower, crosswise)
    table = new_table(room, room * CELLS_PER_NODE)
    progress = alone_in(table)
    complete = _search_rows(source, goal, space, new_stack(room), progress)
    table = NodeTable(table.nodes[: progress.cursor[0]["nodes"]], table.items)
    if complete and goal.closed_floor == NEVER:
        sets = 0.0
        for node in table.nodes:
            sets += sets_of(node, goal.min_length, goal.max_length)
        if sets <= room:
            return expand(table, goal.min_length, goal.max_length), True
    return table, complete and goal.closed_floor != NEVER


@hot_loop
def _search_rows(
    source: Source, goal: Goal, space: Projection, stack: Stack, progress: Progress
) -> bool:
    span = source.span
    for start, stop in ((span.gone, span.first), (span.seen, span.end)):
        for row in range(start, stop):
            # The only closed set in just one row is that row, which most branches would lead to.
            closed_floor = max(goal.closed_floor, count_of(source, row) + 1)
            searched = _with_closed_floor(goal, closed_floor)
            rows = project(source, row, min(goal.frequent_floor, closed_floor), space)
            view = Projection(
                space.bits,
                space.weights,
                space.repeats,
                space.ids[:rows],
                space.earlier,
                space.lower,
                space.crosswise,
            )
            first_node = progress.cursor[0]["nodes"]
            complete = rows > 0 and search(view, searched, stack, progress)
            nodes = NodeTable(
                progress.table.nodes[first_node : progress.cursor[0]["nodes"]], progress.table.items
            )
            if complete:
                rows, complete = discount_leaving(source, goal, space, rows, stack, nodes)
            for item in space.ids[1 : rows + 1]:
                source.chains.bits_at[item] = 0
            if complete and goal.closed_floor < closed_floor:
                complete = _record_if_unique(source, row, nodes, goal, progress)
            if not complete:
                return False
    return True


@inline
def _with_closed_floor(goal: Goal, floor: int) -> Goal:
    """Kernels have no `_replace`."""
    return Goal(
        frequent_floor=goal.frequent_floor,
        closed_floor=floor,
        min_count=goal.min_count,
        min_length=goal.min_length,
        max_length=goal.max_length,
        maximal=goal.maximal,
        max_work=goal.max_work,
        max_depth=goal.max_depth,
    )


@inline
def _record_if_unique(
    source: Source, row: int, shared: NodeTable, goal: Goal, progress: Progress
) -> bool:
    """Record the row's own set, unless it is among the shared ones. False if there is no room."""
    items = source.rows.items[source.rows.ends[row] : source.rows.ends[row + 1]]
    cursor = progress.cursor[0]
    start = cursor["cells"]
    if cursor["nodes"] == cursor["nodes_end"] or start + len(items) > cursor["cells_end"]:
        return False
    node, length, key = progress.table.nodes[cursor["nodes"]], 0, 0
    for item in items:
        if source.chains.roles[item] != EXCLUDED:
            progress.table.items[start + length] = item
            length, key = length + 1, key + item_key(item)
    longest = 0
    for other in shared.nodes:
        longest = max(longest, other["length"])
    if length > longest and goal.min_length <= length <= goal.max_length:
        node["start"], node["length"], node["optional"], node["key"] = (
            start,
            length,
            0,
            np.uint32(key),
        )
        node["count"] = count_of(source, row) * (row >= source.span.first)
        cursor["nodes"] += 1
        cursor["cells"] += length
    return True
