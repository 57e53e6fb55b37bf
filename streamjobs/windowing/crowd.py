"""The steps of many keys with small windows, gathered so that they can be mined together."""

import numpy as np

from streamjobs.mining.results import Result
from streamjobs.mining.together.many_windows import ManyRows, Placement
from streamjobs.state.key_log import CUT, MARK, MARK_BYTES, Cut, KeyLog, events_of, pack_cut
from streamjobs.windowing.batching import Batching, StackedLogs

KEYS_A_STEP = 512
MAX_ROWS = 128  # in a window and its next batch; a larger one is worth a miner of its own
MAX_BYTES = 16 << 10  # likewise
MAX_SETS = 500  # in an output, for a key that has a miner to give it up


def is_small(log: KeyLog, cut: Cut) -> bool:
    cursor = log.cursor
    return cursor.mined_rows + cut.rows <= MAX_ROWS and cursor.mined_bytes + cut.bytes <= MAX_BYTES


def is_modest(result: Result) -> bool:
    """Whether a window's next result is likely to fit a crowd."""
    mined = map(result.outputs.get, ("frequent", "closed", "rules"))
    return not any(each.truncated or len(each) > MAX_SETS for each in mined if each is not None)


class Crowd:
    """Each key is noted before its window moves, and again after."""

    def __init__(self, batching: Batching) -> None:
        self._batching = batching
        self._rows, self._marks, self._cuts = bytearray(), bytearray(), bytearray()
        self._before: list[tuple[int, int, int, int]] = []
        self._after: list[tuple[int, int, int]] = []

    def note_before(self, log: KeyLog, cut: Cut) -> None:
        cursor = log.cursor
        rows = cursor.mined_rows + cut.rows
        self._rows += log.rows[: cursor.mined_bytes + cut.bytes]
        self._marks += log.marks[: rows * MARK_BYTES]
        self._cuts += log.cuts + pack_cut(cut)
        batches = self._batching.batches(log) if log.cuts else 0
        self._before.append((rows, cursor.mined_rows, log.batches + 1, batches))

    def note_after(self, log: KeyLog, gained: int) -> None:
        """`gained` is by how many batches its rows have aged."""
        self._after.append((gained, self._batching.batches(log) or 1, log.cursor.end_ms or 0))

    def note_standing(self, log: KeyLog) -> None:
        """For a window that does not move: as if it had come from nothing."""
        cursor = log.cursor
        self._rows += log.rows[: cursor.mined_bytes]
        self._marks += log.marks[: cursor.mined_rows * MARK_BYTES]
        self._cuts += log.cuts
        self._before.append((cursor.mined_rows, 0, log.batches, 0))
        self.note_after(log, 0)

    def placed(self) -> tuple[ManyRows, Placement, Placement]:
        """The rows, and where they stood before and stand after."""
        lengths, mined, cuts, batches_before = np.array(self._before).T
        gained, batches_after, ends_ms = np.array(self._after).T
        events = events_of(self._rows, np.frombuffer(self._marks, MARK))
        stack = StackedLogs(events.times, lengths, np.frombuffer(self._cuts, CUT), cuts, ends_ms)
        after = self._batching.ages(stack)
        before = after - np.repeat(gained, lengths)
        is_new = np.arange(len(events)) >= np.repeat(lengths.cumsum() - lengths + mined, lengths)
        before[is_new | (before >= np.repeat(batches_before, lengths))] = -1
        after[after >= np.repeat(batches_after, lengths)] = -1
        return (
            ManyRows(events.rows, events.counts, lengths.tolist()),
            Placement(before, batches_before.tolist()),
            Placement(after, batches_after.tolist()),
        )
