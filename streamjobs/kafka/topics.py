"""A job's topics and consumer groups: their names, and what Kafka says of them."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec, ResourceType

from streamjobs.config import JobConfig
from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, BrokerError, Job, explained, new_consumer

CHUNKS, STATE, DEAD_LETTERS = "chunks", "state", "dead-letters"
INGEST, MINE = "ingest", "mine"
START_OVER = "`streamjobs reset` starts it over"
LEADER_ATTEMPTS, LEADER_WAIT_S = 6, 0.2  # a leader has usually been found by the last
ASK_AGAIN_S = 0.05
NEW_TOPIC_WAIT_S = 2  # for every broker to hear of a topic that has just been created
MAX_COPY_BYTES = 64 << 20  # a dead letter or a chunk can be as large as an input message
FRAMING_BYTES = 10_000  # around a value: a window's key, an order's id and the batch's own fields
PIECE_BYTES = 900_000  # chunks and state entries are split to this size

# A partition that has just been created, has moved, or whose broker has restarted, is a moment
# without a leader that is ready.
_NO_LEADER_YET = {
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.REPLICA_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.KAFKA_STORAGE_ERROR,
}

Answer = TypeVar("Answer")


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.number}"


def qualified(config: Job, suffix: str) -> str:
    """The name of one of the job's topics or consumer groups."""
    return f"{config.name}.{suffix}"


def row_topic(config: Job, output: str) -> str:
    return qualified(config, f"{output}.rows")


def row_topics(config: JobConfig) -> dict[str, str]:
    """By output."""
    return {output: row_topic(config, output) for output in config.output.rows}


def partition_counts(
    admin: AdminClient, topics: Iterable[str], wait_s: float = 0
) -> dict[str, int]:
    """For those of `topics` that exist, or appear within `wait_s`."""
    counts = {}
    for topic in topics:
        with explained(f"describe the topic {topic}", unless=KafkaError.UNKNOWN_TOPIC_OR_PART):
            counts[topic] = _partition_count(admin, topic, wait_s)
    return counts


def log_offsets(
    admin: AdminClient,
    partitions: Iterable[Partition],
    which: OffsetSpec,
    isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
) -> dict[Partition, int]:
    """Where logs start or end, asked of their leaders. By default, open transactions count."""
    found: dict[Partition, int] = {}
    unanswered, refusal = set(partitions), None
    for attempt in range(LEADER_ATTEMPTS):
        if request := {TopicPartition(*partition): which for partition in unanswered}:
            time.sleep(attempt * LEADER_WAIT_S)
            answers = admin.list_offsets(
                request, isolation_level=isolation, request_timeout=REQUEST_TIMEOUT_S
            )
            for at, answer in answers.items():
                if (error := answer.exception()) and error.args[0].code() in _NO_LEADER_YET:
                    refusal = error.args[0]
                    continue
                # Where the request to a leader fails, librdkafka gives a negative one and no error.
                if (offset := answer.result().offset) >= 0:
                    found[Partition(at.topic, at.partition)] = offset
            unanswered -= found.keys()
    if unanswered:
        problem = f"the leader of {min(unanswered)} did not answer"
        raise KafkaException(refusal or KafkaError(KafkaError._TRANSPORT, problem))
    return found


def settled_end(admin: AdminClient, partition: Partition, wait_s: float) -> int:
    """Where the log ends now or, if a transaction stays open for `wait_s`, where that begins.

    A commit shows a moment after its writer has been told of it, hence the wait.
    """
    end = log_offsets(admin, [partition], latest := OffsetSpec.latest())[partition]
    deadline = time.monotonic() + wait_s
    while True:
        stable = log_offsets(admin, [partition], latest, IsolationLevel.READ_COMMITTED)[partition]
        if stable >= end or time.monotonic() > deadline:
            return stable
        time.sleep(0.01)


def log_ranges(admin: AdminClient, partitions: Collection[Partition]) -> dict[Partition, range]:
    """The offsets that each log holds now."""
    starts = log_offsets(admin, partitions, OffsetSpec.earliest())
    ends = log_offsets(admin, partitions, OffsetSpec.latest())
    return {partition: range(starts[partition], ends[partition]) for partition in partitions}


def offset_observer(config: Job, stage: str) -> Consumer:
    """Reads a group's offsets without joining it, and without waiting for open transactions.

    The admin client's call for this is avoided: polling it on a new broker crashed the process.
    """
    fixed = {"group.id": qualified(config, stage), "isolation.level": "read_uncommitted"}
    return new_consumer(config, fixed)


def group_offsets(
    consumer: Consumer, partitions: Iterable[Partition]
) -> dict[Partition, TopicPartition]:
    """What the consumer's group has committed for those of `partitions` that it has read."""
    ask = partial(consumer.committed, [TopicPartition(*at) for at in partitions], REQUEST_TIMEOUT_S)
    # A new cluster, or one that is moving the group, is a moment without its coordinator.
    found = _asked_until_known(ask, KafkaError.NOT_COORDINATOR, REQUEST_TIMEOUT_S)
    for error in filter(None, (at.error for at in found)):
        raise KafkaException(error)
    return {Partition(at.topic, at.partition): at for at in found if at.offset >= 0}


def input_partitions(admin: AdminClient, config: JobConfig) -> list[Partition]:
    counts = {t: _partition_count(admin, t, NEW_TOPIC_WAIT_S) for t in config.input.topics}
    return [Partition(topic, number) for topic in counts for number in range(counts[topic])]


def delete_records(admin: AdminClient, before: Mapping[Partition, int]) -> None:
    if request := [TopicPartition(*at, offset) for at, offset in before.items() if offset]:
        for at, deletion in admin.delete_records(request).items():
            with explained(f"delete old records of {at.topic}"):
                deletion.result()


def require_within(partition: Partition, offset: int, held: range) -> None:
    if not held.start <= offset <= held.stop:
        raise BrokerError(
            f"the job is at offset {offset} of {partition}, which now runs from {held.start} to "
            f"{held.stop}: records fell out of retention or were deleted; {START_OVER}"
        )


def topic_settings(admin: AdminClient, topic: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    with explained(f"read the settings of {topic}"):
        entries = _asked_until_known(
            lambda: admin.describe_configs([resource])[resource].result(),
            KafkaError.UNKNOWN_TOPIC_OR_PART,
            NEW_TOPIC_WAIT_S,
        )
    return {name: entry.value for name, entry in entries.items()}


def topic_id(admin: AdminClient, topic: str) -> str:
    """It tells a topic from an earlier one of the same name."""

    def ask() -> str:
        found = admin.describe_topics(TopicCollection([topic]), request_timeout=REQUEST_TIMEOUT_S)
        return str(found[topic].result().topic_id)

    with explained(f"describe the topic {topic}"):
        return _asked_until_known(ask, KafkaError.UNKNOWN_TOPIC_OR_PART, NEW_TOPIC_WAIT_S)


def _partition_count(admin: AdminClient, topic: str, wait_s: float) -> int:
    def ask() -> int:
        found = admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        return len(found.partitions)

    return _asked_until_known(ask, KafkaError.UNKNOWN_TOPIC_OR_PART, wait_s)


def _asked_until_known(ask: Callable[[], Answer], unknown: int, wait_s: float) -> Answer:
    """Asks again while the error's code is `unknown`, for up to `wait_s`."""
    deadline = time.monotonic() + wait_s
    while True:
        try:
            return ask()
        except KafkaException as failure:
            if failure.args[0].code() != unknown or time.monotonic() >= deadline:
                raise
        time.sleep(ASK_AGAIN_S)
