"""Keeps Prometheus Alertmanager told of the committed alerts. Mining never waits for it.

Alertmanager forgets an alert that is not repeated, and ignores one that is. So posts are
retried freely, and whichever worker owns a key carries on repeating what is firing.
Replicas do not pass alerts on, so each has a poster of its own, which waits for no other.
"""

import asyncio
import json
import re
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Any

import aiohttp
import structlog

from streamjobs import metrics
from streamjobs.alerts.alert import AlertChange
from streamjobs.alerts.incident import OpenAlert
from streamjobs.config import AlertmanagerConfig

TICK_S = 0.5
TIMEOUT_S = 5
ALERTS_A_POST = 500
LIFETIME_INTERVALS = 4  # a firing alert outlives this many missed repeats

log = structlog.get_logger(__name__)


@dataclass
class Notice:
    key: str | None
    alert: AlertChange
    added_s: float  # on the monotonic clock
    due_s: dict[int, float] = field(default_factory=dict)  # by replica, once that has accepted it
    now: OpenAlert | None = None  # as it stands, while it fires


class Outbox:
    """The latest committed state of each alert of one partition. For the event loop alone."""

    def __init__(self) -> None:
        self._notices: dict[object, Notice] = {}
        self.open_alerts: Mapping[str | None, Sequence[OpenAlert]] = {}

    def add(self, key: str | None, alert: AlertChange) -> None:
        self._notices[key, alert.identity, alert.incident] = Notice(key, alert, time.monotonic())

    def due(self, replica: int, lifetime_s: float) -> list[Notice]:
        """What is to be posted. A resolution is dropped once its alert has expired anyway."""
        now_s = time.monotonic()
        self._notices = {
            name: notice
            for name, notice in self._notices.items()
            if notice.alert.state == "firing" or now_s - lifetime_s < notice.added_s
        }
        due = [each for each in self._notices.values() if each.due_s.get(replica, now_s) <= now_s]
        for notice in due:
            firing = self.open_alerts.get(notice.key, ())
            notice.now = next((each for each in firing if each.alert == notice.alert), None)
        return due


class Poster:
    def __init__(self, job: str, config: AlertmanagerConfig, replica: int) -> None:
        self._job, self._labels, self._replica = job, config.labels, replica
        self._log = log.bind(replica=replica + 1)
        self._url = config.urls[replica].get_secret_value().rstrip("/") + "/api/v2/alerts"
        self._interval_s = config.repeat_interval_ms / 1000
        self._lifetime_s = LIFETIME_INTERVALS * self._interval_s
        self._failing = False

    async def run(self, outboxes: Callable[[], Iterable[Outbox]], stop: asyncio.Event) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S)) as session:
            while not stop.is_set():
                await asyncio.sleep(TICK_S)
                asked = self._replica, self._lifetime_s
                due = [each for outbox in outboxes() for each in outbox.due(*asked)]
                while due and await self._post(session, due[:ALERTS_A_POST]):
                    del due[:ALERTS_A_POST]

    async def _post(self, session: aiohttp.ClientSession, notices: list[Notice]) -> bool:
        body = [self._describe(notice) for notice in notices]
        try:
            async with session.post(self._url, json=body, allow_redirects=False) as response:
                problem = None if response.status == 200 else f"status {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = type(error).__name__  # its text can hold the URL, and so a password
        metrics.ALERTMANAGER_POSTS.labels("failed" if problem else "accepted").inc()
        if problem and not self._failing:
            self._log.warning("cannot post to Alertmanager; will keep trying", problem=problem)
        elif self._failing and not problem:
            self._log.info("Alertmanager accepts alerts again")
        self._failing = bool(problem)
        for notice in () if problem else notices:
            firing = notice.alert.state == "firing"
            notice.due_s[self._replica] = time.monotonic() + self._interval_s if firing else inf
        return not problem

    def _describe(self, notice: Notice) -> dict[str, Any]:
        """The labels identify it. Of two starts for one alert, Alertmanager keeps the first."""
        alert, now = notice.alert, datetime.now(UTC)
        lifetime = timedelta(seconds=self._lifetime_s if alert.state == "firing" else 0)
        labels = {
            "alertname": f"Streamjobs{alert.kind.title()}",
            "job": self._job,
            "key": notice.key or "",
            "items": json.dumps(alert.items, ensure_ascii=False),
        }
        labels = {"severity": alert.severity, "incident": alert.incident} | self._labels | labels
        labels |= attribute_labels(alert.items, taken=labels)
        return {
            "labels": {name: value for name, value in labels.items() if value},
            "annotations": _annotations(alert, notice.now),
            "startsAt": now.isoformat(),
            "endsAt": (now + lifetime).isoformat(),
        }


def attribute_labels(items: Sequence[str], taken: Container[str]) -> dict[str, str]:
    """A label for each `name=value`. A name that is taken or not allowed gets `item_` before it."""
    labels: dict[str, str] = {}
    for name, _, value in (item.partition("=") for item in items):
        if name and value:
            name = re.sub(r"\W", "_", name, flags=re.ASCII)
            name = name if name[0].isalpha() and name not in taken else f"item_{name}"
            labels[name] = f"{labels[name]},{value}" if name in labels else value
    return labels


def _annotations(alert: AlertChange, now: OpenAlert | None) -> dict[str, str]:
    observed, expected, score = alert.observed, alert.expected, alert.score
    if now and now.points:
        observed, expected, score = now.points[-1].observed, now.points[-1].expected, now.score
    subject = ", ".join(alert.items) or "all traffic"
    annotations = {
        "summary": f"{subject}: {observed:,.0f} seen, against {expected:,.1f}",
        "observed": f"{observed:.10g}",
        "expected": f"{expected:.4g}",
        "score": f"{score:.1f}",
        "growth": f"{alert.growth:.1f}",
        "ratio": f"{alert.ratio:.4g}",
        "since_slide": str(alert.since),
        "examples": json.dumps(alert.examples, ensure_ascii=False),
    }
    return annotations | ({"reason": alert.reason} if alert.reason else {})
