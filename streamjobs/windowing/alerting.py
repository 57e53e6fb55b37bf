"""Gives each step of a key to its alerts, and keeps their memory beside the key's log."""

from collections.abc import Callable

import numpy as np

from streamjobs.alerts.alert import AlertChange
from streamjobs.alerts.detector import Detector, Step
from streamjobs.alerts.memory import BATCH_LIMITS, DAY_MS, DAYS, Memory
from streamjobs.alerts.rules import AlertRules
from streamjobs.alerts.table import EMPTY, CountedTable
from streamjobs.config import JobConfig
from streamjobs.events import END_OF_TIME, Events, Int64s, Key
from streamjobs.mining.miner import Miner
from streamjobs.mining.results import WindowSize
from streamjobs.state.key_log import CUT, KeyLog
from streamjobs.state.key_store import KeyStore
from streamjobs.windowing.batching import Batching
from streamjobs.windowing.intervals import batch_intervals

WORTH_REMEMBERING = 10  # transactions in a key's window
FORGOTTEN_AFTER_MS = DAYS * DAY_MS // 3


class Alerting:
    def __init__(self, config: JobConfig, batching: Batching, logs: KeyStore) -> None:
        self._rules, self._batching, self._logs = AlertRules(config), batching, logs
        self._job, self._intervals = config.name, batch_intervals(config)
        self._are_totals = not config.input.count  # any counts are then of merged events
        self._needs_memory = config.alerts.needs_memory

    def step(
        self, key: Key, log: KeyLog, window: WindowSize, miner: Callable[[], Miner], events: Events
    ) -> list[AlertChange]:
        """The window has just taken in these events, which are one batch."""
        cursor = log.cursor
        memory = self._remember(key, log, window, events)
        if not (memory or cursor.open_alerts or self._rules.config.watch):
            cursor.look_ms = END_OF_TIME
            return []
        slide = cursor.slide + 1
        step = Step(
            window, miner, slide, cursor.end_ms, f"{self._job if key is None else key}-{slide}"
        )
        detector = Detector(self._rules, step, memory, cursor.open_alerts)
        alerts = detector.run()
        cursor.open_alerts, cursor.look_ms = tuple(detector.open_alerts), END_OF_TIME
        if self._intervals and cursor.end_ms is not None:
            if cursor.open_alerts:
                cursor.look_ms = self._intervals.end_of(cursor.end_ms)
            elif detector.next_look is not None:
                cursor.look_ms = self._intervals.start(detector.next_look + 1)
        return alerts

    def _remember(self, key: Key, log: KeyLog, window: WindowSize, events: Events) -> Memory | None:
        cursor, intervals = log.cursor, self._intervals
        if not (self._needs_memory or cursor.open_alerts):
            self._logs.forget_memory(key)
            return None
        memory = self._logs.edit_memory(key)
        newest = intervals.number((cursor.end_ms or 0) - 1) if intervals else 0
        if memory and intervals and not cursor.open_alerts:
            silent_ms = (newest - memory.status.heard - 1) * intervals.length_ms
            if silent_ms > FORGOTTEN_AFTER_MS:
                self._logs.forget_memory(key)
                memory = None
        if memory is None:
            is_busy = key is None or window.transactions >= WORTH_REMEMBERING
            return self._recall_window(key, log, newest) if is_busy or cursor.open_alerts else None
        if intervals:
            events = events.where(events.times >= (cursor.start_ms or 0))
            self._add(memory, newest, events, intervals.number(events.times))
        elif events:
            newest = memory.status.newest + 1
            self._add(memory, newest, events, np.full(len(events), newest))
        return memory

    def _recall_window(self, key: Key, log: KeyLog, newest: int) -> Memory:
        """A new memory starts with what the window holds."""
        events, batches = log.mined_events(), max(self._batching.batches(log), 1)
        if self._intervals:
            when = self._intervals.number(events.times)
            batches = min(batches, DAYS * DAY_MS // self._intervals.length_ms + 1)
        else:
            newest = batches - 1
            when = np.repeat(np.arange(log.batches), np.frombuffer(log.cuts, CUT)["rows"])
        memory, order = self._logs.new_memory(key), np.argsort(when, kind="stable")
        memory.begin(born := newest + 1 - batches)
        events, when = events.take(order), when[order]
        for batch in np.unique(np.append(when[when >= born], newest)).tolist():
            rows = slice(*np.searchsorted(when, [batch, batch + 1]))
            self._add(memory, batch, events[rows], when[rows])
        return memory

    def _add(self, memory: Memory, batch: int, events: Events, when: Int64s) -> None:
        columns = events.rows, events.repeats, np.minimum(when, batch)
        table = CountedTable.of(*columns, BATCH_LIMITS, self._are_totals) if events else EMPTY
        memory.add(batch, table, self._rules.calendar, self._rules.kept_batches)
