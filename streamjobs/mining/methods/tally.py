"""Itemsets with their counts, in a hash table that a slide updates in place."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.methods.chains import REQUIRED
from streamjobs.mining.native.intrinsics import release_gil, restore_gil
from streamjobs.mining.native.jit import Int32s, Int64s, Records, direct, inline, kernel
from streamjobs.mining.results import ClosedChanges, Itemsets, Reading
from streamjobs.mining.search.bounds import items_bytes
from streamjobs.mining.search.comparison import find, slots_for
from streamjobs.mining.search.expansion import expand
from streamjobs.mining.search.node_table import (
    Nodes,
    NodeTable,
    copy_items,
    new_table,
    select,
)

_ADDED, _UPDATED, _REMOVED = range(3)  # the kinds of change
_CHANGE = np.dtype([("was", "i8"), ("now", "i8"), ("row", "i4"), ("kind", "i4")])
_SPARE_NODES = 256


class ItemArrays(NamedTuple):
    """What a tally reads or uses for each item id."""

    entries: Records
    roles: Int32s
    marks: Int32s  # for `find`


_TOTALS = np.dtype(
    [
        *[(name, "i8") for name in ("added", "updated", "removed")],  # sets, in the last update
        *[(name, "i8") for name in ("sets", "size", "floor")],
        *[(name, "i8") for name in ("nodes", "cells")],  # written to the table
        ("occurrences", "f8"),
    ]
)


class _Store(NamedTuple):
    """Sets are only ever appended. Their counts are held apart, and 0 means absent."""

    table: NodeTable
    counts: Int64s
    slots: Int32s
    totals: Records  # one


class Tally:
    """One output: the closed sets, or the frequent ones.

    A slide's sets are read only on demand, by undoing the changes since. Once those outweigh the
    counts, the counts are copied and the list starts over, so neither grows without bound.
    """

    sets: int
    size: int  # as `Bounds` counts it
    _store: _Store

    def __init__(self, sets: Nodes, floor: int, items: ItemArrays) -> None:
        self._load(expand(select(sets), sets.min_length, sets.max_length), floor, items, 0, 0)

    @property
    def occurrences(self) -> float:
        """The sum of the counts."""
        return float(self._store.totals["occurrences"][0])

    def update(self, sets: NodeTable, floor: int, items: ItemArrays, has_required: bool) -> None:
        """Give the sets their counts, and drop all that are under the floor."""
        if self._history_size > len(self._store.counts):
            self._start_history(self._store._replace(counts=self._store.counts.copy()))
        changes, fitted, self._changed, self.sets, self.size = _update(
            self._store, sets, floor, items, has_required
        )
        if fitted:
            self._history.append(changes)
            self._history_size += 3 * (len(sets.nodes) + len(changes)) + 50
        else:
            more = len(sets.nodes), int(sets.nodes["length"].sum())
            self._load(select(self.snapshot()()), int(self._store.totals["floor"][0]), items, *more)
            self.update(sets, floor, items, has_required)

    def snapshot(self) -> Callable[[], Nodes]:
        """A function that gives the sets as they are now, whatever updates follow."""
        return partial(_present, self._store, self._history, len(self._history))

    def changes(self, reading: Reading) -> ClosedChanges:
        """What the last update did."""
        table, last, (added, updated, removed) = self._store.table, self._history[-1], self._changed
        return ClosedChanges(
            Itemsets(added, partial(_changed, table, last, _ADDED), reading),
            Itemsets(updated, partial(_changed, table, last, _UPDATED), reading),
            Itemsets(removed, partial(_changed, table, last, _REMOVED), reading),
        )

    def _load(
        self, sets: NodeTable, floor: int, items: ItemArrays, more: int, more_cells: int
    ) -> None:
        nodes = 2 * len(sets.nodes) + 2 * more + _SPARE_NODES
        cells = 2 * len(sets.items) + 2 * more_cells + 4 * _SPARE_NODES
        self._start_history(_new_store(new_table(nodes, cells), floor))
        self.update(sets, floor, items, has_required=False)
        self._start_history(self._store)

    def _start_history(self, store: _Store) -> None:
        self._store, self._history, self._history_size = store, list[Records](), 0


def _present(store: _Store, history: list[Records], applied: int) -> Nodes:
    counts = store.counts.copy()
    for changes in reversed(history[applied:]):
        counts[changes["row"]] = changes["was"]
    rows = np.flatnonzero(counts).astype(np.int32)
    return Nodes(store.table, rows, counts[rows])


def _changed(table: NodeTable, changes: Records, kind: int) -> Nodes:
    return Nodes(table, *_of_kind(changes, kind))


@direct
@kernel
def _of_kind(changes: Records, kind: int) -> tuple[Int32s, Int64s]:
    """The rows, and their counts: for removed sets, the earlier ones."""
    rows, counts, found = np.empty(len(changes), np.int32), np.empty(len(changes), np.int64), 0
    for change in changes:
        rows[found], counts[found] = change["row"], change["now"] or change["was"]
        found += change["kind"] == kind
    return rows[:found], counts[:found]


@kernel
def _new_store(table: NodeTable, floor: int) -> _Store:
    nodes, totals = len(table.nodes), np.zeros(1, _TOTALS)
    totals[0]["floor"] = floor
    return _Store(table, np.zeros(nodes, np.int64), np.zeros(slots_for(nodes), np.int32), totals)


@direct
@kernel
def _update(
    store: _Store, sets: NodeTable, floor: int, items: ItemArrays, has_required: bool
) -> tuple[Records, bool, tuple[int, int, int], int, int]:
    """The changes; whether the sets were sure to fit, without which there are none; how many were
    added, updated and removed; and the number and the size of all sets.
    """
    totals, cells = store.totals[0], 0
    for node in sets.nodes:
        cells += node["length"]
    nodes = totals["nodes"] + len(sets.nodes)
    if nodes > len(store.counts) or totals["cells"] + cells > len(store.table.items):
        return np.empty(0, _CHANGE), False, (0, 0, 0), 0, 0
    floor_rose = floor > totals["floor"]
    changes = np.empty(len(sets.nodes) + floor_rose * totals["sets"], _CHANGE)
    totals["added"] = totals["updated"] = totals["removed"] = 0
    totals["floor"] = floor
    gil = release_gil(cells)
    _enter(store, sets, items, has_required, changes)
    for row in range(totals["nodes"] * floor_rose):
        if store.counts[row] < floor:
            _set_count(store, items, row, int64(0), changes)
    restore_gil(gil)
    added, updated, removed = int(totals["added"]), int(totals["updated"]), int(totals["removed"])
    changes = changes[: added + updated + removed]
    return changes, True, (added, updated, removed), int(totals["sets"]), int(totals["size"])


@inline
def _enter(
    store: _Store, sets: NodeTable, items: ItemArrays, has_required: bool, changes: Records
) -> None:
    totals, table = store.totals[0], store.table
    for node in sets.nodes:
        wanted = not has_required
        for place in range(node["length"] * has_required):
            wanted |= items.roles[sets.items[node["start"] + place]] == REQUIRED
        slot = find(store.slots, table, sets, node, items.marks)
        if wanted and node["count"] and not store.slots[slot]:
            table.nodes[totals["nodes"]] = node
            table.nodes[totals["nodes"]]["start"] = totals["cells"]
            totals["cells"] = copy_items(sets, node, table.items, totals["cells"])
            store.slots[slot] = totals["nodes"] = totals["nodes"] + 1
        if wanted and store.slots[slot]:
            _set_count(store, items, store.slots[slot] - 1, node["count"], changes)


@inline
def _set_count(store: _Store, items: ItemArrays, row: int, count: int, changes: Records) -> None:
    totals, was = store.totals[0], store.counts[row]
    if count == was:
        return
    kind = _ADDED if was == 0 else _UPDATED if count else _REMOVED
    change = changes[totals["added"] + totals["updated"] + totals["removed"]]
    change["row"], change["kind"], change["was"], change["now"] = row, kind, was, count
    store.counts[row] = count
    totals["added"] += kind == _ADDED
    totals["updated"] += kind == _UPDATED
    totals["removed"] += kind == _REMOVED
    totals["occurrences"] += count - was
    if kind != _UPDATED:
        node, step = store.table.nodes[row], 1 if count else -1
        start, end = node["start"], node["start"] + node["length"]
        totals["sets"] += step
        totals["size"] += step * items_bytes(items.entries, store.table.items, start, end)
