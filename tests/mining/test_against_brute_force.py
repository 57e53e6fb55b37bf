"""Random streams through every method, window model and shaping option."""

import random
from collections import Counter

import pytest

from streamjobs import Miner
from streamjobs.mining import choice
from streamjobs.mining.choice import Slider
from streamjobs.mining.methods import afresh
from streamjobs.mining.search import matrix
from tests.support.brute_force import as_dict, brute_force, replayed

WORD_BOUNDARIES = [0, 1, 2, 63, 64, 65, 127, 128, 129, 511, 512, 513]
EMITS = [("frequent", "closed"), ("frequent", "closed"), ("closed",), ("frequent",)]


def random_stream(rng, sizes, batches):
    """Baskets whose items drift, so that items leave and come back; some are rare or implied."""
    names = [*"abcdefg", "", "é", "a long name", "a long name too", "a" * 40, *map(str, range(60))]
    density = rng.choice([0.15, 0.4, 0.8])
    rare = rng.sample(names, rng.choice([1, 5, 60]))
    common = rng.sample(names[:12], rng.randint(2, 6))
    for _ in range(batches):
        if rng.random() < 0.2:
            common[rng.randrange(len(common))] = rng.choice(names[:12])
        batch = []
        for _ in range(rng.choice(sizes)):
            row = [item for item in common if rng.random() < density]
            row += rng.sample(rare, rng.randint(0, min(2, len(rare))))
            batch.append(row + ["b"] * ("a" in row) + ["2"] * ("1" in row))
        yield batch


def random_criteria(rng):
    criteria = {"min_support": rng.choice([0, 0, 0.01, 0.05, 0.2, 0.5, 1])}
    options = {
        "min_count": rng.randint(2, 4),
        "max_itemsets": rng.choice([1, 5, 30, 200]),
        "top_k": rng.choice([1, 4, 25]),
        "min_length": 2,
        "max_length": rng.randint(2, 4),
        "exclude": rng.sample(["b", "c", "2", "unseen"], 2),
        "require": rng.sample(["a", "d", "1", "é", "never"], rng.randint(1, 3)),
        "maximal": True,
    }
    return criteria | {name: value for name, value in options.items() if rng.random() < 0.15}


def random_model(rng):
    """A window model, and its weights by age as the documentation defines them."""
    uneven = [rng.choice([0.1, 0.25, 1, 3, 0.123456789]) for _ in range(rng.randint(1, 4))]
    return rng.choice(
        [
            ({"weights": uneven}, uneven),
            ({"batches": 3}, [1] * 3),
            ({"decay": 0.5, "cutoff": 0.1}, [1, 0.5, 0.25, 0.125]),
            ({"half_life": 2, "cutoff": 0.4}, [1, 0.707106781, 0.5]),
            ({"tiers": [(1, 1), (2, 0.5), (2, 0.1)]}, [1, 0.5, 0.5, 0.1, 0.1]),
            ({"landmark": True}, [1] * 99),
            ({"landmark": True, "weights": [2, 0.5]}, [2] + [0.5] * 99),
        ]
    )


def check(result, emit, expected):
    for name in emit:
        itemsets = getattr(result, name)
        assert (as_dict(itemsets), itemsets.truncated) == expected[name]
        assert all(itemset.support >= itemsets.threshold for itemset in itemsets)


def check_stream(rng, stream, model, weights):
    criteria, emit = random_criteria(rng), rng.choice(EMITS)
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


@pytest.fixture
def rng(request, monkeypatch):
    """A seeded generator, which also picks the choices that should never affect a result."""
    rng = random.Random(request.node.name)
    build = matrix.build
    alone_share = rng.choice([0, 1, 100, 10**6])
    monkeypatch.setattr(matrix, "build", lambda *args: build(*args[:-1], alone_share))
    monkeypatch.setattr(afresh, "_WORK_WORTH_A_THREAD", rng.choice([-1, 10**9]))
    monkeypatch.setattr(afresh, "_THREADS", rng.choice([2, 3]))
    return rng


@pytest.mark.parametrize("seed", range(200))
def test_batch_slides_equal_brute_force(rng, seed):
    sizes = rng.choice([WORD_BOUNDARIES, range(12), range(12), [40]])
    check_stream(rng, random_stream(rng, sizes, 7), *random_model(rng))


@pytest.mark.parametrize("seed", range(120))
def test_small_batches_equal_brute_force_through_switches_of_method(rng, seed, monkeypatch):
    share_updated = rng.choice([1, 1, 0.8])
    monkeypatch.setattr(
        Slider, "_is_cheaper_by_transaction", lambda _: rng.random() < share_updated
    )
    length = rng.choice([1, 2, 5, 20, 70])
    stream = random_stream(rng, rng.choice([[1], [1], [3], range(4), [1, 1, 1, 20]]), length + 25)
    weight = rng.choice([1, 0.3])
    check_stream(rng, stream, {"weights": [weight] * length}, [weight] * length)


@pytest.mark.parametrize("seed", range(40))
def test_long_windows_equal_brute_force_when_counted_in_a_ledger(rng, seed, monkeypatch):
    monkeypatch.setattr(Slider, "_ledger_pays", lambda *_: rng.random() < 0.97)
    monkeypatch.setattr(Slider, "_is_cheaper_by_transaction", lambda _: rng.random() < 0.03)
    monkeypatch.setattr(choice, "_LEDGER_COUNTS_PER_CELL", rng.choice([1, 1000, 1000]))
    falling = list(range(25, 0, -1))
    model, weights = rng.choice(
        [
            ({"batches": 25}, [1] * 25),
            ({"weights": falling}, falling),
            ({"weights": falling[::-1]}, falling[::-1]),
            ({"landmark": True, "weights": [3, 2, 1]}, [3, 2] + [1] * 99),
        ]
    )
    check_stream(rng, random_stream(rng, rng.choice([[20], range(30)]), 45), model, weights)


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
