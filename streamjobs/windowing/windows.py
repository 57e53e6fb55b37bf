"""Every window of one chunk partition, or of one file."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from types import MappingProxyType

import numpy as np

from streamjobs.alerts.detector import Alert
from streamjobs.config import JobConfig
from streamjobs.errors import InputError, LimitError
from streamjobs.events import Events, Int64s, number
from streamjobs.mining.miner import Miner
from streamjobs.state.entries import StateWriter, StoredState
from streamjobs.state.settings import restore_settings
from streamjobs.windowing import journal
from streamjobs.windowing.chunks import Chunk
from streamjobs.windowing.journal import Segment, Stamp
from streamjobs.windowing.key_window import Clock, KeyedSlide, KeyWindow
from streamjobs.windowing.timeline import END_OF_TIME, Timeline

Key = str | None


class Snapshot(Stamp):
    miner: Miner | None = None  # None: the window is empty


class Windows:
    """Turns chunks into slides.

    Each key's slides depend only on the order of the chunks: not on how they are cut into calls,
    and not on a checkpoint and a restore at any point. After an error, start again from the last
    checkpoint.
    """

    def __init__(
        self,
        config: JobConfig,
        stored: Mapping[bytes, bytes] = MappingProxyType({}),
        clock: Clock = time.perf_counter,
    ) -> None:
        self._config, self._clock = config, clock
        self._windows: dict[Key, KeyWindow] = {}
        self._dropped: dict[Key, tuple[bytes, Stamp]] = {}  # only to go on numbering their slides
        self._ready: dict[Key, None] = {}  # may have a closed batch
        self._changed: set[Key] = set()
        self._alarms: list[tuple[int, Key]] = []  # a heap, by the watermark that wakes a key
        self._alarm_ms: dict[Key, int] = {}
        self._snapshots_due: dict[Key, None] = {}
        self._next_snapshots_ms = 0
        self._ended = False
        self._restore(StoredState(stored))

    def __len__(self) -> int:
        return len(self._windows)

    def feed(self, chunks: Sequence[Chunk]) -> None:
        """Queue chunks. Memory stays bounded if `slides()` is exhausted before the next call."""
        self._distribute(*self._timeline.feed(chunks))

    def finish(self) -> None:
        """End the input, which closes every open batch."""
        events = self._timeline.finish()
        self._distribute(events, events.times)
        self._ended = True
        self._ready |= dict.fromkeys(self._windows)

    def slides(self) -> Iterator[KeyedSlide]:
        """Mine the closed batches, one for each step. The caller may stop at any of them."""
        watermark_ms = self._timeline.watermark_ms
        while self._alarms and self._alarms[0][0] <= watermark_ms:
            _, key = heappop(self._alarms)
            if self._alarm_ms.pop(key, None) is not None:
                self._ready[key] = None
        for key in list(self._ready):
            window = self._windows[key]
            while batch := window.next_batch(watermark_ms, self._ended):
                if window.settings is not self._settings:  # it may be the first with closed sets
                    self._snapshots_due[key] = None
                slide = window.slide(batch, self._settings, self._clock)
                self._changed.add(key)
                yield slide
            del self._ready[key]
            self._rest(key, window)

    def snapshots(self, now_ms: int) -> Iterator[Snapshot]:
        """Every key's last slide, at the first call and then once in each snapshot interval."""
        if "closed" not in self._config.mining.emit:
            return
        if now_ms >= self._next_snapshots_ms:
            self._next_snapshots_ms = now_ms + self._config.output.snapshot_interval_ms
            self._snapshots_due |= dict.fromkeys([*self._dropped, *self._windows])
        while self._snapshots_due:
            key, _ = self._snapshots_due.popitem()
            stamp, miner = self.latest(key), self.miner(key)
            if stamp.number and (miner is None or "closed" in miner.criteria.emit):
                yield Snapshot(key, stamp.number, stamp.start_ms, stamp.end_ms, miner)

    def checkpoint(self) -> dict[bytes, bytes | None]:
        """The entries that have changed since the last call. None is a tombstone."""
        self._timeline.checkpoint()
        while self._changed:
            self._windows[self._changed.pop()].checkpoint(self._writer)
        return self._writer.flush()

    def keys(self) -> list[Key]:
        """The keys whose windows hold transactions."""
        return [key for key, window in self._windows.items() if window.miner is not None]

    def miner(self, key: Key) -> Miner | None:
        return self._windows[key].miner if key in self._windows else None

    def firing(self) -> Iterator[tuple[Key, Alert]]:
        for key, window in self._windows.items():
            for incident in window.detector.incidents if window.detector else ():
                yield key, incident.alert

    def latest(self, key: Key) -> Stamp:
        """The key's last slide, which is number 0 if there has been none."""
        if key in self._windows:
            return self._windows[key].stamp
        return self._dropped[key][1] if key in self._dropped else Stamp(key)

    def _distribute(self, events: Events, arrivals_ms: Int64s) -> None:
        """Sort by key once, so that each key's share is one slice of each column."""
        if not events:
            return
        rows, times_ms = events.rows, np.ascontiguousarray(events.times, np.int64)
        keys: Sequence[Key] = [None]
        bounds = [0, len(events)]
        if events.keys:
            keys, indices = number(events.keys)
            by_key = np.argsort(indices, kind="stable")
            rows, times_ms, arrivals_ms = rows.take(by_key), times_ms[by_key], arrivals_ms[by_key]
            bounds = [0, *np.bincount(indices).cumsum().tolist()]
        offsets = rows.offsets[bounds].tolist()
        data, lengths, times = rows.data.data, np.diff(rows.offsets).data, times_ms.data
        watch_for_idle = self._config.state.key_idle_ms
        for index, key in enumerate(keys):
            window = self._windows.get(key) or self._open(key)
            part = slice(bounds[index], bounds[index + 1])
            if watch_for_idle:
                window.batcher.note_activity(times_ms[part], arrivals_ms[part])
            window.add(data[offsets[index] : offsets[index + 1]], lengths[part], times[part])
        self._changed.update(keys)
        self._ready |= dict.fromkeys(keys)

    def _open(self, key: Key) -> KeyWindow:
        if len(self._windows) >= (limit := self._config.state.max_keys):
            raise LimitError(
                f"the key {key!r} is one more than state.max_keys = {limit:,}: "
                "check input.key, raise the limit, or set state.key_idle"
            )
        self._windows[key] = KeyWindow(self._config, self._settings, self.latest(key))
        if key in self._dropped:
            self._writer.delete(self._dropped.pop(key)[0])
        return self._windows[key]

    def _rest(self, key: Key, window: KeyWindow) -> None:
        """Set an alarm for a key that has no closed batch left, or drop it if it holds nothing."""
        due_ms = window.batcher.due_ms
        if window.miner is None and not window.batcher:
            window.journal.erase(self._writer)
            self._dropped[key] = self._writer.append(b"idle/", window.stamp), window.stamp
            del self._windows[key]
            self._changed.discard(key)
            self._alarm_ms.pop(key, None)
        elif due_ms is not None and due_ms < self._alarm_ms.get(key, END_OF_TIME):
            self._alarm_ms[key] = due_ms
            heappush(self._alarms, (due_ms, key))

    def _restore(self, stored: StoredState) -> None:
        self._writer = StateWriter(stored)
        journals = defaultdict(list)
        for entry, segment in stored.series(journal.PREFIX, Segment):
            journals[segment.cursor.stamp.key].append((entry, segment))
        cursors = {key: segments[-1][1].cursor for key, segments in journals.items()}
        in_use = {cursor.settings for cursor in cursors.values()}
        self._settings, known = restore_settings(self._config, stored, self._writer, in_use)
        if not in_use <= known.keys():
            raise InputError("the stored state is incomplete: a window's settings are missing")
        self._timeline = Timeline(self._config, stored, self._writer)
        for key, cursor in cursors.items():
            self._windows[key] = KeyWindow(self._config, known[cursor.settings], cursor.stamp)
            self._windows[key].restore(journals.pop(key))
        self._ready = dict.fromkeys(self._windows)
        for entry, stamp in stored.series(b"idle/", Stamp):
            self._dropped[stamp.key] = entry, stamp
