"""Windows that are mined together give what a miner for each does."""

from random import Random

import numpy as np
import pytest
from msgspec.structs import astuple

from streamjobs import Miner
from streamjobs.mining.recommending.best_few import BEST_FEW
from streamjobs.mining.store.line_values import with_values
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.together import union
from streamjobs.mining.together.many_windows import ManyRows, Placement, Together
from streamjobs.windowing.best_few import with_best_few
from tests.support.streams import random_criteria, random_model, random_stream


def described(result):
    outputs = dict(result.outputs)
    changes = [sorted(map(astuple, sets)) for sets in outputs.pop("changes", ())]
    best_few = sorted(map(astuple, outputs.pop(BEST_FEW, ())))
    listed = {
        name: (sorted(map(astuple, own)), own.top(3), own.threshold, own.truncated)
        for name, own in outputs.items()
    }
    return result.window, (listed, best_few), changes


def random_rule_options(rng):
    return {
        "min_confidence": rng.choice([0, 0.5, 1]),
        "min_lift": rng.choice([0, 1, 1.5]),
        "max_consequent_length": rng.choice([1, 1, 2]),
        "rules_per_antecedent": rng.choice([None, None, 1]),
        "consequents": rng.choice([(), (), ("a", "b")]),
    }


@pytest.mark.parametrize("seed", range(40))
def test_each_window_gets_the_slide_of_its_own_miner(seed, monkeypatch):
    rng = Random(seed)
    monkeypatch.setattr(union, "SETS_A_WINDOW", rng.choice([1000] * 5 + [2]))
    options = random_model(rng)[0] | random_criteria(rng) | {"top_k": None, "maximal": False}
    options |= {
        "min_length": rng.randint(1, 2),
        "emit": rng.choice([["closed"], ["frequent"], ["frequent", "closed"], []]),
    }
    if not options["emit"] or rng.random() < 0.4:
        options |= random_rule_options(rng) | {"emit": [*options["emit"], "rules"]}
    has_values = rng.random() < 0.5
    suggestions = 0 if options.get("require") else rng.choice([0, 1, 4])
    most = rng.choice([1, 1, 10**9])
    rows, counts, lengths, ages, batches, expected = [], [], [], [], [], []
    values = []
    for _ in range(30):
        miner, held = Miner(**options), []
        miner.reconfigure(miner.model, miner.criteria, has_values)
        for batch in random_stream(rng, [1, 1, 2, 4], rng.randint(1, 5)):
            before = with_best_few(miner.mine(), miner, suggestions)
            batches_before = miner.window.batches
            prices = [[rng.choice([0.1, 2.5, -1]) for _ in row] for row in batch]
            held.append((batch, [rng.choice([1, most]) for _ in batch], prices))
            slide = with_best_few(miner.push(*held[-1][: 2 + has_values]), miner, suggestions)
        expected.append((before, slide))
        lengths.append(sum(len(batch) for batch, *_ in held))
        batches.append((batches_before, slide.window.batches))
        for age, (batch, repeats, prices) in enumerate(reversed(held)):
            rows, counts = rows + batch, counts + repeats
            values += [price for row in prices for price in row]
            own = age - 1 if age <= batches_before else -1, age if age < batches[-1][1] else -1
            ages += [own] * len(batch)

    together = Together(miner.model, miner.criteria, has_values, suggestions)
    sides = map(Placement, np.array(ages).T.copy(), np.array(batches).T.tolist())
    rows = with_values(Rows.of(rows), np.array(values, float)) if has_values else Rows.of(rows)
    many = ManyRows(rows, np.array(counts) if most > 1 else None, lengths)
    assert together.is_possible
    steps = together.slide(many, *sides, True)
    for step, (old, new) in zip(steps, expected, strict=True):
        if step:
            assert (described(step[0])[1], described(step[1])) == (
                described(old)[1],
                described(new),
            )
    is_roomy = union.SETS_A_WINDOW > 2 and "max_itemsets" not in options and most == 1
    assert not (is_roomy and steps.count(None) > 10)


def test_a_window_whose_suggestions_would_hold_up_the_others_is_left_out():
    miner = Miner(batches=1, min_count=2)
    many = ManyRows(Rows.of([range(500), range(5)]), None, [1, 1])
    sides = Placement(np.array([-1, -1]), [0, 0]), Placement(np.array([0, 0]), [1, 1])
    long, (_, short) = Together(miner.model, miner.criteria, suggestions=1).slide(
        many, *sides, True
    )
    assert long is None and len(short.outputs[BEST_FEW]) == 5
