"""Miners are built from a key's log when it slides, and kept while that is worth their memory."""

from collections import OrderedDict
from itertools import pairwise

import numpy as np

from streamjobs.events import Events, Int64s, Key
from streamjobs.mining.miner import Miner
from streamjobs.mining.results import Result
from streamjobs.state.key_log import KeyLog
from streamjobs.windowing.batching import Batching

MAX_SMALL_MINERS = 1000  # in one partition
LARGE_LOG_BYTES = 64 << 10  # from here on a miner costs about what its log does, so it stays
MAX_EMPTY_RUN = 100_000  # a landmark window's miner is told of no more empty batches in a row


class Mined:
    """A miner that holds a key's window, and its result."""

    __slots__ = ("miner", "result")

    def __init__(self, miner: Miner, result: Result) -> None:
        self.miner, self.result = miner, result


class Miners:
    def __init__(self) -> None:
        self._large: dict[Key, Mined] = {}
        self._small: OrderedDict[Key, Mined] = OrderedDict()  # the longest unused first

    def get(self, key: Key) -> Mined | None:
        return self._large.get(key) or self._small.get(key)

    def keep(self, key: Key, mined: Mined, log: KeyLog) -> None:
        self.drop(key)
        if log.held_bytes >= LARGE_LOG_BYTES:
            self._large[key] = mined
        elif log.cuts:
            self._small[key] = mined
            if len(self._small) > MAX_SMALL_MINERS:
                self._small.popitem(last=False)

    def drop(self, key: Key) -> None:
        self._large.pop(key, None)
        self._small.pop(key, None)


def fill(miner: Miner, log: KeyLog, batching: Batching) -> Miner:
    """Replace a miner's window by the log's."""
    miner.clear()
    if log.cuts:
        events = log.mined_events()
        enter(miner, events, batching.ages(log, events), batching.batches(log))
    return miner


def enter(miner: Miner, events: Events, ages: Int64s, batches: int) -> None:
    """Slide by so many batches. Events go to the batch of their age then, which may be older."""
    if len(ages) > 1 and (ages[:-1] < ages[1:]).any():
        order = np.argsort(-ages, kind="stable")
        events, ages = events.take(order), ages[order]
    bounds = [0, *(np.flatnonzero(ages[:-1] != ages[1:]) + 1).tolist(), len(ages)]
    runs = [(int(ages[start]), events[start:stop]) for start, stop in pairwise(bounds) if stop]
    most_empty = max(MAX_EMPTY_RUN, len(miner.model.schedule.weights))
    unentered = batches
    for age, run in runs:
        if 0 <= age < batches:
            _add_empty(miner, min(unentered - 1 - age, most_empty))
            miner.add(run.rows, run.counts)
            unentered = age
    _add_empty(miner, min(unentered, most_empty))
    for age, run in runs:
        if age >= batches:
            miner.amend(min(age, len(miner.batch_sizes) + most_empty), run.rows, run.counts)


def _add_empty(miner: Miner, batches: int) -> None:
    if batches:
        miner.add_empty(batches)
