"""Itemsets with their counts, in a hash table that a slide updates in place."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.methods.changed_sets import REQUIRED, Index
from streamjobs.mining.native.jit import Int32s, Int64s, direct, inline, kernel
from streamjobs.mining.results import ClosedChanges, Itemsets, Reading
from streamjobs.mining.search.comparison import find, slots_for
from streamjobs.mining.search.depth_first import NEVER
from streamjobs.mining.search.expansion import expand
from streamjobs.mining.search.table import WHOLE, Nodes, Table, copy_items, new_table, select

_ADDED, _UPDATED, _REMOVED = range(3)
_LIVE, _OCCURRENCES, _FLOOR, _NODES, _CELLS, _IS_FULL = range(3, 9)
_ROW, _WAS, _NOW = range(3)
_SPARE_NODES = 256


class _Store(NamedTuple):
    """Sets are only ever appended. Their counts are held apart, and 0 means absent."""

    table: Table
    counts: Int64s
    slots: Int32s
    state: Int64s  # how many sets the last slide added, updated and removed; then _LIVE and on


# The changes by kind, then _ROW, _WAS and _NOW, then set; and the state after them.
_Delta = tuple[Int64s, list[int]]


class CountedSets:
    """One output: the closed sets, or the frequent ones.

    A slide's sets are read only on demand, by undoing the deltas since. Once those outweigh the
    counts, the counts are copied and the list starts over, so neither grows without bound.
    """

    _store: _Store

    def __init__(self, sets: Nodes, floor: int, index: Index) -> None:
        self._load(expand(select(sets), sets.min_length, sets.max_length), floor, index, 0, 0)

    def __len__(self) -> int:
        return self._state[_LIVE]

    @property
    def occurrences(self) -> int:
        """The sum of the counts."""
        return self._state[_OCCURRENCES]

    def update(self, sets: Table, floor: int, index: Index, has_required: bool) -> None:
        """Give the sets their counts, and drop all that are under the floor."""
        if self._delta_size > len(self._store.counts):
            self._start_deltas(self._store._replace(counts=self._store.counts.copy()))
        changed = _update(self._store, sets, floor, index.roles, has_required, index.marks)
        self._state: list[int] = self._store.state.tolist()
        if self._state[_IS_FULL]:
            more = len(sets.nodes), int(sets.nodes["length"].sum())
            self._load(select(self.snapshot()()), self._state[_FLOOR], index, *more)
            self.update(sets, floor, index, has_required)
        else:
            self._deltas.append((changed, self._state))
            self._delta_size += changed.size + 100

    def snapshot(self) -> Callable[[], Nodes]:
        return partial(_present, self._store, self._deltas, len(self._deltas))

    def changes(self, reading: Reading) -> ClosedChanges:
        """What the last update did."""
        table, delta, state = self._store.table, self._deltas[-1], self._state
        return ClosedChanges(
            Itemsets(state[_ADDED], partial(_changed, table, delta, _ADDED), reading),
            Itemsets(state[_UPDATED], partial(_changed, table, delta, _UPDATED), reading),
            Itemsets(state[_REMOVED], partial(_changed, table, delta, _REMOVED), reading),
        )

    def _load(self, sets: Table, floor: int, index: Index, more: int, more_cells: int) -> None:
        nodes = 2 * len(sets.nodes) + 2 * more + _SPARE_NODES
        cells = 2 * len(sets.items) + 2 * more_cells + 4 * _SPARE_NODES
        self._start_deltas(_new_store(new_table(nodes, cells), floor))
        self.update(sets, floor, index, has_required=False)
        self._start_deltas(self._store)

    def _start_deltas(self, store: _Store) -> None:
        self._store, self._deltas, self._delta_size = store, list[_Delta](), 0


def _present(store: _Store, deltas: list[_Delta], applied: int) -> Nodes:
    counts = store.counts.copy()
    for changed, sizes in reversed(deltas[applied:]):
        for fields, size in zip(changed, sizes, strict=False):
            counts[fields[_ROW, :size]] = fields[_WAS, :size]
    rows = np.flatnonzero(counts).astype(np.int32)
    return Nodes(store.table, rows, counts[rows], WHOLE, NEVER)


def _changed(table: Table, delta: _Delta, kind: int) -> Nodes:
    changed, sizes = delta
    fields = changed[kind, :, : sizes[kind]]
    rows, counts = fields[_ROW].astype(np.int32), fields[_WAS if kind == _REMOVED else _NOW]
    return Nodes(table, rows, counts, WHOLE, NEVER)


@kernel
def _new_store(table: Table, floor: int) -> _Store:
    nodes, state = len(table.nodes), np.zeros(_IS_FULL + 1, np.int64)
    state[_FLOOR] = floor
    return _Store(table, np.zeros(nodes, np.int64), np.zeros(slots_for(nodes), np.int32), state)


@direct
@kernel
def _update(
    store: _Store, sets: Table, floor: int, roles: Int32s, has_required: bool, marks: Int32s
) -> Int64s:
    """Changes nothing but `_IS_FULL` if the sets might not fit."""
    state, cells = store.state, 0
    for node in sets.nodes:
        cells += node["length"]
    nodes = state[_NODES] + len(sets.nodes)
    state[_IS_FULL] = nodes > len(store.counts) or state[_CELLS] + cells > len(store.table.items)
    floor_rose = floor > state[_FLOOR]
    changed = np.empty((3, 3, len(sets.nodes) + floor_rose * state[_LIVE]), np.int64)
    if not state[_IS_FULL]:
        state[_ADDED] = state[_UPDATED] = state[_REMOVED] = 0
        state[_FLOOR] = floor
        _enter(store, sets, roles, has_required, marks, changed)
        for row in range(state[_NODES] * floor_rose):
            if store.counts[row] < floor:
                _set_count(store, row, int64(0), changed)
    return changed


@inline
def _enter(
    store: _Store, sets: Table, roles: Int32s, has_required: bool, marks: Int32s, changed: Int64s
) -> None:
    state = store.state
    for node in sets.nodes:
        wanted = not has_required
        for place in range(node["length"] * has_required):
            wanted |= roles[sets.items[node["start"] + place]] == REQUIRED
        slot = find(store.slots, store.table, sets, node, marks)
        if wanted and node["count"] and not store.slots[slot]:
            store.table.nodes[state[_NODES]] = node
            store.table.nodes[state[_NODES]]["start"] = state[_CELLS]
            state[_CELLS] = copy_items(sets, node, store.table.items, state[_CELLS])
            store.slots[slot] = state[_NODES] = state[_NODES] + 1
        if wanted and store.slots[slot]:
            _set_count(store, store.slots[slot] - 1, int64(node["count"]), changed)


@inline
def _set_count(store: _Store, row: int, count: int, changed: Int64s) -> None:
    state, was = store.state, store.counts[row]
    if count != was:
        kind = _ADDED if was == 0 else _UPDATED if count else _REMOVED
        place = state[kind]
        changed[kind, _ROW, place], changed[kind, _WAS, place] = row, was
        changed[kind, _NOW, place] = store.counts[row] = count
        state[kind] += 1
        state[_LIVE] += (kind == _ADDED) - (kind == _REMOVED)
        state[_OCCURRENCES] += count - was
