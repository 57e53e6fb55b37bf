"""Take a result from one slide to the next, by whichever method is cheaper."""

from typing import Any

import numpy as np

from streamjobs.mining.methods.afresh import Effort
from streamjobs.mining.methods.constructive import ConstructiveSet, Update
from streamjobs.mining.methods.ledger import Ledger, Overflow
from streamjobs.mining.question import Question
from streamjobs.mining.results import ClosedChanges, Itemsets, Reading
from streamjobs.mining.search.comparison import Published, compare
from streamjobs.mining.search.depth_first import COUNTED_DEPTH, NEVER
from streamjobs.mining.search.table import NO_COUNTS, NO_INDICES, NODE, WHOLE, Nodes, Table, select
from streamjobs.mining.store.counted import MAX_TRANSACTIONS
from streamjobs.mining.store.transaction_log import Window

# Measured costs in nanoseconds: of mining afresh, and of one transaction entering or leaving.
_REMINE_NS, _REMINE_NS_PER_CELL, _REMINE_NS_PER_SET = 80_000, 4, 100
_TOUCH_NS, _TOUCH_NS_PER_SET, _TOUCH_NS_PER_WORD = 1_000, 150, 1
# A ledger pays with this many batches and cells, and this many transactions at the threshold.
_LEDGER_BATCHES, _LEDGER_CELLS, _LEDGER_COUNT = 24, 300_000, 200
_LEDGER_COUNTS_PER_CELL = 4  # bounds its memory and its time by the window's

_NO_NODES = Nodes(Table(np.empty(0, NODE), NO_INDICES), NO_INDICES, NO_COUNTS, WHOLE, NEVER)


class Slider:
    """Remembers the last result of a window, and what makes the next one cheap."""

    def __init__(self, window: Window) -> None:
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

    def slide(self, question: Question) -> dict[str, Any]:
        """The outputs by name, with the changes if the closed sets are among them."""
        itemsets, changes = self._by_transaction(question) or (self._by_batch(question), None)
        outputs: dict[str, Any] = {**itemsets}
        if "closed" in itemsets:
            outputs["changes"] = changes or _changes(self.closed, itemsets["closed"])
            self.closed = itemsets["closed"]
        elif self.closed:  # their ids may now be freed
            self.closed = Itemsets(0, _NO_NODES, self.closed.reading)
        self._floor = question.floor
        self._window.settle()
        return outputs

    def _by_transaction(self, question: Question) -> Update | None:
        """Update the constructive set, if that is possible and cheapest."""
        update, window = None, self._window
        possible = self._last and question.schedule.uniform and question.floor >= self._floor
        # It counts the leaving rows too, and finds the entering ones at the end of the log.
        possible = possible and window.leaving <= MAX_TRANSACTIONS and not window.reordered
        # Nor does it meet the short sets that count toward a bound.
        possible = possible and question.criteria.min_length <= COUNTED_DEPTH
        if possible and self._is_cheaper_by_transaction():
            if self._constructive is None:
                self._constructive = ConstructiveSet(self._window, self._last, self._floor)
            update = self._constructive.slide(question)
        if update is None:
            self._constructive = None
        else:
            self._last, self._ledger = update[0], None
        return update

    def _by_batch(self, question: Question) -> dict[str, Itemsets]:
        criteria = question.criteria
        itemsets = self._from_ledger(question) if self._ledger_pays(question) else None
        if itemsets is None:
            self._ledger = None
            itemsets, self._effort = question.answer(self._effort)
        cut = criteria.top_k or criteria.maximal or any(s.truncated for s in itemsets.values())
        self._last = {} if cut else itemsets
        return itemsets

    def _from_ledger(self, question: Question) -> dict[str, Itemsets] | None:
        window, criteria = self._window, question.criteria
        if not self._last or criteria.max_length or criteria.require:
            return None
        capacity = _LEDGER_COUNTS_PER_CELL * window.cells // max(question.size.batches, 1)
        self._ledger = self._ledger or Ledger(window)
        try:
            itemsets = self._ledger.slide(question, min(capacity, question.bounds.sets))
        except Overflow:
            self._ledger_resumes = window.appended + question.size.batches
            return None
        return {name: itemsets[name] for name in criteria.mined}

    def _ledger_pays(self, question: Question) -> bool:
        window = self._window
        return (
            question.size.batches >= _LEDGER_BATCHES
            and window.appended >= self._ledger_resumes
            and (not self._ledger or 2 * window.changed_batches <= question.size.batches)
            and window.cells >= _LEDGER_CELLS
            and question.floor * len(window) >= _LEDGER_COUNT * question.total
        )

    def _is_cheaper_by_transaction(self) -> bool:
        window = self._window
        touching, rows = window.first - window.gone + window.end - window.seen, len(window)
        if touching <= 2:
            return True
        if 4 * touching > rows + 8 or (self._ledger and touching > 64):
            return False
        occurrences: float
        if self._constructive:
            occurrences = self._constructive.occurrences
        else:
            occurrences = sum(map(_occurrences, self._last.values()))
        sets = sum(map(len, self._last.values()))
        sets_a_row = occurrences / max(window.transactions, 1)
        words_ns = _TOUCH_NS_PER_WORD * rows / 64
        touch_ns = _TOUCH_NS + 8 * words_ns + sets_a_row * (_TOUCH_NS_PER_SET + words_ns)
        remine_ns = _REMINE_NS + _REMINE_NS_PER_CELL * window.cells + _REMINE_NS_PER_SET * sets
        return touching * touch_ns < remine_ns


def _occurrences(itemsets: Itemsets) -> float:
    """About the sum of the counts, without expanding the nodes."""
    table, rows, *_ = itemsets.nodes
    return float(table.nodes["count"][rows].sum(dtype=float)) * len(itemsets) / max(len(rows), 1)


def _changes(before: Itemsets, after: Itemsets) -> ClosedChanges:
    old, new = _published(before), _published(after)
    added, updated, removed = compare(old, new, len(after.reading.vocabulary.entries))
    return ClosedChanges(
        *[
            Itemsets(len(rows), Nodes(side.table, rows, NO_COUNTS, WHOLE, NEVER), sets.reading)
            for rows, side, sets in (
                (added, new, after),
                (updated, new, after),
                (removed, old, before),
            )
        ]
    )


def _published(itemsets: Itemsets) -> Published:
    nodes = itemsets.nodes
    table, rows = nodes.table, nodes.rows
    if len(nodes.counts):
        table, rows = select(nodes), np.arange(len(rows), dtype=np.int32)
    return Published(table, rows, itemsets.reading.numerator, itemsets.reading.denominator)
