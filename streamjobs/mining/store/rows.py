"""Transactions as bytes: the one form in which they are batched, sent, stored and mined."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamjobs.mining.native import messagepack
from streamjobs.mining.native.jit import Bytes, Int64s, hot_loop, kernel
from streamjobs.mining.store.encoding import encode_batch
from streamjobs.mining.store.row_checks import BAD_ITEM, FAULTS, find_rows, inspect_rows
from streamjobs.mining.store.row_checks import MAX_ITEM_BYTES as MAX_ITEM_BYTES
from streamjobs.mining.store.row_checks import MAX_ITEMS as MAX_ITEMS
from streamjobs.mining.store.row_checks import RowError as RowError
from streamjobs.mining.store.tidying import (
    BEYOND_ASCII,
    UNTIDY,
    are_tidy,
    tidy_rows,
    without_padding,
)

_BYTE, _OFFSET = np.dtype(np.uint8), np.dtype(np.int64)


class Rows:
    """Back-to-back MessagePack arrays of items. Row i is `data[offsets[i]:offsets[i + 1]]`.

    Kernels read these bytes directly, which is several times faster than visiting Python strings.
    An item may be followed by the value of its line: see `line_values`.
    """

    __slots__ = ("data", "offsets")

    def __init__(self, data: Bytes, offsets: Int64s) -> None:
        """Rows that are already encoded. Kernels trust these arrays, so they are checked here."""
        if not (_is_plain(data, _BYTE) and _is_plain(offsets, _OFFSET)):
            raise TypeError("Rows takes contiguous, writable arrays of uint8 and int64")
        if not (len(offsets) and 0 <= offsets.item(0) <= offsets.item(-1) <= len(data)):
            raise ValueError("the offsets of Rows must lie within its data")
        self.data, self.offsets = data, offsets

    @classmethod
    def _trusted(cls, data: Bytes, offsets: Int64s) -> Self:
        """Without the checks, which would slow a slide of one transaction."""
        rows = cls.__new__(cls)
        rows.data, rows.offsets = data, offsets
        return rows

    @classmethod
    def of(cls, transactions: Iterable[Iterable[Any]]) -> "Rows":
        """Encode transactions with their items tidied, or raise `RowError` for an unusable one."""
        rows, findings = cls._encoded(transactions)
        try:
            return rows._tidied() if findings else rows
        except UnicodeError:  # only items that came encoded
            raise RowError(FAULTS[BAD_ITEM]) from None

    @classmethod
    def _encoded(cls, batch: Any) -> tuple["Rows", int]:
        """The rows without plain padding, and what `inspect_text` finds in them."""
        data, offsets, is_checked = encode_batch(batch)
        if is_checked:
            return cls._trusted(data, offsets), 0
        found, fault, findings = find_rows(data, offsets, True)
        if fault:
            raise RowError(FAULTS[fault], found)
        if findings & UNTIDY:
            findings = find_rows(data := without_padding(data, offsets), offsets, True)[2]
        return cls._trusted(data, offsets), findings

    def _tidied(self) -> "Rows":
        """Only the rows that may need it become Python objects."""
        findings = inspect_rows(self.data, self.offsets)
        if are_tidy(self.take(np.flatnonzero(findings == BEYOND_ASCII)).check_text()):
            findings &= UNTIDY
        if not len(untidy := np.flatnonzero(findings)):
            return self
        places = np.arange(len(self))
        places[untidy] = np.arange(len(untidy)) + len(self)
        tidied, _ = self._encoded(tidy_rows(self.take(untidy).entries()))
        return Rows.concat([self, tidied]).take(places)

    @classmethod
    def sift(cls, transactions: Sequence[Iterable[Any]]) -> tuple["Rows", dict[int, str]]:
        """The usable transactions, and why each of the others is not, by its index."""
        usable, reasons, untried = [], {}, [(0, len(transactions))]
        while untried:
            start, stop = untried.pop()
            try:
                usable.append(cls.of(transactions[start:stop]))
            except RowError as error:
                middle = (start + stop) // 2
                if middle == start:
                    reasons[start] = error.reason
                else:
                    untried += [(middle, stop), (start, middle)]
        return cls.concat(usable), reasons

    @classmethod
    def from_bytes(cls, encoded: bytes | bytearray | memoryview) -> Self:
        """The inverse of `bytes(rows)`."""
        data = np.frombuffer(bytearray(encoded), np.uint8)
        offsets = np.empty(len(data) + 1, np.int64)
        found, fault, _ = find_rows(data, offsets, False)
        if fault:
            raise RowError(FAULTS[fault], found)
        return cls(data, offsets[: found + 1].copy())

    @classmethod
    def concat(cls, pieces: Sequence["Rows"]) -> "Rows":
        """All the rows of the pieces, in order."""
        if len(pieces) < 2:
            return pieces[0] if pieces else cls.of([])
        bodies = [piece._body() for piece in pieces]
        starts = accumulate(map(len, bodies), initial=0)
        ends = [
            piece.offsets[1:] + (start - piece.offsets[0])
            for piece, start in zip(pieces, starts, strict=False)
        ]
        return cls(np.concatenate(bodies), np.concatenate([np.zeros(1, np.int64), *ends]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __bytes__(self) -> bytes:
        return self._body().tobytes()

    def __getitem__(self, rows: slice) -> "Rows":
        start, stop, _ = rows.indices(len(self))
        return Rows._trusted(self.data, self.offsets[start : max(start, stop) + 1])

    @property
    def encoded_bytes(self) -> int:
        """The length of `bytes(rows)`."""
        return int(self.offsets[-1] - self.offsets[0])

    def take(self, indices: ArrayLike) -> "Rows":
        """A copy of the rows at these indices."""
        indices = np.asarray(indices, np.int64)
        return Rows(*_gather(self.data, self.offsets[:-1][indices], self.offsets[1:][indices]))

    def merge(self, group_starts: ArrayLike) -> "Rows":
        """One row for each run of rows, from a start up to the next."""
        bounds = np.append(np.asarray(group_starts, np.int64), len(self))
        return Rows(*_merge(self.data, self.offsets, bounds))

    def check_text(self) -> str:
        """The items' texts between NULs. Raises `UnicodeError` unless all are UTF-8."""
        return str(_texts(self.data, self.offsets).data, "utf-8")

    def tolist(self) -> list[list[str | int | None]]:
        """The rows as Python lists, without any values."""
        rows = self.entries()
        if float in map(type, chain.from_iterable(rows)):
            return [[entry for entry in row if type(entry) is not float] for row in rows]
        return rows

    def entries(self) -> list[list[Any]]:
        """As `tolist`, with each value after its item."""
        header = bytes([messagepack.ARRAY32]) + len(self).to_bytes(4)
        return msgspec.msgpack.decode(header + bytes(self), type=list[list[Any]])

    def lengths(self) -> Int64s:
        """Of each of `entries`."""
        return _lengths(self.data, self.offsets)

    def _body(self) -> Bytes:
        return self.data[self.offsets[0] : self.offsets[-1]]


def _is_plain(array: object, dtype: np.dtype[Any]) -> bool:
    return (
        type(array) is np.ndarray
        and array.dtype == dtype
        and array.ndim == 1
        and array.flags.carray
    )


@kernel
def _lengths(data: Bytes, offsets: Int64s) -> Int64s:
    lengths = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(lengths)):
        lengths[row] = messagepack.read_array(data, offsets[row])[0]
    return lengths


@kernel
def _texts(data: Bytes, offsets: Int64s) -> Bytes:
    """The bytes of the rows, with all that is not text set to zero."""
    texts = data[: offsets[-1]].copy()
    texts[: offsets[0]] = 0
    _blank_headers(texts, offsets)
    return texts


@hot_loop
def _blank_headers(data: Bytes, offsets: Int64s) -> None:
    for at in offsets[:-1]:
        length, start = messagepack.read_array(data, at)
        end = start
        for item in range(length + 1):
            while at < start:
                data[at], at = 0, at + 1
            if item < length:
                at = end
                kind, start, end = messagepack.read_item(data, at)
                start = start if kind == messagepack.TEXT else end


@kernel
def _gather(data: Bytes, starts: Int64s, ends: Int64s) -> tuple[Bytes, Int64s]:
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + ends[row] - starts[row]
    gathered = np.empty(offsets[-1], np.uint8)
    for row in range(len(starts)):
        messagepack.copy_bytes(data, starts[row], ends[row], gathered, offsets[row])
    return gathered, offsets


@kernel
def _merge(data: Bytes, offsets: Int64s, bounds: Int64s) -> tuple[Bytes, Int64s]:
    merged = np.empty(offsets[-1] - offsets[0] + 5 * len(bounds) + messagepack.SLACK, np.uint8)
    merged_offsets = np.zeros(len(bounds), np.int64)
    for group in range(len(bounds) - 1):
        length = 0
        for row in range(bounds[group], bounds[group + 1]):
            length += messagepack.read_array(data, offsets[row])[0]
        at = messagepack.write_array(merged, merged_offsets[group], length)
        for row in range(bounds[group], bounds[group + 1]):
            body = messagepack.read_array(data, offsets[row])[1]
            at = messagepack.copy_bytes(data, body, offsets[row + 1], merged, at)
        merged_offsets[group + 1] = at
    return merged, merged_offsets
