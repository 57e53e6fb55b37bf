"""Order lines of a whole file, which may lie anywhere in it."""

from typing import Any

import numpy as np

from streamjobs.config import OrdersConfig
from streamjobs.events import NO_TIME, Events, Int64s, number


def stream_order(events: Events) -> Int64s:
    """By time. Ties follow the file, except that lines follow the sequence of their orders."""
    if events.orders is None:
        return np.argsort(events.times, kind="stable")
    return np.lexsort((_order_ranks(events), events.times))


def assembled(lines: Events) -> Events:
    """One transaction for each order, at the time of its last line."""
    by_order, starts = _grouped(lines)
    last_lines = by_order[np.append(starts[1:], len(lines)) - 1]
    ends = Events(lines.rows, lines.times_ms, lines.keys).take(last_lines)
    return Events(lines.rows.take(by_order).merge(starts), ends.times_ms, ends.keys)


def count_slow_orders(lines: Events, limits: OrdersConfig) -> int:
    """How many orders a worker would close before their last line."""
    by_order, starts = _grouped(lines)
    pauses = np.diff(lines.times[by_order], prepend=0)
    pauses[starts] = 0
    longest, duration = np.maximum.reduceat(pauses, starts), np.add.reduceat(pauses, starts)
    return int(((longest >= limits.gap_ms) | (duration >= limits.max_duration_ms)).sum())


def _grouped(lines: Events) -> tuple[Int64s, Int64s]:
    """The lines, order by order and in time within each, and where each order starts."""
    ranks = _order_ranks(lines)
    by_order = np.lexsort((lines.times, ranks))
    return by_order, np.flatnonzero(np.diff(ranks[by_order], prepend=-1))


def _order_ranks(lines: Events) -> Int64s:
    """For each line, its order's place: by last time, then first time, then place in the file."""
    ids: list[Any] = lines.orders or []
    distinct, orders = number(list(zip(lines.keys, ids, strict=True)) if lines.keys else ids)
    first, last = np.full(len(distinct), -NO_TIME), np.full(len(distinct), NO_TIME)
    np.minimum.at(first, orders, lines.times)
    np.maximum.at(last, orders, lines.times)
    return np.argsort(np.lexsort((first, last))).take(orders)
