"""Reads a job's output topics with no consumer group, and knows when it has caught up."""

from collections.abc import Iterable

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamjobs.kafka.clients import (
    REQUEST_TIMEOUT_S,
    BrokerError,
    Job,
    connect,
    explained,
    new_consumer,
)
from streamjobs.kafka.topics import Partition, log_offsets, partition_counts, qualified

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
        counts = partition_counts(self._admin, topics)
        if missing := [topic for topic in topics if topic not in counts]:
            raise BrokerError(f"the topic {missing[0]} does not exist; has the job run with it?")
        partitions = [Partition(topic, n) for topic in topics for n in range(counts[topic])]
        starts = dict.fromkeys(partitions, OFFSET_BEGINNING)
        self._consumer = new_consumer(job, {"enable.partition.eof": True}, CONSUMER_DEFAULTS)
        with explained(f"read {', '.join(topics)}"):
            if lookback_ms == FROM_END:
                starts = log_offsets(self._admin, partitions, OffsetSpec.latest())
            elif lookback_ms is not None:
                restated = [at for at in partitions if at.topic != qualified(job, "alerts")]
                starts |= self._offsets_before_last(restated, lookback_ms)
            self._consumer.assign([TopicPartition(*at, offset) for at, offset in starts.items()])
        self._positions = {at: max(offset, 0) for at, offset in starts.items()}
        self.mark_end()

    def mark_end(self) -> None:
        """Notes where the logs end now, since a busy partition may never report its end."""
        with explained("read the job's output"):
            ends = log_offsets(self._admin, self._positions, OffsetSpec.latest())
        self._unread = {at: end for at, end in ends.items() if end > self._positions[at]}

    @property
    def caught_up(self) -> bool:
        """Whether all that was committed at opening, or at `mark_end`, has been fetched."""
        return not self._unread

    def fetch(self, timeout_s: float) -> list[bytes]:
        """The values of the next messages; empty if none came."""
        with explained("read the job's output"):
            first = self._consumer.poll(timeout_s)
            if first is None:
                return []
            messages = [first, *self._consumer.consume(MESSAGES_A_FETCH, 0)]
        for message in messages:
            self._note_position(message)
        return [value for message in messages if not message.error() and (value := message.value())]

    def close(self) -> None:
        self._consumer.close()

    def _note_position(self, message: Message) -> None:
        error = message.error()
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise BrokerError(f"cannot read {message.topic()}: {error.str()}")
        at = Partition(str(message.topic()), message.partition() or 0)
        self._positions[at] = (message.offset() or 0) + (not error)
        if error or self._positions[at] >= self._unread.get(at, 0):
            self._unread.pop(at, None)

    def _offsets_before_last(
        self, partitions: list[Partition], lookback_ms: int
    ) -> dict[Partition, int]:
        """Counts back from the last record, not from now: the job may have stopped long ago."""
        if not partitions:
            return {}
        specs = {TopicPartition(*at): OffsetSpec.max_timestamp() for at in partitions}
        lasts = self._admin.list_offsets(specs, request_timeout=REQUEST_TIMEOUT_S)
        times = [
            TopicPartition(at.topic, at.partition, start_ms)
            for at, last in lasts.items()
            if not last.exception() and (start_ms := last.result().timestamp - lookback_ms) > 0
        ]
        found = self._consumer.offsets_for_times(times, REQUEST_TIMEOUT_S) if times else []
        return {Partition(at.topic, at.partition): at.offset for at in found if at.offset >= 0}
