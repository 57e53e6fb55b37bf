"""Batches that are the intervals of event time.

A row is mined when the interval of its arrival closes, and belongs to the interval of its own time.

                 start                       end
                   │   10    │   20    │   30 │
    own time       ●     ◌◀────────────────┐  │     a straggler takes the weight of interval 10,
    arrival        ●                       ◌  │     from the slide that closes interval 30 on
"""

import numpy as np

from streamjobs.config import JobConfig
from streamjobs.events import END_OF_TIME, Int64s, Key
from streamjobs.state.key_log import Cursor, KeyLog, Marks
from streamjobs.windowing.batching import (
    Batch,
    Move,
    StackedLogs,
    extremes,
    first_arrival_ms,
    first_waiting,
)
from streamjobs.windowing.intervals import Horizon, Intervals, reset_intervals


class ByInterval:
    """A cut is the rows that arrived in one interval. It goes once all of them have expired."""

    def __init__(self, config: JobConfig, intervals: Intervals) -> None:
        self._config, self._window = config, config.window
        self._intervals, self._resets = intervals, reset_intervals(config)
        self._horizon = Horizon(config, intervals)
        self._has_alerts = "alerts" in config.mining.emit

    def note_arrivals(self, log: KeyLog, marks: Marks) -> None:
        """Intervals age out by themselves, so no key falls idle."""

    def stays_open(self, cursor: Cursor, added: int) -> bool:
        return cursor.waiting > added

    def next_batch(self, key: Key, log: KeyLog, watermark_ms: int, has_ended: bool) -> Batch | int:
        cursor, end_of = log.cursor, self._intervals.end_of
        end_ms = end_of(first_arrival_ms(log)) if cursor.waiting else END_OF_TIME
        if cursor.end_ms is not None:
            end_ms = max(min(end_ms, cursor.look_ms), next_ms := end_of(cursor.end_ms))
            if log.cuts and end_ms > next_ms:
                end_ms = min(end_ms, max(self._next_change_ms(key, log), next_ms))
        if watermark_ms < end_ms:
            return end_ms
        return Batch("interval", *first_waiting(log, before_ms=end_ms), end_ms)

    def backlog(self, log: KeyLog, watermark_ms: int) -> int:
        return min(self._intervals.between(log.cursor.end_ms or 0, watermark_ms), log.waiting_rows)

    def advance(self, log: KeyLog, batch: Batch) -> Move:
        cursor, cut, end_ms, intervals = log.cursor, batch.cut, batch.end_ms, self._intervals
        was_start_ms, was_end_ms = cursor.start_ms, cursor.end_ms or 0
        floor_ms = cursor.floor_ms = self._floor_ms(log, end_ms)
        late, oldest_ms = None, min(cut.first_ms, end_ms - 1)
        if oldest_ms < floor_ms:
            events = log.waiting_events(cut)
            is_late = events.times < floor_ms
            late = events.where(is_late)
            oldest_ms = int(events.times[~is_late].min(initial=end_ms - 1))
        # A sliding window that was aged out by empty intervals still has them as its batches.
        if was_start_ms is not None and (log.cuts or (cursor.slide and not self._window.landmark)):
            oldest_ms = min(oldest_ms, was_start_ms)
        cursor.start_ms = start_ms = max(floor_ms, intervals.start_of(oldest_ms))
        cursor.end_ms = end_ms

        was_empty = not log.cuts
        if cut.rows:
            log.add_cut(cut, batch.transactions)
        self._drop_expired(log)
        counted = cut.last_ms >= start_ms
        was_cleared = was_empty or start_ms >= was_end_ms
        cursor.is_full &= not was_cleared
        return Move(was_cleared, intervals.between(was_end_ms, end_ms), counted, late)

    def next_window_ms(self, log: KeyLog) -> int:
        cursor, every, intervals = log.cursor, self._window.reset_every, self._intervals
        reset_ms = intervals.start_of(cursor.start_ms or 0, every) if every else END_OF_TIME
        if self._resets:  # the interval that spans a reset is the new window's first
            due_ms = self._resets.end_of((cursor.end_ms or 0) - 1)
            reset_ms = min(reset_ms, intervals.start_of(due_ms))
        return reset_ms

    def refit(self, log: KeyLog) -> None:
        cursor, excess = log.cursor, self.batches(log) - self._window.most_batches
        if excess > 0 and cursor.start_ms is not None and not self._window.is_endless:
            cursor.floor_ms = cursor.start_ms = self._intervals.start_of(cursor.start_ms, excess)
            self._drop_expired(log)

    def batches(self, log: KeyLog) -> int:
        return self._intervals.between(log.cursor.start_ms or 0, log.cursor.end_ms or 0)

    def ages(self, stack: StackedLogs) -> Int64s:
        ends_ms: Int64s = np.repeat(stack.ends_ms, stack.lengths)
        return self._intervals.between(stack.times_ms, ends_ms - 1)

    def forgotten_ms(self, times_ms: Int64s, arrivals_ms: Int64s) -> Int64s:
        window, intervals = self._window, self._intervals
        if self._resets:
            return intervals.end_of(self._resets.end_of(intervals.end_of(times_ms) - 1))
        if window.is_endless:
            return np.full(len(times_ms), END_OF_TIME)
        return intervals.start_of(times_ms, 1 + window.most_batches)

    def _floor_ms(self, log: KeyLog, end_ms: int) -> int:
        cursor, every = log.cursor, self._window.reset_every
        floor_ms = max(cursor.floor_ms, self._horizon.at(end_ms))
        if not (self._window.landmark and log.cuts) or cursor.start_ms is None:
            return floor_ms
        # A landmark window goes whole or not at all.
        newest_ms = self._intervals.start_of(end_ms - 1)
        is_full = every and self._intervals.between(cursor.start_ms, end_ms) > every
        if floor_ms == newest_ms or is_full:
            return newest_ms
        return cursor.start_ms if every else min(floor_ms, cursor.start_ms)

    def _drop_expired(self, log: KeyLog) -> None:
        while log.cuts and log.oldest_cut().last_ms < (log.cursor.start_ms or 0):
            log.drop_oldest_cut()

    def _next_change_ms(self, key: Key, log: KeyLog) -> int:
        """The end of the first interval that could change a result or an alert by being empty."""
        config, window, intervals = self._config, self._window, self._intervals
        end_ms = log.cursor.end_ms or 0
        if config.publishes_every_interval(key):
            return end_ms
        first_ms, last_ms = extremes(log)
        newest_age = intervals.between(last_ms, end_ms - 1)
        if not window.schedule.uniform and newest_age < len(window.schedule.weights):
            return end_ms
        if self._has_alerts and (
            newest_age < config.alerts.recent_batches or self.batches(log) < config.warm_up
        ):
            return end_ms
        if not window.landmark:
            return intervals.start_of(first_ms, 1 + window.most_batches)
        reset_ms = self.next_window_ms(log)
        return reset_ms if reset_ms == END_OF_TIME else intervals.end_of(reset_ms)
