"""A batch, a window and a threshold that suit a sample, each with the reason for it."""

from collections import Counter
from decimal import ROUND_FLOOR, Context
from typing import Any, NamedTuple

import numpy as np

from streamjobs.config import HOUR, InputConfig, OrdersConfig, duration_ms
from streamjobs.events import Events, Int64s
from streamjobs.inputs.files.ordering import assembled, count_slow_orders
from streamjobs.mining.miner import Miner

# Each interval, with the batches of a window that people think in.
INTERVALS = {
    "10s": (30, "5 minutes"),
    "1m": (30, "half hour"),
    "5m": (12, "hour"),
    "1h": (24, "24 hours"),
    "1d": (30, "30 days"),
    "1w": (13, "13 weeks"),
}
ORDER_GAPS = ("30s", "5m", "1h", "6h", "1d", "1w")
LEAST_BATCH, LARGEST_BATCH, BATCHES = 50, 1000, 10
COMBINATIONS = 50  # as many as someone will read
WINDOWS_TRIED = 7
HIGHEST_MIN_COUNT = 10  # an alert needs `min_count` within one batch, so more would mute alerts


class Choice(NamedTuple):
    table: str
    key: str
    value: Any
    reason: str = ""


def propose(sample: Events, settings: InputConfig) -> list[Choice]:
    choices = _orders(sample) if sample.orders and settings.time else []
    events = assembled(sample) if sample.orders else sample.in_arrival_order()
    if events.keys:
        [(busiest, _)] = Counter(events.keys).most_common(1)
        events = events.where(np.array(events.keys, object) == busiest)
    batching, windows = (settings.time and _by_interval(events, settings)) or _by_size(events)
    return choices + batching + _threshold(events, windows, batches=batching[-1].value)


def _orders(lines: Events) -> list[Choice]:
    """The shortest wait that leaves 99 orders in 100 whole."""
    orders = len(set(lines.orders or ()))
    for gap in ORDER_GAPS:
        limits = {"gap": gap} | ({"max_duration": gap} if duration_ms(gap) > HOUR else {})
        if 100 * (split := count_slow_orders(lines, OrdersConfig.model_validate(limits))) <= orders:
            break
    reason = f"an order closes so long after its last line; that splits {split:,} of {orders:,}"
    return [Choice("orders", key, gap, reason * (key == "gap")) for key in limits]


def _by_interval(events: Events, settings: InputConfig) -> tuple[list[Choice], Int64s] | None:
    """The shortest interval that is usually worth mining, and the windows of `_threshold`."""
    for interval, (batches, span) in INTERVALS.items():
        numbers = events.times // duration_ms(interval)
        _, starts = np.unique(numbers, return_index=True)
        usual = int(np.median(np.add.reduceat(events.repeats, starts)))
        if usual >= LEAST_BATCH and len(starts) > 2:
            reason = f"the shortest that usually has {LEAST_BATCH} transactions; it has {usual:,}"
            choices = [
                Choice("batch", "interval", interval, reason),
                Choice("batch", "align", "local", f"days begin at midnight in {settings.timezone}"),
                Choice("window", "batches", batches, f"results are of the last {span}"),
            ]
            return choices, np.searchsorted(numbers, numbers[starts, None] + [0, batches])
    return None


def _by_size(events: Events) -> tuple[list[Choice], Int64s]:
    before = np.append(0, events.repeats.cumsum(dtype=float))
    wanted = before[-1] / max(BATCHES, len(events) / LARGEST_BATCH)
    size = min(max(int(_rounded(round(wanted), digits=1)), 1), 10**9)
    choices = [
        Choice("batch", "size", size, f"the sample has {before[-1]:,.0f} transactions"),
        Choice(
            "window", "batches", BATCHES, f"results are of the last {size * BATCHES:,} transactions"
        ),
    ]
    firsts = np.arange(0, before[-1], max(size, before[-1] / len(events)))
    return choices, np.searchsorted(before, firsts[:, None] + [0, size * BATCHES])


def _threshold(events: Events, windows: Int64s, batches: int) -> list[Choice]:
    """`windows` has the start and stop of the window that begins with each batch."""
    full = windows[: max(len(windows) - batches + 1, 1)]
    tried = []
    for start, stop in full[np.unique(np.linspace(0, len(full) - 1, WINDOWS_TRIED).astype(int))]:
        window = events[start:stop]
        miner = Miner(batches=1, top_k=COMBINATIONS, min_count=2, min_length=2, emit=["frequent"])
        if len(found := miner.push(window.rows, window.counts).frequent):
            tried.append((int(found.counts.min()) / miner.window.transactions, miner))
    if not tried:
        return [Choice("mining", "min_support", 0.02, "a guess: no combination came up twice")]
    share, miner = sorted(tried, key=lambda each: each[0])[len(tried) // 2]
    share, transactions = _rounded(share, digits=3 if share > 0.5 else 2), miner.window.transactions
    least = min(max(int(share * transactions / 2), 2), HIGHEST_MIN_COUNT)
    found = miner.query(min_support=share, min_count=least, top_k=None).frequent
    reason = f"gave {len(found):,} combinations in a usual window, of {transactions:,} transactions"
    return [
        Choice("mining", "min_support", share, reason),
        Choice("mining", "min_count", least, "so that not every set of a quiet window is frequent"),
        Choice("mining", "min_length", 2, "combinations only, without single items"),
    ]


def _rounded(number: float, digits: int) -> float:
    return float(Context(digits, ROUND_FLOOR).create_decimal(repr(float(number))))
