"""The constructive set: every closed set with its count, kept right as transactions come and go.

This is IncPatSet and DesPatSet (Nguyen et al., 2018) in one step, visiting only the sets that a
transaction changes. The frequent sets are kept the same way. It needs equal weights, and a
threshold that does not fall.
"""

import numpy as np

from streamjobs.mining.methods.chains import (
    CELL,
    EXCLUDED,
    REQUIRED,
    SIGNATURE,
    Chains,
    RowSpan,
    Source,
    new_terms,
)
from streamjobs.mining.methods.changed_sets import find_changed_sets
from streamjobs.mining.methods.tally import ItemArrays, Tally
from streamjobs.mining.problem import Problem
from streamjobs.mining.results import ClosedChanges, Itemsets
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.node_table import MAX_CELLS, NodeTable
from streamjobs.mining.search.progress import CELLS_PER_NODE
from streamjobs.mining.store.window_log import WindowLog

_LEAST_ROOM = 2**10  # a search that runs out of it starts again
_AMPLE_ROOM = 2**15  # for nearly any transaction, but too slow to allocate at every slide
_MOST_ROOM = MAX_CELLS // CELLS_PER_NODE


SlideUpdate = tuple[dict[str, Itemsets], ClosedChanges | None]


class ConstructiveSet:
    """The outputs of one window, which follow it a few rows at a time."""

    _chains: Chains
    _linked: int
    _items: ItemArrays

    def __init__(self, window: WindowLog, last: dict[str, Itemsets], floor: int) -> None:
        """Start from the result that the window had, at this floor, before its new rows."""
        self._window, self._room = window, _LEAST_ROOM
        self._new_chains()
        self._outputs = {
            name: Tally(itemsets.nodes, floor, self._items) for name, itemsets in last.items()
        }

    @property
    def occurrences(self) -> float:
        """The sum of all counts."""
        return sum(tally.occurrences for tally in self._outputs.values())

    def slide(self, problem: Problem) -> SlideUpdate | None:
        """Apply the entering and leaving rows. None, and no further use, if over a bound."""
        window, criteria = self._window, problem.criteria
        if (
            window.rows is not self._rows
            or window.vocabulary.entries is not self._items.entries
            or window.counts is not self._counts
        ):
            self._new_chains()
        if criteria.exclude or criteria.require:
            shaping = problem.shaping()
            self._chains.roles[shaping.excluded] = EXCLUDED
            self._chains.roles[shaping.required] = REQUIRED
        reading, bounds = problem.plain_reading, problem.bounds
        itemsets, changes = {}, None
        for name, tally in self._outputs.items():
            changed = self._changed_sets(problem.single_goals[name], bounds.sets)
            if changed is None:
                return None
            tally.update(changed, problem.floor, self._items, bool(criteria.require))
            if tally.sets > bounds.sets or tally.size > bounds.size:
                return None
            itemsets[name] = Itemsets(tally.sets, tally.snapshot(), reading)
            if name == "closed":
                changes = tally.changes(reading)
        return itemsets, changes

    def _changed_sets(self, goal: Goal, budget: int) -> NodeTable | None:
        window, room = self._window, self._room
        while room <= _AMPLE_ROOM or room <= min(8 * (budget + _AMPLE_ROOM), _MOST_ROOM):
            span = RowSpan(
                window.gone, window.first, window.seen, window.end, self._linked, window.surplus
            )
            source = Source(self._items.entries, self._rows, self._counts, self._chains, span)
            changed, complete = find_changed_sets(source, goal, room)
            self._linked = window.end
            if complete:
                self._room = max(_LEAST_ROOM, min(4 * len(changed.nodes), _AMPLE_ROOM))
                return changed
            room = max(8 * room, _AMPLE_ROOM)
        return None

    def _new_chains(self) -> None:
        window = self._window
        self._rows, self._counts, self._linked = window.rows, window.counts, window.gone
        ids = len(window.vocabulary.entries) + 1  # the last place takes the -1 of an unknown item
        self._chains = Chains(
            newest=np.full(ids, -1, np.int32),
            cells=np.empty(len(window.rows.items), CELL),
            signatures=np.empty(len(window.rows.ends), SIGNATURE),
            terms=new_terms(window.counts),
            roles=np.zeros(ids, np.int32),
            bits_at=np.zeros(ids, np.int32),
        )
        self._items = ItemArrays(
            window.vocabulary.entries, self._chains.roles, np.zeros(ids, np.int32)
        )
