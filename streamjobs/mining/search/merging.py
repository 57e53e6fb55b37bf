"""Give a node with a large branch a projection of its own, in which equal transactions are one.

Under a node only its children matter, so transactions that have the same ones merge. What is left
is packed into few words.
"""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.intrinsics import (
    LANES,
)
from streamjobs.mining.native.jit import (
    Int32s,
    Int64s,
    Records,
    hot_loop,
    inline,
    spliced,
    subroutine,
)
from streamjobs.mining.native.repeats import Repeats
from streamjobs.mining.search.closure import LowerRanks
from streamjobs.mining.search.crosswise import not_crosswise
from streamjobs.mining.search.groups import (
    GROUP,
    MOST_ROWS,
    GroupScratch,
    group_transactions,
    size_of,
    words_for_groups,
    write_groups,
)
from streamjobs.mining.search.look_ahead import Minimum, is_frequent
from streamjobs.mining.search.node_table import CLOSED
from streamjobs.mining.search.progress import CELLS_PER_NODE, NO_ROOM
from streamjobs.mining.search.stack import (
    Projection,
    Stack,
    mark_earlier,
    stand_on,
    transactions_of,
)

_FEWER_CHILDREN = 3  # than at the last merge, before another can pay
_TRANSACTIONS_A_STEP = 64  # cost as much to merge as a vector does to transpose
_OVERLAPS_A_SET = 6  # in a dense branch
_MOST_FREE = 20  # children whose every mix is frequent; with so many, any merge pays

_VIEW = np.dtype(
    [
        *[(name, "i8") for name in ("depth", "rows", "earlier", "words", "is_counted")],
        *[(name, "i8") for name in ("start", "end")],  # in both arrays of the views
    ]
)


class Merged(NamedTuple):
    """The merged projections along the path. Number 0 stands for the one that the search began in.

    From a view's `start`, `words` has a signature for each position, if there are lower ranks;
    then the weights, the terms, the rows and a row of everything. `numbers` has a transaction for
    each signature, then a first index for each word, and the ids.
    """

    views: Records
    words: Int64s
    numbers: Int32s
    rows: Int32s  # of the view that is being merged: the earlier ones, then the children
    grouping: GroupScratch


@subroutine
def new_merged(room: int) -> Merged:
    """Scratch in proportion to that of a stack."""
    cells = room * CELLS_PER_NODE
    return Merged(
        np.zeros(MOST_ROWS // _FEWER_CHILDREN + 2, _VIEW),
        bitsets.new_words(cells),
        np.empty(cells, np.int32),
        np.empty(MOST_ROWS, np.int32),
        GroupScratch(
            np.empty(cells // 4, GROUP), np.empty(cells, np.int32), bitsets.new_words(cells)
        ),
    )


@inline
def work_to_merge(stack: Stack, depth: int, floor: int, cost: int) -> int:
    """What merging a new level's transactions takes, or 0 if its branch would not repay that.

    `cost` is that of a vector, in overlaps of one. It never affects results.
    """
    level = stack.levels[depth]
    children, visited = level["end"] - level["start"], level["top"] - level["start"]
    vectors = level["end_vector"] - level["first_vector"]
    saved = max(vectors - 2, 0)  # of each overlap
    most_overlaps = _OVERLAPS_A_SET << min(children, _MOST_FREE) - 1
    if children > level["most_to_merge"] or saved * most_overlaps < cost * vectors:
        return 0
    # The strongest children that lose too little to fall under the floor are frequent in any mix.
    support = stack.candidates[stack.levels[depth - 1]["current"]]["support"]
    spare, free = support - floor, 0
    while free < min(visited, _MOST_FREE):
        spare -= support - stack.candidates[level["end"] - 1 - free]["support"]
        if spare < 0:
            break
        free += 1
    overlaps = visited * children + (_OVERLAPS_A_SET << free)
    steps = vectors + size_of(transactions_of(stack, level)) // _TRANSACTIONS_A_STEP
    return int(cost * steps * LANES + 1) if saved * overlaps >= cost * steps else 0


@inline
def merged_view(merged: Merged, number: int, lower: LowerRanks) -> Projection:
    """One of the merged projections. It has no root: its level lists all but the earlier rows."""
    view = merged.views[number]
    words, start = view["words"], view["start"]
    weights_at = start + 64 * words * (lower.rank > 0)
    terms_at, bits_at = weights_at + words, weights_at + 3 * words
    return Projection(
        merged.words[bits_at:],
        merged.words[weights_at:terms_at],
        Repeats(merged.words[terms_at : bits_at if view["is_counted"] else terms_at], words),
        merged.numbers[terms_at : terms_at + view["rows"]],
        view["earlier"],
        LowerRanks(
            lower.rank,
            lower.ranked,
            merged.numbers[weights_at:],
            merged.numbers[start:],
            merged.words[start:],
            lower.tallies,
        ),
        not_crosswise(merged.numbers, merged.words),
    )


@inline
def _span(words: int, rows: int, has_lower: bool) -> int:
    """What a view takes of both arrays, in whole vectors."""
    return words * (64 * has_lower + 3 + rows + 1) + MOST_ROWS + 1


@hot_loop
def merge(
    view: Projection,
    least: Minimum,
    maximal: bool,
    stack: Stack,
    depth: int,
    merged: Merged,
    number: int,
) -> int:
    """Move a new level from view `number` into the next, if that is no larger.

    Returns the number of the view that the level is in, or NO_ROOM.
    """
    level, outer, inner = stack.levels[depth], merged.views[number], merged.views[number + 1]
    own, children = transactions_of(stack, level), stack.candidates[level["start"] : level["end"]]
    earlier = 0
    if level["kind"] == CLOSED:
        earlier = _list_earlier(view, least, stack, outer["depth"], depth, merged.rows)
    if earlier + len(children) > MOST_ROWS:
        return number
    rows, most_words = merged.rows[: earlier + len(children)], (own.stop - own.start) * LANES
    # The patterns take as much as signatures would.
    most_end = outer["end"] + _span(most_words, len(rows), True)
    if size_of(own) > len(merged.grouping.groups) or most_end > len(merged.words):
        return NO_ROOM
    for place, child in enumerate(children):
        rows[earlier + place] = child["row"]
    level["most_to_merge"] = len(children) - _FEWER_CHILDREN

    # A closed set needs only to know which earlier rows have all of a group. A maximal one needs
    # their supports, so there they tell groups apart.
    compared = -1 if maximal else -bitsets.bit(earlier)
    made = group_transactions(view, own, rows, compared, maximal, merged.grouping)
    groups = merged.grouping.groups[:made]
    words = words_for_groups(groups)
    if words > most_words:
        return number
    inner["depth"], inner["rows"], inner["earlier"] = depth, len(rows), earlier
    inner["words"], inner["start"], inner["is_counted"] = words, outer["end"], True
    inner["end"] = outer["end"] + _span(words, len(rows), view.lower.rank > 0)
    packed = merged_view(merged, number + 1, view.lower)
    inner["is_counted"] = write_groups(groups, packed, merged.grouping.patterns)
    for place, row in enumerate(rows):
        packed.ids[place] = view.ids[row]
    mark_earlier(view, stack, level["start"], level["top"])  # they leave this view
    for place, child in enumerate(children):
        child["row"] = earlier + place
    stand_on(packed, len(rows), stack, level)
    return number + 1


@spliced
def _list_earlier(
    view: Projection, least: Minimum, stack: Stack, outermost: int, depth: int, rows: Int32s
) -> int:
    """List the earlier rows that are frequent in a level's node, up to `MOST_ROWS`."""
    own, listed = transactions_of(stack, stack.levels[depth]), 0
    for row in range(view.earlier):
        if listed < MOST_ROWS and is_frequent(view, least, own, row):
            rows[listed], listed = row, listed + 1
    for level in stack.levels[outermost:depth]:
        for sibling in stack.candidates[level["start"] : level["current"]]:
            if listed < MOST_ROWS and is_frequent(view, least, own, sibling["row"]):
                rows[listed], listed = sibling["row"], listed + 1
    return listed
