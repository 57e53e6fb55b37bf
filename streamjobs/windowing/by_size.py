"""Batches that close at a number of transactions, or after an interval if that comes first."""

import numpy as np

from streamjobs.config import JobConfig
from streamjobs.errors import InputError
from streamjobs.events import END_OF_TIME, NO_TIME, Int64s, Key
from streamjobs.state.key_log import CUT_BYTES, Cursor, KeyLog, Marks
from streamjobs.windowing.batching import (
    Batch,
    Move,
    StackedLogs,
    Trigger,
    extremes,
    first_arrival_ms,
    first_waiting,
)
from streamjobs.windowing.intervals import reset_intervals

_SLID, _CLEARED = Move(was_cleared=False), Move(was_cleared=True)


class BySize:
    """Each cut is a batch. The one batch with no rows is that which empties an idle key."""

    def __init__(self, config: JobConfig) -> None:
        assert config.batch.size
        window = config.window
        self._size, self._interval_ms = config.batch.size, config.batch.interval_ms
        self._idle_ms, self._resets = config.state.key_idle_ms, reset_intervals(config)
        self._is_landmark = window.landmark
        self._most_batches = END_OF_TIME if window.is_endless else window.most_batches

    def note_arrivals(self, log: KeyLog, marks: Marks) -> None:
        assert self._idle_ms
        cursor, arrivals_ms = log.cursor, marks["arrival_ms"]
        heard_ms = np.append(cursor.active_ms, np.maximum(marks["time_ms"], arrivals_ms))
        active_ms = np.maximum.accumulate(heard_ms)
        is_idle = (active_ms[:-1] != NO_TIME) & (arrivals_ms >= active_ms[:-1] + self._idle_ms)
        cursor.breaks += tuple((log.waiting_rows + np.flatnonzero(is_idle)).tolist())
        cursor.active_ms = int(active_ms[-1])

    def stays_open(self, cursor: Cursor, added: int) -> bool:
        needs_alarm = cursor.waiting == added and (self._interval_ms or self._idle_ms)
        return cursor.waiting < self._size and not needs_alarm and not cursor.breaks

    def next_batch(self, key: Key, log: KeyLog, watermark_ms: int, has_ended: bool) -> Batch | int:
        cursor, idle_ms, deadline_ms = log.cursor, END_OF_TIME, END_OF_TIME
        if self._idle_ms and cursor.active_ms != NO_TIME:
            idle_ms = cursor.active_ms + self._idle_ms
            if watermark_ms >= idle_ms:
                cursor.breaks += (log.waiting_rows,)
                cursor.active_ms = NO_TIME
        if self._interval_ms and cursor.waiting and cursor.breaks[:1] != (0,):
            deadline_ms = first_arrival_ms(log) + self._interval_ms
        trigger: Trigger
        if watermark_ms >= deadline_ms:
            trigger = "interval"
        elif cursor.breaks:
            trigger = "idle"
        elif has_ended and cursor.waiting:
            trigger = "end"
        elif cursor.waiting >= self._size:
            trigger = "size"
        else:
            return min(idle_ms, deadline_ms)
        most_rows = cursor.breaks[0] if cursor.breaks else END_OF_TIME
        cut, transactions = first_waiting(log, most_rows, self._size, deadline_ms)
        return Batch("size" if transactions >= self._size else trigger, cut, transactions)

    def backlog(self, log: KeyLog, watermark_ms: int) -> int:
        return min(log.cursor.waiting // self._size, log.waiting_rows)

    def advance(self, log: KeyLog, batch: Batch) -> Move:
        cursor, cut = log.cursor, batch.cut
        if cursor.breaks:
            cursor.breaks = tuple(place - cut.rows for place in cursor.breaks[not cut.rows :])
        is_full = log.batches >= self._most_batches
        is_full |= cursor.is_full and self._most_batches != END_OF_TIME
        is_reset = not cut.rows or (
            self._is_landmark and (is_full or self._passes_a_reset(log, batch))
        )
        if is_reset:
            log.drop_all_cuts()
        elif is_full:
            log.drop_oldest_cut()
        if cut.rows:
            log.add_cut(cut, batch.transactions)
        if cut.last_ms == NO_TIME:
            cursor.start_ms = cursor.end_ms = None
        elif len(log.cuts) == CUT_BYTES:
            cursor.start_ms, cursor.end_ms = cut.first_ms, cut.last_ms
        elif is_full or cursor.start_ms is None or cursor.end_ms is None:
            cursor.start_ms, cursor.end_ms = extremes(log)
        else:
            cursor.start_ms = min(cursor.start_ms, cut.first_ms)
            cursor.end_ms = max(cursor.end_ms, cut.last_ms)
        return _CLEARED if is_reset else _SLID

    def next_window_ms(self, log: KeyLog) -> int:
        if self._most_batches != END_OF_TIME:  # it would never get the batches that it lacks
            return NO_TIME
        end_ms = log.cursor.end_ms
        return self._resets.end_of(end_ms) if self._resets and end_ms is not None else END_OF_TIME

    def refit(self, log: KeyLog) -> None:
        cursor = log.cursor
        while log.batches > self._most_batches:
            log.drop_oldest_cut()
        if log.cuts and cursor.start_ms is not None:
            cursor.start_ms, cursor.end_ms = extremes(log)
        if not self._idle_ms:
            cursor.active_ms = NO_TIME
        elif log.marks and log.waiting_rows not in cursor.breaks:  # key_idle may just have been set
            waiting_ms = log.waiting_marks()["time_ms"].max(initial=cursor.active_ms)
            cursor.active_ms = max(int(waiting_ms), extremes(log)[1])

    def batches(self, log: KeyLog) -> int:
        return log.batches

    def ages(self, stack: StackedLogs) -> Int64s:
        ends = np.repeat(np.cumsum(stack.cut_lengths), stack.cut_lengths)
        return np.repeat(ends - 1 - np.arange(len(ends)), stack.cuts["rows"])

    def forgotten_ms(self, times_ms: Int64s, arrivals_ms: Int64s) -> Int64s:
        if self._idle_ms is None:
            return np.full(len(times_ms), END_OF_TIME)
        return np.maximum(times_ms, arrivals_ms) + self._idle_ms

    def _passes_a_reset(self, log: KeyLog, batch: Batch) -> bool:
        if self._resets is None:
            return False
        if batch.cut.last_ms == NO_TIME:
            raise InputError("window.reset_interval needs event times: name the field with --time")
        end_ms = log.cursor.end_ms
        return end_ms is not None and self._resets.between(end_ms, batch.cut.last_ms) > 0
