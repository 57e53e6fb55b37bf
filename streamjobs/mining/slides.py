"""Take a result from one slide to the next, by whichever method is cheaper."""

from typing import Any

import numpy as np

from streamjobs.mining.constructive import CountedSets, WindowIndex
from streamjobs.mining.question import Question
from streamjobs.mining.remine import Effort
from streamjobs.mining.results import Changes, Itemsets, Reading
from streamjobs.mining.search import NEVER
from streamjobs.mining.settings import Criteria, Schedule
from streamjobs.mining.table import NO_COUNTS, NODE, WHOLE, Nodes, Published, Table, compare, select
from streamjobs.mining.window import Window

# Measured costs in nanoseconds: of mining afresh, and of one transaction entering or leaving.
_REMINE_NS, _REMINE_NS_PER_CELL, _REMINE_NS_PER_SET = 80_000, 4, 100
_TOUCH_NS, _TOUCH_NS_PER_SET, _TOUCH_NS_PER_WORD = 1_000, 150, 1

_NO_NODES = Nodes(Table(np.empty(0, NODE), NO_COUNTS), NO_COUNTS, NO_COUNTS, WHOLE, NEVER)


class Slider:
    """Remembers the last result of a window, and what makes the next one cheap."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self.closed = Itemsets(0, _NO_NODES, Reading(window.vocabulary, 1.0, 1.0, 0.0, False))
        self._effort = Effort()
        self.forget()

    def forget(self) -> None:
        """Mine the next slide afresh. Its changes are still against the last closed sets."""
        self._reusable: dict[str, Itemsets] = {}
        self._floor = NEVER
        self._index: WindowIndex | None = None
        self._kept: dict[str, CountedSets] = {}

    def slide(self, question: Question, schedule: Schedule, criteria: Criteria) -> dict[str, Any]:
        """The outputs by name, with the changes if the closed sets are among them."""
        outputs = None
        if question.floor >= self._floor and self._is_cheaper_to_update():
            outputs = self._update(question, criteria)
        if outputs is None:
            outputs = self._remine(question, schedule, criteria)
        self._floor = question.floor if self._reusable or self._kept else NEVER
        self.closed = outputs.get("closed", self.closed)
        if "closed" not in outputs:
            self.closed = Itemsets(0, _NO_NODES, self.closed.reading)  # its ids may be freed now
        self._window.settle()
        return outputs

    def _is_cheaper_to_update(self) -> bool:
        window = self._window
        touching = window.first - window.gone + window.end - window.seen
        rows = window.end - window.gone
        if 4 * touching > rows + 4:
            return False
        if self._kept:
            sizes = [(len(sets), sets.occurrences) for sets in self._kept.values()]
        else:
            sizes = [(len(sets), _occurrences(sets)) for sets in self._reusable.values()]
        cells = int(window.log.ends[window.end]) - int(window.log.ends[window.gone])
        remine_ns, update_ns = _REMINE_NS + _REMINE_NS_PER_CELL * cells, 0.0
        words_ns = _TOUCH_NS_PER_WORD * rows // 64
        for sets, occurrences in sizes:
            remine_ns += _REMINE_NS_PER_SET * sets
            subsets = occurrences / max(rows, 1)
            update_ns += touching * (
                _TOUCH_NS + 8 * words_ns + subsets * (_TOUCH_NS_PER_SET + words_ns)
            )
        return update_ns < remine_ns

    def _update(self, question: Question, criteria: Criteria) -> dict[str, Any] | None:
        if self._index is None:
            self._index = WindowIndex(self._window)
        source = self._index.source(question.shaping())
        for name, itemsets in self._reusable.items():
            self._kept[name] = CountedSets(itemsets.nodes, self._floor, source.chains)
        self._reusable = {}
        reading = question.reading(question.floor)
        outputs: dict[str, Any] = {}
        for name, sets in self._kept.items():
            goal = question.goal((name,))
            if not sets.slide(source, goal, bool(criteria.require), criteria.max_itemsets):
                return None
            outputs[name] = Itemsets(len(sets), sets.snapshot(), reading)
        if "closed" in outputs:
            changed = self._kept["closed"].changes()
            outputs["changes"] = Changes(*[Itemsets(len(n.rows), n, reading) for n in changed])
        return outputs

    def _remine(self, question: Question, schedule: Schedule, criteria: Criteria) -> dict[str, Any]:
        self.forget()
        itemsets, self._effort = question.answer(self._effort)
        whole = not any(output.truncated for output in itemsets.values())
        if whole and schedule.uniform and not (criteria.top_k or criteria.maximal):
            self._reusable = itemsets
        if "closed" not in itemsets:
            return {**itemsets}
        return {**itemsets, "changes": _changes(self.closed, itemsets["closed"])}


def _occurrences(itemsets: Itemsets) -> float:
    """About the sum of the counts, without expanding the nodes."""
    table, rows, *_ = itemsets.nodes
    return float(table.nodes["count"][rows].sum()) * len(itemsets) / max(len(rows), 1)


def _changes(before: Itemsets, after: Itemsets) -> Changes:
    old, new = _published(before), _published(after)
    added, updated, removed = compare(old, new, len(after.reading.vocabulary.entries))
    return Changes(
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
