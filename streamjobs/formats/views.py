"""Turns a job's records, read from any point, into a consistent view of each key."""

from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import astuple

from streamjobs.formats.results import (
    Alert,
    Changes,
    Frequent,
    Identity,
    Items,
    Itemset,
    Key,
    Record,
    Rules,
    SlideResult,
    Snapshot,
    Window,
)

Restated = TypeVar("Restated", Frequent, Rules)  # results that each slide gives in full


@dataclass(frozen=True)
class Gap:
    """Slides of a key went unread. If they were changes, its closed sets await a snapshot."""

    key: Key
    last_slide: int  # the last one read; 0 if none was
    next_slide: int


@dataclass
class ClosedView:
    """The job's closed sets for a key at `slide`. The next slide reuses the dict."""

    slide: int
    window: Window
    threshold: float
    truncated: bool
    itemsets: dict[Items, Itemset]


class Views:
    def __init__(self) -> None:
        self.closed: dict[Key, ClosedView] = {}
        self.frequent: dict[Key, Frequent] = {}
        self.rules: dict[Key, Rules] = {}
        self.alerts: dict[Key, dict[Identity, Alert]] = {}  # those that are firing
        self.waiting: dict[Key, Gap] = {}  # keys that are missing from `closed` since a gap
        self._partial: dict[tuple[Key, type], SlideResult] = {}

    def apply(self, record: Record) -> list[Record | Gap]:
        """Take a topic's next record, and return what there is to tell now."""
        if isinstance(record, Alert):
            self._apply_alert(record)
            return [record]
        whole = self._join(record)
        match whole:
            case None:
                return []
            case Snapshot():
                return self._restart(whole, whole.itemsets, after_slide=whole.slide)
            case Changes(slide=1):
                return self._restart(whole, whole.added, after_slide=0)
            case Changes():
                return self._advance(whole)
            case Frequent():
                return _replace(self.frequent, whole)
            case Rules():
                return _replace(self.rules, whole)

    def _join(self, part: SlideResult) -> SlideResult | None:
        """The whole result, once its last part is in. One that lacks a part is never whole."""
        stream = part.key, type(part)
        whole = self._partial.pop(stream, None)
        if part.part == 0:
            whole = part
        elif whole and (whole.slide, whole.part + 1) == (part.slide, part.part):
            whole.part = part.part
            for joined, more in zip(astuple(whole), astuple(part), strict=True):
                if isinstance(joined, list):
                    joined += more
        else:
            return None
        if whole.part + 1 == whole.parts:
            return whole
        self._partial[stream] = whole
        return None

    def _restart(
        self, record: Snapshot | Changes, itemsets: list[Itemset], after_slide: int
    ) -> list[Record | Gap]:
        """A snapshot, or a key's first slide, holds every closed set and needs no past."""
        view = self.closed.get(record.key)
        self.waiting.pop(record.key, None)
        self._show(record, {itemset.items: itemset for itemset in itemsets})
        if view and view.slide != after_slide:
            return [Gap(record.key, view.slide, record.slide), record]
        return [record]

    def _advance(self, changes: Changes) -> list[Record | Gap]:
        if changes.key in self.waiting:
            return []
        view = self.closed.get(changes.key)
        if view is None or view.slide + 1 != changes.slide:
            self.closed.pop(changes.key, None)
            self.waiting[changes.key] = Gap(changes.key, view.slide if view else 0, changes.slide)
            return [self.waiting[changes.key]]
        for itemset in changes.removed:
            view.itemsets.pop(itemset.items, None)
        for itemset in changes.added + changes.updated:
            view.itemsets[itemset.items] = itemset
        self._show(changes, view.itemsets)
        return [changes]

    def _show(self, record: Snapshot | Changes, itemsets: dict[Items, Itemset]) -> None:
        self.closed[record.key] = ClosedView(
            record.slide, record.window, record.threshold, record.truncated, itemsets
        )

    def _apply_alert(self, alert: Alert) -> None:
        firing = self.alerts.setdefault(alert.key, {})
        if alert.state == "firing":
            firing[alert.identity] = alert
        else:
            firing.pop(alert.identity, None)
        if not firing:
            del self.alerts[alert.key]


def _replace(latest: dict[Key, Restated], result: Restated) -> list[Record | Gap]:
    last, latest[result.key] = latest.get(result.key), result
    if last and last.slide + 1 != result.slide:
        return [Gap(result.key, last.slide, result.slide), result]
    return [result]
