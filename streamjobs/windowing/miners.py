"""Miners are built from a key's log when it slides, and kept while that is worth their memory."""

from collections import OrderedDict

import numpy as np

from streamjobs.events import Events, Key
from streamjobs.mining.miner import Miner
from streamjobs.mining.refill import enter
from streamjobs.mining.results import Result
from streamjobs.state.key_log import CUT, KeyLog
from streamjobs.windowing.batching import Batching, StackedLogs

MAX_SMALL_MINERS = 1000  # in one partition
LARGE_LOG_BYTES = 64 << 10  # from here on a miner costs about what its log does, so it stays


class HeldMiner:
    """A miner that holds a key's window, and its result."""

    __slots__ = ("miner", "result")

    def __init__(self, miner: Miner, result: Result) -> None:
        self.miner, self.result = miner, result


class Miners:
    def __init__(self) -> None:
        self._large: dict[Key, HeldMiner] = {}
        self._small: OrderedDict[Key, HeldMiner] = OrderedDict()  # the longest unused first

    def get(self, key: Key) -> HeldMiner | None:
        return self._large.get(key) or self._small.get(key)

    def drop(self, key: Key) -> None:
        self._small.pop(key, None)
        self._large.pop(key, None)

    def keep(self, key: Key, mined: HeldMiner, log: KeyLog) -> None:
        self.drop(key)
        # The removed sets would keep the arrays of the slide before, which are as large again.
        outputs = {name: each for name, each in mined.result.outputs.items() if name != "changes"}
        mined.result = Result(mined.result.window, outputs)
        if log.cuts and log.held_bytes >= LARGE_LOG_BYTES:
            self._large[key] = mined
        elif log.cuts:
            self._small[key] = mined
            if len(self._small) > MAX_SMALL_MINERS:
                self._small.popitem(last=False)


def fill(miner: Miner, log: KeyLog, batching: Batching) -> Miner:
    """Replace a miner's window by the log's."""
    miner.clear()
    if log.cuts:
        take_in(miner, log.mined_events(), log, batching, batching.batches(log))
    return miner


def take_in(miner: Miner, events: Events, log: KeyLog, batching: Batching, gained: int) -> None:
    """Slide a miner by `gained` batches, with the log's newest mined rows."""
    cuts = np.frombuffer(log.cuts, CUT)
    stack = StackedLogs(events.times, [len(events)], cuts, [len(cuts)], [log.cursor.end_ms or 0])
    ages = batching.ages(stack)
    ages[ages >= batching.batches(log)] = -1
    enter(miner, events.rows, events.counts, ages, gained)
