"""Reads chosen partitions from chosen offsets, in whole `consume()` lists."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from confluent_kafka import KafkaError, Message, TopicPartition

from streamjobs.kafka.clients import Job, new_consumer
from streamjobs.kafka.topics import Partition


class Appetite(NamedTuple):
    max_messages: int
    prefetch_mb: int  # all that piles up in memory when the job falls behind
    fetch_kb: int  # from one partition at a time; it is unpacked whole
    linger_s: float  # after the first message, so that a commit carries more than one


@dataclass
class Fetched:
    """What one partition gave."""

    messages: list[Message] = field(default_factory=list)
    offset: int = 0  # the next to read; it passes commit markers and aborted records too
    error: KafkaError | None = None

    def add(self, run: list[Message]) -> None:
        last = run[-1]
        if any(map(Message.error, run)):
            for error in filter(None, map(Message.error, run)):
                if error.code() != KafkaError._PARTITION_EOF:
                    self.error = error
            run = [message for message in run if not message.error()]
        self.messages += run
        self.offset = (last.offset() or 0) + (last.error() is None)


class Reader:
    def __init__(self, config: Job, appetite: Appetite) -> None:
        fixed = {"enable.partition.eof": True, "auto.offset.reset": "error"}
        tuning = {
            "queued.max.messages.kbytes": appetite.prefetch_mb << 10,
            "queued.min.messages": appetite.max_messages,
            "max.partition.fetch.bytes": appetite.fetch_kb << 10,
            "fetch.wait.max.ms": 100,
        }
        self._consumer = new_consumer(config, fixed, tuning)
        self._appetite = appetite
        self._reading: set[Partition] = set()

    def follow(self, offsets: Mapping[Partition, int]) -> None:
        """Read just these partitions. Those not being read already start at their offsets."""
        self.drop(self._reading - offsets.keys())
        for partition in offsets.keys() - self._reading:
            self._consumer.incremental_assign([TopicPartition(*partition, offsets[partition])])
            self._reading.add(partition)

    def drop(self, partitions: set[Partition]) -> None:
        """Stop reading them, and forget what was fetched ahead."""
        for partition in partitions & self._reading:
            self._consumer.incremental_unassign([TopicPartition(*partition)])
            self._reading.remove(partition)

    def read(self, wait_s: float) -> dict[Partition, Fetched]:
        """Blocks for up to `wait_s` and the linger. Runs no Python code for each message."""
        messages = self._consumer.consume(1, wait_s)
        if messages:
            messages += self._consumer.consume(self._appetite.max_messages, self._appetite.linger_s)
        fetched: dict[Partition, Fetched] = defaultdict(Fetched)
        for topic, of_topic in groupby(messages, Message.topic):
            for number, run in groupby(of_topic, Message.partition):
                if topic is not None and number is not None:  # else librdkafka is reconnecting
                    fetched[Partition(topic, number)].add(list(run))
        return fetched

    def close(self) -> None:
        self._consumer.close()
