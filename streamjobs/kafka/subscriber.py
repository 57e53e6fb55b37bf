"""A client that joins a job's output at any time and holds a consistent view of each key."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from threading import Lock
from typing import Any, NamedTuple, Self

from streamjobs.config import JobConfig, OutputConfig, duration_ms
from streamjobs.formats.results import Alert, Frequent, Identity, Key, OutputRecord, Rules, decode
from streamjobs.formats.views import ClosedView, Gap, Views
from streamjobs.kafka.feed import FETCH_TIMEOUT_S, Feed
from streamjobs.mining.options import Output


@dataclass(frozen=True)
class CaughtUp:
    """The views now hold all that was committed when the subscriber joined. Comes once."""


Event = OutputRecord | Gap | CaughtUp


class _Job(NamedTuple):
    name: str
    kafka_properties: dict[str, Any]


class Subscriber:
    """Iterate over it with `for` or `async for`. The views match the event just given.

        with Subscriber("baskets", {"bootstrap.servers": "127.0.0.1:9092"}) as subscriber:
            for event in subscriber:
                if isinstance(event, Changes):
                    print(event.added, subscriber.closed.get(event.key))

    It catches up in silence from each key's latest snapshot, so the first event is `CaughtUp`.
    With `history`, it reads all that the topics retain and gives the events of that too.
    `snapshot_interval` must be at least the job's, if the job has set one.
    """

    def __init__(
        self,
        job: str,
        kafka: Mapping[str, Any],
        *,
        outputs: Sequence[Output] = ("closed",),
        history: bool = False,
        snapshot_interval: str | None = None,
    ) -> None:
        interval_ms = OutputConfig().snapshot_interval_ms
        if snapshot_interval is not None:
            interval_ms = duration_ms(snapshot_interval)
        self.caught_up = False
        self._job = _Job(job, dict(kafka))
        self._outputs = outputs
        self._history = history
        self._lookback_ms = None if history else 2 * interval_ms
        self._views = Views()
        self._unapplied: deque[bytes | CaughtUp] = deque()
        self._events: deque[Event] = deque()
        self._feed: Feed | None = None
        self._feed_lock = Lock()  # a cancelled `async for` leaves its fetch running in a thread
        self._open = True

    @classmethod
    def of(
        cls, config: JobConfig, *, outputs: Sequence[Output] | None = None, history: bool = False
    ) -> Self:
        """For one who has the job's config. By default it follows all that the job emits."""
        return cls(
            config.name,
            config.kafka_properties,
            outputs=outputs or config.mining.emit,
            history=history,
            snapshot_interval=f"{config.output.snapshot_interval_ms}ms",
        )

    @property
    def closed(self) -> Mapping[Key, ClosedView]:
        """Each key's closed sets. A key is absent after a gap, and while its window is empty."""
        return self._views.closed

    @property
    def frequent(self) -> Mapping[Key, Frequent]:
        """The last frequent sets read of each key."""
        return self._views.frequent

    @property
    def rules(self) -> Mapping[Key, Rules]:
        """The last rules read of each key."""
        return self._views.rules

    @property
    def alerts(self) -> Mapping[Key, Mapping[Identity, Alert]]:
        """Each key's firing alerts."""
        return self._views.alerts

    def poll(self, timeout_s: float = inf) -> Event | None:
        """The next event, or None after the timeout or once closed. The first call connects."""
        deadline = time.monotonic() + timeout_s
        remaining_s = timeout_s
        while self._open:
            if (event := self._next_event()) or remaining_s < 0:
                return event
            self._fetch(min(remaining_s, FETCH_TIMEOUT_S))
            remaining_s = deadline - time.monotonic()
        return None

    def drain(self) -> Iterator[Event]:
        """The events of all that has been committed by now, and maybe of a little more."""
        if self._feed:
            self._feed.mark_end()
        while self._open:
            if event := self._next_event():
                yield event
            elif self.caught_up and self._feed and self._feed.caught_up:
                return
            else:
                self._fetch(FETCH_TIMEOUT_S)

    def __iter__(self) -> Iterator[Event]:
        return iter(self.poll, None)

    async def __aiter__(self) -> AsyncIterator[Event]:
        while self._open:
            if event := self._next_event():
                yield event
            else:
                await asyncio.to_thread(self._fetch, FETCH_TIMEOUT_S)

    def close(self) -> None:
        """Ends iteration. Any thread may call it."""
        self._open = False
        self._close_feed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _fetch(self, timeout_s: float) -> None:
        with self._feed_lock:
            if self._open:
                self._feed = self._feed or Feed(self._job, self._outputs, self._lookback_ms)
                self._unapplied += self._feed.fetch(timeout_s)
                if self._feed.caught_up and not self.caught_up:
                    self._unapplied.append(CaughtUp())

    def _next_event(self) -> Event | None:
        """Applies one record at a time, so that the views never run ahead of the events."""
        while not self._events and self._unapplied:
            value = self._unapplied.popleft()
            if isinstance(value, CaughtUp):
                self._finish_joining()
            elif record := decode(value):
                events = self._views.apply(record)
                self._events += events if self.caught_up or self._history else []
        return self._events.popleft() if self._events else None

    def _finish_joining(self) -> None:
        if self.caught_up:
            return
        if self._views.waiting and self._lookback_ms is not None:
            # Some key's snapshot is older than expected. Start over, and read everything.
            self._close_feed()
            self._unapplied.clear()
            self._views, self._lookback_ms = Views(), None
            return
        self.caught_up = True
        self._events.append(CaughtUp())
        if not self._history:
            self._events += self._views.waiting.values()

    def _close_feed(self) -> None:
        with self._feed_lock:
            if self._feed:
                self._feed.close()
            self._feed = None
