"""One key's state, as a log of segments that grows at the back and is deleted from the front.

    rows     ..expired..|..in the window..|..waiting..|
    segments [ deleted ][    kept    ][    kept    ][new]

A checkpoint appends the rows that have arrived and the sizes of the batches that have closed, so
its cost does not depend on the window's length. The newest `Cursor` locates the rest from the end.
"""

from collections import deque
from collections.abc import Sequence

import msgspec
import numpy as np

from streamjobs.alerts.detector import Incident
from streamjobs.errors import InputError
from streamjobs.events import Events
from streamjobs.mining.store.rows import Rows
from streamjobs.state.entries import StateWriter

PREFIX = b"key/"
MIN_SEGMENT_BYTES = 1024  # a smaller one is rewritten, or a trickle would cost an entry a row


class Stamp(msgspec.Struct, array_like=True):
    """Which slide of which key, and the time that its window covers."""

    key: str | None
    number: int = 0
    start_ms: int | None = None
    end_ms: int | None = None


class Cursor(msgspec.Struct, array_like=True):
    stamp: Stamp
    settings: bytes  # the entry that holds the settings of that slide
    batches: int  # in the window
    transactions: int  # likewise
    waiting: int
    breaks: list[int]
    active_ms: int
    incidents: list[Incident]


class Segment(msgspec.Struct, array_like=True):
    cursor: Cursor
    rows: bytearray
    times_ms: bytearray
    batch_sizes: list[int]


class Journal:
    def __init__(self) -> None:
        self._rows, self._times_ms = bytearray(), bytearray()  # of the open segment
        self._batch_sizes: list[int] = []
        self._open_entry: bytes | None = None
        self._row_count = self._batch_count = 0  # in all sealed segments, deleted or not
        self._sealed: deque[tuple[bytes, int, int]] = deque()  # with those counts at their ends

    def add_rows(self, data: memoryview, times_ms: memoryview) -> None:
        self._rows += data
        self._times_ms += times_ms

    def add_batches(self, *sizes: int) -> None:
        self._batch_sizes += sizes

    def checkpoint(self, cursor: Cursor, writer: StateWriter) -> None:
        segment = Segment(cursor, self._rows, self._times_ms, self._batch_sizes)
        self._open_entry = self._open_entry or writer.new_name(PREFIX)
        writer.put(self._open_entry, segment)

        rows = self._row_count + len(self._times_ms) // 8
        expired_rows = rows - cursor.waiting - cursor.transactions
        expired_batches = self._batch_count + len(self._batch_sizes) - cursor.batches
        sealed = self._sealed
        while sealed and sealed[0][1] <= expired_rows and sealed[0][2] <= expired_batches:
            writer.delete(sealed.popleft()[0])

        if len(self._rows) + len(self._times_ms) + len(self._batch_sizes) >= MIN_SEGMENT_BYTES:
            self._seal(self._open_entry, segment)
            self._rows, self._times_ms, self._batch_sizes = bytearray(), bytearray(), []
            self._open_entry = None

    def erase(self, writer: StateWriter) -> None:
        for entry, _, _ in self._sealed:
            writer.delete(entry)
        if self._open_entry:
            writer.delete(self._open_entry)

    def restore(self, stored: Sequence[tuple[bytes, Segment]]) -> tuple[Events, list[int]]:
        """The transactions in the window and waiting, and the sizes of the window's batches."""
        for entry, segment in stored:
            self._seal(entry, segment)
        segments = [segment for _, segment in stored]
        events = Events(
            Rows.from_bytes(b"".join(segment.rows for segment in segments)),
            np.frombuffer(b"".join(segment.times_ms for segment in segments), np.int64),
        )
        sizes = [size for segment in segments for size in segment.batch_sizes]
        cursor = segments[-1].cursor
        expired_rows = len(events) - cursor.waiting - cursor.transactions
        if expired_rows < 0 or len(sizes) < cursor.batches:
            raise InputError(f"the stored state of the key {cursor.stamp.key!r} is incomplete")
        return events[expired_rows:], sizes[len(sizes) - cursor.batches :]

    def _seal(self, entry: bytes, segment: Segment) -> None:
        self._row_count += len(segment.times_ms) // 8
        self._batch_count += len(segment.batch_sizes)
        self._sealed.append((entry, self._row_count, self._batch_count))
