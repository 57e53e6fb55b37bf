"""Event time. A watermark promises that nothing older is still to come.

Only ingest moves time, with a `SourceClock` for each input partition. Mining follows the slowest
of them in a `Progress` and reads no clock, so the chunk log alone decides every slide.
"""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from streamjobs.config import SECOND, JobConfig
from streamjobs.events import NO_TIME, Int64s, Mask
from streamjobs.windowing.chunks import Chunk

MAX_IDLE_STEP_MS = 2 * SECOND  # a longer wait between two looks was an outage, not quiet input

Peers = Iterable[int | None]  # the `progress_ms` of every input partition


class Verdict(NamedTuple):
    late: Mask
    future: Mask

    @property
    def kept(self) -> Mask:
        return ~(self.late | self.future)


class SourceClock:
    """The event time of one input partition. `progress_ms` is all that must survive a restart."""

    def __init__(self, config: JobConfig, progress_ms: int | None = None) -> None:
        self._config = config
        self._progress_ms = NO_TIME if progress_ms is None else progress_ms
        # An event is in time while its interval is open, so only whole intervals are promised.
        self._step_ms = 1 if config.input.transaction else config.batch.period_ms or 1
        self._looked_ms: int | None = None  # when it was last seen at its end
        self._quiet_ms = 0  # since its last event
        self._owed_ms = 0  # the part of that not yet added to the progress
        self._ahead: deque[tuple[int, int]] = deque()  # (watermark, events) that may be waiting

    @property
    def progress_ms(self) -> int | None:
        """The newest time seen, less the grace period."""
        return None if self._progress_ms == NO_TIME else self._progress_ms

    @property
    def watermark_ms(self) -> int | None:
        return None if self._progress_ms == NO_TIME else self._watermark(self._progress_ms)

    def judge(self, times_ms: Int64s, now_ms: int) -> Verdict:
        """Judge each event by those before it, and move on to the newest."""
        config = self._config
        late = future = np.zeros(len(times_ms), np.bool_)
        if not len(times_ms) or not config.needs_watermarks:
            return Verdict(late, future)
        if config.orders_by_time:
            future = times_ms > now_ms + config.time.max_future_ms
        # Time stops at the wall clock: one producer's fast clock must not make the others late.
        reached = np.where(future, NO_TIME, np.minimum(times_ms, now_ms) - config.time.grace_ms)
        progress = np.maximum.accumulate(np.append(self._progress_ms, reached))
        if config.batch.interval_ms:
            late = times_ms < progress[:-1] // self._step_ms * self._step_ms
        self._progress_ms = int(progress[-1])
        verdict = Verdict(late, future)
        if kept := int(verdict.kept.sum()):
            self._looked_ms, self._quiet_ms, self._owed_ms = now_ms, 0, 0
            if config.orders_by_time:
                self._ahead.append((self._watermark(self._progress_ms), kept))
        return verdict

    def idle(self, now_ms: int, peers: Peers = ()) -> None:
        """Note that the partition has just been confirmed at its end.

        After `time.idle` of that, it keeps up with its furthest peer and with the passing of wall
        time. It does not jump to the present, which would make the rest of a replay late.
        """
        time = self._config.time
        if self._looked_ms is not None:
            passed_ms = min(max(now_ms - self._looked_ms, 0), MAX_IDLE_STEP_MS)
            self._quiet_ms += passed_ms
            self._owed_ms += passed_ms
        self._looked_ms = now_ms
        if self._quiet_ms < time.idle_ms:
            return
        reached = [peer for peer in peers if peer is not None]
        if self.progress_ms is not None:
            reached.append(self.progress_ms + self._owed_ms)
        self._owed_ms = 0
        reached_ms = min(max(reached, default=NO_TIME), now_ms - time.grace_ms)
        self._progress_ms = max(self._progress_ms, reached_ms)

    def is_ahead(self, peers: Peers) -> bool:
        """Whether to pause the partition: `time.max_ahead` of its events await the slowest peer."""
        slowest_ms = min((NO_TIME if peer is None else peer for peer in peers), default=NO_TIME)
        while self._ahead and self._ahead[0][0] <= slowest_ms:
            self._ahead.popleft()
        return sum(events for _, events in self._ahead) >= self._config.time.max_ahead

    def _watermark(self, progress_ms: int) -> int:
        return progress_ms // self._step_ms * self._step_ms


class Progress(msgspec.Struct):
    """The least watermark of all sources. It never goes back, not even for a new source."""

    watermark_ms: int = NO_TIME
    sources: int = 1
    by_source: dict[str, int] = {}

    def note(self, chunk: Chunk) -> None:
        self.sources = max(self.sources, chunk.sources)
        if chunk.watermark_ms is not None:
            self.by_source[chunk.source] = chunk.watermark_ms
            if len(self.by_source) >= self.sources:
                self.watermark_ms = max(self.watermark_ms, min(self.by_source.values()))
