"""Itemsets with their counts, in a hash table that a slide updates in place."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.jit import Int32s, Int64s, hot_loop, kernel, leaf_kernel, long_kernel
from streamjobs.mining.remine import MIN_ROOM
from streamjobs.mining.search import NEVER, Goal
from streamjobs.mining.table import (
    NODE,
    WHOLE,
    Nodes,
    Table,
    copy_items,
    expand,
    find,
    select,
    sets_in,
    slots_for,
)
from streamjobs.mining.touched import (
    REQUIRED,
    Index,
    Source,
    touched_sets,
)

_NODES, _CELLS, _LIVE, _OCCURRENCES, _FLOOR = range(5)
_ADDED, _UPDATED, _REMOVED, _NODES_NEEDED, _CELLS_NEEDED = range(5, 10)
_DONE, _NO_ROOM, _STORE_FULL, _OVER_BUDGET = range(4)


class _Store(NamedTuple):
    """Sets are only ever appended, and their counts are held apart; 0 means absent.

    So a copy of the counts is a snapshot that stays right.
    """

    table: Table
    slots: Int32s
    state: Int64s


class CountedSets:
    """One output, the closed or the frequent sets, with its counts."""

    counts: Int32s

    def __init__(self, sets: Nodes, floor: int, index: Index) -> None:
        self._load(sets, floor, index, 0, 0)

    def slide(self, source: Source, goal: Goal, has_required: bool, budget: int) -> bool:
        """Apply the entering and leaving rows. False if the budget is at stake: mine afresh."""
        room = MIN_ROOM
        while room <= 8 * (budget + MIN_ROOM):
            status, counts, changed = _slide(
                self._store, self.counts, source, goal, has_required, room, budget
            )
            self.state = self._store.state.tolist()
            if status == _DONE:
                self._before, self.counts, self._changed = self.counts, counts, changed
                return bool(self.state[_LIVE] <= budget)
            if status == _OVER_BUDGET:
                break
            if status == _NO_ROOM:
                room *= 8
            else:
                more = self.state[_NODES_NEEDED], self.state[_CELLS_NEEDED]
                self._load(self.snapshot()(), self.state[_FLOOR], source.chains, *more)
        return False

    def __len__(self) -> int:
        return int(self.state[_LIVE])

    @property
    def occurrences(self) -> int:
        """The sum of the counts."""
        return int(self.state[_OCCURRENCES])

    def snapshot(self) -> Callable[[], Nodes]:
        return partial(_present, self._store.table, self.counts)

    def changes(self) -> tuple[Nodes, Nodes, Nodes]:
        """Added, updated and removed by the last slide."""
        table, changed, state = self._store.table, self._changed, self.state
        return (
            Nodes(table, changed[0, : state[_ADDED]], self.counts, WHOLE, NEVER),
            Nodes(table, changed[1, : state[_UPDATED]], self.counts, WHOLE, NEVER),
            Nodes(table, changed[2, : state[_REMOVED]], self._before, WHOLE, NEVER),
        )

    def _load(self, sets: Nodes, floor: int, index: Index, more: int, more_cells: int) -> None:
        flat = expand(select(sets), sets.min_length, sets.max_length)
        nodes = len(flat.nodes) * 3 // 2 + 2 * more + MIN_ROOM
        cells = len(flat.items) * 3 // 2 + 2 * more_cells + 4 * MIN_ROOM
        table = Table(np.empty(nodes, NODE), np.empty(cells, np.int32))
        self._store = _new_store(table, floor)
        self.counts = np.zeros(nodes, np.int32)
        changed = np.empty((3, len(flat.nodes)), np.int32)
        _apply(self._store, self.counts, flat, index, False, changed)
        self.state = self._store.state.tolist()


def _present(table: Table, counts: Int32s) -> Nodes:
    return Nodes(table, np.flatnonzero(counts).astype(np.int32), counts, WHOLE, NEVER)


@kernel
def _new_store(table: Table, floor: int) -> _Store:
    state = np.zeros(_CELLS_NEEDED + 1, np.int64)
    state[_FLOOR] = floor
    return _Store(table, np.zeros(slots_for(len(table.nodes)), np.int32), state)


@long_kernel
def _slide(
    store: _Store,
    counts: Int32s,
    source: Source,
    goal: Goal,
    has_required: bool,
    room: int,
    budget: int,
) -> tuple[int, Int32s, Int32s]:
    """The status, the new counts, and the rows added, updated and removed."""
    state, nothing = store.state, np.empty((3, 0), np.int32)
    updates, complete = touched_sets(source, goal, room)
    if not complete:
        return _NO_ROOM, counts, nothing
    if goal.closed_floor == NEVER:
        sets = 0.0
        for node in updates.nodes:
            sets += sets_in(node, goal.min_length, goal.max_length)
        if sets > 2 * budget:
            return _OVER_BUDGET, counts, nothing
        updates = expand(updates, goal.min_length, goal.max_length)
    state[_NODES_NEEDED], state[_CELLS_NEEDED] = len(updates.nodes), 0
    for node in updates.nodes:
        state[_CELLS_NEEDED] += node["length"]
    if state[_NODES] + state[_NODES_NEEDED] > len(counts) or state[_CELLS] + state[
        _CELLS_NEEDED
    ] > len(store.table.items):
        return _STORE_FULL, counts, nothing

    floor = min(goal.frequent_floor, goal.closed_floor)
    floor_rose, state[_FLOOR] = floor > state[_FLOOR], floor
    changed = np.empty((3, len(updates.nodes) + floor_rose * state[_LIVE]), np.int32)
    counts = counts.copy()
    _apply(store, counts, updates, source.chains, has_required, changed)
    for row in range(state[_NODES] if floor_rose else 0):
        if counts[row] < floor:
            _set_count(state, counts, row, int64(0), changed)
    return _DONE, counts, changed


@leaf_kernel
def _apply(
    store: _Store, counts: Int32s, updates: Table, index: Index, has_required: bool, changed: Int32s
) -> None:
    """Give each update's full set its count."""
    state = store.state
    state[_ADDED] = state[_UPDATED] = state[_REMOVED] = 0
    for update in updates.nodes:
        wanted = not has_required
        for place in range(update["length"] * has_required):
            wanted |= index.roles[updates.items[update["start"] + place]] == REQUIRED
        slot = find(store.slots, store.table, updates, update, index.marks)
        if store.slots[slot] == 0:
            if not (wanted and update["count"]):
                continue
            store.table.nodes[state[_NODES]] = update
            store.table.nodes[state[_NODES]]["start"] = state[_CELLS]
            state[_CELLS] = copy_items(updates, update, store.table.items, state[_CELLS])
            store.slots[slot] = state[_NODES] = state[_NODES] + 1
        if wanted:
            _set_count(state, counts, store.slots[slot] - 1, int64(update["count"]), changed)


@hot_loop
def _set_count(state: Int64s, counts: Int32s, row: int, count: int, changed: Int32s) -> None:
    was = counts[row]
    if count != was:
        kind = _ADDED if was == 0 else _UPDATED if count else _REMOVED
        changed[kind - _ADDED, state[kind]] = row
        state[kind] += 1
        state[_LIVE] += (kind == _ADDED) - (kind == _REMOVED)
        state[_OCCURRENCES] += count - was
        counts[row] = count
