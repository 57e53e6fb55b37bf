"""Mine a whole window, within the budget, on as many cores as pay."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamjobs.errors import LimitError
from streamjobs.mining.native.jit import Int32s, Int64s, direct, kernel
from streamjobs.mining.search.depth_first import CELLS_PER_NODE, NEVER, Goal
from streamjobs.mining.search.matrix import Matrix
from streamjobs.mining.search.projection import mine_part
from streamjobs.mining.search.table import MAX_CELLS, MAXIMAL, OPEN, Table, new_table, sets_in

MIN_ROOM, MIN_SCRATCH = 32, 256
_THREADS = min(numba.config.NUMBA_NUM_THREADS, 4)
_WORK_WORTH_A_THREAD = 6_000_000


class Selection(NamedTuple):
    """The nodes of one output."""

    rows: Int32s
    size: int  # in itemsets
    floor: int
    truncated: bool


class Effort(NamedTuple):
    """What a mining took, as a guess for the next."""

    room: int = MIN_ROOM  # in nodes, for each thread
    scratch: int = MIN_SCRATCH  # for each thread's search
    work: int = 0
    floor: int = 0  # the lowest of the outputs


class Mined(NamedTuple):
    table: Table
    frequent: Selection
    closed: Selection
    effort: Effort


def mine(matrix: Matrix, goal: Goal, budget: int, top_k: int | None, last: Effort) -> Mined:
    """Search until the nodes fit. A search that fills its table raises the floors, or the room."""
    work = max(matrix.cost, last.work)
    room, scratch = max(last.room, 2 * len(matrix.ids)), max(last.scratch, 2 * len(matrix.ids))
    frequent_cut = closed_cut = False
    parts = 1
    while True:
        parts = _THREADS if work > _WORK_WORTH_A_THREAD else parts
        table, ends, work, complete, full = _search(matrix, goal, room, scratch, parts)
        if work > goal.max_work:
            raise LimitError(
                "this needs more than the work limit; raise min_support or set max_length"
            )
        frequent_rows, sizes, sets, closed_rows, used = _sort_out(table, ends, goal)
        frequent = Selection(
            frequent_rows, int(min(sets, NEVER)), goal.frequent_floor, frequent_cut
        )
        closed = Selection(closed_rows, len(closed_rows), goal.closed_floor, closed_cut)
        frequent = _limited(table, frequent, sizes, budget, top_k)
        top_closed = None if goal.maximal else top_k
        closed = _limited(table, closed, None, budget, top_closed)

        # What is maximal depends on the floor, so it is judged again at a raised one.
        if complete and not (goal.maximal and closed.floor > goal.closed_floor):
            floor = min(frequent.floor, closed.floor)
            if goal.maximal:
                closed = _maximal(table, closed, budget, top_k)
            effort = Effort(_next_room(room, used // parts), scratch, work, floor)
            return Mined(table, frequent, closed, effort)
        frequent_cut, closed_cut = frequent.truncated, closed.truncated
        raised = goal._replace(frequent_floor=frequent.floor, closed_floor=closed.floor)
        if not (complete or full):
            scratch *= 4
        elif full and raised == goal:
            room *= 4
        room = max(room, 2 * max(len(frequent.rows), len(closed.rows)) // parts)
        goal = raised._replace(max_work=goal.max_work - work)


def _next_room(room: int, used: int) -> int:
    """Generous, since room that is never written costs nothing and a second search does."""
    return max(MIN_ROOM, room * 7 // 8, min(3 * used, used + 200_000))


def _search(
    matrix: Matrix, goal: Goal, room: int, scratch: int, parts: int
) -> tuple[Table, Int64s, int, bool, bool]:
    cells = parts * room * CELLS_PER_NODE
    if max(cells, scratch * CELLS_PER_NODE) > MAX_CELLS:
        raise LimitError("the result is too large to hold; lower max_itemsets or set max_length")
    table = new_table(parts * room, cells)
    tasks = [(matrix, goal, table, scratch, part, parts) for part in range(parts)]
    others = [(_pool().submit(mine_part, *task), task) for task in tasks[1:]]
    outcomes = [mine_part(*tasks[0])]
    # A part that no thread has begun is quicker done here than waited for.
    outcomes += [mine_part(*task) if other.cancel() else other.result() for other, task in others]
    ends, works, completes, fulls = zip(*outcomes, strict=True)
    return table, np.array(ends), sum(works), all(completes), any(fulls)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS - 1, "streamjobs-mining")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@direct
@kernel
def _sort_out(
    table: Table, ends: Int64s, goal: Goal
) -> tuple[Int32s, NDArray[np.float64], float, Int32s, int]:
    """The frequent rows, the sets in each and in all; the closed rows; and the nodes written."""
    room = len(table.nodes) // len(ends)
    used = 0
    for part, end in enumerate(ends):
        used += end - part * room
    frequent_rows, closed_rows = np.empty(used, np.int32), np.empty(used + 1, np.int32)
    sizes, sets = np.empty(used), 0.0
    frequent = closed = 0
    for part, end in enumerate(ends):
        for row in range(part * room, end):
            node = table.nodes[row]
            closed_rows[closed] = row
            closed += node["kind"] != OPEN
            if node["support"] >= goal.frequent_floor:
                frequent_rows[frequent] = row
                sizes[frequent] = sets_in(node, goal.min_length, goal.max_length)
                sets += sizes[frequent]
                frequent += 1
    return frequent_rows[:frequent], sizes[:frequent], sets, closed_rows[:closed], used


def _limited(
    table: Table, found: Selection, sizes: NDArray[np.float64] | None, budget: int, top: int | None
) -> Selection:
    """Keep the `top` supports with their ties; then drop whole ties until the budget is met."""
    if found.size <= budget and (top is None or found.size < top):
        return found
    supports = table.nodes["support"][found.rows]
    levels, level_of = np.unique(-supports, return_inverse=True)
    sets_down_to = np.cumsum(np.bincount(level_of, sizes))
    over_budget = np.searchsorted(sets_down_to, budget, "right")
    last_of_top = len(levels) if top is None else np.searchsorted(sets_down_to, top)
    truncated = bool(over_budget <= last_of_top)
    kept = over_budget if truncated else last_of_top + 1
    floor = 1 - levels[over_budget] if truncated else -levels[last_of_top]
    size = int(sets_down_to[kept - 1]) if kept else 0
    return Selection(found.rows[supports >= floor], size, int(floor), truncated)


def _maximal(table: Table, closed: Selection, budget: int, top_k: int | None) -> Selection:
    rows = closed.rows[table.nodes["kind"][closed.rows] == MAXIMAL]
    maximal = closed._replace(rows=rows, size=len(rows))
    best = _limited(table, maximal, None, budget, top_k)
    return best._replace(truncated=closed.truncated)
