"""Decoded input, in columns: what messages and files become, and what windows are fed."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.store.rows import Rows

Int64s = NDArray[np.int64]
Mask = NDArray[np.bool_]
Value = TypeVar("Value", bound=Hashable)

NO_TIME = -(2**62)  # before every real time, with room for arithmetic


class PackedEvents(msgspec.Struct, array_like=True):
    """`Events` as a part of a chunk or of a state entry."""

    rows: bytes
    times_ms: bytes | None  # little-endian
    keys: list[str] | None
    orders: list[str] | None

    def unpack(self) -> "Events":
        times_ms = None if self.times_ms is None else np.frombuffer(self.times_ms, "<i8")
        return Events(Rows.from_bytes(self.rows), times_ms, self.keys, self.orders)


@dataclass(frozen=True, slots=True)
class Events:
    """Parallel columns, one entry for each transaction or order line."""

    rows: Rows
    times_ms: NDArray[np.int64] | None = None  # None: the source has no times
    keys: list[str] | None = None  # None: one global window
    orders: list[str] | None = None  # the order that each line belongs to; None: whole transactions

    @staticmethod
    def concat(pieces: Sequence["Events"]) -> "Events":
        """Join pieces that have the same columns, or no events."""
        pieces = [piece for piece in pieces if piece]
        if len(pieces) < 2:
            return pieces[0] if pieces else NO_EVENTS
        return Events(
            Rows.concat([piece.rows for piece in pieces]),
            None if pieces[0].times_ms is None else np.concatenate([p.times for p in pieces]),
            pieces[0].keys and list(chain.from_iterable(p.keys or () for p in pieces)),
            pieces[0].orders and list(chain.from_iterable(p.orders or () for p in pieces)),
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Events":
        return Events(
            self.rows[part],
            None if self.times_ms is None else self.times_ms[part],
            self.keys and self.keys[part],
            self.orders and self.orders[part],
        )

    @property
    def times(self) -> Int64s:
        """`times_ms`, with NO_TIME where the source has none."""
        return np.full(len(self), NO_TIME) if self.times_ms is None else self.times_ms

    def take(self, indices: Int64s) -> "Events":
        places = indices.tolist() if self.keys or self.orders else []
        return Events(
            self.rows.take(indices),
            None if self.times_ms is None else self.times_ms[indices],
            self.keys and list(map(self.keys.__getitem__, places)),
            self.orders and list(map(self.orders.__getitem__, places)),
        )

    def in_time_order(self) -> "Events":
        """Events of equal time keep their order."""
        times = self.times
        if (times[:-1] <= times[1:]).all():
            return self
        return self.take(np.argsort(times, kind="stable"))

    def pack(self) -> PackedEvents:
        times_ms = None if self.times_ms is None else self.times_ms.astype("<i8").tobytes()
        return PackedEvents(bytes(self.rows), times_ms, self.keys, self.orders)


NO_EVENTS = Events(Rows(np.zeros(0, np.uint8), np.zeros(1, np.int64)))


def number(column: Sequence[Value]) -> tuple[list[Value], NDArray[np.unsignedinteger]]:
    """The distinct values in order of appearance, and each entry's index among them."""
    distinct = list(dict.fromkeys(column))
    indices = dict(zip(distinct, range(len(distinct)), strict=True))
    narrowest = np.min_scalar_type(len(distinct))  # NumPy sorts up to 16 bits in linear time
    return distinct, np.fromiter(map(indices.__getitem__, column), narrowest, len(column))
