"""The one columnar batch: what messages and files become, and what windows are fed."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamjobs.keys import Key as Key
from streamjobs.mining.native.jit import Int64s as Int64s
from streamjobs.mining.store.rows import Rows

Mask = NDArray[np.bool_]
Value = TypeVar("Value", bound=Hashable)

NO_TIME = -(2**62)  # before every real time, with room for arithmetic
END_OF_TIME = -NO_TIME


class PackedEvents(msgspec.Struct, array_like=True):
    """`Events` as a part of a chunk or of a state entry. Numbers are little-endian int64s."""

    rows: bytes
    times_ms: bytes | None
    keys: list[str] | None
    orders: list[str] | None
    counts: bytes | None = None
    arrivals_ms: bytes | None = None

    def unpack(self) -> "Events":
        rows, *columns = msgspec.structs.astuple(self)
        unpacked: Any = (np.frombuffer(c, "<i8") if type(c) is bytes else c for c in columns)
        return Events(Rows.from_bytes(rows), *unpacked)


@dataclass(slots=True)
class Events:
    """Parallel columns, one entry for each transaction or order line. Nothing changes them.

    An event's *arrival* is the stream's time when it is taken in. That is its own time, unless
    it came behind the watermark.
    """

    rows: Rows
    times_ms: Int64s | None = None  # None: the source has no times
    keys: list[str] | None = None  # None: one global window
    orders: list[str] | None = None  # the order that each line belongs to; None: whole transactions
    counts: Int64s | None = None  # how many transactions each stands for; None: one
    arrivals_ms: Int64s | None = None  # None: their own times

    @staticmethod
    def concat(pieces: Sequence["Events"]) -> "Events":
        """Join pieces that agree on having times, keys and orders, or have no events."""
        pieces = [piece for piece in pieces if piece]
        if len(pieces) < 2:
            return pieces[0] if pieces else NO_EVENTS

        def numbers(column: str, with_default: str) -> Int64s | None:
            if all(getattr(piece, column) is None for piece in pieces):
                return None
            return np.concatenate([getattr(piece, with_default) for piece in pieces])

        return Events(
            Rows.concat([piece.rows for piece in pieces]),
            numbers("times_ms", "times"),
            pieces[0].keys and list(chain.from_iterable(p.keys or () for p in pieces)),
            pieces[0].orders and list(chain.from_iterable(p.orders or () for p in pieces)),
            numbers("counts", "repeats"),
            numbers("arrivals_ms", "arrivals"),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Events":
        return Events(self.rows[part], *self._columns(lambda column: column[part]))

    @property
    def times(self) -> Int64s:
        """`times_ms`, with NO_TIME where the source has none."""
        return np.full(len(self), NO_TIME) if self.times_ms is None else self.times_ms

    @property
    def arrivals(self) -> Int64s:
        return self.times if self.arrivals_ms is None else self.arrivals_ms

    @property
    def repeats(self) -> Int64s:
        """`counts`, with 1 where the source has none."""
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    def take(self, indices: Int64s) -> "Events":
        places = indices.tolist() if self.keys or self.orders else []

        def pick(column: Any) -> Any:
            is_list = isinstance(column, list)
            return list(map(column.__getitem__, places)) if is_list else column[indices]

        return Events(self.rows.take(indices), *self._columns(pick))

    def where(self, kept: Mask) -> "Events":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def in_arrival_order(self) -> "Events":
        """Events that arrive together keep their order."""
        arrivals = self.arrivals
        if (arrivals[:-1] <= arrivals[1:]).all():
            return self
        return self.take(np.argsort(arrivals, kind="stable"))

    def pack(self) -> PackedEvents:
        columns = self._columns(lambda c: c if isinstance(c, list) else c.astype("<i8").tobytes())
        return PackedEvents(bytes(self.rows), *columns)

    def _columns(self, change: Callable[[Any], Any]) -> list[Any]:
        columns = self.times_ms, self.keys, self.orders, self.counts, self.arrivals_ms
        return [None if column is None else change(column) for column in columns]


NO_EVENTS = Events(Rows(np.zeros(0, np.uint8), np.zeros(1, np.int64)))


def number(column: Sequence[Value]) -> tuple[list[Value], NDArray[np.unsignedinteger]]:
    """The distinct values in order of appearance, and each entry's index among them."""
    seen = defaultdict[Value, int](count().__next__)
    indices = np.fromiter(map(seen.__getitem__, column), np.int64, len(column))
    narrowest = np.min_scalar_type(len(seen))  # NumPy sorts up to 16 bits in linear time
    return list(seen), indices.astype(narrowest)
