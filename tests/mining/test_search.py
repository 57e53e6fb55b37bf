"""The search gives one result in every form: shared by threads, resumed, merged or crosswise."""

import random
import tracemalloc
from bisect import bisect_left
from collections import Counter
from functools import cache

import fim
import numba
import pytest

from streamjobs import Miner
from streamjobs.errors import LimitError
from streamjobs.mining.search import bounds, matrix, passes, team, threads
from streamjobs.mining.search.roots import Costs
from tests.support.brute_force import as_dict

OUTPUTS = {
    "s": {"emit": ["frequent"]},
    "c": {"emit": ["closed"]},
    "m": {"emit": ["closed"], "maximal": True},
}


def events(rng, rows, attributes=9):
    """Dense rows, many of them equal, with a few rare values."""
    chances = [rng.choice([0.5, 0.8, 0.95, 1]) for _ in range(attributes)]
    return [
        [f"{name}={rng.random() < chance}" for name, chance in enumerate(chances)]
        + [f"rare {rng.randrange(30)}"] * (rng.random() < 0.1)
        for _ in range(rows)
    ]


def baskets(rng, rows):
    """Sparse rows. One rare item comes with more partners than a vector has bits."""
    short = [{str(int(rng.paretovariate(0.5)) % 200) for _ in range(6)} for _ in range(rows)]
    wide = [{"hub", *(str(1000 + rng.randrange(600)) for _ in range(5))} for _ in range(rows)]
    return [sorted(row) for row in short + wide]


def only_output(result):
    return result.outputs.get("frequent") or result.outputs["closed"]


def use_threads(monkeypatch, count):
    monkeypatch.setattr(threads, "THREADS", count)
    monkeypatch.setattr(team, "_WORK_WORTH_A_THREAD", 1)
    monkeypatch.setattr(threads, "_pool", cache(threads._pool.__wrapped__))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("target", OUTPUTS)
def test_deep_searches_equal_pyfim(target, seed, rng):
    make, least = rng.choice([(events, 3), (events, 150), (baskets, 2), (baskets, 14)])
    batches = [make(rng, rng.choice([500, 1500])) for _ in range(2)]
    counts = [
        [rng.choice(choices) for _ in rows]
        for rows, choices in zip(batches, [[1], rng.choice([[1], [1, 1, 6]])], strict=True)
    ]
    weights, weighted = rng.choice([[1, 1], [3, 2]]), Counter({(): 1})
    for batch, own, weight in zip(batches, counts, weights[::-1], strict=True):
        for row, count in zip(batch, own, strict=True):
            weighted[tuple(row)] += count * weight
    share = (least - 0.5) / (weighted.total() - 1)
    miner = Miner(weights=weights, min_support=share, **OUTPUTS[target])
    found = only_output(miner.resume(batches, counts))
    expected = fim.fpgrowth(dict(weighted), target=target, supp=-least, report="a")
    assert {s.items: s.support for s in found} == {tuple(sorted(x)): n for x, n in expected}


@pytest.mark.parametrize("seed", range(12))
def test_floors_that_rise_during_a_search_end_where_the_whole_result_is_cut(seed, rng):
    rows, budget = rng.choice([events, baskets])(rng, 1200), rng.choice([40, 300, 1500])
    miner = Miner(batches=1, min_support=0, min_count=2)
    whole, cut = miner.push(rows), miner.query(max_itemsets=budget)
    for name in ("frequent", "closed"):
        sets = as_dict(whole.outputs[name])
        left_out = sorted((count for count, _ in sets.values()), reverse=True)[budget:] or [0]
        assert as_dict(cut.outputs[name]) == {x: v for x, v in sets.items() if v[0] > left_out[0]}


@pytest.mark.parametrize(
    "options",
    [
        *OUTPUTS.values(),
        {"max_itemsets": 500},
        {"top_k": 300},
        {"maximal": True, "max_itemsets": 20},
    ],
)
@pytest.mark.parametrize("make", [events, baskets])
def test_a_work_limit_falls_at_the_same_count_on_any_threads(make, options, monkeypatch):
    miner = Miner(batches=1, min_support=0, min_count=3, **options)
    miner.add(make(random.Random(0), 3000))
    monkeypatch.setattr(team, "_COSTS", Costs(merge=20))
    meters, add = [], team.Meter.add
    monkeypatch.setattr(team.Meter, "add", lambda meter, n: meters.append(meter) or add(meter, n))
    monkeypatch.setattr(threads, "THREADS", 1)
    expected, work = as_dict(only_output(miner.query(max_work=2**60))), meters[-1].work
    for cores in (1, 2, 7):
        use_threads(monkeypatch, cores)
        assert as_dict(only_output(miner.query(max_work=work))) == expected
        with pytest.raises(LimitError, match="work limit"):
            miner.query(max_work=work - 1)


@pytest.mark.parametrize("target", OUTPUTS)
def test_a_table_that_fills_costs_no_work(target, monkeypatch):
    rows, growths, grow = events(random.Random(1), 3000, 13), [], team.Search.grow
    monkeypatch.setattr(passes, "_USUAL_ROOM", 0)
    monkeypatch.setattr(team.Search, "grow", lambda *args: growths.append(grow(*args)))
    miner, works = Miner(batches=1, min_support=0, min_count=5, **OUTPUTS[target]), []
    for _ in range(2):  # the second slide starts with the room that the first needed
        growths.clear()
        miner.push(rows)
        works.append((miner._slider._effort.work, len(growths) > 0))
    assert works == [(works[0][0], True), (works[0][0], False)]


def test_maximal_sets_take_no_memory_or_budget_for_the_closed_sets_below_them():
    items = set(range(40))
    rows = [items - {gap} for gap in items]  # every subset is closed
    miner = Miner(batches=1, min_support=0, min_count=2, emit=["closed"], maximal=True)
    miner.push(rows[:3])
    tracemalloc.start()
    found = miner.push(rows).closed
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(found), found.truncated) == (40 * 39 // 2, False)
    assert peak < 5e6


@pytest.mark.parametrize("seed", range(6))
def test_the_bound_on_sets_passed_for_maximal_ones_falls_at_the_same_count(seed, monkeypatch):
    def closed(most_passed):
        monkeypatch.setattr(bounds, "FEWEST_STEPS", 16 * most_passed)
        return miner.query(max_itemsets=len(whole)).closed

    miner, build = Miner(batches=1, min_support=0.003, **OUTPUTS["m"]), matrix.build
    whole = miner.push(events(random.Random(seed), 600, 12)).closed
    monkeypatch.setattr(bounds, "STEPS_A_SET", 0)
    enough = bisect_left(range(10**4), True, key=lambda most: not closed(most).truncated)
    for word_cost, cores, costs in [(0, 3, Costs(0, 0)), (10**6, 1, Costs()), (20, 2, Costs(0))]:
        monkeypatch.setattr(matrix, "build", lambda *a, cost=word_cost: build(*a[:-1], cost))
        monkeypatch.setattr(team, "_COSTS", costs)
        use_threads(monkeypatch, cores)
        assert as_dict(closed(enough)) == as_dict(whole)
        assert closed(enough - 1).truncated


@pytest.mark.parametrize(
    ("limit", "cores"), [(None, 8), ("max 100000", 8), ("250000 100000", 3), ("9900000 100000", 8)]
)
def test_threads_stay_within_a_containers_limit(limit, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 8)
    if limit:
        (tmp_path / "cpu.max").write_text(f"{limit}\n")
    assert threads.cores_given(tmp_path / "cpu.max") == cores
