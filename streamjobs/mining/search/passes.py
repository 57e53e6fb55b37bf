"""Search a matrix until the result is complete and within its bounds.

A search that fills its table gets more room or, if it has passed a bound, a higher floor, and goes
on. What any search finds is part of the whole result, so the floor that it needs is never too high.
"""

from collections.abc import Callable
from typing import NamedTuple

from streamjobs.mining.native.jit import Records
from streamjobs.mining.search import threads
from streamjobs.mining.search.bounds import Bounds
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.matrix import Matrix
from streamjobs.mining.search.node_table import NEVER
from streamjobs.mining.search.progress import CELLS_PER_NODE
from streamjobs.mining.search.selection import Selection, limited, sort_out
from streamjobs.mining.search.team import Meter, OrderMattersError, Room, Search

MIN_ROOM, MIN_SCRATCH = 32, 256
_USUAL_ROOM = 2048  # that a window with as many rows starts with
_GROWTH, _GROWTH_FOR_TOP = 16, 4  # room that is never written costs nothing, but delays a rise
_SLOW_TO_MOVE, _AMPLE_ROOM = 1 << 13, 1 << 22  # nodes
_SHALLOW_DEPTHS = 2, 3, 4
_DENSE_SHARE = 0.25  # of the highest support; a floor must rise past it only on dense data
_RISES_BEFORE_HALVING = 4
_FLOORS = "frequent_floor", "closed_floor"


class Effort(NamedTuple):
    """What a mining took, as a guess for the next."""

    room: int = MIN_ROOM  # in nodes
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
    goal = task.goal
    matrix = task.matrix_at(min(goal.frequent_floor, goal.closed_floor))
    try:
        return _Mining(task, matrix, last, threads.THREADS).outputs()
    except OrderMattersError:
        pass  # which lets go of its tables
    return _Mining(task, matrix, last, 1).outputs()


class _Mining:
    """The searches for one result, and the room that they took."""

    def __init__(self, task: SearchTask, matrix: Matrix, last: Effort, cores: int) -> None:
        self.task, self.matrix, self.meter = task, matrix, Meter(task.goal.max_work, cores)
        least = 2 * len(matrix.ids)
        nodes = max(last.room, least, min(len(matrix.weights), _USUAL_ROOM))
        self._room = Room(nodes, max(last.scratch, least), max(last.work, matrix.cost))
        self._used = 0

    def outputs(self) -> Mined:
        goal, top_k = self.task.goal, self.task.top_k
        plain = goal._replace(maximal=False) if goal.maximal else goal
        if goal.maximal and goal.closed_floor != NEVER:
            frequent, closed = self._maximal(goal._replace(frequent_floor=NEVER))
            if goal.frequent_floor != NEVER:
                frequent, _ = _Floors(self, plain._replace(closed_floor=NEVER), top_k).settle()
            floor = 0  # maximal sets are first tried at the floor that was asked for
        else:
            frequent, closed = _Floors(self, plain, top_k).settle()
            floor = min(frequent.floor, closed.floor)
        # Generous, since room that is never written costs nothing and a move does.
        used, (nodes, scratch, _) = self._used, self._room
        room = max(MIN_ROOM, nodes * 7 // 8, min(3 * used, used * 5 // 4 + 200_000))
        return Mined(frequent, closed, Effort(room, scratch, self.meter.work, floor))

    @property
    def growth(self) -> int:
        """The factor for a full table. One that is slow to move gets ample room at once."""
        return max(_GROWTH, _AMPLE_ROOM // self._used if self._used > _SLOW_TO_MOVE else 0)

    def new_search(self, goal: Goal) -> Search:
        return Search(self.matrix, goal, self._room, self.meter)

    def advance(
        self, search: Search, most_passed: int = NEVER
    ) -> tuple[Selection, Selection, bool]:
        """Run a search on: the frequent and the closed nodes so far, and whether that is all."""
        is_complete, (nodes, cells) = search.run(most_passed), search.used
        self._used = max(nodes, cells // CELLS_PER_NODE)
        if search.scratch > self._room.scratch:
            self._room = self._room._replace(scratch=search.scratch)
        return *sort_out(search.table, nodes, search.goal, self.matrix.largest_item), is_complete

    def _maximal(self, goal: Goal) -> tuple[Selection, Selection]:
        """All maximal sets if they fit; or else those at the floor where the closed sets do.

        A higher floor may well have more maximal sets, so it is the closed ones that choose it.
        """
        _, entries, _, bounds, top_k = self.task
        found, truncated = self._all_maximal(goal, bounds.short_sets), False
        if found is None:
            self.meter.cut_short()
            _, closed = _Floors(self, goal._replace(maximal=False), None).settle()
            goal, truncated = goal._replace(closed_floor=closed.floor), closed.truncated
            del closed
            found = self._all_maximal(goal, NEVER)
            assert found is not None  # they are among the closed sets
        nothing, maximal = found
        return nothing, limited(maximal, entries, bounds, top_k)._replace(truncated=truncated)

    def _all_maximal(self, goal: Goal, most_passed: int) -> tuple[Selection, Selection] | None:
        search, bounds = self.new_search(goal), self.task.bounds
        while True:
            nothing, found, is_complete = self.advance(search, most_passed)
            is_over = limited(found, self.task.entries, bounds, None).truncated
            if is_over or search.passed > most_passed:
                return None
            if is_complete:
                return nothing, found
            search.grow(self.growth, bounds)


class _Floors:
    """The floors that the searches so far have shown to be needed for a goal."""

    def __init__(self, mining: _Mining, goal: Goal, top_k: int | None) -> None:
        self._mining, self._goal, self._top_k = mining, goal, top_k
        self._went_shallow = False
        # By the name of an output's floor, once that has risen:
        self._truncated: dict[str, bool] = {}
        self._rises: dict[str, int] = {}
        self._fitting: dict[str, int] = {}  # a floor at which the output is known to fit

    def settle(self) -> tuple[Selection, Selection]:
        """The frequent and the closed sets, from one search whose floors rise as it goes."""
        search = self._mining.new_search(self._goal)
        while (outputs := self._until_a_rise(search)) is None:
            failed, written = search.goal, search.used[0]
            search.raise_floors(self._goal)  # which frees the room that scouts may need
            self._scout(failed, written)
            if self._goal != search.goal:
                search.raise_floors(self._goal)
        return outputs

    def _until_a_rise(self, search: Search) -> tuple[Selection, Selection] | None:
        """The outputs; or None if the table filled and a floor of `self._goal` has risen."""
        _, entries, _, bounds, _ = self._mining.task
        goal, top_k = search.goal, self._top_k
        while True:
            frequent, closed, is_complete = self._mining.advance(search)
            if self._truncated:
                frequent, closed = (
                    found._replace(truncated=self._truncated.get(name, False))
                    for name, found in zip(_FLOORS, (frequent, closed), strict=True)
                )
            frequent = limited(frequent, entries, bounds, top_k)
            closed = limited(closed, entries, bounds, top_k)
            rose = frequent.floor > goal.frequent_floor or closed.floor > goal.closed_floor
            if rose:
                self._raise(goal, frequent, closed)
            if rose or is_complete:
                return (frequent, closed) if is_complete else None
            del frequent, closed  # they hold on to the table
            search.grow(self._mining.growth if top_k is None else _GROWTH_FOR_TOP, bounds)

    def _scout(self, failed: Goal, written: int) -> None:
        """Raise the floors by cheaper searches, after one for this goal has filled its table.

        On dense data a search fills it with the long and weak sets of a few items, which raise
        the floors only a little. A shallow one finds the strong sets. If a floor still creeps,
        a search halfway to one that fits bounds the number of rises by a logarithm.
        """
        bounds, strongest = self._mining.task.bounds, self._mining.matrix.strongest
        raised = max(getattr(self._goal, name) for name in self._rises)
        is_large = 2 * written > min(bounds.sets, bounds.short_sets)
        if is_large and raised > _DENSE_SHARE * strongest and not self._went_shallow:
            self._went_shallow = True
            for depth in _SHALLOW_DEPTHS:
                if not self._fits(self._goal._replace(max_depth=depth)):
                    return
        for name, rises in self._rises.items():
            floor = getattr(self._goal, name)
            halfway = (floor + self._fitting.setdefault(name, strongest)) // 2
            if rises >= _RISES_BEFORE_HALVING and getattr(failed, name) < floor < halfway:
                floors = dict.fromkeys(_FLOORS, NEVER) | {name: halfway}
                if self._fits(self._goal._replace(**floors)):  # type: ignore[arg-type]
                    self._fitting[name] = halfway

    def _fits(self, goal: Goal) -> bool:
        return self._until_a_rise(self._mining.new_search(goal)) is not None

    def _raise(self, searched: Goal, *outputs: Selection) -> None:
        self._mining.meter.cut_short()
        for name, found in zip(_FLOORS, outputs, strict=True):
            if found.floor > getattr(searched, name):
                self._goal = self._goal._replace(**{name: found.floor})  # type: ignore[arg-type]
                self._truncated[name] = found.truncated
                self._rises[name] = self._rises.get(name, 0) + 1
