"""What is stored of the alerts that are firing, and which of them belong together."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from streamjobs.alerts.alert import AlertChange, Course, Items, Point

MAX_POINTS = 60
TOGETHER_BATCHES = 5
PAGE_SCORE = 80.0


class Norm(NamedTuple):
    """What the latest batches said of a set when it fired, which its course must not change."""

    share: float  # of all transactions or, for an outcome, of the set's own
    mean: float  # in a batch
    dispersion: float


class OpenAlert(Struct, array_like=True):
    """An alert that is firing. The first release stored only the first two fields."""

    alert: AlertChange  # as it fired
    calm_slides: int = 0
    points: tuple[Point, ...] = ()
    score: float = 0.0  # now
    batch: int | None = None  # at which it fired
    span: int = 0  # the place, among the spans, of the one that it fired on
    norm: Norm | None = None  # None if it is held against earlier days
    outcome: str | None = None
    traffic: float = 0.0  # all of its key's, over that span

    @property
    def course(self) -> Course:
        alert = self.alert
        return Course(alert.kind, alert.items, alert.incident, self.score, self.points)

    @property
    def points_firing(self) -> list[Point]:
        return [point for point in self.points if point.slide >= self.alert.since]

    def note(self, point: Point, score: float) -> None:
        self.points, self.score = (*self.points[1 - MAX_POINTS :], point), score


class Echo(Struct, array_like=True):
    """After a long alert the latest batches are full of it, so the recovery looks like a change."""

    kind: str  # the opposite of the alert's
    items: Items
    until: int  # a batch


class Blip(Struct, array_like=True):
    """A rise that was over at once. Another like it is no news, as with an hourly task."""

    items: Items
    count: float
    until: int  # a batch


class Incident(Struct, array_like=True):
    """The alerts that share an id and a severity."""

    name: str
    severity: str
    scores: list[tuple[int, float]]  # by batch, of those that fired lately


def join(latest: Incident | None, name: str, batch: int, scores: Sequence[float]) -> Incident:
    """That of a batch's new alerts: the latest, unless that is old or they make it a page."""
    lately = (
        [each for each in latest.scores if each[0] > batch - TOGETHER_BATCHES] if latest else []
    )
    all_scores = [*lately, (batch, sum(scores))]
    severity = "page" if sum(score for _, score in all_scores) >= PAGE_SCORE else "ticket"
    if latest and lately and latest.severity in ("page", severity):
        return Incident(latest.name, latest.severity, all_scores)
    return Incident(name, severity, all_scores)
