"""The window's transactions, as item ids, oldest first."""

from collections import deque
from copy import copy
from itertools import islice, repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamjobs.errors import LimitError
from streamjobs.mining.native import messagepack
from streamjobs.mining.native.intrinsics import release_gil, restore_gil
from streamjobs.mining.native.jit import (
    Bytes,
    Floats,
    Int32s,
    Int64s,
    Records,
    direct,
    leaf_kernel,
    spliced,
)
from streamjobs.mining.native.repeats import UNCOUNTED
from streamjobs.mining.store.line_values import enter_values
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import (
    Vocabulary,
    has_room,
    names_bytes,
    new_vocabulary,
    read_id,
    renewed,
)

MAX_ITEMS_HELD = 2**30
_SHORT_LOG = 2**15  # may double, or a window of a few batches would move at nearly every slide


class IdRows(NamedTuple):
    """Row r holds `items[ends[r]:ends[r + 1]]`, each id once, in no order."""

    items: Int32s
    ends: Int32s


class WindowLog:
    """A log of rows that grows at one end. Four row numbers say what a slide has to do:

        gone        first              seen         end
         │  leaving   │                  │  entering  │
         └──── the last mined window ────┘
                      └────── the current window ─────┘

    The vocabulary counts every row from `gone` to `end`. A row stands for one transaction, or for
    as many as `counts` says.
    """

    def __init__(self) -> None:
        self.vocabulary = new_vocabulary()
        self.rows = IdRows(np.empty(0, np.int32), np.zeros(1, np.int32))
        self.counts = UNCOUNTED  # by row, once any row has a count; 1 past the end
        self.values: Floats | None = None  # by cell, if they are kept
        self.batch_rows: deque[int] = deque()  # newest first
        self.batch_sizes: deque[int] = deque()  # likewise, in transactions
        self.transactions = 0  # in the current window
        self.appended = 0  # batches, ever
        self.gone = self.first = self.seen = self.end = 0
        # Since the window was last mined:
        self.leaving = 0  # transactions
        self.changed_batches = 0  # the newest ones, down to the oldest that is new or amended
        self.reordered = False  # whether rows went in before `seen`

    def __len__(self) -> int:
        return self.end - self.first

    @property
    def cells(self) -> int:
        """The items in all of the current window's transactions."""
        return int(self.rows.ends[self.end] - self.rows.ends[self.first])

    @property
    def surplus(self) -> int:
        """How many more transactions than rows there are from `gone` to `end`."""
        return self.leaving + self.transactions - (self.end - self.gone)

    def keep_values(self, keep: bool) -> None:
        """The rows that went in while values were not kept are worth nothing."""
        if keep != (self.values is not None):
            self.values = np.zeros(len(self.rows.items)) if keep else None

    def append(self, batch: Rows, counts: Int64s | None, transactions: int) -> None:
        """Add a newest batch. The arguments are those of `CountedRows`."""
        self.batch_rows.appendleft(self._write(batch, counts, transactions))
        self.batch_sizes.appendleft(transactions)
        self.appended += 1
        self.changed_batches += 1

    def append_empty(self, batches: int) -> None:
        """Add so many newest batches with no rows."""
        self.batch_rows.extendleft(repeat(0, batches))
        self.batch_sizes.extendleft(repeat(0, batches))
        self.appended += batches
        self.changed_batches += batches

    def amend(self, age: int, batch: Rows, counts: Int64s | None, transactions: int) -> None:
        """Add rows to the batch of this age, after making empty batches as far back as that."""
        rows = self._write(batch, counts, transactions)
        for sizes in (self.batch_rows, self.batch_sizes):
            sizes.extend(repeat(0, age + 1 - len(sizes)))
        if rows and (newer := sum(islice(self.batch_rows, age))):
            self._move_back(rows, newer)
        self.batch_rows[age] += rows
        self.batch_sizes[age] += transactions
        self.changed_batches = max(self.changed_batches, age + 1)

    def keep_newest(self, batches: int) -> None:
        """Let the older batches leave."""
        while len(self.batch_sizes) > batches:
            self.first += self.batch_rows.pop()
            size = self.batch_sizes.pop()
            self.transactions -= size
            self.leaving += size

    def settle(self) -> None:
        """Note that the current window has been mined, and forget what left it."""
        if self.gone < self.first:
            _release(self.vocabulary.entries, self.rows, self.gone, self.first)
        self.gone, self.seen = self.first, self.end
        self.leaving, self.changed_batches, self.reordered = 0, 0, False

    def counts_of(self, start: int, stop: int) -> Int64s:
        """The counts of a run of the current window's rows, or `UNCOUNTED`."""
        return self.counts[start:stop] if self.transactions > len(self) else UNCOUNTED

    def newest(self, rows: int) -> IdRows:
        """A view of the last so many rows."""
        return IdRows(self.rows.items, self.rows.ends[self.end - rows : self.end + 1])

    def batch_bounds(self) -> Int64s:
        """Falling row numbers: the batch of age j is the rows from bound j + 1 up to bound j."""
        return np.subtract.accumulate([self.end, *self.batch_rows], dtype=np.int64)

    def held_bytes(self) -> int:
        """What the current window takes, without the room to grow."""
        names = names_bytes(self.vocabulary)
        counts = self.counts_of(self.first, self.end).nbytes
        values = 0 if self.values is None else 8 * self.cells
        return 4 * (self.cells + len(self) + 2 * len(self.batch_sizes)) + names + counts + values

    def copy(self) -> Self:
        """A twin that shares no array."""
        twin = copy(self)
        twin.vocabulary = Vocabulary(*(array.copy() for array in self.vocabulary))  # type: ignore[arg-type]
        twin.batch_rows, twin.batch_sizes = self.batch_rows.copy(), self.batch_sizes.copy()
        twin._compact(self.end, 0, 0)
        return twin

    def _write(self, batch: Rows, counts: Int64s | None, transactions: int) -> int:
        """Put rows at the end of the log, and return how many."""
        rows, done = len(batch), 0
        while True:
            done = _intern(self.vocabulary, self.rows, self.end, batch.data, batch.offsets, done)
            if done == rows:
                break
            self._make_room(batch, done)
        if self.values is not None:
            items, ends = self.rows.items, self.rows.ends[self.end :]
            enter_values(self.vocabulary, items, ends, self.values, batch.data, batch.offsets)
        if counts is not None:
            if not len(self.counts):
                self.counts = np.ones(len(self.rows.ends), np.int64)
            self.counts[self.end : self.end + rows] = counts
        self.end += rows
        self.transactions += transactions
        return rows

    def _move_back(self, rows: int, newer: int) -> None:
        """Move the last rows in front of the `newer` ones before them."""
        start = self.end - rows - newer
        ends = self.rows.ends[start : self.end + 1]
        for by_cell in (self.rows.items, self.values):
            if by_cell is not None:
                cells = by_cell[ends[0] : ends[-1]]
                cells[:] = np.roll(cells, ends[-1] - ends[newer])
        ends[1:] = ends[0] + np.roll(np.diff(ends), rows).cumsum()
        self.counts[start : self.end] = np.roll(self.counts[start : self.end], rows)
        self.reordered |= start < self.seen

    def _make_room(self, batch: Rows, done: int) -> None:
        """Grow whichever was too small for the row at which interning stopped."""
        written, row = self.end + done, batch[done : done + 1]
        items, ends = row.lengths().item(), self.rows.ends
        if written + 1 == len(ends) or ends.item(written) + items > len(self.rows.items):
            self._compact(written, len(batch) - done, int(batch[done:].lengths().sum()))
        else:
            likely = min(len(self.vocabulary.entries), len(batch) - done)  # in a large first batch
            self.vocabulary = renewed(self.vocabulary, max(items, likely), 3 * row.encoded_bytes)

    def _compact(self, written: int, more_rows: int, more_items: int) -> None:
        """Move the rows that still matter to the start of a new log."""
        ends = self.rows.ends[self.gone : written + 1]
        items = self.rows.items[ends[0] : ends[-1]]
        if len(items) + more_items + len(ends) + more_rows > MAX_ITEMS_HELD:
            raise LimitError(f"a window holds at most {MAX_ITEMS_HELD:,} items and transactions")
        self.rows = IdRows(_padded(items, more_items), _padded(ends - ends[0], more_rows))
        if self.values is not None:
            self.values = _padded(self.values[ends[0] : ends[-1]], more_items)
        counts = self.counts[self.gone : self.end]
        self.counts = UNCOUNTED
        if self.surplus:
            self.counts = np.ones(len(self.rows.ends), np.int64)
            self.counts[: len(counts)] = counts
        self.first, self.seen, self.end = (
            row - self.gone for row in (self.first, self.seen, self.end)
        )
        self.gone = 0


def _padded(numbers: NDArray[Any], more: int) -> NDArray[Any]:
    spare = max(len(numbers) // 4, min(len(numbers), 3 * more, _SHORT_LOG))
    roomy = np.empty(len(numbers) + spare + more + 256, numbers.dtype)
    roomy[: len(numbers)] = numbers
    return roomy


@direct
@leaf_kernel
def _intern(
    vocabulary: Vocabulary, log: IdRows, base: int, data: Bytes, offsets: Int64s, done: int
) -> int:
    """Write a batch's rows to the log from `base`; stop at the first for which there is no room."""
    gil = release_gil(offsets[-1] - offsets[done])
    done = _intern_rows(vocabulary, log, base, data, offsets, done)
    restore_gil(gil)
    return done


@spliced
def _intern_rows(
    vocabulary: Vocabulary, log: IdRows, base: int, data: Bytes, offsets: Int64s, done: int
) -> int:
    entries = vocabulary.entries
    for row in range(done, len(offsets) - 1):
        length, at = messagepack.read_array(data, offsets[row])
        start = end = np.int64(log.ends[base + row])
        if (
            base + row + 1 == len(log.ends)
            or start + length > len(log.items)
            or not has_room(vocabulary, length, offsets[row + 1] - at)
        ):
            return row
        for _ in range(length):
            item, at = read_id(vocabulary, data, at, True)
            # A count stays negated until the row ends, which shows up a repeated item.
            if item >= 0 and entries[np.uint64(item)]["count"] >= 0:
                entry = entries[np.uint64(item)]
                entry["count"], log.items[np.uint64(end)] = -1 - entry["count"], item
                end += 1
        for place in range(np.uint32(start), np.uint32(end)):
            entry = entries[np.uint32(log.items[place])]
            entry["count"] = -entry["count"]
        log.ends[base + row + 1] = end
    return len(offsets) - 1


@direct
@leaf_kernel
def _release(entries: Records, log: IdRows, start: int, stop: int) -> None:
    for item in log.items[log.ends[start] : log.ends[stop]]:
        entries[item]["count"] -= 1
