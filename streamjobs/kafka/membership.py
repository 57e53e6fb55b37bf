"""Which partitions are this worker's: its place in a consumer group."""

from collections.abc import Callable, Sequence

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from streamjobs.config import MINUTE, JobConfig
from streamjobs.kafka.clients import new_consumer
from streamjobs.kafka.topics import Partition, group_offsets

DEFAULTS = {
    "heartbeat.interval.ms": 1000,  # how soon a member hears of a rebalance
    "max.poll.interval.ms": 30 * MINUTE,  # the longest slide; heartbeats go on meanwhile
    "topic.metadata.refresh.interval.ms": 3000,  # how soon added partitions are shared out
}


class Membership:
    """A group member that reads nothing, so that no list of messages straddles a rebalance."""

    def __init__(
        self,
        config: JobConfig,
        group: str,
        topics: Sequence[str],
        on_revoke: Callable[[Partition], None],
        on_rebalance: Callable[[], None],
    ) -> None:
        self.assigned: set[Partition] = set()
        self.joined = False
        self._on_revoke, self._on_rebalance = on_revoke, on_rebalance
        fixed = {"group.id": group, "partition.assignment.strategy": "cooperative-sticky"}
        self._consumer = new_consumer(config, fixed, DEFAULTS)
        given = config.kafka_properties.get("max.poll.interval.ms")
        self.max_poll_interval_s = int(given or DEFAULTS["max.poll.interval.ms"]) / 1000
        # Taken before joining, this names no generation, so a rebalance during a long slide does
        # not void its commit. The transactional id does the fencing.
        self.group_metadata = self._consumer.consumer_group_metadata()
        self._unsubscribed = list(topics)

    def refresh(self) -> None:
        """Joins, the first time, and takes part in any rebalance under way. Does not wait."""
        if topics := self._unsubscribed:
            self._consumer.subscribe(topics, self._assign, self._revoke, self._lose)
            self._unsubscribed = []
        message = self._consumer.poll(0)
        if message is not None and (error := message.error()):
            raise KafkaException(error)

    def committed(self, partition: Partition) -> TopicPartition | None:
        """Waits until no open transaction could change the answer."""
        return group_offsets(self._consumer, [partition]).get(partition)

    def leave(self) -> None:
        self._consumer.close()

    def _assign(self, consumer: Consumer, gained: list[TopicPartition]) -> None:
        at_end = [TopicPartition(p.topic, p.partition, OFFSET_END) for p in gained]
        consumer.incremental_assign(at_end)
        consumer.pause(gained)
        self.assigned = self.assigned | {Partition(p.topic, p.partition) for p in gained}
        self.joined = True
        self._on_rebalance()

    def _revoke(self, _: Consumer, taken: list[TopicPartition]) -> None:
        for partition in (Partition(p.topic, p.partition) for p in taken):
            self.assigned = self.assigned - {partition}
            self._on_revoke(partition)

    def _lose(self, consumer: Consumer, taken: list[TopicPartition]) -> None:
        self.joined = False
        self._revoke(consumer, taken)
