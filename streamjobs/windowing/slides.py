"""What the windows give out."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from streamjobs.alerts.alert import AlertChange
from streamjobs.events import Events, Key
from streamjobs.mining.results import Itemsets, Result, Slide, WindowSize
from streamjobs.windowing.batching import Trigger

Refusal = Literal[
    "late", "stray", "too_many_keys", "too_large", "window_full", "overall_full", "other_settings"
]
REFUSALS: dict[Refusal, str] = {
    "late": "its time is before the whole window",
    "stray": "its time is far from those of the events around it",
    "too_many_keys": "its key is new, and its partition already has state.max_keys keys",
    "too_large": "the items of its order would not fit one message of the job's topics",
    "window_full": "its window is at window.max_memory_mb, or its weight would overflow",
    "overall_full": "the overall window is full, which has no bearing on that of its own key",
    "other_settings": "a worker read it with another input.key, input.transaction or [batch]",
}

EMPTY = WindowSize(0, 0, 0.0)


class Stamp(Struct, gc=False):
    """Which slide of which key, and what its window covers."""

    key: Key
    number: int
    window: WindowSize
    start_ms: int | None
    end_ms: int | None


class KeyedSlide(Stamp, gc=False):
    slide: Slide
    trigger: Trigger
    from_empty: bool  # no closed set of an earlier slide still stands
    alerts: Sequence[AlertChange] = ()  # those that fired or resolved
    update_seconds: float = 0.0  # of keys that were mined together, the first has the mean
    mine_seconds: float = 0.0
    before: Result | None = None  # only in a job that writes rows


class KeyedSnapshot(Stamp, gc=False):
    closed: Itemsets | None  # None: the window is empty


class Refused(NamedTuple):
    """Events that a window does not count."""

    reason: Refusal
    events: Events
