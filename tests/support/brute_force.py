"""The definitions, computed the slow and obvious way."""

from collections import Counter
from fractions import Fraction
from itertools import combinations


def as_dict(itemsets):
    """Itemsets as {items: (count, support)}; no set may appear twice."""
    found = {itemset.items: (itemset.count, itemset.support) for itemset in itemsets}
    assert len(found) == len(itemsets)
    return found


def replayed(closed, changes):
    """The closed sets after applying changes, each of which must be a real one."""
    added, updated, removed = map(as_dict, changes)
    assert not added.keys() & closed.keys()
    assert all(closed[items] != value for items, value in updated.items())
    assert all(closed[items] == value for items, value in removed.items())
    return (
        {items: value for items, value in closed.items() if items not in removed} | added | updated
    )


def brute_force(
    batches,
    weights,
    min_support,
    min_count=1,
    max_itemsets=1_000_000,
    top_k=None,
    min_length=1,
    max_length=None,
    exclude=(),
    require=(),
    maximal=False,
    counts=None,
):
    """{output: ({items: (count, support)}, truncated)} for batches, oldest first."""
    repeats = counts or [[1] * len(batch) for batch in batches]
    counts, supports, total = Counter(), Counter(), 0
    for batch, own, weight in zip(reversed(batches), reversed(repeats), weights, strict=False):
        weight = round(Fraction(str(weight)) * 10**9)
        total += weight * sum(own)
        rows = Counter()
        for row, times in zip(batch, own, strict=True):
            rows[frozenset(map(str, row)) - set(exclude)] += times
        for row, times in rows.items():
            for length in range(1, len(row) + 1):
                for items in combinations(sorted(row), length):
                    counts[items] += times
                    supports[items] += times * weight

    threshold = Fraction(str(min_support)) * total
    frequent = {x for x in counts if supports[x] >= threshold and counts[x] >= min_count}
    steps = [(x, y) for y in frequent for x in combinations(y, len(y) - 1) if x]
    closed = frequent - {x for x, y in steps if counts[x] == counts[y]}

    def shaped(sets):
        sets = {x for x in sets if min_length <= len(x) <= (max_length or len(x))}
        return {x for x in sets if not require or set(x) & set(require)}

    def top(sets):
        ranked = sorted((supports[x] for x in sets), reverse=True)
        return {x for x in sets if not top_k or supports[x] >= ranked[:top_k][-1]}

    def budgeted(sets):
        ranked = sorted((supports[x] for x in sets), reverse=True)
        cut = ranked[max_itemsets] if len(ranked) > max_itemsets else 0
        return {x for x in sets if supports[x] > cut}, cut

    def output(sets, cut):
        return {x: (counts[x], supports[x] / 10**9) for x in sets}, cut > 0

    if maximal:
        kept, cut = budgeted(shaped(closed))
        closed_output = output(top(kept - {x for x, y in steps if supports[y] > cut}), cut)
    else:
        closed_output = output(*budgeted(top(shaped(closed))))
    return {"frequent": output(*budgeted(top(shaped(frequent)))), "closed": closed_output}
