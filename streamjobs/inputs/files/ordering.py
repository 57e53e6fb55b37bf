"""The order in which a file's events would have come in a stream."""

import numpy as np

from streamjobs.config import OrdersConfig
from streamjobs.events import Events, Int64s
from streamjobs.windowing.orders import OrderRules, assemble, group


def stream_order(events: Events) -> Int64s:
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
