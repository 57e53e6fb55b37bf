"""When a key's alerts fire and resolve.

An alert fires at one level and resolves at a lower one, once it has stayed below that for
`resolve_after` slides. So a set that hovers near a limit is one incident.
"""

from collections.abc import Iterator
from fractions import Fraction
from itertools import islice

import msgspec

from streamjobs.alerts.alert import Alert as Alert
from streamjobs.alerts.alert import Course, Items, Point, Share
from streamjobs.alerts.rises import Comparison
from streamjobs.config import JobConfig
from streamjobs.mining.miner import Miner
from streamjobs.mining.problem import weigh

WATCH_RESOLVES_BELOW = Fraction(9, 10)  # of the support at which it fires
WARM_UP_BATCHES = 10  # unless the window is shorter


class Incident(msgspec.Struct, array_like=True):
    """An alert that is firing."""

    alert: Alert  # as it fired
    calm_slides: int = 0
    points: tuple[Point, ...] = ()

    @property
    def course(self) -> Course:
        alert = self.alert
        return Course(alert.kind, alert.items, alert.incident, alert.score, self.points)


class Detector:
    """The alerts of one key. `incidents` is all of its state."""

    def __init__(self, job: JobConfig) -> None:
        self._config = job.alerts
        self.incidents: list[Incident] = []
        enough = max(WARM_UP_BATCHES, self._config.recent_batches + 1)
        self._warm_up = self._config.warm_up or min(enough, job.window.most_batches)

    def slide(self, miner: Miner, number: int) -> list[Alert]:
        """The alerts that resolve at this slide, and then those that fire."""
        if not self.incidents and miner.window.batches < self._warm_up:
            return []
        comparison = Comparison(miner, self._config)
        levels = _watch_levels(miner, self._config.watched)

        def alert(state: str, kind: str, items: Items, since: int, folded: int) -> Alert:
            recent, baseline = comparison.counts([items])
            return Alert(
                state=state,
                kind=kind,
                items=items,
                since=since,
                observed=float(recent[0]),
                expected=int(baseline[0])
                * comparison.recent_size
                / (comparison.baseline_size or 1),
                incident=str(since),
                reason="recovered" if state == "resolved" else None,
                recent=Share(int(recent[0]), comparison.recent_size),
                baseline=Share(int(baseline[0]), comparison.baseline_size),
                growth=float(comparison.growth(recent, baseline)[0]),
                ratio=float(_ratios(miner, [items])[0]),
                folded=folded,
            )

        over = [incident.alert for incident in self._age(comparison, levels)]
        resolved = [alert("resolved", old.kind, old.items, old.since, old.folded) for old in over]
        if miner.window.batches < self._warm_up:
            return resolved
        new = self._new(comparison, levels)
        fired = [alert("firing", kind, items, number, folded) for kind, items, folded in new]
        self.incidents += map(Incident, fired)
        for each in self.incidents:
            now = alert("firing", each.alert.kind, each.alert.items, number, 0)
            each.points = (*each.points[-59:], Point(None, number, now.observed, now.expected))
        return resolved + fired

    def _age(self, comparison: Comparison, levels: dict[Items, Fraction]) -> list[Incident]:
        """Count calm slides, and take out the incidents that are over."""
        # An empty window has no further slides to wait for.
        emptied = not comparison.recent_size + comparison.baseline_size
        patience = 1 if emptied else self._config.resolve_after
        for incident in self.incidents:
            items = incident.alert.items
            if incident.alert.kind == "watch":
                calm = levels.get(items, 0) < WATCH_RESOLVES_BELOW
            else:
                growth = comparison.growth(*comparison.counts([items]))[0]
                calm = growth < (1 + self._config.min_growth) / 2
            incident.calm_slides = incident.calm_slides + 1 if calm else 0
        over = [each for each in self.incidents if each.calm_slides >= patience]
        self.incidents = [each for each in self.incidents if each.calm_slides < patience]
        return over

    def _new(
        self, comparison: Comparison, levels: dict[Items, Fraction]
    ) -> Iterator[tuple[str, Items, int]]:
        watches = self._firing("watch")
        for items, level in levels.items():
            if level >= 1 and items not in watches:
                yield "watch", items, 0
        if self._config.rises:
            known = self._firing("rise")
            room = max(self._config.max_firing - len(known), 0)
            for items, folded in islice(comparison.rises(known), room):
                yield "rise", items, folded

    def _firing(self, kind: str) -> list[Items]:
        return [each.alert.items for each in self.incidents if each.alert.kind == kind]


def _watch_levels(miner: Miner, watched: dict[Items, Fraction]) -> dict[Items, Fraction]:
    """Each watched set's support, as a multiple of that at which it fires."""
    ratios = _ratios(miner, list(watched)) if watched else []
    return {items: ratio / watched[items] for items, ratio in zip(watched, ratios, strict=True)}


def _ratios(miner: Miner, sets: list[Items]) -> list[Fraction]:
    weights, total = weigh(miner.model.schedule, miner.batch_sizes.tolist())
    return [Fraction(support, total or 1) for support in (miner.counts(sets) @ weights).tolist()]
