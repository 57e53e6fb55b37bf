"""The metrics of slides and windows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from operator import attrgetter
from typing import get_args

import prometheus_client

from streamjobs import metrics
from streamjobs.alerts.alert import Kind, State
from streamjobs.windowing.batching import Trigger
from streamjobs.windowing.census import Census
from streamjobs.windowing.slides import KeyedSlide

MetricCounts = Counter[prometheus_client.Counter]

_OUTPUTS = ("frequent", "closed", "rules")

# Looking a label up costs as much as counting, and every series should exist from the start.
_BATCHES = {trigger: metrics.BATCHES.labels(trigger) for trigger in get_args(Trigger)}
_CHANGES = [metrics.CHANGES.labels(kind) for kind in ("added", "updated", "removed")]
_TRUNCATIONS = {output: metrics.TRUNCATIONS.labels(output) for output in _OUTPUTS}
_ALERTS = {pair: metrics.ALERTS.labels(*pair) for pair in product(get_args(Kind), get_args(State))}


def count_slides(slides: Sequence[KeyedSlide], tally: MetricCounts) -> None:
    """Of one step. Times show at once. Counts go to `tally`, to show once they are committed."""
    if not slides:
        return
    metrics.UPDATE_SECONDS.observe(slides[0].update_seconds)
    metrics.MINING_SECONDS.observe(slides[0].mine_seconds)
    tally[metrics.SLIDES] += len(slides)
    tally.update([_BATCHES[keyed.trigger] for keyed in slides])
    tally.update([_ALERTS[each.kind, each.state] for keyed in slides for each in keyed.alerts])
    results = [keyed.slide.outputs for keyed in slides]
    if "changes" in results[0]:
        by_kind = zip(*[outputs["changes"] for outputs in results], strict=True)
        for counter, listed in zip(_CHANGES, by_kind, strict=True):
            tally[counter] += sum(map(len, listed))
    for output in _TRUNCATIONS.keys() & results[0].keys():
        tally[_TRUNCATIONS[output]] += sum([outputs[output].truncated for outputs in results])


def expose(censuses: Callable[[], Iterable[Census]]) -> None:
    """Has the gauges add up, at each scrape, the windows that the worker owns then."""

    def total(name: str) -> Callable[[], int]:
        return lambda: sum(map(attrgetter(name), censuses()))

    metrics.WINDOWS.set_function(total("windows"))
    metrics.WINDOW_TRANSACTIONS.set_function(total("transactions"))
    metrics.FIRING.set_function(total("firing"))
    for output in _OUTPUTS:
        metrics.ITEMSETS.labels(output).set_function(total(output))
