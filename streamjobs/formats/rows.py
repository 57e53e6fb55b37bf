"""Results as flat rows with stable ids, and which of them a slide changes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from hashlib import sha256
from math import isfinite
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from streamjobs.alerts.alert import AlertChange
from streamjobs.events import Key
from streamjobs.mining.itemset import Itemset, Rule
from streamjobs.mining.recommending.best_few import BestFew
from streamjobs.mining.results import Packed
from streamjobs.windowing.slides import KeyedSlide, Stamp

FEW_ENTRIES = 200  # are compared sooner in Python than Arrow is called
ID_DIGITS = 32

Time = Annotated[int | None, "epoch milliseconds"]

_json = msgspec.json.Encoder().encode


class FlatRow(Struct, gc=False):
    """The columns of every table."""

    id: str
    key: str | None
    slide: int  # at which the row was written
    time: Time  # the end of the window then


class _CountedRow(FlatRow, gc=False):
    items: str  # a JSON array
    length: int
    count: int
    support: float


class SetRow(_CountedRow, gc=False):
    value: float | None


class RuleRow(_CountedRow, gc=False):
    antecedent: str
    consequent: str
    confidence: float
    lift: float
    leverage: float
    conviction: float | None  # None for infinity


class AlertRow(_CountedRow, gc=False):
    kind: str
    severity: str
    incident: str
    score: float
    observed: float
    expected: float
    since: int
    fired_at: Time


class RecommendationRow(FlatRow, gc=False):
    item: str
    items: str
    length: int


class Edits(NamedTuple):
    """What to do to the rows of one key. No entry is in both."""

    written: Iterable[Any]
    deleted: Iterable[Any] = ()


class RowKind(NamedTuple):
    """How the entries of an output become rows."""

    row: type[FlatRow]
    identity: Callable[[Any], Any]  # within a key
    columns: Callable[[Any], tuple[Any, ...]]  # those after `FlatRow`'s

    def id_of(self, key: Key, entry: Any) -> str:
        """A digest, since no database indexes a set of any length. It must never change."""
        return sha256(_json((key, self.identity(entry)))).hexdigest()[:ID_DIGITS]

    def rows(self, stamp: Stamp, entries: Iterable[Any]) -> Iterable[FlatRow]:
        row, id_of, columns, key = self.row, self.id_of, self.columns, stamp.key
        shown = key and _storable(key)
        slide, time_ms = stamp.number, stamp.end_ms
        return (row(id_of(key, each), shown, slide, time_ms, *columns(each)) for each in entries)


def _storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    return text.replace("\0", "\ufffd")


def _text(items: Sequence[str]) -> str:
    return _json(items).decode()


def _finite(number: float | None) -> float | None:
    """JSON has no other kind, and every format should say the same."""
    return number if number is not None and isfinite(number) else None


def _set_columns(itemset: Itemset) -> tuple[Any, ...]:
    items = itemset.items
    return _text(items), len(items), itemset.count, itemset.support, _finite(itemset.value)


def _rule_columns(rule: Rule) -> tuple[Any, ...]:
    items = sorted(rule.antecedent + rule.consequent)
    both = _text(items), len(items), rule.count, rule.support
    measures = rule.confidence, rule.lift, rule.leverage, _finite(rule.conviction)
    return *both, _text(rule.antecedent), _text(rule.consequent), *measures


def _alert_columns(alert: AlertChange) -> tuple[Any, ...]:
    count = alert.recent.count
    seen = _text(alert.items), len(alert.items), count, float(count)
    figures = alert.score, alert.observed, alert.expected
    names = alert.kind, alert.severity, alert.incident
    return *seen, *names, *map(float, figures), alert.since, alert.fired_at


def _recommendation_columns(best: BestFew) -> tuple[Any, ...]:
    return _storable(best.item), _text(best.items), len(best.items)


_SETS = RowKind(SetRow, attrgetter("items"), _set_columns)
ROW_KINDS = {
    "frequent": _SETS,
    "closed": _SETS,
    "rules": RowKind(RuleRow, attrgetter("antecedent", "consequent"), _rule_columns),
    "alerts": RowKind(AlertRow, attrgetter("kind", "items"), _alert_columns),
    "recommendations": RowKind(RecommendationRow, attrgetter("item"), _recommendation_columns),
}


def edits(output: str, keyed: KeyedSlide) -> Edits:
    """What a slide does to the rows of an output."""
    if output == "alerts":
        last = {alert.identity: alert for alert in keyed.alerts}.values()
        firing = [alert for alert in last if alert.state == "firing"]
        return Edits(firing, [alert for alert in last if alert.state != "firing"])
    if output == "closed":
        added, updated, removed = keyed.slide.changes
        return Edits([*added, *updated], removed)
    assert keyed.before
    old, new = keyed.before.outputs.get(output, ()), keyed.slide.outputs[output]
    if output != "recommendations" and old and new and len(old) + len(new) > FEW_ENTRIES:
        old, new = _without_shared(old, new)
    return _difference(old, new, ROW_KINDS[output].identity)


def _difference(old: Collection[Any], new: Collection[Any], identity: Callable[..., Any]) -> Edits:
    gone = {identity(entry): entry for entry in old}
    pairs = ((gone.pop(identity(entry), None), entry) for entry in new)
    written = [entry for was, entry in pairs if was is None or astuple(was) != astuple(entry)]
    return Edits(written, gone.values())


def _without_shared(old: Any, new: Any) -> tuple[Any, Any]:
    """Drops the entries that are the same to the byte, with no Python object made for them."""
    import pyarrow  # only here, so that a job without rows never loads it

    def column(packed: Packed) -> Any:
        buffers = [None, pyarrow.py_buffer(packed.offsets), pyarrow.py_buffer(packed.data)]
        return pyarrow.Array.from_buffers(pyarrow.large_binary(), len(packed.offsets) - 1, buffers)

    # Equal entries get one number, and those of `old` are numbered first.
    numbered = pyarrow.chunked_array([column(old.pack()), column(new.pack())]).dictionary_encode()
    numbers = np.from_dlpack(numbered.chunk(1).indices).astype(np.intp)
    is_shared = numbers < len(old)
    is_gone = np.ones(len(old), np.bool_)
    is_gone[numbers[is_shared]] = False
    return old.take(np.flatnonzero(is_gone)), new.take(np.flatnonzero(~is_shared))
