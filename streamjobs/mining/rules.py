"""Association rules: some items of a frequent set follow from the others, more or less often."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache, reduce
from math import comb
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.antecedents import ROUNDING, Demands, RuleRows, Split, split_sets
from streamjobs.mining.native.jit import Floats, Int32s, Int64s
from streamjobs.mining.options import MAX_INT64, Criteria
from streamjobs.mining.problem import Problem
from streamjobs.mining.results import Itemsets, RuleList
from streamjobs.mining.search.bounds import least_floor, node_sizes
from streamjobs.mining.search.node_table import MAX_CELLS, Nodes, NodeTable, new_table
from streamjobs.mining.store.window_log import IdRows

_LEAST_COST = 32  # of a split whose consequent has several items, however short the set
_KEPT_SIDE_COST = 4  # times as much, where a split may have to write its antecedent out
_MANY_SPLITS = 2**62


class Countable(Protocol):
    """The rows that some frequent sets were mined from."""

    def ids(self, items: Sequence[str | int]) -> Int32s: ...
    def supports(self, sets: IdRows) -> Int64s: ...


def derive(frequent: Itemsets, problem: Problem) -> RuleList:
    """The rules of the frequent sets that meet the criteria, within the budget."""
    frequent = _affordable(frequent, problem)
    reading, bounds = frequent.reading, problem.bounds
    table, rules, size = strong_rules(frequent, problem.criteria, problem, problem.total)
    if len(rules.unions) > bounds.sets or size > bounds.size:
        both = table.nodes["support"][rules.unions]
        sizes = node_sizes(reading.vocabulary.entries, Nodes(table, rules.unions))
        if floor := max(least_floor(both, bounds.sets), least_floor(both, bounds.size, sizes)):
            rules, reading = rules.take(both >= floor), problem.reading(floor, truncated=True)
    return RuleList(table, rules, reading, problem.total)


def strong_rules(
    frequent: Itemsets, criteria: Criteria, window: Countable, total: int | Int64s
) -> tuple[NodeTable, RuleRows, int]:
    """Those that meet the criteria, in their table, and at least their size.

    `total` is the window's weight; in a union, that of each id's own window.
    """
    one_total = None if isinstance(total, np.ndarray) else total
    table, (rules, are_sure, size, *_) = _split(frequent, criteria, window, one_total)
    supports = table.nodes["support"]
    if not are_sure or (one_total is None and criteria.least_lift):
        both, given, alone = (supports[rows] for rows in rules)
        by_id = np.broadcast_to(total, len(frequent.reading.vocabulary.entries))
        totals = by_id[table.items[table.nodes["start"][rules.unions]]]
        rules = rules.take(
            _reaches(criteria.least_confidence, [both], [given])
            & _reaches(criteria.least_lift, [both, totals], [given, alone])
        )
    if top := criteria.rules_per_antecedent:
        rules = rules.take(_best_of_each(rules.antecedents, supports[rules.unions], top))
    return table, rules, size


def splitting_costs(frequent: Itemsets, criteria: Criteria) -> Floats:
    """Of trying each set's splits, as the budget counts size. One costs about what its items do."""
    lengths, longest = frequent.table.nodes["length"], int(criteria.max_consequent_length)
    length = np.arange(lengths.max(initial=0) + 1)
    several = (_splits(len(length), longest) - length).clip(0)
    costs = length**2 + several * length.clip(_LEAST_COST)
    if criteria.min_length > 1 or criteria.require:  # else the sides are frequent sets too
        costs[bool(criteria.require) | (length - criteria.min_length < longest)] *= _KEPT_SIDE_COST
    return np.asarray(costs[lengths])


def _affordable(frequent: Itemsets, problem: Problem) -> Itemsets:
    """The sets whose splits can all be tried."""
    nodes, criteria = frequent.table.nodes, problem.criteria
    most, longest = int(nodes["length"].max(initial=0)), int(criteria.max_consequent_length)
    dearest = max(_splits_of(most, longest), 1) * max(most, _LEAST_COST * (longest > 1))
    if len(nodes) * dearest * _KEPT_SIDE_COST <= problem.bounds.size:
        return frequent
    costs = splitting_costs(frequent, criteria)
    if not (floor := least_floor(nodes["support"], problem.bounds.size, costs)):
        return frequent
    kept = frequent.take(np.flatnonzero(nodes["support"] >= floor))
    return Itemsets(len(kept), kept.nodes, problem.reading(floor, truncated=True))


def _splits(lengths: int, longest_consequent: int) -> Floats:
    """For a set of each length below this one, in how many ways it can be split."""
    if longest_consequent == 1:
        return np.arange(lengths, dtype=float)
    return np.array([_splits_of(length, longest_consequent) for length in range(lengths)], float)


@cache
def _splits_of(length: int, longest_consequent: int) -> int:
    splits = 0
    for moved in range(1, min(longest_consequent + 1, length)):
        if (splits := splits + comb(length, moved)) > _MANY_SPLITS:
            return _MANY_SPLITS
    return splits


def _split(
    frequent: Itemsets, criteria: Criteria, window: Countable, total: int | None
) -> tuple[NodeTable, Split]:
    """The frequent sets' table with the sides that it lacked, and the splits of those sets."""
    table, entries = frequent.table, frequent.reading.vocabulary.entries
    sets, cells, lengths = len(table.nodes), len(table.items), table.nodes["length"]
    longest = int(criteria.max_consequent_length)
    most_rules = cells
    if longest > 1:
        longest = min(longest, int(lengths.max(initial=1)))
        most_rules = int(_splits(lengths.max(initial=0) + 1, longest)[lengths].sum())
    demands = _demands(criteria, window, total, len(entries), longest)
    while (split := split_sets(entries, table, sets, cells, demands, most_rules)).sets < 0:
        if len(table.items) == MAX_CELLS:
            raise MemoryError("the rules have more than 2^31 items; set max_length or max_itemsets")
        table = new_table(3 * len(table.nodes), min(3 * len(table.items), MAX_CELLS))
        table.nodes[:sets], table.items[:cells] = frequent.table
    nodes, items = table = NodeTable(table.nodes[: split.sets], table.items[: split.cells])
    if split.sets > sets:
        ends = np.append(nodes["start"][sets:], np.int32(split.cells)) - np.int32(cells)
        nodes["support"][sets:] = window.supports(IdRows(items[cells:], ends))
    return table, split


def _demands(
    criteria: Criteria, window: Countable, total: int | None, ids: int, longest_consequent: int
) -> Demands:
    """Without a `total`, any lift will do."""
    wanted = np.full(ids + 1, not criteria.consequents)  # the last is for unknown items
    if criteria.consequents:
        wanted[window.ids(criteria.consequents)] = True
    least = criteria.least_confidence, Fraction(0) if total is None else criteria.least_lift
    are_whole = all(max(ratio.as_integer_ratio()) < 2**53 for ratio in least)
    confidence, lift = (
        (float(ratio.numerator), float(ratio.denominator)) if are_whole else (float(ratio), 1.0)
        for ratio in least
    )
    return Demands(confidence, lift, are_whole, float(total or 1), wanted, longest_consequent)


def _reaches(least: Fraction, above: list[Int64s], below: list[Int64s]) -> NDArray[np.bool_]:
    """Whether the product of `above` ÷ that of `below` is at least `least`.

    Integers decide the quotients that are too close to call.
    """
    ratios = reduce(np.multiply, map(np.divide, above, below))
    reached: NDArray[np.bool_] = ratios >= float(least) * (1 - ROUNDING)
    close = np.flatnonzero(reached & (ratios <= float(least) * (1 + ROUNDING)))
    if len(close):
        left = _product(least.denominator, [factor[close] for factor in above])
        reached[close] = left >= _product(least.numerator, [factor[close] for factor in below])
    return reached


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
