"""Take a result from one slide to the next, by whichever method is cheaper."""

from typing import Any

import numpy as np

from streamjobs.mining.methods.afresh import mine_afresh
from streamjobs.mining.methods.constructive import ConstructiveSet, SlideUpdate
from streamjobs.mining.methods.ledger import Ledger, Overflow
from streamjobs.mining.outputs import outputs_of
from streamjobs.mining.problem import Problem
from streamjobs.mining.results import ClosedChanges, Itemsets, Reading
from streamjobs.mining.search.comparison import Published, compare
from streamjobs.mining.search.depth_first import COUNTED_DEPTH
from streamjobs.mining.search.node_table import (
    NEVER,
    NO_INDICES,
    NODE,
    Nodes,
    NodeTable,
    select,
)
from streamjobs.mining.search.passes import Effort
from streamjobs.mining.store.counted import MAX_TRANSACTIONS
from streamjobs.mining.store.window_log import WindowLog

# Measured costs in nanoseconds: of mining afresh, and of one transaction entering or leaving.
_REMINE_NS, _REMINE_NS_PER_CELL, _REMINE_NS_PER_SET = 80_000, 4, 100
_ROW_NS, _ROW_NS_PER_SET, _ROW_NS_PER_WORD = 1_000, 150, 1
# A ledger pays with this many batches and cells, and this many transactions at the threshold.
_LEDGER_BATCHES, _LEDGER_CELLS, _LEDGER_COUNT = 24, 300_000, 200
_LEDGER_COUNTS_PER_CELL = 4  # bounds its memory and its time by the window's

_NO_NODES = Nodes(NodeTable(np.empty(0, NODE), NO_INDICES), NO_INDICES)


class Slider:
    """Remembers the last result of a window, and what makes the next one cheap."""

    def __init__(self, window: WindowLog) -> None:
        self._window = window
        self.closed = Itemsets(0, _NO_NODES, Reading(window.vocabulary, 1.0, 1.0, 0.0, False))
        self._effort = Effort()
        self.forget()

    def forget(self) -> None:
        """Mine the next slide afresh. Its changes are still against the last closed sets."""
        self._last: dict[str, Itemsets] = {}  # empty unless it is all there was at `_floor`
        self._floor = NEVER
        self._constructive: ConstructiveSet | None = None
        self._ledger: Ledger | None = None
        self._ledger_resumes = 0  # at this many batches appended

    def slide(self, problem: Problem) -> dict[str, Any]:
        """The outputs by name, with the changes if the closed sets are among them."""
        itemsets, changes = self._by_transaction(problem) or (self._by_batch(problem), None)
        self._floor = problem.floor
        self._window.settle()
        outputs = outputs_of(itemsets, problem)
        if (closed := outputs.get("closed")) is not None:
            if closed.values is not None or self.closed.values is not None:
                changes = valued_changes(self.closed, closed)
            outputs["changes"] = changes or closed_changes(self.closed, closed)
            self.closed = closed
        elif self.closed:  # their ids may now be freed
            self.closed = Itemsets(0, _NO_NODES, self.closed.reading)
        return outputs

    def _by_transaction(self, problem: Problem) -> SlideUpdate | None:
        """Update the constructive set, if that is possible and cheapest."""
        update, window = None, self._window
        possible = self._last and problem.schedule.uniform and problem.floor >= self._floor
        # It counts the leaving rows too, and finds the entering ones at the end of the log.
        possible = possible and window.leaving <= MAX_TRANSACTIONS and not window.reordered
        # Nor does it meet the short sets that count toward a bound.
        possible = possible and problem.criteria.min_length <= COUNTED_DEPTH
        if possible and self._is_cheaper_by_transaction():
            if self._constructive is None:
                self._constructive = ConstructiveSet(self._window, self._last, self._floor)
            update = self._constructive.slide(problem)
        if update is None:
            self._constructive = None
        else:
            self._last, self._ledger = update[0], None
        return update

    def _by_batch(self, problem: Problem) -> dict[str, Itemsets]:
        criteria = problem.criteria
        itemsets = self._from_ledger(problem) if self._ledger_pays(problem) else None
        if itemsets is None:
            self._ledger = None
            itemsets, self._effort = mine_afresh(problem, self._effort)
        cut = criteria.top_k or criteria.maximal or any(s.truncated for s in itemsets.values())
        self._last = {} if cut else itemsets
        return itemsets

    def _from_ledger(self, problem: Problem) -> dict[str, Itemsets] | None:
        window, criteria = self._window, problem.criteria
        if not self._last or criteria.max_length or criteria.require:
            return None
        capacity = _LEDGER_COUNTS_PER_CELL * window.cells // max(problem.size.batches, 1)
        self._ledger = self._ledger or Ledger(window)
        try:
            itemsets = self._ledger.slide(problem, min(capacity, problem.bounds.sets))
        except Overflow:
            self._ledger_resumes = window.appended + problem.size.batches
            return None
        return {name: itemsets[name] for name in criteria.mined}

    def _ledger_pays(self, problem: Problem) -> bool:
        window = self._window
        return (
            problem.size.batches >= _LEDGER_BATCHES
            and window.appended >= self._ledger_resumes
            and (not self._ledger or 2 * window.changed_batches <= problem.size.batches)
            and window.cells >= _LEDGER_CELLS
            and problem.floor * len(window) >= _LEDGER_COUNT * problem.total
        )

    def _is_cheaper_by_transaction(self) -> bool:
        window = self._window
        moving, rows = window.first - window.gone + window.end - window.seen, len(window)
        if moving <= 2:
            return True
        if 4 * moving > rows + 8 or (self._ledger and moving > 64):
            return False
        occurrences: float
        if self._constructive:
            occurrences = self._constructive.occurrences
        else:
            occurrences = sum(map(_occurrences, self._last.values()))
        sets = sum(map(len, self._last.values()))
        sets_a_row = occurrences / max(window.transactions, 1)
        words_ns = _ROW_NS_PER_WORD * rows / 64
        row_ns = _ROW_NS + 8 * words_ns + sets_a_row * (_ROW_NS_PER_SET + words_ns)
        remine_ns = _REMINE_NS + _REMINE_NS_PER_CELL * window.cells + _REMINE_NS_PER_SET * sets
        return moving * row_ns < remine_ns


def _occurrences(itemsets: Itemsets) -> float:
    """About the sum of the counts, without expanding the nodes."""
    table, rows, *_ = itemsets.nodes
    return float(table.nodes["count"][rows].sum(dtype=float)) * len(itemsets) / max(len(rows), 1)


def closed_changes(before: Itemsets, after: Itemsets) -> ClosedChanges:
    """What turns one window's closed sets into another's. Their items have the same ids."""
    old, new = _published(before), _published(after)
    added, updated, removed = compare(old, new, len(after.reading.vocabulary.entries))
    return ClosedChanges(
        *[
            Itemsets(len(rows), Nodes(side.table, rows), sets.reading)
            for rows, side, sets in (
                (added, new, after),
                (updated, new, after),
                (removed, old, before),
            )
        ]
    )


def valued_changes(before: Itemsets, after: Itemsets) -> ClosedChanges:
    """A set is also updated if only its value differs, which shows when that is its count."""
    old, new = _published(before, copy=True), _published(after, copy=True)
    ids = len(after.reading.vocabulary.entries)
    added, updated, removed = compare(old, new, ids)
    for side, sets in ((old, before), (new, after)):
        side.table.nodes["count"] = -1 if sets.values is None else sets.values.view(np.int64)
    updated = np.union1d(updated, compare(old, new, ids)[1])
    return ClosedChanges(after.take(added), after.take(updated), before.take(removed))


def _published(itemsets: Itemsets, copy: bool = False) -> Published:
    """In a copy, a set's row is its place among the itemsets."""
    nodes = itemsets.nodes
    table, rows = nodes.table, nodes.rows
    if copy or len(nodes.counts):
        table, rows = select(nodes), np.arange(len(rows), dtype=np.int32)
    return Published(table, rows, itemsets.reading.numerator, itemsets.reading.denominator)
