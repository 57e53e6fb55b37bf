"""The constructive set: every closed set with its count, kept right as transactions come and go.

This is IncPatSet and DesPatSet (Nguyen et al., 2018) in one step, visiting only the sets that a
transaction touches. The frequent sets are kept the same way. It needs equal weights, and a
threshold that does not fall.
"""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.counted import CountedSets
from streamjobs.mining.matrix import Shaping
from streamjobs.mining.question import Question
from streamjobs.mining.results import Changes, Itemsets
from streamjobs.mining.touched import CELL, EXCLUDED, REQUIRED, Index, Source, Span, link
from streamjobs.mining.window import Window


class Update(NamedTuple):
    itemsets: dict[str, Itemsets]
    changes: Changes | None


class ConstructiveSet:
    _index: Index
    _linked: int  # the rows before this are in the index

    def __init__(self, window: Window, last: dict[str, Itemsets], floor: int) -> None:
        """Start from the result that the window had, at this floor, before its new rows."""
        self._window = window
        self._new_index()
        self._outputs = {
            name: CountedSets(itemsets.nodes, floor, self._index) for name, itemsets in last.items()
        }

    @property
    def occurrences(self) -> int:
        """The sum of all counts."""
        return sum(sets.occurrences for sets in self._outputs.values())

    def slide(self, question: Question) -> Update | None:
        """Apply the entering and leaving rows. None, and no further use, if over the budget."""
        source, criteria = self._source(question.shaping()), question.criteria
        reading = question.reading(question.floor)
        itemsets, changes = {}, None
        for name, sets in self._outputs.items():
            goal = question.goal((name,))
            if not sets.slide(source, goal, bool(criteria.require), criteria.max_itemsets):
                return None
            itemsets[name] = Itemsets(len(sets), sets.snapshot(), reading)
            if name == "closed":
                changes = Changes(*[Itemsets(len(n.rows), n, reading) for n in sets.changes()])
        return Update(itemsets, changes)

    def _source(self, shaping: Shaping) -> Source:
        window = self._window
        entries = window.vocabulary.entries
        if window.log is not self._log or entries is not self._entries:
            self._new_index()
        link(window.log, self._index, self._linked, window.end)
        self._linked = window.end
        if len(shaping.excluded) or len(shaping.required):
            self._index.roles[shaping.excluded] = EXCLUDED
            self._index.roles[shaping.required] = REQUIRED
        span = Span(window.gone, window.first, window.seen, window.end)
        return Source(entries, window.log, self._index, span)

    def _new_index(self) -> None:
        window = self._window
        self._log, self._entries, self._linked = window.log, window.vocabulary.entries, window.gone
        ids = len(self._entries) + 1  # the last place takes the -1 of an unknown item
        cells = np.empty(len(window.log.items), CELL)
        self._index = Index(np.full(ids, -1, np.int32), cells, *np.zeros((3, ids), np.int32))
