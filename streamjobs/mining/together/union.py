"""Several windows as one, in which each has its own copies of its items.

No set then spans two windows. So one search at the floor that they share finds the sets of them
all, and one pass compares, values, splits or packs those.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from streamjobs.mining import rules
from streamjobs.mining.native.jit import Int32s, Int64s
from streamjobs.mining.native.repeats import UNCOUNTED
from streamjobs.mining.problem import Terms
from streamjobs.mining.recommending.best_few import BestFew, best_few_of_windows
from streamjobs.mining.results import Itemsets
from streamjobs.mining.search import matrix, passes
from streamjobs.mining.search.bounds import FEWEST_BYTES, Bounds
from streamjobs.mining.search.counting import count_by_batch
from streamjobs.mining.search.expansion import as_id_rows
from streamjobs.mining.search.matrix import SHARED_WORD_COST, Matrix, Shaping
from streamjobs.mining.search.passes import Effort, SearchTask
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import look_up
from streamjobs.mining.store.window_log import IdRows, WindowLog
from streamjobs.mining.together.portions import Members, RulePortions, SetPortions
from streamjobs.mining.valuation import ValuedRows, value_sets

SETS_A_WINDOW = 1000  # on average, past which the union is cut short


class Union:
    """`owners` has each row's window. `members` are the rising numbers of the windows to join."""

    def __init__(
        self,
        log: WindowLog,
        counts: Int64s | None,
        owners: Int64s,
        members: list[int],
        largest_sets: Int64s,
    ) -> None:
        self.largest_sets = largest_sets  # for each member, no set counts for more bytes
        places = np.full(owners[-1] + 1, -1)
        places[members] = np.arange(len(members))
        self.chosen = np.flatnonzero(places[owners] >= 0)  # the rows of the log
        self.owners = places[owners[self.chosen]]
        self.counts = None if counts is None else counts[self.chosen]
        (cells, ends), ids = _cells(log.rows, self.chosen), len(log.vocabulary.entries) + 1
        self.values = None if log.values is None else log.values[cells]
        pairs = np.repeat(self.owners, np.diff(ends)) * ids + log.rows.items[cells]
        pairs, copies, uses = np.unique(pairs, return_inverse=True, return_counts=True)
        self.rows = IdRows(copies.astype(np.int32), ends)
        self.member_of, self._originals = np.divmod(pairs, ids)  # by id
        entries = log.vocabulary.entries[self._originals]
        entries["count"] = uses
        self._shared = log.vocabulary
        self.vocabulary = log.vocabulary._replace(entries=entries)  # no use for looking up

    def ids(self, items: Sequence[str | int]) -> Int32s:
        """Of every copy of these items, and a -1 so that items given are never none."""
        if not items:
            return np.empty(0, np.int32)
        named = Rows.of([[item] for item in items])
        ids = look_up(self._shared, named.data, named.offsets)[0]
        return np.append(np.flatnonzero(np.isin(self._originals, ids)), -1).astype(np.int32)


class Moment:
    """A union's rows with these ages, and what follows from them. All `terms` have one floor."""

    def __init__(self, union: Union, weights: Int64s, ages: Int64s, terms: list[Terms]) -> None:
        self._union, self._criteria, self.ids = union, terms[0].criteria, union.ids
        self.members = Members(union.member_of, terms, union.largest_sets)
        self._ages, self._batch_weights = ages[union.chosen], weights
        inside = np.flatnonzero(self._ages >= 0)
        # A new weight starts a new word.
        self._by_age = inside[np.argsort(self._ages[inside], kind="stable")]
        self._rows, self._weights, self._counts = self._weighed(self._by_age)

    def itemsets(self, outputs: Collection[str]) -> dict[str, SetPortions] | None:
        """None if there are too many."""
        if not outputs:
            return {}
        vocabulary, terms = self._union.vocabulary, self.members.terms
        shaping = Shaping(self.ids(self._criteria.exclude), self.ids(self._criteria.require))

        def matrix_at(floor: int) -> Matrix:
            given = vocabulary, self._rows, self._weights, self._counts, shaping
            return matrix.build(*given, floor, SHARED_WORD_COST)

        bounds = Bounds.of(SETS_A_WINDOW * len(terms), 1)
        task = SearchTask(matrix_at, vocabulary.entries, terms[0].goal([*outputs]), bounds)
        frequent, closed, _ = passes.mine(task, Effort(room=2 * len(self._rows.items)))
        mined = {}
        for output in outputs:
            chosen = frequent if output == "frequent" else closed
            if chosen.truncated:
                return None
            reading = terms[0].reading_in(vocabulary, chosen.floor)
            sets = self.members.in_turn(Itemsets(int(chosen.sets), chosen.nodes, reading))
            is_valued = self._union.values is not None and output in self._criteria.emit
            mined[output] = SetPortions(self._valued(sets) if is_valued else sets, self.members)
        return mined

    def rules(self, frequent: Itemsets) -> RulePortions | None:
        """None unless every member is sure to afford its splits."""
        if rules.splitting_costs(frequent, self._criteria).sum() > FEWEST_BYTES:
            return None
        totals = np.array([each.total for each in self.members.terms])[self.members.by_id]
        table, found, _ = rules.strong_rules(frequent, self._criteria, self, totals)
        return RulePortions(table, found, frequent.reading, self.members)

    def best_few(self, most: int) -> list[list[BestFew]]:
        """For each member."""
        union, inside = self._union, np.sort(self._by_age)
        kept = np.ones(len(union.member_of) + 1, np.bool_)
        kept[self.ids(self._criteria.exclude)] = False
        members = np.arange(len(self.members.terms) + 1)
        bounds = union.owners[inside].searchsorted(members), union.member_of.searchsorted(members)
        return best_few_of_windows(union.vocabulary, *self._weighed(inside), kept, *bounds, most)

    def supports(self, sets: IdRows) -> Int64s:
        """The integer supports of any sets, counted a weight at a time."""
        supports, ids = np.zeros(len(sets.ends) - 1, np.int64), len(self._union.member_of)
        for start, stop in pairwise(np.flatnonzero(np.diff(self._weights, prepend=-1, append=-1))):
            counts = count_by_batch(self._rows, self._counts, np.array([stop, start]), sets, ids)
            supports += self._weights[start] * counts[0]
        return supports

    def _weighed(self, chosen: Int64s) -> tuple[IdRows, Int64s, Int64s]:
        """Some of the union's rows, with the weight and the count of each."""
        union = self._union
        cells, ends = _cells(union.rows, chosen)
        weights = self._batch_weights.take(self._ages[chosen], mode="clip")
        counts = UNCOUNTED if union.counts is None else union.counts[chosen]
        return IdRows(union.rows.items[cells], ends), weights, counts

    def _valued(self, sets: Itemsets) -> Itemsets:
        union, (vocabulary, numerator, denominator, *_) = self._union, sets.reading
        assert union.values is not None
        values = union.values[_cells(union.rows, self._by_age)[0]]
        weights = self._weights * self._counts if len(self._counts) else self._weights
        window = ValuedRows(self._rows, values, weights.astype(float), numerator, denominator)
        item_counts = vocabulary.entries["count"].astype(np.int64)
        found = value_sets(window, as_id_rows(sets.table), item_counts)
        return sets.with_values(found, self._criteria.rank_by)


def _cells(rows: IdRows, chosen: Int64s) -> tuple[Int64s, Int32s]:
    """Those of some rows, and where each row's end among them."""
    starts = rows.ends[chosen]
    lengths = rows.ends[chosen + 1] - starts
    ends = np.zeros(len(chosen) + 1, np.int32)
    np.cumsum(lengths, out=ends[1:])
    return np.repeat(starts - ends[:-1], lengths) + np.arange(ends[-1]), ends
