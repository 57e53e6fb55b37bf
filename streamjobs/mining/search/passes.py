"""Search a matrix, on as many cores as pay, until the result is complete and within its bounds.

A search that fills its table gets more room or, if it has passed a bound, a higher floor. What
any search finds is part of the whole result, so the floor that it needs is never too high.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numba
import numpy as np

from streamjobs.errors import LimitError
from streamjobs.mining.native.jit import Int64s, Records
from streamjobs.mining.search.bounds import Bounds
from streamjobs.mining.search.depth_first import CELLS_PER_NODE, COUNTED_DEPTH, Goal
from streamjobs.mining.search.matrix import Matrix
from streamjobs.mining.search.node_table import MAX_CELLS, NEVER, NodeTable, new_table
from streamjobs.mining.search.projection import mine_part
from streamjobs.mining.search.selection import Selection, limited, maximal_among, sort_out

MIN_ROOM, MIN_SCRATCH = 32, 256
_THREADS = min(numba.config.NUMBA_NUM_THREADS, 4)
_WORK_WORTH_A_THREAD = 6_000_000
_SHALLOW_DEPTHS = 2, 3, 4
_DENSE_SHARE = 0.25  # of the highest support; a floor must rise past it only on dense data
_RISES_BEFORE_HALVING = 4
_FLOORS = "frequent_floor", "closed_floor"


class Effort(NamedTuple):
    """What a mining took, as a guess for the next."""

    room: int = MIN_ROOM  # in nodes, for each thread
    scratch: int = MIN_SCRATCH  # for each thread's search
    work: int = 0
    floor: int = 0  # the lowest of the outputs


class Mined(NamedTuple):
    """The two outputs; one that was not wanted is empty."""

    frequent: Selection
    closed: Selection
    effort: Effort


class SearchTask(NamedTuple):
    """What to mine, and what for."""

    matrix_at: Callable[[int], Matrix]  # a floor
    entries: Records  # of the vocabulary
    goal: Goal
    bounds: Bounds
    top_k: int | None = None


def mine(task: SearchTask, last: Effort) -> Mined:
    """The outputs at the least floors that fit. Raises `LimitError` past the goal's `max_work`."""
    mining = _Mining(task, last)
    while True:
        goal = mining.goal
        frequent, closed, complete = mining.search(goal)
        # What is maximal depends on the floor, so it is judged again at a raised one.
        if complete and not (goal.maximal and closed.floor > goal.closed_floor):
            break
        del frequent, closed  # before the next table is written
        if not complete:
            mining.scout(goal)
    effort = mining.effort(min(frequent.floor, closed.floor))
    if goal.maximal:
        best = limited(maximal_among(closed), task.entries, task.bounds, task.top_k)
        closed = best._replace(truncated=closed.truncated)
    return Mined(frequent, closed, effort)


class _Mining:
    """The floors that the searches so far have shown to be needed, and the room that they took."""

    def __init__(self, task: SearchTask, last: Effort) -> None:
        self._task, self.goal, self._work_left = task, task.goal, task.goal.max_work
        self._matrix = matrix = task.matrix_at(_lowest_floor(task.goal))
        self._room = max(last.room, 2 * len(matrix.ids))
        self._scratch = max(last.scratch, 2 * len(matrix.ids))
        self._work, self._parts, self._written = max(matrix.cost, last.work), 1, 0
        self._went_shallow = False
        # By the name of an output's floor, once that has risen:
        self._truncated: dict[str, bool] = {}
        self._rises: dict[str, int] = {}
        self._fitting: dict[str, int] = {}  # a floor at which the output is known to fit

    def search(self, goal: Goal) -> tuple[Selection, Selection, bool]:
        """The outputs, and whether they are complete. If not, a floor of `self.goal` has risen."""
        _, entries, _, bounds, top_k = self._task
        if self._rises and _lowest_floor(self.goal) > self._matrix.floor:
            self._matrix = self._task.matrix_at(_lowest_floor(self.goal))
        while True:
            table, ends, complete, full = self._fill_table(goal)
            frequent, closed, self._written = sort_out(table, ends, goal, self._matrix.largest_item)
            if self._truncated:
                frequent, closed = (
                    found._replace(truncated=self._truncated.get(name, False))
                    for name, found in zip(_FLOORS, (frequent, closed), strict=True)
                )
            frequent = limited(frequent, entries, bounds, top_k)
            closed = limited(closed, entries, bounds, None if goal.maximal else top_k)
            rose = frequent.floor > goal.frequent_floor or closed.floor > goal.closed_floor
            if rose:
                self._raise_floors(goal, frequent, closed)
            if complete:
                return frequent, closed, True
            if not full:
                self._scratch *= 4
            elif not rose:
                self._room *= 4 if self._room * self._parts < bounds.sets else 2
            taken = max(_room_taken(frequent), _room_taken(closed))
            self._room = max(self._room, 2 * taken // self._parts)
            if rose:
                return frequent, closed, False
            del table, frequent, closed

    def scout(self, failed: Goal) -> None:
        """Raise the floors by cheaper searches, after one for this goal has filled its table.

        On dense data a search fills it with the long and weak sets of a few items, which raise
        the floors only a little. A shallow one finds the strong sets. If a floor still creeps,
        a search halfway to one that fits bounds the number of searches by a logarithm.
        """
        bounds, raised = self._task.bounds, max(getattr(self.goal, name) for name in self._rises)
        is_large = 2 * self._written > min(bounds.sets, bounds.short_sets)
        if is_large and raised > _DENSE_SHARE * self._matrix.strongest and not self._went_shallow:
            self._went_shallow = True
            for depth in _SHALLOW_DEPTHS:
                *_, complete = self.search(self.goal._replace(max_depth=depth, maximal=False))
                if not complete:
                    return
        for name, rises in self._rises.items():
            floor = getattr(self.goal, name)
            halfway = (floor + self._fitting.setdefault(name, self._matrix.strongest)) // 2
            if rises >= _RISES_BEFORE_HALVING and getattr(failed, name) < floor < halfway:
                floors = dict.fromkeys(_FLOORS, NEVER) | {name: halfway}
                if self.search(self.goal._replace(**floors))[-1]:  # type: ignore[arg-type]
                    self._fitting[name] = halfway

    def effort(self, floor: int) -> Effort:
        """Generous, since room that is never written costs nothing and a second search does."""
        used = self._written // self._parts
        room = max(MIN_ROOM, self._room * 7 // 8, min(3 * used, used + 200_000))
        return Effort(room, self._scratch, self._work, floor)

    def _raise_floors(self, searched: Goal, *outputs: Selection) -> None:
        for name, found in zip(_FLOORS, outputs, strict=True):
            if found.floor > getattr(searched, name):
                self.goal = self.goal._replace(**{name: found.floor})  # type: ignore[arg-type]
                self._truncated[name] = found.truncated
                self._rises[name] = self._rises.get(name, 0) + 1

    def _fill_table(self, goal: Goal) -> tuple[NodeTable, Int64s, bool, bool]:
        """Also where each thread's nodes end; whether they are complete; and whether it is full."""
        bounds, room, scratch = self._task.bounds, self._room, self._scratch
        parts = self._parts = _THREADS if self._work > _WORK_WORTH_A_THREAD else self._parts
        cells = parts * room * CELLS_PER_NODE
        if max(cells, scratch * CELLS_PER_NODE) > MAX_CELLS:
            raise LimitError(
                "the result is too large to hold; lower max_itemsets or set max_length"
            )
        # With so many nodes, one thread is sure to have passed a bound of one of the two outputs.
        enough = (
            2 * (bounds.sets + bounds.short_sets * (goal.min_length > COUNTED_DEPTH)) + MIN_ROOM
        )
        table = new_table(parts * min(room, enough), cells)
        if goal.max_work not in (NEVER, self._work_left):
            goal = goal._replace(max_work=self._work_left)
        calls = [(self._matrix, goal, table, scratch, part, parts) for part in range(parts)]
        others = [(_pool().submit(mine_part, *call), call) for call in calls[1:]]
        outcomes = [mine_part(*calls[0])]
        # A part that no thread has begun is quicker done here than waited for.
        outcomes += [
            mine_part(*call) if other.cancel() else other.result() for other, call in others
        ]
        ends, works, completes, fulls = zip(*outcomes, strict=True)
        self._work = sum(works)
        self._work_left -= self._work
        if self._work_left < 0:
            raise LimitError(
                "this needs more than the work limit; raise min_support or set max_length"
            )
        return table, np.array(ends), all(completes), any(fulls)


def _lowest_floor(goal: Goal) -> int:
    return min(goal.frequent_floor, goal.closed_floor)


def _room_taken(kept: Selection) -> int:
    table, rows, *_ = kept.nodes
    cells = int(table.nodes["length"][rows].sum())
    return max(len(rows) + len(kept.short_rows), cells // CELLS_PER_NODE)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS - 1, "streamjobs-mining")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
