"""Each method in turn, on counted rows and on windows that change in every way between slides."""

import io

import pytest

from streamjobs import Miner
from streamjobs.errors import SettingsError
from tests.support.brute_force import as_dict, brute_force, replayed
from tests.support.streams import criteria_for, random_criteria, random_model, random_stream

METHODS = ["afresh", "ledger", "constructive"]


def settings_for(method, rng):
    """A window model, its weights by age and criteria, all of which the method can serve."""
    criteria = criteria_for(method, rng)
    model, weights = random_model(rng)
    if method == "constructive":
        model, weights = rng.choice([({"batches": 6}, [1] * 6), ({"landmark": True}, [1] * 999)])
    elif method == "ledger" and rng.random() < 0.5:
        weights = rng.choice([[1] * 20, range(20, 0, -1), range(1, 21)])
        model = {"weights": weights}
    return model, weights, criteria


def random_counts(rng, batch, choices):
    return None if rng.random() < 0.2 else [rng.choice(choices) for _ in batch]


def repeated(batch, counts):
    return [row for row, n in zip(batch, counts or [1] * len(batch), strict=True) for _ in range(n)]


def everything_in(result):
    outputs = {name: each for name, each in result.outputs.items() if name != "changes"}
    sets = {name: (sorted(each), each.threshold, each.truncated) for name, each in outputs.items()}
    return result.window, sets, list(map(sorted, result.outputs.get("changes", [])))


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("method", METHODS)
def test_counted_rows_equal_repeated_rows(method, seed, rng, prefer):
    model, _, criteria = settings_for(method, rng)
    options = model | criteria | {"emit": ["frequent", "closed", "rules"]}
    choices = rng.choice([[3], [1, 1, 1, 1, 1, 40], range(4), range(30)])
    batches = list(random_stream(rng, rng.choice([[1], range(12), [5, 70]]), 24))
    counts = [random_counts(rng, batch, choices) for batch in batches]
    plain, counted, file = Miner(**options), Miner(**options), io.BytesIO()
    prefer("afresh")
    expected = [everything_in(plain.push(rows)) for rows in map(repeated, batches, counts)]
    slides = prefer(method)
    assert list(map(everything_in, list(map(counted.push, batches, counts)))) == expected
    assert method == "afresh" or slides[method]

    counted.save(file)
    query = {"min_length": 1, "max_length": None, "newest": 2} | random_criteria(rng)
    for miner in (counted, counted.copy(), Miner.load(io.BytesIO(file.getvalue()))):
        assert everything_in(miner.query(**query)) == everything_in(plain.query(**query))
        assert miner.batch_sizes.tolist() == plain.batch_sizes.tolist()
        assert miner.counts(plain.closed).tolist() == plain.counts(plain.closed).tolist()


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("method", METHODS)
def test_amended_windows_equal_brute_force(method, seed, rng, prefer):
    model, weights, criteria = settings_for(method, rng)
    miner, slides = Miner(**model, **criteria), prefer(method)
    # Large counts, but with supports that a float holds exactly.
    most = 2**50 // (3500 * miner.model.schedule.heaviest * miner.model.schedule.unit.numerator) + 2
    choices = rng.choice([[1], [1], [most], range(most), [0, 1, most]])
    window, closed = [], {}  # oldest batch first, each a list of (row, count)
    for batch in random_stream(rng, rng.choice([[1], range(9), [3, 70]]), 50):
        counts = [rng.choice(choices) for _ in batch]
        rows, step = list(zip(batch, counts, strict=True)), rng.random()
        if step < 0.3:
            age = rng.randrange(min(len(window) + 2, len(weights)))
            miner.amend(age, batch, counts)
            window[:0] = [[] for _ in range(age + 1 - len(window))]
            window[-1 - age] += rows
        elif step < 0.36:
            miner.add_empty(empty := rng.choice([0, 1, 2, 7]))
            window += [[] for _ in range(empty)]
        elif step < 0.38:
            miner.clear()
            window = []
        else:
            miner.add(batch, counts)
            window.append(rows)
        del window[: -len(weights)]
        if rng.random() < 0.7:
            slide = miner.mine()
            batches, counted = ([[pair[n] for pair in rows] for rows in window] for n in (0, 1))
            expected = brute_force(batches, weights, **criteria, counts=counted)
            closed = replayed(closed, slide.changes)
            assert closed == as_dict(slide.closed) == expected["closed"][0]
            assert as_dict(slide.frequent) == expected["frequent"][0]
            assert miner.batch_sizes.tolist() == list(map(sum, reversed(counted)))
    assert method == "afresh" or slides[method]


@pytest.mark.parametrize("empty", [0, 1, 2, 3, 4, 7, 8])
@pytest.mark.parametrize(
    "model", [{"weights": [3, 2, 1]}, {"landmark": True}, {"landmark": True, "reset_every": 4}]
)
def test_empty_batches_at_once_equal_one_at_a_time(model, empty):
    at_once, singly = (Miner(**model, min_support=0) for _ in range(2))
    for miner in (at_once, singly):
        miner.resume([[["a"]], [["b"]]])
    at_once.add_empty(empty)
    for _ in range(empty):
        singly.add([])
    assert everything_in(at_once.mine()) == everything_in(singly.mine())


def test_a_sliding_window_cannot_be_amended_past_its_end():
    with pytest.raises(SettingsError, match="no batch of age 2"):
        Miner(batches=2, min_support=0).amend(2, [["a"]])


def test_new_settings_show_without_a_new_batch():
    miner, other = Miner(batches=3, min_support=0), Miner(batches=2, min_support=0, exclude=["c"])
    miner.resume([[["a"]], [["b"]], [["c"]]])
    miner.reconfigure(other.model, other.criteria)
    assert miner.window == (2, 2, 2)
    assert everything_in(miner.mine())[-1] == [[], [], [(("a",), 1, 1), (("c",), 1, 1)]]
