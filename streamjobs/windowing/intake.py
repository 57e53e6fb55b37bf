"""Events join the logs of their keys, as far as there is room for them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import heapify, heappop, heappush
from itertools import pairwise

import numpy as np

from streamjobs.config import JobConfig
from streamjobs.events import END_OF_TIME, NO_TIME, Events, Int64s, Key, Mask, number
from streamjobs.mining.options import MAX_INT64
from streamjobs.state.key_log import MARK, MARK_BYTES, KeyLog, marks_of, new_log
from streamjobs.state.key_store import KeyStore
from streamjobs.windowing.agenda import Agenda
from streamjobs.windowing.batching import Batching
from streamjobs.windowing.intervals import Intervals
from streamjobs.windowing.merging import FEWEST_ROWS, merged, merging_intervals
from streamjobs.windowing.slides import Refused


class Intake:
    def __init__(
        self, config: JobConfig, logs: KeyStore, agenda: Agenda, batching: Batching, settings: int
    ) -> None:
        self._logs, self._agenda, self._batching = logs, agenda, batching
        self._settings, self._has_keys = settings, config.input.key is not None
        self._max_keys = config.state.keys_a_partition
        self._merging = merging_intervals(config)
        self._watches_for_idle = config.state.key_idle_ms is not None
        self._max_transactions = (MAX_INT64 - 1) // config.window.schedule.heaviest

    def add(self, events: Events) -> Iterator[Refused]:
        """The agenda must be up to date with the watermark."""
        keys, bounds, order = _grouped(events)
        room = self._max_keys - len(self._logs) + len(self._agenda.emptied)
        room += None in self._logs and None not in self._agenda.emptied  # which is not a key
        if events.keys and len(keys) > room and (room < 0 or not all(map(self._is_held, keys))):
            admitted = self._admit(events, keys, room)
            if not admitted.all():
                yield Refused("too_many_keys", events.where(~admitted))
                if not (events := events.where(admitted)):
                    return
                keys, bounds, order = _grouped(events)
        by_key = replace(events, keys=None).take(order) if len(keys) > 1 else events
        if unfitting := self._append(keys, bounds, by_key):
            is_overall = self._has_keys and not events.keys
            yield Refused(
                "overall_full" if is_overall else "window_full", events.take(order[unfitting])
            )

    def _append(self, keys: Sequence[Key], bounds: list[int], events: Events) -> list[int]:
        """Each key's share is one slice of the events. Returns the places of those left out."""
        marks = marks_of(events)
        rows, packed_marks = events.rows.data.data, marks.view(np.uint8).data
        byte_bounds = events.rows.offsets[bounds].tolist()
        totals = np.add.reduceat(marks["count"], bounds[:-1]).tolist()
        logs, due, unfitting = self._logs, self._agenda.due, []
        shares = zip(keys, pairwise(bounds), pairwise(byte_bounds), totals, strict=True)
        for key, (start, stop), (first_byte, last_byte), transactions in shares:
            log = logs.edit(key) or self._open(key)
            cursor = log.cursor
            if cursor.emptied_ms is not None:
                del self._agenda.emptied[key]
                cursor.settings = self._settings if cursor.is_asleep else cursor.settings
                cursor.emptied_ms = None
            room = self._max_transactions - cursor.sizes.transactions
            if cursor.is_full or transactions + cursor.waiting > room:
                unfitting += self._append_what_fits(log, events, range(start, stop), room)
                due.setdefault(key, 0)
            else:
                if self._watches_for_idle:
                    self._batching.note_arrivals(log, marks[start:stop])
                log.rows += rows[first_byte:last_byte]
                log.marks += packed_marks[start * MARK_BYTES : stop * MARK_BYTES]
                cursor.waiting += transactions
                if self._merging and len(log.marks) >= FEWEST_ROWS * MARK_BYTES:
                    self._merge_waiting(key, log, stop - start, self._merging)
                if not self._batching.stays_open(cursor, transactions):
                    due.setdefault(key, 0)
            cursor.is_due = key in due
        return unfitting

    def _append_what_fits(self, log: KeyLog, events: Events, share: range, room: int) -> list[int]:
        fitting, unfitting = list[int](), list[int]()
        own = events[share.start : share.stop]
        least_ms = self._batching.next_window_ms(log) if log.cursor.is_full else NO_TIME
        for place, count, time_ms in zip(
            share, own.repeats.tolist(), own.times.tolist(), strict=True
        ):
            fits = time_ms >= least_ms and log.cursor.waiting + count <= room
            log.cursor.waiting += count * fits
            (fitting if fits else unfitting).append(place)
        if fitting:
            marks = marks_of(events := events.take(np.array(fitting)))
            if self._watches_for_idle:
                self._batching.note_arrivals(log, marks)
            log.rows += bytes(events.rows)
            log.marks += marks.tobytes()
        return unfitting

    def _merge_waiting(self, key: Key, log: KeyLog, added_rows: int, intervals: Intervals) -> None:
        """Each time that they pass a power of two, so that a row is looked at about twice."""
        rows = log.waiting_rows
        if rows >= FEWEST_ROWS and rows.bit_length() > (rows - added_rows).bit_length():
            events = merged(log.all_waiting(), intervals)
            if len(events) < rows:
                self._logs.replace_waiting(key, log, events)

    def _open(self, key: Key) -> KeyLog:
        self._logs.add(key, log := new_log(self._settings))
        return log

    def _is_held(self, key: Key) -> bool:
        return key is not None and key in self._logs and key not in self._agenda.emptied

    def _admit(self, events: Events, keys: Sequence[Key], room: int) -> Mask:
        """Plays the events through, so that a key which would be gone by then takes no room."""
        gone_ms = self._fading(keys)
        heap = [(time_ms, key) for key, time_ms in gone_ms.items()]
        heapify(heap)
        admitted = np.ones(len(events), np.bool_)
        lasting_ms = self._batching.forgotten_ms(events.times, events.arrivals)
        columns = events.keys or (), events.arrivals.tolist(), lasting_ms.tolist()
        for place, (key, arrival_ms, until_ms) in enumerate(zip(*columns, strict=True)):
            while heap and heap[0][0] <= arrival_ms:
                time_ms, old = heappop(heap)
                if gone_ms.get(old) == time_ms:
                    del gone_ms[old]
                    room += 1
            if key not in gone_ms:
                if room <= 0:
                    admitted[place] = False
                    continue
                room -= 1
            if until_ms > gone_ms.get(key, NO_TIME - 1):
                gone_ms[key] = until_ms
                heappush(heap, (until_ms, key))
        return admitted

    def _fading(self, keys: Sequence[Key]) -> dict[Key, int]:
        """When each held key that has events, or may be about to go, would go if it got none."""
        gone_ms = dict.fromkeys(filter(self._is_held, keys), END_OF_TIME)
        for key in filter(self._is_held, self._agenda.due):
            log = self._logs.read(key)
            assert log
            marks = np.frombuffer(bytes(log.marks), MARK)
            times_ms = self._batching.forgotten_ms(marks["time_ms"], marks["arrival_ms"])
            gone_ms[key] = int(times_ms.max(initial=NO_TIME))
        return gone_ms


def _grouped(events: Events) -> tuple[Sequence[Key], list[int], Int64s]:
    """The keys; the bounds of each one's events once they are sorted by key; and that order."""
    if not events.keys:
        return [None], [0, len(events)], np.arange(len(events))
    keys, indices = number(events.keys)
    return keys, [0, *np.bincount(indices).cumsum().tolist()], np.argsort(indices, kind="stable")
