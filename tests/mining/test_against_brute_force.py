"""Random streams through every method, window model and shaping option."""

from collections import Counter

import pytest

from streamjobs import Miner
from streamjobs.mining.choice import Slider
from tests.support.brute_force import as_dict, brute_force, replayed
from tests.support.streams import (
    WORD_BOUNDARIES,
    criteria_for,
    random_criteria,
    random_model,
    random_stream,
)

EMITS = [("frequent", "closed"), ("frequent", "closed"), ("closed",), ("frequent",)]


def check(result, emit, expected):
    for name in emit:
        itemsets = getattr(result, name)
        assert (as_dict(itemsets), itemsets.truncated) == expected[name]
        assert all(itemset.support >= itemsets.threshold for itemset in itemsets)


def check_stream(rng, stream, model, weights, criteria):
    emit = rng.choice(EMITS)
    miner = Miner(**model, **criteria, emit=emit)
    batches, pushed, closed = [], [], {}
    for batch in stream:
        batches.append(batch)
        pushed.append((miner.push(batch), brute_force(batches, weights, **criteria)))
    for slide, expected in pushed:  # read late, to show that results outlive later pushes
        check(slide, emit, expected)
        if "closed" in emit:
            closed = replayed(closed, slide.changes)
            assert closed == expected["closed"][0]


@pytest.mark.parametrize("seed", range(200))
def test_batch_slides_equal_brute_force(rng, seed):
    sizes = rng.choice([WORD_BOUNDARIES, range(12), range(12), [40]])
    check_stream(rng, random_stream(rng, sizes, 7), *random_model(rng), random_criteria(rng))


@pytest.mark.parametrize("seed", range(120))
def test_small_batches_equal_brute_force_through_switches_of_method(rng, seed, prefer, monkeypatch):
    slides, share = prefer("constructive"), rng.choice([1, 1, 0.8])
    monkeypatch.setattr(Slider, "_is_cheaper_by_transaction", lambda _: rng.random() < share)
    length = rng.choice([1, 2, 5, 20, 70])
    stream = random_stream(rng, rng.choice([[1], [1], [3], range(4), [1, 1, 1, 20]]), length + 25)
    weights = [rng.choice([1, 0.3])] * length
    check_stream(rng, stream, {"weights": weights}, weights, criteria_for("constructive", rng))
    assert slides["constructive"] >= 5


@pytest.mark.parametrize("seed", range(40))
def test_long_windows_equal_brute_force_when_counted_in_a_ledger(rng, seed, prefer, monkeypatch):
    slides = prefer("ledger")
    monkeypatch.setattr(Slider, "_ledger_pays", lambda *_: rng.random() < 0.97)
    monkeypatch.setattr(Slider, "_is_cheaper_by_transaction", lambda _: rng.random() < 0.03)
    falling = list(range(25, 0, -1))
    model, weights = rng.choice(
        [
            ({"batches": 25}, [1] * 25),
            ({"weights": falling}, falling),
            ({"weights": falling[::-1]}, falling[::-1]),
            ({"landmark": True, "weights": [3, 2, 1]}, [3, 2] + [1] * 99),
        ]
    )
    stream = random_stream(rng, rng.choice([[20], range(30)]), 45)
    check_stream(rng, stream, model, weights, criteria_for("ledger", rng))
    assert slides["ledger"] >= 30


@pytest.mark.parametrize("seed", range(40))
def test_a_query_equals_brute_force_with_its_settings(rng, seed):
    batches = list(random_stream(rng, range(30), 6))
    miner = Miner(batches=4, min_support=0.3)
    for batch in batches:
        miner.push(batch)
    (model, weights), criteria = random_model(rng), random_criteria(rng)
    check(miner.query(**model, **criteria), EMITS[0], brute_force(batches, weights[:4], **criteria))


@pytest.mark.parametrize("seed", range(30))
def test_changes_after_new_settings_are_against_what_was_published(rng, seed):
    batches = list(random_stream(rng, range(20), 4))
    miner = Miner(batches=3, **random_criteria(rng))
    published = as_dict(miner.resume(batches[:3]).closed)
    (model, weights), criteria = random_model(rng), random_criteria(rng)
    other = Miner(**model, **criteria)
    miner.reconfigure(other.model, other.criteria)
    expected = brute_force(batches, weights, **criteria)["closed"][0]
    assert replayed(published, miner.push(batches[3]).changes) == expected


@pytest.mark.parametrize("seed", range(10))
def test_counts_by_batch_equal_a_scan(rng, seed):
    batches = list(random_stream(rng, WORD_BOUNDARIES, 5))
    miner = Miner(batches=4, min_support=0.05)
    frequent = miner.resume(batches).frequent
    sets = [itemset.items for itemset in frequent] + [("a", "unseen")]
    newest_first = [Counter(map(frozenset, batch)) for batch in batches[:0:-1]]
    expected = [
        [sum(times for row, times in batch.items() if row >= set(items)) for batch in newest_first]
        for items in sets
    ]
    assert miner.counts(sets).tolist() == expected
    assert miner.counts(frequent).tolist() == expected[:-1]
