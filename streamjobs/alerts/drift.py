"""How high scores usually get, where the only baseline is the latest batches.

In a shop, some product is new or on offer in nearly every batch. Scores are scaled down until that
is no news. Combinations have a scale of their own, so that restless items do not hide them.
"""

import numpy as np

from streamjobs.mining.native.jit import Floats, Int64s

ITEMS, COMBINATIONS = range(2)
OWN_SCORE = 0.85  # of its most surprising item's, from which a set counts as a combination
STEPS = 60
FEWEST_STEPS = 3
QUANTILES, MARGIN = (0.9, 0.5), 3.0  # of each sort


def sorts(sets: Int64s, scores: Floats) -> Int64s:
    """For each set, whether its surprise is that of one of its items or its own."""
    is_single = sets[:, 1] == 0
    order = np.argsort(sets[is_single, 0])
    codes, of_items = np.append(sets[is_single, 0][order], -1), scores[is_single][order]
    places = np.searchsorted(codes[:-1], sets)
    highest = (np.append(of_items, 0)[places] * (codes[places] == sets) * (sets != 0)).max(axis=1)
    return np.where(is_single | (scores < OWN_SCORE * highest), ITEMS, COMBINATIONS)


def tops(sorts: Int64s, scores: Floats) -> list[float]:
    return [float(scores[sorts == sort].max(initial=0)) for sort in (ITEMS, COMBINATIONS)]


def note(latest: list[list[float]], of_step: list[list[float]]) -> None:
    if of_step:
        latest[:] = [*latest[1 - STEPS :], list(map(max, zip(*of_step, strict=True)))]


def scales(latest: list[list[float]], bar: float) -> Floats:
    """For each sort, 1 or more."""
    if len(latest) < FEWEST_STEPS:
        return np.ones(2)
    places = [int(quantile * (len(latest) - 1)) for quantile in QUANTILES]
    usual = np.sort(latest, axis=0)[places, [ITEMS, COMBINATIONS]]
    return np.asarray(np.maximum(MARGIN * usual / max(bar, 1), 1))
