"""A job's records, computed the slow and obvious way from all of its input at once."""

from collections import defaultdict
from typing import NamedTuple

from tests.support.brute_force import brute_force


class Batch(NamedTuple):
    events: list
    start: int | None
    end: int | None
    clears: bool = False


def orders_of(lines, gap, max_duration):
    orders, current = [], {}
    for line in lines:
        order = current.get((line.key, line.order))
        if (
            not order
            or line.time - order[-1].time >= gap
            or line.time - order[0].time >= max_duration
        ):
            orders.append(order := [])
            current[line.key, line.order] = order
        order.append(line)
    joined = [order[-1]._replace(items="".join(line.items for line in order)) for order in orders]
    return sorted(joined, key=lambda event: event.time)


def interval_batches(events, interval, until):
    for start in range(events[0].time // interval * interval, until, interval):
        end = start + interval
        yield Batch([event for event in events if start <= event.time < end], start, end)


def counted_batches(arrivals, size, interval, idle, until):
    """`arrivals` pairs each event with the stream's time as it came."""

    def close():
        if events:
            times = [event.time for event in events]
            batches.append(Batch(events.copy(), min(times), max(times)))
            events.clear()

    batches, events, active = [], [], None
    for event, now in [*arrivals, (None, until)]:
        if idle and active is not None and now >= active + idle:
            close()
            batches.append(Batch([], None, None, clears=True))
        if event is None or len(events) == size:
            close()
        if event:
            if interval and events and event.time >= events[0].time + interval:
                close()
            events.append(event)
            active = max(event.time, now, *([] if active is None else [active]))
    return batches


def mined(window, weights, min_support):
    weight = sum(len(batch.events) * each for batch, each in zip(window, weights, strict=False))
    rows = [[event.items for event in batch.events] for batch in reversed(window)]
    outputs = brute_force(rows, weights, min_support)
    frequent, closed = (
        {"".join(items): values for items, values in outputs[name][0].items()}
        for name in ("frequent", "closed")
    )
    return weight, weight * min_support, frequent, closed


def key_records(key, batches, config):
    model, period = config.window, config.batch.period_ms
    weights = model.weights or [1] * len(batches)
    window, before, records = [], {}, []  # newest first
    for batch in batches:
        was_empty = not any(each.events for each in window)
        if batch.clears or (model.landmark and (was_empty or _resets(window, batch, config))):
            window = []
        window = [batch, *window][: len(weights)]
        if period and was_empty and not batch.events:
            continue
        weight, threshold, frequent, closed = mined(window, weights, config.mining.min_support)
        envelope = {
            **{"version": 1, "job": config.name, "key": key, "slide": len(records) // 2 + 1},
            **{"part": 0, "parts": 1, "threshold": threshold, "truncated": False},
            "window": {
                "batches": len(window),
                "transactions": sum(len(each.events) for each in window),
                "weight": weight,
                "start": None if batch.clears else min(each.start for each in window),
                "end": None if batch.clears else max(each.end for each in window),
            },
        }
        changes = {
            "added": {each: closed[each] for each in closed.keys() - before.keys()},
            "updated": {k: v for k, v in closed.items() if before.get(k, v) != v},
            "removed": {each: before[each] for each in before.keys() - closed.keys()},
        }
        records.append(envelope | {"type": "frequent", "itemsets": frequent})
        records.append(envelope | {"type": "closed"} | changes)
        before, window = closed, [] if batch.clears else window
    return records


def _resets(window, batch, config):
    every, exclusive = config.window.reset_interval_ms, bool(config.batch.period_ms)
    newest = max(each.end for each in window)
    return (batch.end - exclusive) // every > (newest - exclusive) // every


def expected_records(arrivals, config, until):
    """`arrivals` has (event, source, the stream's time) in the order that the job read them."""
    batch = config.batch
    if config.orders_by_time:
        events = [each[0] for each in sorted(arrivals, key=lambda each: (each[0].time, each[1]))]
        if config.input.transaction:
            events = orders_of(events, config.orders.gap_ms, config.orders.max_duration_ms)
        arrivals = [(event, None, event.time) for event in events]
    by_key = defaultdict(list)
    for event, _, now in arrivals:
        by_key[event.key].append((event, now))
    records = {}
    for key, own in by_key.items():
        if batch.period_ms:
            batches = list(interval_batches([event for event, _ in own], batch.period_ms, until))
        else:
            idle = config.state.key_idle_ms
            batches = counted_batches(own, batch.size, batch.interval_ms, idle, until)
        records[key] = key_records(key, batches, config)
    return records
