"""Kafka transactions: what one step writes, and the offset that it read up to, or neither."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import prometheus_client
from confluent_kafka import TopicPartition

from streamjobs.kafka.clients import Job, new_producer
from streamjobs.kafka.topics import MAX_COPY_BYTES, Partition

TIMEOUT_S = 30
BY_KEY = -1


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = BY_KEY
    headers: list[tuple[str, Any]] | None = None


@dataclass
class Outcome:
    """The finished work of one step on one partition. All of it commits, or none."""

    offset: int  # the next one to read
    note: str = ""  # kept as the offset's metadata
    records: list[Outgoing] = field(default_factory=list)
    tally: Counter[prometheus_client.Counter] = field(default_factory=Counter)


class Writer:
    """The sole right to commit for one partition in one stage.

    The transactional id names the partition, not the worker. So making a writer aborts what the
    last owner left open and fences it for good, whether or not the group knows that it is gone.
    After any exception, drop the writer and make another. Every call blocks.
    """

    def __init__(self, config: Job, group: str, partition: Partition, group_metadata: Any) -> None:
        self._partition = partition
        self._group_metadata = group_metadata
        fixed = {
            "transactional.id": f"{group}.{partition}",
            "logger": logging.getLogger("librdkafka"),  # else being fenced is printed, raw
            "message.max.bytes": MAX_COPY_BYTES,
            # A step bounds its own output, and all of it has to fit.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        self._producer = new_producer(config, fixed)
        self._producer.init_transactions(TIMEOUT_S)

    def commit(self, outcome: Outcome) -> None:
        """The work is done before the transaction begins, so no slide can time it out."""
        producer = self._producer
        offset = TopicPartition(*self._partition, outcome.offset, outcome.note)
        producer.begin_transaction()
        for topic, key, value, partition, headers in outcome.records:
            producer.produce(topic, value, key, partition, headers=headers)
        producer.send_offsets_to_transaction([offset], self._group_metadata, TIMEOUT_S)
        producer.commit_transaction(TIMEOUT_S)
