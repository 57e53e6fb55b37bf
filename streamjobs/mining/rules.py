"""Association rules: each item of a frequent set follows from the others, more or less often."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property, reduce
from itertools import chain
from typing import Any, NamedTuple, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.antecedents import find_antecedents, pack_rules, without
from streamjobs.mining.itemset import Rule
from streamjobs.mining.native.jit import Floats, Int32s, Int64s
from streamjobs.mining.options import MAX_INT64
from streamjobs.mining.question import Question
from streamjobs.mining.ranking import SortKey, first_places, text_keys
from streamjobs.mining.results import Itemsets, Packed
from streamjobs.mining.search.bounds import Bounds, least_floor, node_sizes
from streamjobs.mining.search.depth_first import NEVER
from streamjobs.mining.search.table import NO_COUNTS, WHOLE, Nodes
from streamjobs.mining.store.transaction_log import Transactions

_CELLS_A_STEP = 4_000_000  # of the antecedents that are counted at once
_ROUNDING = 1e-12  # far above the relative error of a few floating-point operations


class Columns(NamedTuple):
    """A rule is a cell of the frequent sets' table: the item there is its consequent."""

    cells: Int64s
    rows: Int32s
    confidences: Floats
    lifts: Floats


def _labels() -> Packed:
    """What comes before each field of a rule's map."""
    labels = [msgspec.msgpack.encode(name) for name in Rule._fields]
    labels[0] = b"\x86" + labels[0]
    offsets = np.cumsum([0, *map(len, labels)])
    return Packed(np.frombuffer(b"".join(labels), np.uint8), offsets)


_LABELS = _labels()
_decode_all = msgspec.msgpack.Decoder(list[Rule]).decode


class RuleList(Sequence[Rule]):
    """Rules in no particular order, held in arrays until they are read.

    `threshold` and `truncated` mean what they do for `Itemsets`.
    """

    def __init__(self, sets: Itemsets, columns: Columns, threshold: float, truncated: bool) -> None:
        self._sets, self._columns = sets, columns
        self.threshold, self.truncated = threshold, truncated

    def take(self, indices: slice | NDArray[Any]) -> "RuleList":
        columns = Columns._make(np.ascontiguousarray(column[indices]) for column in self._columns)
        return RuleList(self._sets, columns, self.threshold, self.truncated)

    def top(self, count: int) -> list[Rule]:
        """The rules with the highest confidence, then lift, then support; then by their items."""
        sets, (cells, rows, confidences, lifts) = self._sets, self._columns
        numbers: list[SortKey] = [
            lambda places: -confidences[places],
            lambda places: -lifts[places],
            lambda places: -sets.supports[rows[places]],
        ]
        keys = chain(numbers, text_keys(sets.reading.vocabulary, sets.table, rows, cells))
        best = self.take(first_places(len(range(len(self))[:count]), len(self), keys))
        return sorted(best, key=lambda rule: (-rule.confidence, -rule.lift, -rule.support, rule))

    def pack(self) -> Packed:
        """Each rule as the MessagePack map of an output record."""
        table, (cells, rows, confidences, lifts) = self._sets.table, self._columns
        sides = without(table, rows, cells), table.items[cells]
        numbers = self._sets.counts[rows], np.stack([self._sets.supports[rows], confidences, lifts])
        return Packed(*pack_rules(self._sets.reading.vocabulary, *sides, *numbers, *_LABELS))

    def __len__(self) -> int:
        return len(self._columns.cells)

    def __iter__(self) -> Iterator[Rule]:
        return iter(_decode_all(self.pack().data.data) if self else ())

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> "RuleList": ...
    def __getitem__(self, index: int | slice) -> "Rule | RuleList":
        return self.take(index) if isinstance(index, slice) else self._listed[index]

    def __repr__(self) -> str:
        more = f", and {len(self) - 5:,} more" if len(self) > 5 else ""
        return f"Rules({self.top(5)}{more})"

    @cached_property
    def _listed(self) -> list[Rule]:
        return list(iter(self))


def derive(frequent: Itemsets, question: Question) -> RuleList:
    """The rules of the frequent sets that meet the criteria, within the budget."""
    frequent = _affordable(frequent, question)
    table, criteria = frequent.table, question.criteria
    supports = np.ascontiguousarray(table.nodes["support"])
    wanted = np.full(len(frequent.reading.vocabulary.entries) + 1, not criteria.consequents)
    if criteria.consequents:
        wanted[question.ids(criteria.consequents)] = True
    # A subset of a frequent set is frequent too, so only these options can leave one out.
    may_be_hidden = criteria.min_length > 1 or bool(criteria.require)
    cells, rows, antecedents, hidden = find_antecedents(table, wanted, may_be_hidden)
    if len(hidden):
        steps = np.array_split(
            hidden, table.nodes["length"][rows[hidden]].sum() // _CELLS_A_STEP + 1
        )
        counted = [question.supports(without(table, rows[step], cells[step])) for step in steps]
        supports = np.concatenate([supports, *counted])

    both, given = supports[rows], supports[antecedents]
    confidences = both / given
    kept = _reaching(criteria.least_confidence, confidences, [both], [given])
    both, given, confidences = both[kept], given[kept], confidences[kept]
    alone = _item_supports(frequent, question, may_be_hidden)[table.items[cells[kept]]]
    lifts = confidences * question.total / alone
    total = np.broadcast_to(question.total, len(both))
    chosen = _reaching(criteria.least_lift, lifts, [both, total], [given, alone])
    if top := criteria.rules_per_antecedent:
        chosen = chosen[_best_of_each(antecedents[kept[chosen]], both[chosen], top)]

    threshold, truncated = frequent.threshold, frequent.truncated
    if floor := _fitting_floor(frequent, rows[kept[chosen]], both[chosen], question.bounds):
        chosen = chosen[both[chosen] >= floor]
        threshold, truncated = question.reading(floor).threshold, True
    kept = kept[chosen]
    columns = Columns(cells[kept], rows[kept], confidences[chosen], lifts[chosen])
    return RuleList(frequent, columns, threshold, truncated)


def _affordable(frequent: Itemsets, question: Question) -> Itemsets:
    """The sets whose rules can be tried: one of n items has n rules of n items each."""
    nodes = frequent.table.nodes
    floor = least_floor(nodes["support"], question.bounds.size, nodes["length"].astype(float) ** 2)
    if not floor:
        return frequent
    kept = frequent.take(np.flatnonzero(nodes["support"] >= floor))
    return Itemsets(len(kept), kept.nodes, question.reading(floor, truncated=True))


def _fitting_floor(frequent: Itemsets, rows: Int32s, supports: Int64s, bounds: Bounds) -> int:
    """The least support from which these rules fit, or 0. A rule has the size of its set."""
    every_row = np.arange(len(frequent), dtype=np.int32)
    sets = Nodes(frequent.table, every_row, NO_COUNTS, WHOLE, NEVER)
    sizes = node_sizes(frequent.reading.vocabulary.entries, sets)[rows]
    return max(least_floor(supports, bounds.sets), least_floor(supports, bounds.size, sizes))


def _item_supports(frequent: Itemsets, question: Question, may_be_hidden: bool) -> Int64s:
    """By item id, for the items of the frequent sets."""
    nodes, items = frequent.table
    supports = np.zeros(len(frequent.reading.vocabulary.entries), np.int64)
    if may_be_hidden:
        ids = np.unique(items)
        supports[ids] = question.supports(Transactions(ids, np.arange(len(ids) + 1, dtype="i4")))
    else:
        singles = nodes[nodes["length"] == 1]
        supports[items[singles["start"]]] = singles["support"]
    return supports


def _reaching(least: Fraction, ratios: Floats, above: list[Int64s], below: list[Int64s]) -> Int64s:
    """Where the product of `above` ÷ that of `below` is at least `least`.

    `ratios` are those quotients, rounded. Integers decide the ones too close to call.
    """
    reached = ratios >= float(least) * (1 - _ROUNDING)
    close = np.flatnonzero(reached & (ratios <= float(least) * (1 + _ROUNDING)))
    if len(close):
        left = _product(least.denominator, [factor[close] for factor in above])
        reached[close] = left >= _product(least.numerator, [factor[close] for factor in below])
    return np.flatnonzero(reached)


def _product(scale: int, factors: list[Int64s]) -> NDArray[Any]:
    """In Python's integers, where 64 bits might not hold it."""
    fits = scale * max(int(factor.max()) for factor in factors) ** len(factors) <= MAX_INT64
    return scale * reduce(np.multiply, [each if fits else each.astype(object) for each in factors])


def _best_of_each(groups: Int32s, supports: Int64s, top: int) -> Int64s:
    """The places of the `top` highest supports in each group, and of their ties."""
    order = np.lexsort((-supports, groups))
    groups, supports = groups[order], supports[order]
    first, end = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    return order.compress(supports >= supports[np.minimum(first + top, end) - 1])
