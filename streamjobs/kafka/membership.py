"""Which partitions are this worker's: its place in a consumer group."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, cast

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, TopicPartition

from streamjobs.config import MINUTE, JobConfig
from streamjobs.kafka.clients import new_consumer
from streamjobs.kafka.topics import Partition, group_offsets

DEFAULTS = {
    "heartbeat.interval.ms": 1000,  # how soon a member hears of a rebalance
    "max.poll.interval.ms": 30 * MINUTE,  # the longest slide; heartbeats go on meanwhile
    "topic.metadata.refresh.interval.ms": 3000,  # how soon added partitions are shared out
}
_METADATA_START = struct.Struct("=7si")  # as librdkafka packs it: a version, then the generation


class Membership:
    """A group member that reads nothing, so that no list of messages straddles a rebalance."""

    def __init__(
        self,
        config: JobConfig,
        group: str,
        topics: Sequence[str],
        on_revoke: Callable[[set[Partition]], None],
        on_rebalance: Callable[[], None],
    ) -> None:
        self.assigned: set[Partition] = set()
        self.joined = self.has_left = False
        self._lock = Lock()  # another thread may leave
        self._on_revoke, self._on_rebalance = on_revoke, on_rebalance
        fixed = {"group.id": group, "partition.assignment.strategy": "cooperative-sticky"}
        self._consumer = new_consumer(config, fixed, DEFAULTS)
        given = config.kafka_properties.get("max.poll.interval.ms")
        self.max_poll_interval_s = int(given or DEFAULTS["max.poll.interval.ms"]) / 1000
        self.no_generation = self._consumer.consumer_group_metadata()  # taken before joining
        self._unsubscribed = list(topics)

    def refresh(self) -> None:
        """Joins, the first time, and takes part in any rebalance under way. Does not wait."""
        with self._open() as consumer:
            if topics := self._unsubscribed:
                consumer.subscribe(topics, self._assign, self._revoke, self._lose)
                self._unsubscribed = []
            message = consumer.poll(0)
        if message is not None and (error := message.error()):
            raise KafkaException(error)

    def generation(self) -> Any:
        """The group metadata with which Kafka accepts offsets only from a current member.

        A partition goes to another member only once `refresh` has given it up, or this member has
        been dropped. A dropped one has no generation, and Kafka would not check its offsets.
        """
        with self._open() as consumer:
            metadata = consumer.consumer_group_metadata()
        if _METADATA_START.unpack_from(cast(bytes, metadata))[1] < 0:
            raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST))
        return metadata

    def committed(self, partitions: Iterable[Partition]) -> dict[Partition, TopicPartition]:
        """Waits until no open transaction could change the answer."""
        with self._open() as consumer:
            return group_offsets(consumer, partitions)

    def leave(self) -> None:
        with self._lock:
            if not self.has_left:
                self.has_left = True
                self._consumer.close()

    @contextmanager
    def _open(self) -> Iterator[Consumer]:
        with self._lock:
            if self.has_left:
                raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST))
            yield self._consumer

    def _assign(self, consumer: Consumer, gained: list[TopicPartition]) -> None:
        at_end = [TopicPartition(p.topic, p.partition, OFFSET_END) for p in gained]
        consumer.incremental_assign(at_end)
        consumer.pause(gained)
        self.assigned = self.assigned | {Partition(p.topic, p.partition) for p in gained}
        self.joined = True
        self._on_rebalance()

    def _revoke(self, _: Consumer, taken: list[TopicPartition]) -> None:
        partitions = {Partition(p.topic, p.partition) for p in taken}
        self.assigned = self.assigned - partitions
        self._on_revoke(partitions)

    def _lose(self, consumer: Consumer, taken: list[TopicPartition]) -> None:
        self.joined = False
        self._revoke(consumer, taken)
