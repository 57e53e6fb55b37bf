"""The ingest agent's work: input messages become chunks and dead letters."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import structlog
from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient

from streamjobs import metrics
from streamjobs.config import SECOND, JobConfig
from streamjobs.errors import RegistryUnavailable
from streamjobs.events import NO_EVENTS, Events
from streamjobs.inputs.fields.values import Reason
from streamjobs.inputs.messages.decoder import Decoded, MessageDecoder
from streamjobs.kafka.dead_letters import dead_letter
from streamjobs.kafka.survey import Survey, Surveyor
from streamjobs.kafka.topics import (
    CHUNKS,
    Partition,
    input_partitions,
    qualified,
    require_offsets_kept,
)
from streamjobs.kafka.transactions import Outcome, Outgoing
from streamjobs.windowing.chunk_messages import encode_chunk
from streamjobs.windowing.chunks import Chunk, route
from streamjobs.windowing.watermarks import SourceClock

REGISTRY_RETRY_S = 1
FRESH_S = 2  # an older survey does not show that a partition is at its end
UNSAVED_PROGRESS_MS = 5 * SECOND  # what a quiet partition may forget when it changes hands
UNTIMELY = {
    "late": "its time is in an interval that had closed; time.grace allows for more disorder",
    "future": "its time is more than time.max_future ahead of the worker's clock",
}

log = structlog.get_logger(__name__)

Reject = tuple[int, str, str]  # the index of a message, a reason and a detail


class Ingest:
    """What the input partitions of one worker share."""

    def __init__(self, config: JobConfig, admin: AdminClient, surveyor: Surveyor) -> None:
        self.config, self.admin, self.surveyor = config, admin, surveyor
        self.decoder = MessageDecoder(config.input)
        self.registry_retry_at = 0.0
        self._progress_ms: dict[Partition, int | None] = {}
        self._survey: Survey | None = None
        for reason in (*get_args(Reason), *UNTIMELY):
            metrics.DEAD_LETTERS.labels(reason)

    def restore(self, partition: Partition, committed: TopicPartition | None) -> "Ingester":
        """All that an input partition keeps is its offset and, as the metadata, its event time."""
        if committed is None:
            require_offsets_kept(self.admin, self.config)
            return Ingester(self, partition, None, None)
        return Ingester(self, partition, committed.offset, _parse_ms(committed.metadata))

    def peers(self, partition: Partition, progress_ms: int | None) -> list[int | None]:
        """Notes one partition's progress, and gives that of all, in this worker or another."""
        if (survey := self.surveyor.latest) is not self._survey:
            self._survey = survey
            self._progress_ms = {peer: _parse_ms(note) for peer, note in survey.notes.items()}
        self._progress_ms[partition] = progress_ms
        return list(self._progress_ms.values())


class Ingester:
    """One input partition."""

    busy = False

    def __init__(
        self, shared: Ingest, partition: Partition, offset: int | None, progress_ms: int | None
    ) -> None:
        self.start_offset = offset
        self._shared, self._config, self._partition = shared, shared.config, partition
        self._clock = SourceClock(self._config, progress_ms)
        self._saved = _Saved(offset, progress_ms, self._clock.watermark_ms)
        self._held: list[Message] = []  # while the schema registry is away
        self._ahead = False

    @property
    def paused(self) -> bool:
        return self._ahead or bool(self._held)

    def route(self, messages: list[Message], offset: int) -> Outcome | None:
        messages = self._held or messages
        events, rejects = NO_EVENTS, list[Reject]()
        if messages:
            if (decoded := self._decode_or_hold(messages)) is None:
                return None
            events, rejects = self._judge(decoded)
        self._follow_peers(offset, quiet=not events)
        saved = _Saved(offset, self._clock.progress_ms, self._clock.watermark_ms)
        if not saved.is_news_since(self._saved):
            return None

        outcome = Outcome(offset, note="" if saved.progress_ms is None else str(saved.progress_ms))
        outcome.records += self._chunks(events)
        for index, reason, detail in sorted(rejects):
            outcome.records.append(dead_letter(self._config, messages[index], reason, detail))
            outcome.tally[metrics.DEAD_LETTERS.labels(reason)] += 1
        outcome.tally[metrics.MESSAGES] = len(messages)
        outcome.tally[metrics.TRANSACTIONS] = len(events)
        outcome.tally[metrics.SKIPPED] = len(messages) - len(events) - len(rejects)
        self._saved = saved
        return outcome

    def _decode_or_hold(self, messages: list[Message]) -> Decoded | None:
        self._held = messages
        if time.monotonic() < self._shared.registry_retry_at:
            return None
        try:
            decoded = self._shared.decoder.decode(messages)
        except RegistryUnavailable as error:
            log.warning("paused", partition=str(self._partition), problem=str(error))
            self._shared.registry_retry_at = time.monotonic() + REGISTRY_RETRY_S
            return None
        self._held = []
        return decoded

    def _judge(self, decoded: Decoded) -> tuple[Events, list[Reject]]:
        """Sets the untimely events apart while their messages are still at hand."""
        events = decoded.events
        rejects: list[Reject] = [(bad.index, bad.reason, bad.detail) for bad in decoded.rejected]
        if self._config.needs_watermarks:
            verdict = self._clock.judge(events.times, time.time_ns() // 10**6)
            if not (kept := verdict.kept).all():
                indices = np.arange(len(events)) if decoded.kept is None else decoded.kept
                for reason, mask in (("late", verdict.late), ("future", verdict.future)):
                    rejects += [(i, reason, UNTIMELY[reason]) for i in indices[mask].tolist()]
                events = events.take(np.flatnonzero(kept))
        return events, rejects

    def _follow_peers(self, offset: int, quiet: bool) -> None:
        """Moves on if the partition has run dry, and waits if it has left the others behind."""
        if self._config.needs_watermarks:
            peers = self._shared.peers(self._partition, self._clock.progress_ms)
            survey = self._shared.surveyor.latest
            end = survey.ends.get(self._partition)
            if quiet and end is not None and offset >= end and survey.age_s < FRESH_S:
                self._clock.idle(survey.asked_at_ms, peers)
            self._ahead = self._clock.is_ahead(peers)

    def _chunks(self, events: Events) -> Iterator[Outgoing]:
        config, watermark_ms = self._config, self._clock.watermark_ms
        shares = route(events, config.state.partitions)
        chunk = Chunk(NO_EVENTS, str(self._partition))
        if watermark_ms != self._saved.watermark_ms:  # every window has to hear of it
            # Counted afresh, so that time cannot pass the first records of an added partition.
            sources = len(input_partitions(self._shared.admin, config))
            chunk = replace(chunk, watermark_ms=watermark_ms, sources=sources)
            with_windows = range(config.state.partitions if config.input.key else 1)
            shares = dict.fromkeys(with_windows, NO_EVENTS) | shares
        for number, share in shares.items():
            for value in encode_chunk(replace(chunk, events=share)):
                yield Outgoing(qualified(config, CHUNKS), None, value, number)


@dataclass(frozen=True)
class _Saved:
    offset: int | None
    progress_ms: int | None
    watermark_ms: int | None

    def is_news_since(self, last: "_Saved") -> bool:
        return (self.offset, self.watermark_ms) != (last.offset, last.watermark_ms) or (
            self.progress_ms or 0
        ) - (last.progress_ms or 0) >= UNSAVED_PROGRESS_MS


def _parse_ms(note: str | None) -> int | None:
    """An offset that an operator has moved has no time."""
    return int(note) if note and note.removeprefix("-").isdecimal() else None
