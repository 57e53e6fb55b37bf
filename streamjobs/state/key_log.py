"""All that one key holds: three byte strings that grow at the back and are trimmed at the front.

    rows    [ mined: in the window ][ waiting ]    MessagePack arrays, in the order of arrival
    marks   [ mined                ][ waiting ]    a MARK for each row
    cuts    [ one ][ one ][  one   ]               a CUT for each batch of mined rows

A miner can be built from these at any time, so none has to be kept. Only waiting rows are ever
rewritten, when equal ones are merged.
"""

import struct
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct, msgpack
from msgspec.structs import astuple
from numpy.typing import NDArray

from streamjobs.alerts.incident import OpenAlert
from streamjobs.events import END_OF_TIME, NO_TIME, Events
from streamjobs.mining.store.rows import Rows

MARK = np.dtype([(name, "<i8") for name in ("time_ms", "arrival_ms", "count", "bytes")])
CUT = np.dtype([(name, "<i8") for name in ("rows", "bytes", "first_ms", "last_ms")])
MARK_BYTES, CUT_BYTES = MARK.itemsize, CUT.itemsize

Marks = NDArray[Any]

_CUT = struct.Struct("<4q")


class Cut(Struct, frozen=True, gc=False):
    """A run of rows, with the earliest and the latest of their times."""

    rows: int
    bytes: int
    first_ms: int
    last_ms: int


def pack_cut(cut: Cut) -> bytes:
    return _CUT.pack(cut.rows, cut.bytes, cut.first_ms, cut.last_ms)


NO_CUT = Cut(0, 0, END_OF_TIME, NO_TIME)


class Sizes(Struct, array_like=True, frozen=True, gc=False):
    """Of a window and of its outputs."""

    transactions: int = 0
    frequent: int = 0
    closed: int = 0
    rules: int = 0


NO_SIZES = Sizes()


class Cursor(Struct, array_like=True, gc=False):
    """Where a key stands."""

    settings: int  # the serial number of those that it was last mined with
    slide: int = 0  # the last one published
    start_ms: int | None = None  # the time that its window covers
    end_ms: int | None = None
    sizes: Sizes = NO_SIZES
    mined_rows: int = 0
    mined_bytes: int = 0
    waiting: int = 0  # transactions, by their counts
    is_due: bool = True  # it may have a closed batch
    alarm_ms: int = END_OF_TIME  # the watermark at which it is due again
    floor_ms: int = NO_TIME  # the window can no longer reach back before this
    breaks: tuple[int, ...] = ()  # the places among the waiting rows where it had fallen idle
    active_ms: int = NO_TIME  # when it was last heard of, unless it has fallen idle since
    is_full: bool = False  # its landmark window has reached the memory limit
    emptied_ms: int | None = None  # by the wall clock; None while it holds anything
    open_alerts: tuple[OpenAlert, ...] = ()
    look_ms: int = END_OF_TIME  # the end of the next interval that its alerts need, even if empty

    @property
    def is_asleep(self) -> bool:
        """Whether it holds nothing, and no alert waits for its events."""
        return self.emptied_ms is not None and self.look_ms == END_OF_TIME


class Extent(Struct, array_like=True, gc=False):
    """The part of a long log that is stored in segments. Each list has rows, marks and cuts."""

    first: int  # the number of the oldest segment
    count: int
    trimmed: list[int]  # the bytes at their front that have left the log


class KeyLog(Struct, array_like=True, gc=False):
    cursor: Cursor
    rows: bytearray
    marks: bytearray
    cuts: bytearray
    extent: Extent | None = None

    @property
    def waiting_rows(self) -> int:
        return len(self.marks) // MARK_BYTES - self.cursor.mined_rows

    @property
    def batches(self) -> int:
        """Those that have a cut."""
        return len(self.cuts) // CUT_BYTES

    @property
    def held_bytes(self) -> int:
        return len(self.rows) + len(self.marks) + len(self.cuts)

    def save(self) -> bytes:
        return _encode(self)

    def roll_back(self, saved: bytes) -> None:
        self.cursor, self.rows, self.marks, self.cuts, self.extent = astuple(decode_log(saved))

    def waiting_marks(self) -> Marks:
        """A view, which must be let go of before the log changes."""
        return np.frombuffer(self.marks, MARK, offset=self.cursor.mined_rows * MARK_BYTES)

    def mined_events(self) -> Events:
        return self._events(0, 0, self.cursor.mined_rows, self.cursor.mined_bytes)

    def waiting_events(self, cut: Cut) -> Events:
        return self._events(self.cursor.mined_rows, self.cursor.mined_bytes, cut.rows, cut.bytes)

    def all_waiting(self) -> Events:
        row_bytes = len(self.rows) - self.cursor.mined_bytes
        events = self.waiting_events(Cut(self.waiting_rows, row_bytes, NO_TIME, NO_TIME))
        return replace(events, arrivals_ms=self.waiting_marks()["arrival_ms"].copy())

    def oldest_cut(self) -> Cut:
        return Cut(*_CUT.unpack_from(self.cuts))

    def add_cut(self, cut: Cut, transactions: int) -> None:
        """Move the first waiting rows into the window."""
        cursor = self.cursor
        self.cuts += pack_cut(cut)
        cursor.mined_rows += cut.rows
        cursor.mined_bytes += cut.bytes
        cursor.waiting -= transactions

    def drop_oldest_cut(self) -> Cut:
        cut = self.oldest_cut()
        self._trim(cut.rows, cut.bytes, 1)
        return cut

    def drop_all_cuts(self) -> None:
        self._trim(self.cursor.mined_rows, self.cursor.mined_bytes, self.batches)
        self.cursor.is_full = False

    def _trim(self, rows: int, row_bytes: int, cuts: int) -> None:
        self.cursor.mined_rows -= rows
        self.cursor.mined_bytes -= row_bytes
        del self.rows[:row_bytes], self.marks[: rows * MARK_BYTES], self.cuts[: cuts * CUT_BYTES]
        if self.extent:
            trimmed = self.extent.trimmed
            trimmed[0] += row_bytes
            trimmed[1] += rows * MARK_BYTES
            trimmed[2] += cuts * CUT_BYTES

    def _events(self, row: int, byte: int, rows: int, row_bytes: int) -> Events:
        marks = self.marks[row * MARK_BYTES : (row + rows) * MARK_BYTES]
        return events_of(self.rows[byte : byte + row_bytes], np.frombuffer(marks, MARK))


decode_log = msgpack.Decoder(KeyLog).decode
_encode = msgpack.Encoder().encode


def new_log(settings: int) -> KeyLog:
    return KeyLog(Cursor(settings), bytearray(), bytearray(), bytearray())


def marks_of(events: Events) -> Marks:
    marks = np.empty(len(events), MARK)
    marks["time_ms"], marks["arrival_ms"] = events.times, events.arrivals
    marks["count"], marks["bytes"] = events.repeats, np.diff(events.rows.offsets)
    return marks


def events_of(rows: bytearray, marks: Marks) -> Events:
    offsets = np.zeros(len(marks) + 1, np.int64)
    np.add.accumulate(marks["bytes"], 0, None, offsets[1:])
    counts = marks["count"]
    is_counted = counts[0] != 1 if len(marks) == 1 else (counts != 1).any()
    own_counts = counts.copy() if is_counted else None
    return Events(Rows(np.frombuffer(rows, np.uint8), offsets), marks["time_ms"], counts=own_counts)
