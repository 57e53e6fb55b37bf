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
    at_end: bool = False  # the broker had no more
    error: KafkaError | None = None

    def add(self, run: list[Message]) -> None:
        last = run[-1]
        if any(map(Message.error, run)):
            for error in filter(None, map(Message.error, run)):
                if error.code() != KafkaError._PARTITION_EOF:
                    self.error = error
            run = [message for message in run if not message.error()]
        self.messages += run
        self.at_end = last.error() is not None
        self.offset = (last.offset() or 0) + (not self.at_end)


def by_partition(messages: list[Message]) -> dict[Partition | None, Fetched]:
    """Runs no Python code for each message. Under None are the errors of no partition."""
    fetched: dict[Partition | None, Fetched] = defaultdict(Fetched)
    for topic, of_topic in groupby(messages, Message.topic):
        for number, run in groupby(of_topic, Message.partition):
            at = None if topic is None or number is None else Partition(topic, number)
            fetched[at].add(list(run))
    return fetched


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
        if added := offsets.keys() - self._reading:
            self._consumer.incremental_assign([TopicPartition(*at, offsets[at]) for at in added])
            self._reading |= added

    def drop(self, partitions: set[Partition]) -> None:
        """Stop reading them, and forget what was fetched ahead."""
        if dropped := partitions & self._reading:
            self._consumer.incremental_unassign([TopicPartition(*at) for at in dropped])
            self._reading -= dropped

    def read(self, wait_s: float) -> dict[Partition | None, Fetched]:
        """Blocks for up to `wait_s` and the linger."""
        messages = self._consumer.consume(1, wait_s)
        if messages:
            messages += self._consumer.consume(self._appetite.max_messages, self._appetite.linger_s)
        return by_partition(messages)

    def close(self) -> None:
        self._consumer.close()
