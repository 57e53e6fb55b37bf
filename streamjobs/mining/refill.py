"""Rows that each know the age of their batch go into a miner."""

from itertools import pairwise

import numpy as np

from streamjobs.mining.miner import Miner
from streamjobs.mining.native.jit import Int64s
from streamjobs.mining.store.rows import Rows

MAX_EMPTY_RUN = 100_000  # a landmark window's miner is told of no more empty batches in a row


def enter(miner: Miner, rows: Rows, counts: Int64s | None, ages: Int64s, batches: int) -> None:
    """Slide by so many batches. A row goes to the batch of its age then, which may be older.

    A row with a negative age is left out.
    """
    if len(ages) > 1 and (ages[:-1] < ages[1:]).any():
        order = np.argsort(-ages, kind="stable")
        rows, counts, ages = (
            rows.take(order),
            None if counts is None else counts[order],
            ages[order],
        )
    bounds = [0, *(np.flatnonzero(ages[:-1] != ages[1:]) + 1).tolist(), len(ages)]
    runs = [
        (int(ages[start]), rows[start:stop], None if counts is None else counts[start:stop])
        for start, stop in pairwise(bounds)
        if stop
    ]
    most_empty = max(MAX_EMPTY_RUN, len(miner.model.schedule.weights))
    unentered = batches
    for age, run, run_counts in runs:
        if 0 <= age < batches:
            miner.add_empty(min(unentered - 1 - age, most_empty))
            miner.add(run, run_counts)
            unentered = age
    miner.add_empty(min(unentered, most_empty))
    for age, run, run_counts in runs:
        if age >= batches:
            miner.amend(min(age, len(miner.batch_sizes) + most_empty), run, run_counts)
