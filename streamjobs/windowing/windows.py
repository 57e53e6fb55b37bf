"""Every window of one chunk partition, or of one file."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from types import MappingProxyType

import numpy as np

from streamjobs.alerts.alert import AlertChange, Course
from streamjobs.config import JobConfig
from streamjobs.events import END_OF_TIME, Events, Key
from streamjobs.mining.miner import Miner
from streamjobs.mining.refill import MAX_EMPTY_RUN
from streamjobs.mining.results import Result
from streamjobs.state.entries import StateWriter, StoredState
from streamjobs.state.key_log import KeyLog, Sizes
from streamjobs.state.key_store import KEY_PREFIXES, KeyStore
from streamjobs.state.migrations import migrate
from streamjobs.state.settings import FixedSettings, keep_fixed_settings, restore_settings
from streamjobs.windowing.agenda import Agenda
from streamjobs.windowing.batching import Batch, Batching
from streamjobs.windowing.by_interval import ByInterval
from streamjobs.windowing.by_size import BySize
from streamjobs.windowing.census import Census
from streamjobs.windowing.chunks import Chunk
from streamjobs.windowing.crowd import KEYS_A_STEP
from streamjobs.windowing.intake import Intake
from streamjobs.windowing.intervals import batch_intervals
from streamjobs.windowing.overall import Overall
from streamjobs.windowing.slides import KeyedSlide, KeyedSnapshot, Refused, Stamp
from streamjobs.windowing.sliding import Sliding, Turn
from streamjobs.windowing.snapshots import SnapshotRounds
from streamjobs.windowing.timeline import Timeline

SMALLEST_CROWD = 8  # fewer keys are quicker alone


class Windows:
    """Turns chunks into slides.

    Each key's slides depend only on the order of the chunks: not on how they are cut into calls,
    and not on a checkpoint and a restore between any two steps. After an error, start again from
    the last checkpoint. Restoring mines nothing.
    """

    def __init__(
        self,
        config: JobConfig,
        entries: Mapping[bytes, bytes] = MappingProxyType({}),
        max_order_bytes: int = END_OF_TIME,
    ) -> None:
        self._config, self._max_order_bytes = config, max_order_bytes
        self._migration = migrate(entries)
        if self._migration:
            entries = {n: value for n, value in {**entries, **self._migration}.items() if value}
        shared = StoredState({n: v for n, v in entries.items() if not n.startswith(KEY_PREFIXES)})
        self._writer = StateWriter(shared.next_serial())
        keep_fixed_settings(config, shared, self._writer)
        self._fingerprint = FixedSettings.of(config).fingerprint

        self._logs, self._agenda, self.census = KeyStore(), Agenda(), Census()
        by_settings = self._restore_keys(entries)
        self._serial, self._settings = restore_settings(config, shared, self._writer, by_settings)
        for serial in by_settings.keys() - {self._serial}:
            self._agenda.due |= dict.fromkeys(by_settings[serial], 0)

        self._intervals = intervals = batch_intervals(config)
        self._batching: Batching = ByInterval(config, intervals) if intervals else BySize(config)
        self._timeline = Timeline(config, shared, self._writer)
        self._overall = Overall(config, shared, self._writer)
        self._intake = Intake(config, self._logs, self._agenda, self._batching, self._serial)
        self._refused: list[Refused] = []
        self._sliding = Sliding(
            config, self._batching, self._settings[self._serial], self._logs, self._refused
        )
        self._has_ended = False
        self._now_ms = 0
        self._snapshots = SnapshotRounds(config, shared, self._writer, self._logs, self._sliding)

    def __len__(self) -> int:
        """The keys that hold transactions, in their windows or waiting."""
        return len(self._logs) - len(self._agenda.emptied)

    def known_keys(self) -> Iterator[Key]:
        """All that have not been forgotten, the empty ones too."""
        return iter(self._logs)

    @property
    def backlog(self) -> int:
        """About how many slides wait to be mined."""
        return sum([max(batches, 1) for batches in self._agenda.due.values()])

    def tick(self, now_ms: int) -> None:
        """Tell the wall clock, which forgets long-empty keys and brings snapshots round."""
        self._now_ms = now_ms
        for key in self._agenda.pop_emptied(now_ms - self._config.output.retention_ms):
            if key in self.census.open_alerts:
                self._agenda.emptied[key] = now_ms
            else:
                self._logs.remove(key, self._writer)

    def feed(self, chunks: Sequence[Chunk]) -> None:
        """Queue chunks. Memory stays bounded if the steps are exhausted before the next call."""
        own = []
        for chunk in chunks:
            if chunk.fingerprint in (None, self._fingerprint):
                own.append(chunk)
                self._overall.note(chunk)
            elif chunk.events:
                self._refused.append(Refused("other_settings", chunk.events))
        self._take_in(self._timeline.feed(own))

    def finish(self) -> None:
        """End the input, which closes every open batch."""
        self._take_in(self._timeline.finish())
        self._has_ended = True
        self._agenda.due |= dict.fromkeys(self._logs, 0)

    def steps(self) -> Iterator[list[KeyedSlide]]:
        """Mine the closed batches, the keys taking turns. The caller may stop after any step."""
        due = self._agenda.due
        self._agenda.wake(self._timeline.watermark_ms)
        while due:
            keys, is_crowded = list(due), len(due) >= SMALLEST_CROWD
            for start in range(0, len(keys), KEYS_A_STEP):
                yield from self._take_turns(keys[start : start + KEYS_A_STEP], is_crowded)

    def slides(self) -> Iterator[KeyedSlide]:
        return chain.from_iterable(self.steps())

    def snapshots(self) -> Iterator[list[KeyedSnapshot]]:
        """Once in each snapshot interval, the closed sets of every key that has a window."""
        if "closed" in self._config.mining.emit:
            yield from self._snapshots.steps(self._now_ms)

    def checkpoint(self) -> dict[bytes, bytes | None]:
        """The entries that have changed since the last call. None is a tombstone."""
        self._timeline.checkpoint()
        self._logs.checkpoint(self._writer)
        changes = self._writer.flush()
        if self._migration:
            changes, self._migration = self._migration | changes, {}
        return changes

    def take_refused(self) -> list[Refused]:
        """The events that have been set aside since the last call."""
        refused, self._refused[:] = self._refused.copy(), []
        return refused

    def window(self, key: Key) -> tuple[Miner, int] | None:
        """A miner of the key's window with the job's settings, and the number of its last slide.

        It has the empty intervals since that slide, which were not published.
        """
        log = self._logs.read(key)
        if log is None or not log.cuts:
            return None
        miner, cursor = self._sliding.miner(key, log), log.cursor
        if self._intervals and cursor.end_ms and not cursor.is_due:
            reached_ms = min(self._timeline.watermark_ms, cursor.alarm_ms - 1)
            skipped = self._intervals.between(cursor.end_ms, reached_ms)
            miner.add_empty(min(max(skipped, 0), MAX_EMPTY_RUN))
        return miner, cursor.slide

    def standing(self, key: Key) -> tuple[Stamp, Result] | None:
        """The result of a key's last slide, once the steps have been exhausted."""
        log = self._logs.read(key)
        return self._sliding.standing(key, log) if log and log.cursor.slide else None

    def firing(self) -> Iterator[tuple[Key, AlertChange]]:
        for key, open_alerts in self.census.open_alerts.items():
            for opened in open_alerts:
                yield key, opened.alert

    def courses(self, key: Key) -> list[Course]:
        """How each of the key's firing alerts stands."""
        return [opened.course for opened in self.census.open_alerts.get(key, ())]

    def _restore_keys(self, entries: Mapping[bytes, bytes]) -> dict[int, list[Key]]:
        """Returns the keys that hold anything, by the settings that they were mined with."""
        by_settings: dict[int, list[Key]] = {}
        for key, cursor in self._logs.restore(entries):
            self._agenda.restore(key, cursor)
            if not cursor.is_asleep:
                self.census.add(key, cursor)
                by_settings.setdefault(cursor.settings, []).append(key)
        self._agenda.finish_restoring()
        return by_settings

    def _take_in(self, events: Events) -> None:
        if self._config.input.transaction and events.rows.encoded_bytes > self._max_order_bytes:
            fits = np.diff(events.rows.offsets) <= self._max_order_bytes
            if not fits.all():
                self._refused.append(Refused("too_large", self._overall.own(events.where(~fits))))
                events = events.where(fits)
        if events:
            self._agenda.wake(self._timeline.watermark_ms)
            for share in self._overall.shares(events):
                self._refused += self._intake.add(share)

    def _take_turns(self, keys: list[Key], is_crowded: bool) -> Iterator[list[KeyedSlide]]:
        """One step for each key that has one, the small ones first and together.

        A key stays due until it has had its turn.
        """
        sliding, next_batch = self._sliding, self._batching.next_batch
        watermark_ms, crowd, alone = self._timeline.watermark_ms, list[Turn](), list[Turn]()
        for key in keys:
            if (log := self._logs.edit(key)) is None or log.cursor.is_asleep:
                del self._agenda.due[key]
            elif log.cursor.settings != self._serial:
                yield self._resettle(key, log)
            elif isinstance(batch := next_batch(key, log, watermark_ms, self._has_ended), int):
                self._rest(key, log, batch)
            else:
                is_small = is_crowded and sliding.suits_a_crowd(key, log, batch.cut)
                (crowd if is_small else alone).append((key, log, batch))
        if crowd:
            sizes = [log.cursor.sizes for _, log, _ in crowd]
            slides, left = sliding.slide_crowd(crowd)
            alone, left_keys = alone + left, {key for key, _, _ in left}
            for (key, log, _), before in zip(crowd, sizes, strict=True):
                if key not in left_keys:
                    self._end_turn(key, log, before)
            if slides or not left:  # else the caller might stop here every time
                yield slides
        for turn in alone:
            yield from self._slide_alone(*turn)

    def _slide_alone(self, key: Key, log: KeyLog, first: Batch) -> Iterator[list[KeyedSlide]]:
        """Goes on for as long as no other key waits."""
        batch: Batch | None = first
        while batch:
            before = log.cursor.sizes
            keyed = self._sliding.slide(key, log, batch)
            batch = self._end_turn(key, log, before)
            yield [keyed] if keyed else []
            if len(self._agenda.due) > 1:
                return

    def _resettle(self, key: Key, log: KeyLog) -> list[KeyedSlide]:
        before = log.cursor.sizes
        keyed = self._sliding.resettle(key, log, self._settings[log.cursor.settings])
        log.cursor.settings = self._serial
        self._end_turn(key, log, before)
        return [keyed] if keyed else []

    def _end_turn(self, key: Key, log: KeyLog, before: Sizes) -> Batch | None:
        """Returns the key's next batch, if that has closed."""
        self.census.add(key, log.cursor, before)
        batch = self._batching.next_batch(key, log, self._timeline.watermark_ms, self._has_ended)
        if isinstance(batch, int):
            self._rest(key, log, batch)
            return None
        del self._agenda.due[key]  # so that it goes to the back
        self._agenda.due[key] = self._batching.backlog(log, self._timeline.watermark_ms)
        log.cursor.is_due = True
        return batch

    def _rest(self, key: Key, log: KeyLog, until_ms: int) -> None:
        self._agenda.rest(key, log.cursor, until_ms, self._timeline.watermark_ms)
        if log.marks:
            return
        if log.cursor.slide:
            self._agenda.emptied.pop(key, None)  # its alerts may have taken a look since
            log.cursor.emptied_ms = self._agenda.emptied[key] = self._now_ms
        else:
            self._logs.remove(key, self._writer)
