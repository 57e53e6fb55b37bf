"""A search in progress: its table, which grows, and its threads, which join as the work does."""

from typing import Any, NamedTuple

import numpy as np

from streamjobs.errors import LimitError
from streamjobs.mining.native.intrinsics import LANES
from streamjobs.mining.native.jit import Records
from streamjobs.mining.search.bounds import BYTES_BESIDE_TEXT, Bounds
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.matrix import Matrix
from streamjobs.mining.search.node_table import (
    MAX_CELLS,
    NEVER,
    NO_COUNTS,
    NODE,
    OPEN,
    UNUSED,
    Nodes,
    NodeTable,
    new_table,
    select,
)
from streamjobs.mining.search.progress import (
    CELLS,
    CELLS_PER_NODE,
    CURSOR,
    DONE,
    HUGE_PAGE,
    NODES,
    ROOTS,
    SCRATCH_FULL,
    TABLE_FULL,
    Progress,
)
from streamjobs.mining.search.roots import Costs, take_part
from streamjobs.mining.search.threads import run_together

_WORK_WORTH_A_THREAD = 6_000_000
_COSTS = Costs()
_LARGE_CELLS = 1 << 22  # of a table that will fill enough of its huge pages to repay them

_TOO_LARGE = "the result is too large to hold; lower max_itemsets or set max_length"


class OrderMattersError(Exception):
    """Whether the work is within its limit now depends on how threads took turns."""


class Meter:
    """The work of all the searches for one result, and the threads that they may use.

    A search that runs to its end at fixed floors does the same work on any number of threads. One
    that is cut short does not, so under a limit that is left to a single thread.
    """

    def __init__(self, max_work: int, threads: int) -> None:
        self.max_work, self.threads, self.work, self.was_shared = max_work, threads, 0, False

    def cut_short(self) -> None:
        """Note that a search did not, or on one thread might not, run to its end at its floors."""
        if self.max_work != NEVER:
            self.threads = 1
            if self.was_shared:
                raise OrderMattersError

    def add(self, work: int) -> None:
        """Raises `LimitError` past the limit."""
        self.work += work
        if self.work > self.max_work:
            self.cut_short()
            raise LimitError(
                "this needs more than the work limit; raise min_support or set max_length"
            )


class Room(NamedTuple):
    """What a search starts with."""

    nodes: int
    scratch: int  # for each thread
    work: int  # that is expected


class Search:
    """One search of a matrix. It stops when its table is full, and goes on from where it was."""

    def __init__(self, matrix: Matrix, goal: Goal, room: Room, meter: Meter) -> None:
        self.goal, self._matrix, self._meter = goal, matrix, meter
        self.scratch, self._expected, self.work = room.scratch, room.work, 0
        self.table = _table_for(room.nodes, min(room.nodes * CELLS_PER_NODE, MAX_CELLS))
        self._drawn = np.zeros(ROOTS + 1, np.int64)
        self._children_drawn = np.zeros(matrix.roots + LANES, np.int64)
        self._cursors = np.zeros(meter.threads, CURSOR)
        self._paths = np.empty((meter.threads, len(matrix.ids) + 2), np.int32)
        self._threads = 1  # it never falls, since a thread's cursor may hold a place

    @property
    def used(self) -> tuple[int, int]:
        """How far the table's nodes and its items are in use."""
        nodes, cells, _ = self._drawn.tolist()
        return min(nodes, len(self.table.nodes)), min(cells, len(self.table.items))

    @property
    def passed(self) -> int:
        """The nodes that a maximal search has visited for nothing."""
        return int(self._cursors["passed"].sum())

    def run(self, most_passed: int = NEVER) -> bool:
        """Whether the search is complete. If not, its table is full or it has passed too many."""
        meter = self._meter
        while True:
            work = max(self.work, self._expected)
            worth = 1 + work // _WORK_WORTH_A_THREAD
            threads = self._threads = max(self._threads, min(worth, meter.threads))
            meter.was_shared |= threads > 1
            allowed = meter.max_work - meter.work
            if threads < meter.threads:  # it comes back for more of them
                allowed = min(allowed, max(work, _WORK_WORTH_A_THREAD))
            outcomes = self._take_parts(allowed // threads, most_passed)
            if SCRATCH_FULL in outcomes:
                raise LimitError(_TOO_LARGE)
            if outcomes.count(DONE) == threads:
                return True
            if TABLE_FULL in outcomes or self.passed > most_passed:
                return False

    def grow(self, factor: int, bounds: Bounds) -> None:
        """Make room for so many times what is written, but not for far more than the bounds."""
        enough = bounds.sets, bounds.size // BYTES_BESIDE_TEXT
        nodes, cells = (
            max(len(array), 2 * used, min(factor * used, most + most // 8))
            for array, used, most in zip(self.table, self.used, enough, strict=True)
        )
        if MAX_CELLS in self.used:
            raise LimitError(_TOO_LARGE)
        self._move(self.table, self.used, min(nodes, MAX_CELLS), min(cells, MAX_CELLS))

    def raise_floors(self, goal: Goal) -> None:
        """Go on for a goal with higher floors, keeping the nodes that reach them."""
        self.goal, nodes = goal, self.table.nodes[: self.used[0]]
        floors = np.where(nodes["kind"] == OPEN, NEVER, goal.closed_floor)
        is_kept = nodes["support"] >= np.minimum(floors, goal.frequent_floor)
        rows = np.flatnonzero(is_kept & (nodes["length"] != UNUSED)).astype(np.int32)
        kept = select(Nodes(self.table, rows, NO_COUNTS, min_length=1))
        nodes_room, cells_room = (
            min(max(len(array), 2 * len(held)), MAX_CELLS)
            for array, held in zip(self.table, kept, strict=True)
        )
        self._move(kept, (len(rows), len(kept.items)), nodes_room, cells_room)
        for field in ("nodes", "nodes_end", "cells", "cells_end"):
            self._cursors[field] = 0

    def _move(self, source: NodeTable, used: tuple[int, int], nodes: int, cells: int) -> None:
        self.table = _table_for(nodes, cells)
        for old, new, end in zip(source, self.table, used, strict=True):
            new[:end].view(np.uint8)[:] = old[:end].view(np.uint8)  # as records, field by field
        self._drawn[NODES], self._drawn[CELLS] = used

    def _take_parts(self, work_each: int, most_passed: int) -> tuple[int, ...]:
        """Run every thread until all are done or one stops, and return why each did."""
        team, calls = self._cursors[: self._threads], []
        for thread, cursor in enumerate(team):
            cursor["most_work"] = min(int(cursor["work"]) + work_each, NEVER)
            cursor["most_passed"] = most_passed
            own = team[thread : thread + 1], self._paths[thread]
            progress = Progress(self.table, self._drawn, self._children_drawn, *own)
            calls.append((self._matrix, self.goal, progress, team, self.scratch, _COSTS))
        outcomes, works, scratches = zip(*run_together(take_part, calls), strict=True)
        before, self.work, self.scratch = self.work, sum(works), max(scratches)
        self._meter.add(self.work - before)
        return outcomes


def _table_for(nodes: int, cells: int) -> NodeTable:
    if cells < _LARGE_CELLS:
        return new_table(nodes, cells)
    return NodeTable(_on_huge_pages(nodes, NODE), _on_huge_pages(cells, np.dtype(np.int32)))


def _on_huge_pages(length: int, dtype: np.dtype[Any]) -> Records:
    """NumPy asks for them, but what comes before the first boundary would get small ones."""
    size = length * dtype.itemsize
    roomy = np.empty(size + HUGE_PAGE, np.uint8)
    return roomy[-roomy.ctypes.data % HUGE_PAGE :][:size].view(dtype)
