"""Kafka transactions: what one step writes, and the offset that it read up to, or neither."""

import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Thread
from typing import Any, NamedTuple

import prometheus_client
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, Job, new_producer
from streamjobs.kafka.topics import MAX_COPY_BYTES, Partition

TIMEOUT_S = 30
BY_KEY = -1


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = BY_KEY
    headers: list[tuple[str, Any]] | None = None
    on_delivery: Callable[[KafkaError | None, Message], None] | None = None  # before the commit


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
        _bounded(TIMEOUT_S, self._producer.init_transactions)

    def commit(self, outcome: Outcome) -> None:
        """The work is done before the transaction begins, so no slide can time it out."""
        producer = self._producer
        offset = TopicPartition(*self._partition, outcome.offset, outcome.note)
        producer.begin_transaction()
        for topic, key, value, partition, headers, on_delivery in outcome.records:
            producer.produce(topic, value, key, partition, on_delivery, headers=headers)
        _bounded(
            REQUEST_TIMEOUT_S, producer.send_offsets_to_transaction, [offset], self._group_metadata
        )
        _bounded(TIMEOUT_S, producer.commit_transaction)


def _bounded(timeout_s: float, call: Callable[..., object], *args: Any) -> None:
    """Enforces a call's timeout, which librdkafka can overrun for ever when a broker restarts.

    The call is then left to itself on its thread. The next writer fences whatever it may yet do.
    """
    ended: Future[object] = Future()

    def run() -> None:
        try:
            ended.set_result(call(*args, timeout_s))
        except Exception as error:
            ended.set_exception(error)

    Thread(target=run, daemon=True).start()
    try:
        ended.result(timeout_s + 1)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer in time")) from None
