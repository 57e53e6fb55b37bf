"""The metrics of slides and windows."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple, get_args

import prometheus_client

from streamjobs import metrics
from streamjobs.alerts.detector import Kind, State
from streamjobs.mining.results import ClosedChanges
from streamjobs.windowing.batching import Trigger
from streamjobs.windowing.key_window import KeyedSlide
from streamjobs.windowing.windows import Windows

Tally = Counter[prometheus_client.Counter]

_OUTPUTS = ("frequent", "closed", "rules")

# Looking a label up costs as much as counting, and every series should exist from the start.
_BATCHES = {trigger: metrics.BATCHES.labels(trigger) for trigger in get_args(Trigger)}
_CHANGES = [metrics.CHANGES.labels(kind) for kind in ClosedChanges._fields]
_TRUNCATIONS = {output: metrics.TRUNCATIONS.labels(output) for output in _OUTPUTS}
_ALERTS = {pair: metrics.ALERTS.labels(*pair) for pair in product(get_args(Kind), get_args(State))}


class Size(NamedTuple):
    transactions: int
    frequent: int = 0
    closed: int = 0
    rules: int = 0


class Meter:
    """Measures the windows of one chunk partition."""

    def __init__(self, windows: Windows) -> None:
        miners = ((key, windows.miner(key)) for key in windows.keys())  # noqa: SIM118
        self.sizes = {key: Size(miner.window.transactions) for key, miner in miners if miner}
        self.firing = len(list(windows.firing()))

    def note(self, keyed: KeyedSlide, tally: Tally) -> None:
        """Times and sizes show at once. Counts go to `tally`, to show once they are committed."""
        slide = keyed.slide
        metrics.UPDATE_SECONDS.observe(keyed.update_seconds)
        metrics.MINING_SECONDS.observe(keyed.mine_seconds)
        tally[metrics.SLIDES] += 1
        tally[_BATCHES[keyed.trigger]] += 1
        for counter, itemsets in zip(_CHANGES, slide.outputs.get("changes", ()), strict=False):
            tally[counter] += len(itemsets)
        for alert in keyed.alerts:
            tally[_ALERTS[alert.kind, alert.state]] += 1
            self.firing += 1 if alert.state == "firing" else -1
        counts = {}
        for output in _TRUNCATIONS.keys() & slide.outputs.keys():
            counts[output] = len(slide.outputs[output])
            tally[_TRUNCATIONS[output]] += slide.outputs[output].truncated
        self.sizes[keyed.key] = Size(slide.window.transactions, **counts)
        if not slide.window.transactions:
            del self.sizes[keyed.key]


def expose(meters: Callable[[], Iterable[Meter]]) -> None:
    """Has the gauges add up, at each scrape, the windows that the worker owns then."""

    def sizes() -> list[Size]:
        return [size for meter in meters() for size in list(meter.sizes.values())]

    metrics.WINDOWS.set_function(lambda: len(sizes()))
    metrics.WINDOW_TRANSACTIONS.set_function(lambda: sum(size.transactions for size in sizes()))
    metrics.ITEMSETS.labels("frequent").set_function(lambda: sum(size.frequent for size in sizes()))
    metrics.ITEMSETS.labels("closed").set_function(lambda: sum(size.closed for size in sizes()))
    metrics.ITEMSETS.labels("rules").set_function(lambda: sum(size.rules for size in sizes()))
    metrics.FIRING.set_function(lambda: sum(meter.firing for meter in meters()))
