"""Windows that are mined together give what a miner for each does."""

from random import Random

import numpy as np
import pytest

from streamjobs import Miner
from streamjobs.mining.methods import union
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.together import ManyRows, Placement, Together
from tests.support.brute_force import as_dict
from tests.support.streams import random_criteria, random_model, random_stream


def described(result):
    outputs = dict(result.outputs)
    changes = list(map(as_dict, outputs.pop("changes", ())))
    listed = {n: (as_dict(sets), sets.threshold, sets.truncated) for n, sets in outputs.items()}
    return result.window, listed, changes


@pytest.mark.parametrize("seed", range(40))
def test_each_window_gets_the_slide_of_its_own_miner(seed, monkeypatch):
    rng = Random(seed)
    monkeypatch.setattr(union, "SETS_A_WINDOW", rng.choice([1000] * 5 + [2]))
    options = random_model(rng)[0] | random_criteria(rng) | {"top_k": None, "maximal": False}
    options |= {
        "min_length": rng.randint(1, 2),
        "emit": rng.choice([["closed"], ["frequent"], ["frequent", "closed"]]),
    }
    most = rng.choice([1, 1, 10**9])
    rows, counts, lengths, ages, batches, expected = [], [], [], [], [], []
    for _ in range(30):
        miner, held = Miner(**options), []
        for batch in random_stream(rng, [1, 1, 2, 4], rng.randint(1, 5)):
            before, batches_before = miner.mine(), miner.window.batches
            held.append((batch, [rng.choice([1, most]) for _ in batch]))
            slide = miner.push(*held[-1])
        expected.append((before, slide))
        lengths.append(sum(len(batch) for batch, _ in held))
        batches.append((batches_before, slide.window.batches))
        for age, (batch, repeats) in enumerate(reversed(held)):
            rows, counts = rows + batch, counts + repeats
            own = age - 1 if age <= batches_before else -1, age if age < batches[-1][1] else -1
            ages += [own] * len(batch)

    together = Together(miner.model, miner.criteria)
    sides = map(Placement, np.array(ages).T.copy(), np.array(batches).T.tolist())
    many = ManyRows(Rows.of(rows), np.array(counts) if most > 1 else None, lengths)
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
