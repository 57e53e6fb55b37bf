"""Order lines joined into transactions."""

import numpy as np

from streamjobs.config import OrdersConfig
from streamjobs.events import Events, Int64s, Mask, number


def assemble(lines: Events, config: OrdersConfig, before_ms: int) -> tuple[Events, Events]:
    """The orders whose last line is before `before_ms`, and the lines of all the others.

    Lines come in time order, and both results are. An order takes the time of its last line.
    """
    if not lines.orders:
        return lines, lines
    # Two keys may each have an order 17.
    _, ids = number(
        list(zip(lines.keys, lines.orders, strict=True)) if lines.keys else lines.orders
    )
    by_id = np.argsort(ids, kind="stable")
    ids, times_ms = ids[by_id], lines.times[by_id]
    starts = _starts(np.append(True, ids[1:] != ids[:-1]), times_ms, config)
    ends = np.append(starts[1:], len(lines))
    last_ms = times_ms[ends - 1]

    complete = last_ms < before_ms
    first_lines = by_id[starts]
    chosen = np.flatnonzero(complete)
    chosen = chosen[np.lexsort((first_lines[chosen], last_ms[chosen]))]
    orders = Events(
        lines.rows.take(by_id).merge(starts).take(chosen),
        last_ms[chosen],
        lines.keys and [lines.keys[line] for line in first_lines[chosen].tolist()],
    )
    return orders, lines.take(np.sort(by_id[np.repeat(~complete, ends - starts)]))


def _starts(new_id: Mask, times_ms: Int64s, config: OrdersConfig) -> Int64s:
    """Where orders begin: at a new id, after a gap, and once the longest duration has passed."""
    begins = new_id | np.append(True, np.diff(times_ms) >= config.gap_ms)
    starts = np.flatnonzero(begins)
    ends = np.append(starts[1:], len(times_ms))
    too_long = times_ms[ends - 1] - times_ms[starts] >= config.max_duration_ms
    for start, end in zip(starts[too_long], ends[too_long], strict=True):
        while start < end:
            begins[start] = True
            start += np.searchsorted(times_ms[start:end], times_ms[start] + config.max_duration_ms)
    return np.flatnonzero(begins)
