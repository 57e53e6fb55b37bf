"""When a key's alerts fire and resolve.

An alert fires at one level and resolves at a lower one, once it has stayed below that for
`resolve_after` slides. So a set that hovers near a limit is one alert.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamjobs.alerts import window_view
from streamjobs.alerts.alert import AlertChange, Items, Point
from streamjobs.alerts.evidence import NO_OUTCOME, Evidence, Question, Scene
from streamjobs.alerts.incident import PAGE_SCORE, Blip, Echo, Norm, OpenAlert, join
from streamjobs.alerts.memory import DAY_MS, RECENT_BATCHES, Memory
from streamjobs.alerts.naming import Finding
from streamjobs.alerts.rules import AlertRules
from streamjobs.alerts.search import ALIKE, Inquiry, set_of
from streamjobs.alerts.sets import as_sets
from streamjobs.mining.miner import Miner
from streamjobs.mining.results import WindowSize

WATCH_RESOLVES_BELOW = Fraction(9, 10)  # of the support at which it fires
ORDINARY_SCORE = 1.0
OPPOSITES = {"rise": "drop", "drop": "rise", "outcome": "drop"}
POINTS_BEFORE = 15
FILLING_BATCHES = 5  # a shorter alert leaves little of itself in the baseline
MAX_BLIPS = 20
TELLING_FAILURES = 10.0  # a calm batch shows recovery if the trouble would have caused so many
LEARNT_MS = 15 * DAY_MS  # by then a change is in most of the days of every median

RECOVERED = "recovered"
ACCEPTED = "accepted as normal"
IDLE = "the key fell idle"
UNWANTED = "no longer configured"


class Step(NamedTuple):
    """The slide that a step is, if it is published."""

    window: WindowSize
    miner: Callable[[], Miner]  # of that window; a small one is built only if it is needed
    slide: int
    time_ms: int | None
    name: str  # of the incident that would begin here


class _Reading(NamedTuple):
    """How a firing alert stands."""

    is_calm: bool
    observed: float = 0.0
    expected: float = 0.0
    score: float = 0.0
    newest: tuple[float, float] = (0.0, 0.0)  # observed and expected over the shortest span
    is_easing: bool = False  # those are less than half as far apart as they were


class Detector:
    """One step of one key, whose memory, if it has one, already holds the step's batch."""

    def __init__(
        self, rules: AlertRules, step: Step, memory: Memory | None, open_alerts: Sequence[OpenAlert]
    ) -> None:
        self._rules, self._config, self._step = rules, rules.config, step
        self._scene = memory and Scene(rules, memory)
        self._is_emptied = not step.window.transactions
        watched = list(self._config.watched)
        ratios = window_view.ratios(step.miner(), watched) if watched else []
        self._ratios = dict(zip(watched, ratios, strict=True))
        self.open_alerts = [replace(each) for each in open_alerts]  # others may be reading the old
        self.next_look: int | None = None  # the batch that is due even if it is empty

    def run(self) -> list[AlertChange]:
        """The alerts that resolve, and then those that fire."""
        return [*self._resolve(), *self._fire_on_changes(), *self._fire_on_watches()]

    def _resolve(self) -> Iterator[AlertChange]:
        step, old, self.open_alerts = self._step, self.open_alerts, []
        for opened in old:
            reading = self._read(opened)
            opened.note(Point(step.time_ms, step.slide, *reading.newest), reading.score)
            opened.calm_slides = opened.calm_slides + 1 if reading.is_calm else 0
            if reading.is_easing:
                self._note_easing(opened)
            if (reason := self._reason_to_end(opened)) is None:
                self.open_alerts.append(opened)
                continue
            if reason == ACCEPTED and self._scene:
                self._scene.memory.status.accepted.append(replace(opened, points=()))
            elif reason == RECOVERED:
                self._note_recovery(opened)
            figures = {name: getattr(reading, name) for name in ("observed", "expected", "score")}
            figures |= self._shares(opened.alert.items)
            course = opened.points
            if not self._rules.period_ms:  # their times may be those of arrival, unlike a file's
                course = tuple(point._replace(time_ms=None) for point in course)
            yield replace(opened.alert, state="resolved", reason=reason, course=course, **figures)

    def _note_easing(self, opened: OpenAlert) -> None:
        """Against latest batches that are full of an alert, its end looks like a change."""
        scene, alert = self._scene, opened.alert
        if not scene or scene.seasons or opened.batch is None:
            return
        lasted = scene.batch - opened.batch - opened.calm_slides
        if lasted < FILLING_BATCHES:
            return
        until = scene.batch + min(lasted, RECENT_BATCHES // 2)
        echo, status = Echo(OPPOSITES[alert.kind], alert.items, until), scene.memory.status
        others = [e for e in status.echoes if (e.kind, e.items) != (echo.kind, echo.items)]
        status.echoes = [*others, echo]

    def _note_recovery(self, opened: OpenAlert) -> None:
        """What is left of an alert in the latest batches must not fire another."""
        scene, alert = self._scene, opened.alert
        if not scene or opened.batch is None:
            return
        status = scene.memory.status
        status.unwell[alert.kind] = scene.batch - opened.calm_slides
        if alert.kind != "rise":
            return
        if sum(point.observed for point in opened.points_firing) >= ALIKE * alert.observed:
            status.clumps = [each for each in status.clumps if each[0] != opened.batch]
        elif self._rules.has_brief_batches:
            until = scene.batch + DAY_MS // (self._rules.period_ms or DAY_MS)
            blip = Blip(alert.items, alert.observed, until)
            status.blips = [*status.blips[1 - MAX_BLIPS :], blip]

    def _reason_to_end(self, opened: OpenAlert) -> str | None:
        kind, scene = opened.alert.kind, self._scene
        if self._is_emptied and not self._rules.period_ms:
            return IDLE
        # An empty window has no further slides to wait for, unless something is still missing.
        patience = 1 if self._is_emptied and kind != "drop" else self._config.resolve_after
        if opened.calm_slides >= patience:
            return RECOVERED if self._is_wanted(opened) else UNWANTED
        if kind != "watch" and scene:
            opened.batch = scene.batch if opened.batch is None else opened.batch
            if not opened.calm_slides and scene.batch - opened.batch >= self._rules.patience:
                return ACCEPTED
        return None

    def _is_wanted(self, opened: OpenAlert) -> bool:
        return {
            "rise": self._config.rises,
            "drop": self._config.drops,
            "outcome": opened.outcome in self._rules.outcomes,
            "watch": opened.alert.items in self._ratios,
        }[opened.alert.kind]

    def _read(self, opened: OpenAlert) -> _Reading:
        alert = opened.alert
        if not self._is_wanted(opened):
            return _Reading(is_calm=True)
        if alert.kind == "watch":
            return self._read_watch(alert.items)
        if opened.batch is None:  # the first release fired it, against the rest of its window
            share = max(alert.baseline.count, 1) / alert.baseline.transactions
            opened.norm = Norm(share, 0.0, 1.0)
        return self._judge(opened, self._weigh(opened, is_held=True))

    def _read_watch(self, items: Items) -> _Reading:
        ratio, limit = self._ratios[items], self._config.watched[items]
        weight = self._step.window.weight
        figures = float(ratio) * weight, float(limit) * weight
        return _Reading(ratio < WATCH_RESOLVES_BELOW * limit, *figures, newest=figures)

    def _weigh(self, opened: OpenAlert, is_held: bool) -> Evidence:
        assert self._scene
        alert, outcome = opened.alert, opened.outcome
        asked = Question(alert.kind, self._rules.outcomes[outcome] if outcome else NO_OUTCOME)
        held = opened if is_held else replace(opened, batch=None, norm=None)
        return self._scene.weigh(asked, as_sets([set_of(alert.items, outcome)]), held)

    def _judge(self, opened: OpenAlert, evidence: Evidence) -> _Reading:
        observed, expected, score = (float(each[0, opened.span]) for each in evidence[:3])
        newest = float(evidence.observed[0, 0]), float(evidence.expected[0, 0])
        is_calm = self._is_near(opened, observed, expected)
        is_calm |= 0 < score < ORDINARY_SCORE and observed > 0
        if opened.outcome and not self._is_emptied:
            is_calm &= self._would_show(opened)
        if self._rules.has_brief_batches and opened.alert.incident:
            is_calm &= bool(evidence.scores[0, 1] < self._rules.bar / 2)
        gaps = [abs(point.observed - point.expected) for point in opened.points_firing]
        is_easing = is_calm or 2 * abs(newest[0] - newest[1]) * len(gaps) < sum(gaps)
        return _Reading(is_calm, observed, expected, score, newest, is_easing)

    def _is_near(self, opened: OpenAlert, observed: float, expected: float) -> bool:
        halfway = (1 + self._config.min_growth) / 2
        if observed and (observed - expected) ** 2 <= expected:  # within a standard deviation
            return True
        if opened.alert.kind == "drop":  # where nothing is expected, nothing is no recovery
            return observed > 0 and observed * halfway >= expected
        return observed <= halfway * expected

    def _would_show(self, opened: OpenAlert) -> bool:
        """Whether its key has the traffic for an outcome to be seen. A lull is no recovery."""
        assert self._scene
        failures, traffic = opened.alert.observed, self._scene.traffic[opened.span]
        return bool(failures * traffic >= min(failures / 2, TELLING_FAILURES) * opened.traffic)

    def _fire_on_changes(self) -> Iterator[AlertChange]:
        scene, rules = self._scene, self._rules
        if not scene or (self._is_emptied and not rules.period_ms):
            return
        status = scene.memory.status
        firing = [each for each in self.open_alerts if each.alert.kind != "watch"]
        status.echoes = [each for each in status.echoes if each.until >= scene.batch]
        status.blips = [each for each in status.blips if each.until >= scene.batch]
        status.accepted = [each for each in status.accepted if self._is_still_news(each)]
        search, found = Inquiry(scene, [*firing, *status.accepted]), list[Finding]()
        is_warm = scene.batch + 1 - status.born >= rules.warm_up
        room = max(self._config.max_firing - len(firing), 0) * is_warm
        if rules.period_ms and self._config.drops:
            self.next_look = scene.batch + 1
            if status.heard < scene.batch:
                found += search.silence() if room else ()
                if is_warm:
                    self.next_look = None if search.knows_of_silence else scene.silence.next_look
        found += search.findings(room - len(found))
        if not found:
            return
        scores = [PAGE_SCORE if each.outcome else each.score for each in found]
        status.incident = incident = join(status.incident, self._step.name, scene.batch, scores)
        for finding in found:
            yield self._open(finding, scene, incident=incident.name, severity=incident.severity)

    def _is_still_news(self, accepted: OpenAlert) -> bool:
        """An accepted change must not fire again while the baseline has yet to learn it."""
        assert self._scene and accepted.batch is not None
        if not self._is_wanted(accepted):
            return False
        if self._scene.seasons:  # one quiet night does not show that the days have learnt it
            evidence = self._weigh(accepted, is_held=True)
            is_calm = self._judge(accepted, evidence).is_calm
            accepted.calm_slides = accepted.calm_slides + 1 if is_calm else 0
            age_ms = (self._scene.batch - accepted.batch) * (self._rules.period_ms or 0)
            return accepted.calm_slides < self._config.resolve_after and age_ms < LEARNT_MS
        return not self._judge(accepted, self._weigh(accepted, is_held=False)).is_calm

    def _open(self, finding: Finding, scene: Scene, **more: Any) -> AlertChange:
        fields = ("kind", "items", "score", "observed", "expected", "folded", "examples")
        alert = self._alert(**{name: getattr(finding, name) for name in fields}, **more)
        opened = OpenAlert(alert, 0, (), alert.score, scene.batch, finding.span, finding.norm)
        opened.outcome, opened.traffic = finding.outcome, float(scene.traffic[finding.span])
        evidence, step, period_ms = (
            self._weigh(opened, is_held=True),
            self._step,
            self._rules.period_ms,
        )
        batches, expected = int(self._rules.spans[0]), float(evidence.expected[0, 0])
        counts = np.convolve(evidence.by_age[0], np.ones(batches), "valid")[: POINTS_BEFORE + 1]
        for age, count in reversed(list(enumerate(counts.tolist()))):
            time_ms = None if age else step.time_ms
            if period_ms and step.time_ms is not None:
                time_ms = step.time_ms - age * period_ms
            opened.note(Point(time_ms, max(step.slide - age, 1), count, expected), alert.score)
        self.open_alerts.append(opened)
        return alert

    def _fire_on_watches(self) -> Iterator[AlertChange]:
        step = self._step
        if step.window.batches < self._rules.warm_up:
            return
        firing = {each.alert.items for each in self.open_alerts if each.alert.kind == "watch"}
        for (items, limit), watch in zip(
            self._config.watched.items(), self._config.watch, strict=True
        ):
            if self._ratios[items] >= limit and items not in firing:
                observed, expected = self._read_watch(items).newest
                alert = self._alert(
                    kind="watch",
                    items=items,
                    folded=0,
                    observed=observed,
                    expected=expected,
                    severity=watch.severity,
                    incident=f"{step.name}-watch-{watch.severity}",
                )
                point = Point(step.time_ms, step.slide, observed, expected)
                self.open_alerts.append(OpenAlert(alert, points=(point,)))
                yield alert

    def _alert(self, items: Items, **fields: Any) -> AlertChange:
        step, shares = self._step, self._shares(items)
        return AlertChange(
            state="firing", items=items, since=step.slide, fired_at=step.time_ms, **shares, **fields
        )

    def _shares(self, items: Items) -> dict[str, Any]:
        return window_view.shares(self._step.miner(), items, self._config.recent_batches)
