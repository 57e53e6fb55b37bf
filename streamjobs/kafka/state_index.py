"""Where each group of entries lies in a partition of the state topic, so that one is read alone.

The index is a few *runs*, each over twice as long as the next. A run lists the records of one
stretch of the log as (hash of the group, offset), and is stored as *pages* that split the hashes
evenly. A reader needs one page of each run, and then the log after the newest run.

A run's pages come directly before the cursor that ends their commit, and that cursor's offset is
the run's `end`. No offset of a commit is known while it is being written, so those count back
from its cursor: they are negative, and the newest `end` is 0.
"""

import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The log after the newest run stays under both.
UNINDEXED_RECORDS, UNINDEXED_BYTES = 5000, 1 << 20
PAGE_ROWS = 4096  # on average
MAX_PAGE_ROWS = 70_000  # what fits a message. Only a huge group overfills a page.
OVERFULL = b"!"

IndexRows = NDArray[Any]
_ROW = np.dtype([("key", "i8"), ("offset", "i8"), ("group", "u4"), ("deletes", "?")])
_STORED_ROW = np.dtype([("group", "<u4"), ("offset", "<i8")])


class Run(NamedTuple):
    end: int
    pages: int

    def page_offset(self, group_hash: int) -> int:
        return self.end - self.pages + (group_hash * self.pages >> 32)

    def offsets_in(self, page: bytes, group_hashes: Collection[int]) -> list[int]:
        rows = np.frombuffer(page, _STORED_ROW)
        offsets = rows["offset"][np.isin(rows["group"], list(group_hashes))]
        return [offset + self.end if offset < 0 else offset for offset in offsets.tolist()]


def entry_group(name: bytes) -> bytes:
    return name.rpartition(b"/")[0]


hash_group = zlib.crc32


class IndexWriter:
    """The owner's copy of the index. It is told of every record in the log, in order."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._indexed: list[IndexRows] = []  # of each run, sorted by key
        self._unindexed: list[IndexRows] = []
        self._unindexed_records = self._unindexed_bytes = 0

    @property
    def due(self) -> bool:
        return (
            self._unindexed_records > UNINDEXED_RECORDS or self._unindexed_bytes > UNINDEXED_BYTES
        )

    def note(
        self,
        keys: Sequence[bytes],
        names: Iterable[bytes],
        values: Sequence[bytes | None],
        offsets: Iterable[int],
    ) -> None:
        """Records that have been read or, with negative offsets, are about to be written."""
        rows = np.empty(count := len(keys), _ROW)
        rows["key"] = np.fromiter(map(hash, keys), np.int64, count)  # never leaves this process
        rows["offset"] = np.fromiter(offsets, np.int64, count)
        rows["group"] = np.fromiter(map(hash_group, map(entry_group, names)), np.uint32, count)
        rows["deletes"] = [value is None for value in values] if None in values else False
        self._unindexed.append(rows)
        self._unindexed_records += count
        self._unindexed_bytes += sum(map(len, filter(None, values)))

    def add_run(self) -> list[bytes]:
        """Indexes what has been noted, and gives the pages to write directly after it.

        The run takes the place of the newest ones, as far as they are not much longer.
        """
        rows = _newest_of_each_key(self._unindexed)
        self._unindexed, self._unindexed_records, self._unindexed_bytes = [], 0, 0
        while self._indexed and len(self._indexed[-1]) <= 2 * len(rows):
            rows = _newest_of_each_key([self._indexed.pop(), rows])
            self.runs.pop()
        rows = rows.compress(~rows["deletes"] | self._is_indexed(rows["key"]))
        pages = len(rows) // PAGE_ROWS + 1
        rows["offset"][rows["offset"] < 0] -= pages
        self._indexed.append(rows)
        self.runs.append(Run(0, pages))
        return _paginate(rows, pages)

    def place(self, cursor_offset: int) -> None:
        """Learns where the commit that was written last has ended."""
        offsets = (self._unindexed or self._indexed)[-1]["offset"]
        offsets[offsets < 0] += cursor_offset
        self.runs = [Run(run.end or cursor_offset, run.pages) for run in self.runs]

    def _is_indexed(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        found = np.zeros(len(keys), np.bool_)
        for known in (rows["key"] for rows in self._indexed):
            found |= known[np.searchsorted(known, keys).clip(max=len(known) - 1)] == keys
        return found


def _newest_of_each_key(oldest_first: list[IndexRows]) -> IndexRows:
    rows = np.concatenate(oldest_first)
    order = np.argsort(rows["key"], kind="stable")
    keys = rows["key"][order]
    is_newest = np.ones(len(keys), np.bool_)
    is_newest[:-1] = keys[:-1] != keys[1:]
    return rows.take(order[is_newest])


def _paginate(rows: IndexRows, pages: int) -> list[bytes]:
    numbers = rows["group"].astype(np.int64) * pages >> 32
    order = np.argsort(numbers)
    stored = np.empty(len(rows), _STORED_ROW)
    stored["group"], stored["offset"] = rows["group"][order], rows["offset"][order]
    split = np.split(stored, np.searchsorted(numbers[order], np.arange(1, pages)))
    return [page.tobytes() if len(page) <= MAX_PAGE_ROWS else OVERFULL for page in split]
