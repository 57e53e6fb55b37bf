"""Seeded baskets, and the slides that they must give."""

import random

from tests.support.brute_force import brute_force


def baskets(count, seed=0):
    rng = random.Random(seed)
    return [rng.sample("abcdef", rng.randint(1, 4)) for _ in range(count)]


def batched(rows, size=10):
    """Full batches only."""
    return [rows[start : start + size] for start in range(0, len(rows) - size + 1, size)]


def expected_slides(batches, weights=(3, 2, 1), min_support=0.2, **criteria):
    """In the form of `Job.slides`. The defaults are those of `Job`."""
    windows = (batches[max(end - len(weights), 0) : end] for end in range(1, len(batches) + 1))
    results = (brute_force(window, weights, min_support, **criteria) for window in windows)
    return [{output: sets for output, (sets, _) in result.items()} for result in results]
