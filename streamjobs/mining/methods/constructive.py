"""The constructive set: every closed set with its count, kept right as transactions come and go.

This is IncPatSet and DesPatSet (Nguyen et al., 2018) in one step, visiting only the sets that a
transaction touches. The frequent sets are kept the same way. It needs equal weights, and a
threshold that does not fall.
"""

import numpy as np

from streamjobs.mining.methods.afresh import MIN_SCRATCH
from streamjobs.mining.methods.changed_sets import (
    CELL,
    EXCLUDED,
    REQUIRED,
    Index,
    Source,
    Span,
    new_terms,
    touched_sets,
)
from streamjobs.mining.methods.tally import Items, Tally
from streamjobs.mining.question import Question
from streamjobs.mining.results import ClosedChanges, Itemsets
from streamjobs.mining.search.depth_first import CELLS_PER_NODE, Goal
from streamjobs.mining.search.matrix import Shaping
from streamjobs.mining.search.table import MAX_CELLS, Table
from streamjobs.mining.store.transaction_log import Window

_AMPLE_ROOM = 2**15  # for nearly any transaction, but too slow to allocate at every slide


Update = tuple[dict[str, Itemsets], ClosedChanges | None]


class ConstructiveSet:
    _index: Index
    _items: Items

    def __init__(self, window: Window, last: dict[str, Itemsets], floor: int) -> None:
        """Start from the result that the window had, at this floor, before its new rows."""
        self._window, self._room = window, MIN_SCRATCH
        self._new_index()
        self._outputs = {
            name: Tally(itemsets.nodes, floor, self._items) for name, itemsets in last.items()
        }

    @property
    def occurrences(self) -> float:
        """The sum of all counts."""
        return sum(sets.totals.occurrences for sets in self._outputs.values())

    def slide(self, question: Question) -> Update | None:
        """Apply the entering and leaving rows. None, and no further use, if over the budget."""
        source, criteria = self._source(question.shaping()), question.criteria
        reading, bounds = question.plain_reading, question.bounds
        itemsets, changes = {}, None
        for name, sets in self._outputs.items():
            touched = self._touched(source, question.single_goals[name], bounds.sets)
            if touched is None:
                return None
            sets.update(touched, question.floor, self._items, bool(criteria.require))
            if sets.totals.sets > bounds.sets or sets.totals.size > bounds.size:
                return None
            itemsets[name] = Itemsets(sets.totals.sets, sets.snapshot(), reading)
            if name == "closed":
                changes = sets.changes(reading)
        return itemsets, changes

    def _touched(self, source: Source, goal: Goal, budget: int) -> Table | None:
        room = self._room
        while room <= min(8 * (budget + _AMPLE_ROOM), MAX_CELLS // CELLS_PER_NODE):
            touched, complete = touched_sets(source, goal, room)
            if complete:
                self._room = max(MIN_SCRATCH, min(4 * len(touched.nodes), _AMPLE_ROOM))
                return touched
            room = max(8 * room, _AMPLE_ROOM)
        return None

    def _source(self, shaping: Shaping) -> Source:
        window = self._window
        entries = window.vocabulary.entries
        if (
            window.log is not self._log
            or entries is not self._items.entries
            or window.counts is not self._counts
        ):
            self._new_index()
        if len(shaping.excluded) or len(shaping.required):
            self._index.roles[shaping.excluded] = EXCLUDED
            self._index.roles[shaping.required] = REQUIRED
        span = Span(window.gone, window.first, window.seen, window.end, window.surplus)
        return Source(entries, window.log, window.counts, self._index, span)

    def _new_index(self) -> None:
        window = self._window
        self._log, self._counts = window.log, window.counts
        ids = len(window.vocabulary.entries) + 1  # the last place takes the -1 of an unknown item
        self._index = Index(
            newest=np.full(ids, -1, np.int32),
            cells=np.empty(len(window.log.items), CELL),
            signatures=np.empty((len(window.log.ends), 2), np.int64),
            terms=new_terms(window.counts),
            linked=np.array([window.gone], np.int32),
            roles=np.zeros(ids, np.int32),
            bits_at=np.zeros(ids, np.int32),
        )
        self._items = Items(window.vocabulary.entries, self._index.roles, np.zeros(ids, np.int32))
