"""One key's window: its waiting transactions, its miner, and the journal that restores both."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from streamjobs.alerts.detector import Alert, Detector
from streamjobs.config import JobConfig
from streamjobs.errors import InputError
from streamjobs.events import NO_EVENTS, NO_TIME
from streamjobs.mining.miner import Miner
from streamjobs.mining.results import Slide, WindowSize
from streamjobs.state.entries import StateWriter
from streamjobs.state.settings import Settings
from streamjobs.windowing.batching import Batch, Batcher, Trigger
from streamjobs.windowing.journal import Cursor, Journal, Segment, Stamp
from streamjobs.windowing.span import Span

Clock = Callable[[], float]  # seconds; it only times the work

EMPTY = WindowSize(0, 0, 0.0)


class KeyedSlide(Stamp, kw_only=True):
    slide: Slide
    miner: Miner  # holds this slide's window until the key's next slide
    trigger: Trigger
    alerts: Sequence[Alert] = ()  # those that fired or resolved
    update_seconds: float
    mine_seconds: float


class KeyWindow:
    def __init__(self, config: JobConfig, settings: Settings, stamp: Stamp) -> None:
        self.stamp = stamp  # of the last slide
        self.settings = settings  # likewise
        self.miner: Miner | None = None  # None while the window holds no transaction
        self.batcher = Batcher(config)
        self.journal = Journal()
        self.detector = Detector(config) if "alerts" in config.mining.emit else None
        self._period_ms = config.batch.period_ms
        self._reset_ms = config.window.reset_interval_ms
        self._size = EMPTY
        self._span = Span()

    def add(self, data: memoryview, lengths: memoryview, times_ms: memoryview) -> None:
        self.batcher.extend(data, lengths, times_ms)
        self.journal.add_rows(data, times_ms)

    def next_batch(self, watermark_ms: int, ended: bool) -> Batch | None:
        window_end_ms = None if self.miner is None else self.stamp.end_ms
        return self.batcher.peek(watermark_ms, ended, window_end_ms)

    def slide(self, batch: Batch, settings: Settings, clock: Clock) -> KeyedSlide:
        started = clock()
        miner = self.miner
        if miner is None:
            miner = self._new_miner(settings)
        elif settings is not self.settings:
            miner.reconfigure(settings.model, settings.criteria)
        if batch.ends_window or self._passes_a_reset(batch):
            miner.clear()
        miner.add(batch.rows)
        updated = clock()
        slide = miner.mine()
        alerts = self.detector.slide(miner, self.stamp.number + 1) if self.detector else ()
        mined = clock()

        self.batcher.pop(batch)
        self.journal.add_batches(len(batch.rows))
        self.settings = settings
        self.miner = miner if slide.window.transactions else None
        self._size = slide.window
        key, number = self.stamp.key, self.stamp.number + 1
        start_ms, end_ms = self._cover(batch, slide.window.batches)
        self.stamp = Stamp(key, number, start_ms, end_ms)
        return KeyedSlide(
            key,
            number,
            start_ms,
            end_ms,
            slide=slide,
            miner=miner,
            trigger=batch.trigger,
            alerts=alerts,
            update_seconds=updated - started,
            mine_seconds=mined - updated,
        )

    def checkpoint(self, writer: StateWriter) -> None:
        size = EMPTY if self.miner is None else self._size
        cursor = Cursor(
            self.stamp,
            self.settings.entry,
            size.batches,
            size.transactions,
            len(self.batcher),
            self.batcher.breaks,
            self.batcher.active_ms,
            self.detector.incidents if self.detector else [],
        )
        self.journal.checkpoint(cursor, writer)

    def restore(self, stored: Sequence[tuple[bytes, Segment]]) -> None:
        """Rebuild the last slide with its own settings, so that the next changes are against it."""
        cursor = stored[-1][1].cursor
        if self.detector:
            self.detector.incidents = cursor.incidents
        events, sizes = self.journal.restore(stored)
        bounds = list(pairwise(accumulate(sizes, initial=0)))
        if sizes:
            self.miner = Miner.of(self.settings.model, self.settings.criteria)
            self._size = self.miner.resume(events.rows[start:stop] for start, stop in bounds).window
        times_ms = events.times
        for start, stop in () if self._period_ms else bounds:
            batch_ms = times_ms[start:stop]
            self._span.slide(int(batch_ms.min()), int(batch_ms.max()), len(sizes))

        waiting = events[cursor.transactions :]
        lengths = np.diff(waiting.rows.offsets)
        self.batcher.extend(memoryview(bytes(waiting.rows)), lengths.data, waiting.times.data)
        self.batcher.breaks = cursor.breaks
        if cursor.waiting not in cursor.breaks:  # the times stand in if key_idle has just been set
            self.batcher.active_ms = int(times_ms.max(initial=cursor.active_ms))

    def _new_miner(self, settings: Settings) -> Miner:
        miner = Miner.of(settings.model, settings.criteria)
        if self.stamp.number and self._period_ms and not settings.model.landmark:
            # The window was aged out by empty intervals, and they are still its batches.
            empty = len(settings.model.schedule.weights) - 1
            miner.resume([NO_EVENTS.rows] * empty)
            self.journal.add_batches(*[0] * empty)
        return miner

    def _passes_a_reset(self, batch: Batch) -> bool:
        if self._reset_ms is None or batch.ends_window:
            return False
        if batch.last_ms == NO_TIME:
            raise InputError("window.reset_interval needs event times: name the field with --time")
        if self.miner is None or self.stamp.end_ms is None:
            return False
        previous_ms = self.stamp.end_ms - 1 if self._period_ms else self.stamp.end_ms
        return batch.last_ms // self._reset_ms > previous_ms // self._reset_ms

    def _cover(self, batch: Batch, batches: int) -> tuple[int | None, int | None]:
        """The window's start and end, once the batch is in."""
        if self._period_ms:
            return batch.last_ms + 1 - batches * self._period_ms, batch.last_ms + 1
        if batch.last_ms == NO_TIME:
            return None, None
        return self._span.slide(batch.first_ms, batch.last_ms, batches)
