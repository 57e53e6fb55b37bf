"""The alerts of all keys, as incidents: those that go on, and those that ended lately."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import nlargest
from typing import NamedTuple

from msgspec import Struct

from streamjobs.formats.results import Alert, Identity, Key

MAX_FIRING = 10_000  # past this, the least urgent tenth is forgotten
MAX_RESOLVED = 200


class Entry(Struct, gc=False):
    """Its times are the record's or, in a job without event time, those of its publishing."""

    record: Alert
    started_at: int | None
    ended_at: int | None
    published_at: int


class ListedIncident(Struct, gc=False):
    id: str
    key: Key
    severity: str
    started_at: int | None
    ended_at: int | None
    alerts: list[Entry]  # the most urgent first


class Listing(NamedTuple):
    firing: list[ListedIncident]  # pages first, then the newest first
    resolved: list[ListedIncident]  # the last to end first
    alerts: int  # that are firing
    pages: int  # among the firing incidents
    is_complete: bool


class AlertBoard:
    """One thread adds the records of the alerts topic. Any may read `listing`."""

    def __init__(self) -> None:
        self._firing: dict[tuple[Key, Identity], Entry] = {}
        self._resolved: list[Entry] = []
        self._is_complete = True
        self._has_changed = False
        self.listing = Listing([], [], 0, 0, is_complete=True)

    def add(self, alert: Alert, published_at: int) -> None:
        self._has_changed = True
        name, time = (alert.key, alert.identity), alert.time or published_at
        if alert.state == "firing":
            self._firing[name] = Entry(alert, alert.fired_at or time, None, published_at)
            if len(self._firing) > MAX_FIRING:
                kept = nlargest(MAX_FIRING * 9 // 10, self._firing.values(), key=_urgency)
                self._firing = {(each.record.key, each.record.identity): each for each in kept}
                self._is_complete = False
        else:
            fired = self._firing.pop(name, None)
            started_at = fired.started_at if fired else alert.fired_at
            self._resolved.append(Entry(alert, started_at, time, published_at))
            if len(self._resolved) > 2 * MAX_RESOLVED:
                self._trim_resolved()

    def publish(self) -> None:
        """Brings `listing` up to date."""
        if self._has_changed:
            self._has_changed = False
            self._trim_resolved()
            firing = _grouped(sorted(self._firing.values(), key=_urgency, reverse=True))
            pages = sum(incident.severity == "page" for incident in firing)
            resolved = _grouped(self._resolved)
            self.listing = Listing(firing, resolved, len(self._firing), pages, self._is_complete)

    def _trim_resolved(self) -> None:
        """By time, since partitions are read in no order."""
        self._resolved = nlargest(
            MAX_RESOLVED, self._resolved, key=lambda each: (each.published_at, each.ended_at)
        )


def _urgency(entry: Entry) -> tuple[bool, int]:
    return entry.record.severity == "page", entry.started_at or 0


def _grouped(entries: Iterable[Entry]) -> list[ListedIncident]:
    """In the order of their first entries. A record without an incident is one by itself."""
    groups: dict[tuple[Key, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        alert = entry.record
        groups[alert.key, alert.incident or repr((alert.since, alert.identity))].append(entry)
    return [_incident(key, name, group) for (key, name), group in groups.items()]


def _incident(key: Key, name: str, entries: list[Entry]) -> ListedIncident:
    entries.sort(key=lambda e: (e.record.severity == "page", e.record.score), reverse=True)
    started_at = min(filter(None, (entry.started_at for entry in entries)), default=None)
    ended_at = max(filter(None, (entry.ended_at for entry in entries)), default=None)
    return ListedIncident(name, key, entries[0].record.severity, started_at, ended_at, entries)
