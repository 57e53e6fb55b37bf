"""Reads a job's output topics with no consumer group, and knows when it has caught up."""

from collections.abc import Iterable

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, BrokerError, Job, connect, explained
from streamjobs.kafka.scan import Scan
from streamjobs.kafka.topics import (
    NEW_TOPIC_WAIT_S,
    Partition,
    log_offsets,
    partition_counts,
    qualified,
)

FETCH_TIMEOUT_S = 0.2  # the longest that closing or Ctrl-C waits for Kafka
FROM_END = 0  # the lookback that reads nothing old, not even alerts
MESSAGES_A_FETCH = 100
CONSUMER_DEFAULTS = {"fetch.wait.max.ms": 100, "queued.max.messages.kbytes": 16_384}


class Feed:
    """The committed messages of `outputs`, in order within a key. Every method blocks.

    Each partition is read from `lookback_ms` before its last record or, with None, from its
    start. A lookback does not apply to alerts, since nothing restates one that still fires.
    """

    def __init__(self, job: Job, outputs: Iterable[str], lookback_ms: int | None) -> None:
        self._admin = connect(job)
        topics = [qualified(job, output) for output in outputs]
        counts = partition_counts(self._admin, topics, NEW_TOPIC_WAIT_S)
        if missing := [topic for topic in topics if topic not in counts]:
            raise BrokerError(f"the topic {missing[0]} does not exist; has the job run with it?")
        partitions = [Partition(topic, n) for topic in topics for n in range(counts[topic])]
        self._partitions, self._reading = partitions, f"read {', '.join(topics)}"
        starts = dict.fromkeys(partitions, OFFSET_BEGINNING)
        self._scan = Scan(job, CONSUMER_DEFAULTS, MESSAGES_A_FETCH)
        with explained(self._reading):
            if lookback_ms == FROM_END:
                starts = self._ends()
            elif lookback_ms is not None:
                restated = [at for at in partitions if at.topic != qualified(job, "alerts")]
                starts |= self._offsets_before_last(restated, lookback_ms)
            self._scan.start(starts, self._ends())

    def mark_end(self) -> None:
        """Has `caught_up` wait for all that has been committed by now."""
        with explained(self._reading):
            self._scan.mark(self._ends())

    @property
    def caught_up(self) -> bool:
        """Whether all that was committed at opening, or at `mark_end`, has been fetched."""
        return self._scan.caught_up

    def fetch(self, timeout_s: float) -> list[bytes]:
        """The values of the next messages; empty if none came."""
        with explained(self._reading):
            return [value for message in self._scan.fetch(timeout_s) if (value := message.value())]

    def close(self) -> None:
        self._scan.close()

    def _ends(self) -> dict[Partition, int]:
        return log_offsets(self._admin, self._partitions, OffsetSpec.latest())

    def _offsets_before_last(
        self, partitions: list[Partition], lookback_ms: int
    ) -> dict[Partition, int]:
        """Counts back from the last record, not from now: the job may have stopped long ago."""
        if not partitions:
            return {}
        specs = {TopicPartition(*at): OffsetSpec.max_timestamp() for at in partitions}
        lasts = self._admin.list_offsets(specs, request_timeout=REQUEST_TIMEOUT_S)
        times_ms = {
            Partition(at.topic, at.partition): start_ms
            for at, last in lasts.items()
            if not last.exception() and (start_ms := last.result().timestamp - lookback_ms) > 0
        }
        return self._scan.offsets_at(times_ms)
