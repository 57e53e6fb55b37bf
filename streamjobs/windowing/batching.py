"""One key's waiting transactions, and the rules that cut them into batches."""

from bisect import bisect_left
from typing import Literal, NamedTuple

import numpy as np

from streamjobs.config import JobConfig
from streamjobs.events import NO_TIME, Int64s
from streamjobs.mining.store.rows import Rows

Trigger = Literal["size", "interval", "idle", "end"]


class Cut(NamedTuple):
    size: int
    trigger: Trigger


class Batch(NamedTuple):
    rows: Rows
    trigger: Trigger
    first_ms: int  # the first and last instants that it covers
    last_ms: int

    @property
    def ends_window(self) -> bool:
        """Whether this is the empty batch that removes an idle key's results."""
        return self.trigger == "idle" and not self.rows


class Batcher:
    """A queue in byte arrays, which grow at the back and shrink at the front in constant time."""

    def __init__(self, config: JobConfig) -> None:
        self._size, self._interval_ms = config.batch.size, config.batch.interval_ms
        self._idle_ms = config.state.key_idle_ms
        self._data = bytearray()
        self._lengths = bytearray()  # an int64 for each row
        self._times_ms = bytearray()  # likewise
        self.breaks: list[int] = []  # the places in the queue at which the key had fallen idle
        self.active_ms = NO_TIME  # when it was last heard of, unless it has fallen idle since
        self.due_ms: int | None = None  # the watermark that will close a batch, after `peek` fails

    def __len__(self) -> int:
        return len(self._lengths) // 8

    def extend(self, data: memoryview, lengths: memoryview, times_ms: memoryview) -> None:
        self._data += data
        self._lengths += lengths
        self._times_ms += times_ms

    def note_activity(self, times_ms: Int64s, arrivals_ms: Int64s) -> None:
        """Find where the key fell idle among the rows that are about to be added."""
        assert self._idle_ms
        heard_ms = np.append(self.active_ms, np.maximum(times_ms, arrivals_ms))
        active_ms = np.maximum.accumulate(heard_ms)
        idle = (active_ms[:-1] != NO_TIME) & (arrivals_ms >= active_ms[:-1] + self._idle_ms)
        self.breaks += (len(self) + np.flatnonzero(idle)).tolist()
        self.active_ms = int(active_ms[-1])

    def peek(self, watermark_ms: int, ended: bool, window_end_ms: int | None) -> Batch | None:
        """The next batch, if it has closed. `window_end_ms` is None while the window is empty."""
        self.due_ms = None
        if self._size is None:
            return self._next_interval(watermark_ms, window_end_ms)
        cut = self._next_cut(self._size, watermark_ms, ended)
        if cut is None:
            return None
        times_ms = np.frombuffer(self._times_ms[: 8 * cut.size], np.int64)
        first_ms, last_ms = (times_ms.min(), times_ms.max()) if cut.size else (NO_TIME, NO_TIME)
        return Batch(self._rows(cut.size), cut.trigger, int(first_ms), int(last_ms))

    def pop(self, batch: Batch) -> None:
        size = len(batch.rows)
        del self._data[: len(batch.rows.data)]
        del self._lengths[: 8 * size]
        del self._times_ms[: 8 * size]
        if self.breaks:
            self.breaks = [place - size for place in self.breaks[batch.ends_window :]]

    def _next_interval(self, watermark_ms: int, start_ms: int | None) -> Batch | None:
        assert self._interval_ms
        if start_ms is None:  # skip the empty intervals that have nothing to age out
            if not self:
                return None
            start_ms = self._first_ms() // self._interval_ms * self._interval_ms
        end_ms = start_ms + self._interval_ms
        if not self._has_reached(end_ms, watermark_ms):
            return None
        return Batch(self._rows(self._count_before(end_ms)), "interval", start_ms, end_ms - 1)

    def _next_cut(self, size: int, watermark_ms: int, ended: bool) -> Cut | None:
        if (
            self._idle_ms
            and self.active_ms != NO_TIME
            and self._has_reached(self.active_ms + self._idle_ms, watermark_ms)
        ):
            self.breaks.append(len(self))
            self.active_ms = NO_TIME
        available = min(size, self.breaks[0] if self.breaks else len(self))
        if available and self._interval_ms:
            deadline_ms = self._first_ms() + self._interval_ms
            available = min(available, self._count_before(deadline_ms))
            if available < size and self._has_reached(deadline_ms, watermark_ms):
                return Cut(available, "interval")
        if available == size:
            return Cut(size, "size")
        if self.breaks:
            return Cut(available, "idle")
        return Cut(available, "end") if available and ended else None

    def _has_reached(self, time_ms: int, watermark_ms: int) -> bool:
        """If not, `due_ms` remembers to ask again."""
        if watermark_ms < time_ms and (self.due_ms is None or time_ms < self.due_ms):
            self.due_ms = time_ms
        return watermark_ms >= time_ms

    def _first_ms(self) -> int:
        return memoryview(self._times_ms).cast("q")[0]

    def _count_before(self, time_ms: int) -> int:
        return bisect_left(memoryview(self._times_ms).cast("q"), time_ms)

    def _rows(self, size: int) -> Rows:
        offsets = np.frombuffer(bytearray(8) + self._lengths[: 8 * size], np.int64).cumsum()
        return Rows(np.frombuffer(self._data[: offsets[-1]], np.uint8), offsets)
