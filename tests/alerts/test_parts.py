"""The kernels of alerts, each against a naive computation."""

from itertools import combinations
from math import comb, log10
from random import Random

import numpy as np
import pytest

from streamjobs.alerts.codes import codes_of
from streamjobs.alerts.memory import Memory
from streamjobs.alerts.running import RunningCounts
from streamjobs.alerts.sets import as_sets, frequent, tally
from streamjobs.alerts.surprise import scores
from streamjobs.alerts.table import BLUR, CountedTable, TableLimits
from streamjobs.mining.store.rows import Rows


def table_of(rows, items=1000, words=10**6):
    ones = np.ones(len(rows), np.int64)
    return CountedTable.of(
        Rows.of(rows), ones, ones * 0, TableLimits(items, words), are_totals=True
    )


def counts_in(table, sets):
    return tally(table, sets, table.when, 1).ravel().tolist()


def test_frequent_sets_and_their_counts_are_those_of_the_rows():
    random = Random(1)
    rows = [
        random.choices([1, "1", 22, "a long item's name", "é", None, "z"], k=5) for _ in range(300)
    ]
    plain = [{str(item) for item in row if item is not None} for row in rows]
    subsets = (each for n in (1, 2, 3) for each in combinations(sorted(set().union(*plain)), n))
    counts = {each: sum(row >= set(each) for row in plain) for each in subsets}
    table = table_of(rows)
    sets = frequent(table, 30, 1000, codes_of(["z"]))
    names = [tuple(sorted(table.names(filter(None, each)))) for each in sets.tolist()]
    assert sorted(zip(names, counts_in(table, sets), strict=True)) == sorted(
        (each, n) for each, n in counts.items() if n >= 30 and "z" not in each
    )


def test_a_table_that_is_cut_down_keeps_its_common_sets_and_notes_what_it_may_have_lost():
    random = Random(1)
    rows = [[f"id{n}", *(f"{a}{random.randrange(8)}" for a in "abcd")] for n in range(5000)]
    table = table_of([*rows, *[["x", "y"]] * 500], items=50, words=8000)
    assert table.words <= 8100 and table.sums[:, BLUR].sum() >= 1
    total, pair, single = counts_in(table, as_sets([[], codes_of("xy"), codes_of(["a0"])]))
    assert (total, pair) == (pytest.approx(5500, abs=10), 500)
    assert single == pytest.approx(sum("a0" in row for row in rows), rel=0.2)


@pytest.mark.parametrize(("count", "growth"), [(60, 1.5), (120, 1.5), (0, 0.5), (3, 0.5)])
def test_a_score_is_a_close_and_safe_bound_on_the_negative_binomial_tail(count, growth):
    tail = range(count, 600) if growth > 1 else range(count + 1)
    exact = -log10(sum(comb(k + 19, k) / 2 ** (k + 20) for k in tail))  # mean 20, variance 40
    (bound,) = scores(*(np.full((1, 1), float(each)) for each in (count, 20, 2)), growth)[0]
    assert exact - 0.05 < bound <= exact + 1e-9


def test_running_counts_equal_a_fresh_tally_through_gaps_stragglers_and_new_sets():
    random, memory, running, batch = Random(1), Memory({}), RunningCounts(), 100
    memory.begin(batch)
    for step in range(200):
        batch += random.choices([1, 2, 20, 90], [60, 6, 2, 1])[0]
        items = [str(step // 4 + number) for number in range(6)]
        table = table_of([random.sample(items, 3) for _ in range(8)])
        ages = [random.choice([0, 0, 0, 3, 70]) for _ in table.when]
        memory.add(batch, table._replace(when=batch - np.array(ages)), None, 1)
        depth = min(batch + 1 - memory.status.first, 60 if step < 150 else 16)
        running.advance(memory, depth)
        recent = memory.recent.since(batch + 1 - depth)
        sets = as_sets([codes_of(random.sample(items, random.randint(1, 2))) for _ in range(5)])
        expected = tally(recent, sets, batch - recent.when, depth, 2)
        assert np.array_equal(running.sums(sets, lambda recent=recent: recent), expected)
