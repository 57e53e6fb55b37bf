"""What the two ways of cutting a key's rows into batches have in common."""

from typing import Literal, NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from streamjobs.events import END_OF_TIME, NO_TIME, Events, Int64s, Key
from streamjobs.mining.native.jit import Bytes, direct, leaf_kernel
from streamjobs.state.key_log import CUT, MARK, MARK_BYTES, Cursor, Cut, KeyLog, Marks

Trigger = Literal["size", "interval", "idle", "end", "settings"]


class Batch(Struct, gc=False):
    """The first of a key's waiting rows, which are to enter its window; maybe none."""

    trigger: Trigger
    cut: Cut
    transactions: int
    end_ms: int = NO_TIME  # of its interval, where batches are intervals


class Move(Struct, frozen=True, gc=False):
    """What a window did to take a batch in."""

    was_cleared: bool
    gained: int = 1  # batches, the empty ones among them
    counted: bool = True  # whether the batch has a transaction that is in the window
    late: Events | None = None  # those that are not


class StackedLogs(NamedTuple):
    """The mined rows of one or more logs, one log after another."""

    times_ms: Int64s
    lengths: Int64s | list[int]  # for each log, in rows
    cuts: Marks
    cut_lengths: Int64s | list[int]  # likewise, in cuts
    ends_ms: Int64s | list[int]  # of each one's window


class Batching(Protocol):
    """Rules that keep nothing themselves: a key's log is all of its state."""

    def note_arrivals(self, log: KeyLog, marks: Marks) -> None:
        """Sees rows before they are added, if there is a `state.key_idle`."""

    def stays_open(self, cursor: Cursor, added: int) -> bool:
        """Whether the transactions just added are sure not to bring the next batch forward."""

    def next_batch(self, key: Key, log: KeyLog, watermark_ms: int, has_ended: bool) -> Batch | int:
        """The next batch, if it has closed. If not, the watermark at which it may."""

    def backlog(self, log: KeyLog, watermark_ms: int) -> int:
        """About how many closed batches a key has, if it has one."""

    def advance(self, log: KeyLog, batch: Batch) -> Move:
        """Moves the batch into the window, and what has expired out."""

    def next_window_ms(self, log: KeyLog) -> int:
        """The time from which events belong to the next landmark window, if this one is full."""

    def refit(self, log: KeyLog) -> None:
        """Drops what a changed window model no longer holds."""

    def batches(self, log: KeyLog) -> int:
        """How many the window has."""

    def ages(self, stack: StackedLogs) -> Int64s:
        """For each row, that of its batch, which its window may no longer hold."""

    def forgotten_ms(self, times_ms: Int64s, arrivals_ms: Int64s) -> Int64s:
        """For each event, the watermark at which a key with no later one comes to hold nothing."""


def first_waiting(
    log: KeyLog,
    rows: int = END_OF_TIME,
    transactions: int = END_OF_TIME,
    before_ms: int = END_OF_TIME,
) -> tuple[Cut, int]:
    """The waiting rows up to the first limit that they reach, and their transactions."""
    marks = np.frombuffer(log.marks, _BYTE, -1, log.cursor.mined_rows * MARK_BYTES)
    rows, row_bytes, first_ms, last_ms, found = _measure(marks, rows, transactions, before_ms)
    return Cut(rows, row_bytes, first_ms, last_ms), found


def first_arrival_ms(log: KeyLog) -> int:
    """Of the waiting rows, of which there must be some."""
    at = log.cursor.mined_rows * MARK_BYTES + _ARRIVAL_AT
    return int.from_bytes(log.marks[at : at + 8], "little", signed=True)


def extremes(log: KeyLog) -> tuple[int, int]:
    """The earliest and the latest time of the mined rows."""
    return _extremes(np.frombuffer(log.cuts, np.uint8))


_BYTE = np.dtype(np.uint8)
_ARRIVAL_AT = MARK.fields["arrival_ms"][1]  # type: ignore[index]


@direct
@leaf_kernel
def _measure(
    packed: Bytes, most_rows: int, enough: int, before_ms: int
) -> tuple[int, int, int, int, int]:
    rows = row_bytes = transactions = 0
    first_ms, last_ms = END_OF_TIME, NO_TIME
    for mark in packed.view(MARK):
        if rows == most_rows or transactions >= enough or mark["arrival_ms"] >= before_ms:
            break
        rows, row_bytes = rows + 1, row_bytes + mark["bytes"]
        first_ms, last_ms = min(first_ms, mark["time_ms"]), max(last_ms, mark["time_ms"])
        transactions += mark["count"]
    return rows, row_bytes, first_ms, last_ms, transactions


@direct
@leaf_kernel
def _extremes(packed: Bytes) -> tuple[int, int]:
    first_ms, last_ms = END_OF_TIME, NO_TIME
    for cut in packed.view(CUT):
        first_ms, last_ms = min(first_ms, cut["first_ms"]), max(last_ms, cut["last_ms"])
    return first_ms, last_ms
