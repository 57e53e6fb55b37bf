"""The order in which a file's events would have come in a stream."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from tempfile import TemporaryFile

import msgspec
import numpy as np

from streamjobs.config import OrdersConfig
from streamjobs.events import NO_EVENTS, Events, Int64s, PackedEvents
from streamjobs.windowing.orders import OrderRules, assemble, group

Progress = Callable[[float], None]  # is told the share of the work that is done
Sift = Callable[[Events, Int64s], Events]  # those to keep, given times from all over the file

MAX_HELD_EVENTS, MAX_HELD_BYTES = 1_000_000, 100 << 20
MAX_TIMES_SAMPLED = 100_000
PIECE_EVENTS = 8192


@dataclass
class StreamOrder:
    """Sorts without looking inside a row: in memory while that is quicker, else on disk."""

    progress: Progress = lambda share: None
    whole_orders: bool = True  # an order is one event; else its lines stay lines
    sift: Sift | None = None
    limits: OrdersConfig | None = None  # by which to count slow orders
    joins_runs: bool = True  # off for long rows, of which a run could be of any size
    orders = slow_orders = 0  # in the file

    def of(self, source: Iterable[Events]) -> Iterator[Events]:
        pieces, held = filter(None, source), []
        count = size = 0
        for piece in pieces:
            held.append(piece)
            count, size = count + len(piece), size + piece.rows.encoded_bytes
            if count > MAX_HELD_EVENTS or size > MAX_HELD_BYTES:
                return self._on_disk(chain((held.pop(0) for _ in range(len(held))), pieces))
        return self._in_memory(Events.concat(held)) if held else iter(())

    def _in_memory(self, events: Events) -> Iterator[Events]:
        events = self.sift(events, events.times) if self.sift else events
        events = _joined_runs(events) if self.joins_runs else events
        if events.orders and self.limits:
            self.slow_orders = count_slow_orders(events, self.limits)
        if events.orders and self.whole_orders:
            events = assembled(events)
        else:
            events = events.take(_stream_order(events))
            names = events.orders or []
            self.orders = len(set(zip(events.keys or names, names, strict=False)))
        for start in range(0, len(events), PIECE_EVENTS):
            self.progress(start / len(events))
            yield events[start : start + PIECE_EVENTS]

    def _on_disk(self, pieces: Iterable[Events]) -> Iterator[Events]:
        from streamjobs.inputs.files.engine import DiskSort

        sort, done, unfinished = DiskSort(), 0, NO_EVENTS
        pieces = _sifted(pieces, self.sift) if self.sift else pieces
        runs = map(_joined_runs, pieces) if self.joins_runs else pieces
        for events in sort.sorted(runs, self.whole_orders, self.limits, PIECE_EVENTS):
            self.progress(done / sort.events)
            self.orders, self.slow_orders, done = sort.orders, sort.slow_orders, done + len(events)
            if events.orders and self.whole_orders:  # the last one may go on in the next piece
                orders = _joined_runs(Events.concat([unfinished, events]))
                events, unfinished = replace(orders[:-1], orders=None), orders[-1:]
            yield events
        yield replace(unfinished, orders=None)


def _sifted(pieces: Iterable[Events], sift: Sift) -> Iterator[Events]:
    """The pieces wait in a file until the times of all have been seen."""
    sizes, times_ms, step = [], np.empty(0, np.int64), 1
    with TemporaryFile() as file:
        for piece in pieces:
            sizes.append(file.write(msgspec.msgpack.encode(piece.pack())))
            times_ms = np.append(times_ms, piece.times[::step])
            if len(times_ms) > MAX_TIMES_SAMPLED:
                times_ms, step = times_ms[::2], 2 * step
        file.seek(0)
        for size in sizes:
            packed = msgspec.msgpack.decode(file.read(size), type=PackedEvents)
            yield sift(packed.unpack(), times_ms)


def _joined_runs(lines: Events) -> Events:
    """Neighbouring lines of one order and time become one, which leaves far fewer to sort."""
    if not lines.orders:
        return lines
    columns = [
        lines.times,
        *(np.array(each, object) for each in (lines.keys, lines.orders) if each),
    ]
    differs = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    starts = np.flatnonzero(np.append(True, differs))
    return replace(lines.take(starts), rows=lines.rows.merge(starts))


def _stream_order(events: Events) -> Int64s:
    """By time. Ties follow the file, except that the lines of an order stay together."""
    by_time = np.argsort(events.times, kind="stable")
    if events.orders is None:
        return by_time
    lines = events.take(by_time)
    return by_time[np.lexsort((group(lines, OrderRules()).orders, lines.times))]


def assembled(lines: Events) -> Events:
    """One transaction for each order, at the time of its last line."""
    return assemble(lines.in_arrival_order(), OrderRules())[0]


def count_slow_orders(lines: Events, limits: OrdersConfig) -> int:
    """How many orders a worker would close before their last line."""
    ids, orders, *_ = group(lines.in_arrival_order(), OrderRules.of(limits))
    _, first_lines = np.unique(orders, return_index=True)
    return int((np.bincount(ids[first_lines]) > 1).sum())
