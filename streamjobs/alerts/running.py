"""Counts by batch that are carried from step to step, so that old batches are not counted again."""

from collections.abc import Callable

import numpy as np

from streamjobs.alerts.memory import Memory
from streamjobs.alerts.sets import LONGEST, tally
from streamjobs.alerts.table import NOISE, CountedTable
from streamjobs.mining.native.jit import Floats, Int64s

WIDTH = LONGEST + 1  # with an outcome
KEPT_STEPS = 32  # for which a set stays after it was last asked for, at least
SPARE_BATCHES, SPARE_SHARE = 16, 0.25  # of room, so that most steps move nothing
_COLUMNS = NOISE + 1


class RunningCounts:
    """They are what `tally` gives for the recent batches, so they are no state.

    A set keeps its row of `_sums`, in which each batch goes to the left of the one before.
    """

    def __init__(self) -> None:
        self._batch = self._depth = self._newest = 0  # the last is that batch's place in a row
        self._names, self._rows = np.zeros(0, np.int64), np.zeros(0, np.int64)  # by name
        self._asked, self._sets = np.zeros(0, np.int64), np.zeros((0, WIDTH), np.int64)
        self._sums = np.zeros((_COLUMNS, 0, 0))

    def advance(self, memory: Memory, depth: int) -> None:
        batch = memory.status.newest
        gap, table = batch - self._batch, memory.recent.since(self._batch + 1)
        if gap > self._newest or depth > self._depth + gap:
            self._repack(gap, depth)
        else:
            self._newest -= gap
        self._batch, self._depth = batch, depth
        ages = batch - table.when
        reach = min(int(ages.max(initial=0)) + 1, depth)  # stragglers join older batches
        added = tally(table, self._sets, ages, reach, _COLUMNS)
        self._sums[:, : len(self._sets), self._newest : self._newest + reach] += added

    def sums(self, sets: Int64s, recent: Callable[[], CountedTable]) -> list[Floats]:
        """The counts and their noise, by set and age."""
        names = np.bitwise_xor.reduce(sets, axis=1)
        places = self._names.searchsorted(names)
        rows = np.append(self._rows, 0)[places]
        is_new = np.append(self._names, -1)[places] != names
        if is_new.any():
            rows[is_new] = self._add(sets[is_new], names[is_new], recent())
        self._asked[rows] = self._batch
        return [column[rows, self._newest : self._newest + self._depth] for column in self._sums]

    def _add(self, sets: Int64s, names: Int64s, recent: CountedTable) -> Int64s:
        """Returns their rows."""
        start, new = len(self._sets), np.zeros((len(sets), WIDTH), np.int64)
        if (lacking := start + len(new) - self._sums.shape[1]) > 0:
            self._sums = np.pad(
                self._sums, [(0, 0), (0, lacking + int(start * SPARE_SHARE)), (0, 0)]
            )
        new[:, : sets.shape[1]] = sets
        sums = tally(recent, sets, self._batch - recent.when, self._depth, _COLUMNS)
        self._sums[:, start : start + len(new), self._newest : self._newest + self._depth] = sums
        self._sets = np.concatenate([self._sets, new])
        self._asked = np.append(self._asked, np.zeros(len(new), np.int64))
        rows, names = start + np.arange(len(new)), np.append(self._names, names)
        order = names.argsort(kind="stable")  # which is quick when most are in order
        self._names, self._rows = names[order], np.append(self._rows, rows)[order]
        return rows

    def _repack(self, gap: int, depth: int) -> None:
        """Keeps the sets that were lately asked for, older by `gap` batches, with room to spare."""
        kept = self._asked >= self._batch + gap - min(KEPT_STEPS, depth - 1)
        ages = min(max(depth - gap, 0), self._depth)
        older = self._sums[:, np.flatnonzero(kept), self._newest : self._newest + ages]
        rows, start = older.shape[1], SPARE_BATCHES + gap
        room = int(rows * (1 + SPARE_SHARE))
        self._sums, self._newest = np.zeros((_COLUMNS, room, SPARE_BATCHES + depth)), SPARE_BATCHES
        self._sums[:, :rows, start : start + ages] = older
        self._asked, self._sets = self._asked[kept], self._sets[kept]
        is_named = kept[self._rows]
        self._names, self._rows = self._names[is_named], (kept.cumsum() - 1)[self._rows[is_named]]
