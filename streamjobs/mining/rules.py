"""Association rules: each item of a frequent set follows from the others, more or less often."""

from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.antecedents import find_antecedents, without
from streamjobs.mining.native.jit import Floats, Int32s, Int64s
from streamjobs.mining.options import MAX_INT64
from streamjobs.mining.problem import Problem
from streamjobs.mining.results import Itemsets, RuleColumns, RuleList
from streamjobs.mining.search.bounds import least_floor, node_sizes
from streamjobs.mining.search.node_table import Nodes
from streamjobs.mining.store.window_log import IdRows

_CELLS_A_STEP = 4_000_000  # of the antecedents that are counted at once
_ROUNDING = 1e-12  # far above the relative error of a few floating-point operations


def derive(frequent: Itemsets, problem: Problem) -> RuleList:
    """The rules of the frequent sets that meet the criteria, within the budget."""
    frequent = _affordable(frequent, problem)
    table, criteria = frequent.table, problem.criteria
    supports = np.ascontiguousarray(table.nodes["support"])
    wanted = np.full(len(frequent.reading.vocabulary.entries) + 1, not criteria.consequents)
    if criteria.consequents:
        wanted[problem.ids(criteria.consequents)] = True
    # A subset of a frequent set is frequent too, so only these options can leave one out.
    may_be_hidden = criteria.min_length > 1 or bool(criteria.require)
    cells, rows, antecedents, hidden = find_antecedents(table, wanted, may_be_hidden)
    if len(hidden):
        steps = np.array_split(
            hidden, table.nodes["length"][rows[hidden]].sum() // _CELLS_A_STEP + 1
        )
        counted = [problem.supports(without(table, rows[step], cells[step])) for step in steps]
        supports = np.concatenate([supports, *counted])

    both, given = supports[rows], supports[antecedents]
    confidences = both / given
    kept = _reaching(criteria.least_confidence, confidences, [both], [given])
    both, given, confidences = both[kept], given[kept], confidences[kept]
    alone = _item_supports(frequent, problem, may_be_hidden)[table.items[cells[kept]]]
    lifts = confidences * problem.total / alone
    total = np.broadcast_to(problem.total, len(both))
    chosen = _reaching(criteria.least_lift, lifts, [both, total], [given, alone])
    if top := criteria.rules_per_antecedent:
        chosen = chosen[_best_of_each(antecedents[kept[chosen]], both[chosen], top)]

    threshold, truncated = frequent.threshold, frequent.truncated
    sizes, bounds = _set_sizes(frequent), problem.bounds  # a rule has the size of its set
    may_not_fit = len(chosen) > bounds.sets or len(chosen) * sizes.max(initial=0) > bounds.size
    if floor := may_not_fit and max(
        least_floor(both[chosen], bounds.sets),
        least_floor(both[chosen], bounds.size, sizes[rows[kept[chosen]]]),
    ):
        chosen = chosen[both[chosen] >= floor]
        threshold, truncated = problem.reading(floor).threshold, True
    kept = kept[chosen]
    columns = RuleColumns(cells[kept], rows[kept], confidences[chosen], lifts[chosen])
    return RuleList(frequent, columns, threshold, truncated)


def _affordable(frequent: Itemsets, problem: Problem) -> Itemsets:
    """The sets whose rules can be tried: one of n items has n rules of n items each."""
    nodes = frequent.table.nodes
    floor = least_floor(nodes["support"], problem.bounds.size, nodes["length"].astype(float) ** 2)
    if not floor:
        return frequent
    kept = frequent.take(np.flatnonzero(nodes["support"] >= floor))
    return Itemsets(len(kept), kept.nodes, problem.reading(floor, truncated=True))


def _set_sizes(itemsets: Itemsets) -> Floats:
    every_set = Nodes(itemsets.table, np.arange(len(itemsets), dtype=np.int32))
    return node_sizes(itemsets.reading.vocabulary.entries, every_set)


def _item_supports(frequent: Itemsets, problem: Problem, may_be_hidden: bool) -> Int64s:
    """By item id, for the items of the frequent sets."""
    nodes, items = frequent.table
    supports = np.zeros(len(frequent.reading.vocabulary.entries), np.int64)
    if may_be_hidden:
        ids = np.unique(items)
        supports[ids] = problem.supports(IdRows(ids, np.arange(len(ids) + 1, dtype="i4")))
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
