"""A transactional producer whose calls always end."""

import logging
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from threading import Thread
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, Job, new_producer
from streamjobs.kafka.dead_letters import fitted
from streamjobs.kafka.limits import Limits
from streamjobs.kafka.topics import CHUNKS, DEAD_LETTERS, MAX_COPY_BYTES, Partition, qualified
from streamjobs.kafka.transactions import Outcome

# librdkafka's defaults
TRANSACTION_TIMEOUT_MS = 60_000
BATCH_BYTES = 1_000_000

FENCE_TIMEOUT_S = 30
ABORT_TIMEOUT_S = 2
SLOWEST_BYTES_A_SECOND = 10_000  # the offsets may queue behind the records, on one connection
PROD_INTERVAL_S = 5
DRAIN_ROUNDS, DRAIN_WAIT_S = 50, 0.1


class Writer:
    """The sole right to commit under one transactional id.

    Making one aborts what the id's last writer left open, and fences that one for good.
    After any exception, drop the writer and make another. Every call blocks.
    """

    def __init__(self, config: Job, transactional_id: str, limits: Limits) -> None:
        self._config, self._limits = config, limits
        given = config.kafka_properties
        batch_bytes = min(each.max_bytes * 99 // 100 for each in limits.values())
        fixed = {
            "transactional.id": transactional_id,
            "logger": logging.getLogger("librdkafka"),  # else being fenced is printed, raw
            "message.max.bytes": MAX_COPY_BYTES,
            # A topic's limit is on a batch, and librdkafka does not split one that is refused.
            "batch.size": min(int(given.get("batch.size", BATCH_BYTES)), batch_bytes),
            # A step bounds its own output, and all of it has to fit.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
        }
        self._producer = new_producer(config, fixed)
        weakref.finalize(self, _drain, self._producer).atexit = False
        self._timeout_s = int(given.get("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS)) / 1000
        self._last_size = 0  # a broker's quota makes the next commit wait for the last one's bytes
        self._bounded(FENCE_TIMEOUT_S, self._producer.init_transactions)

    def commit(self, outcomes: Mapping[Partition, Outcome], group_metadata: Any) -> None:
        """The work is done before the transaction begins, so only sending can time it out."""
        producer, started_at = self._producer, time.monotonic()
        offsets = [TopicPartition(*at, each.offset, each.note) for at, each in outcomes.items()]
        size = sum(len(each.value or b"") for o in outcomes.values() for each in o.records)
        sending_s = (size + self._last_size) / SLOWEST_BYTES_A_SECOND
        patience_s, self._last_size = min(REQUEST_TIMEOUT_S + sending_s, self._timeout_s), size
        try:
            producer.begin_transaction()
            for outcome in outcomes.values():
                self._produce(outcome)
            self._bounded(patience_s, producer.send_offsets_to_transaction, offsets, group_metadata)
            self._bounded(self._timeout_s, producer.commit_transaction)
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            problem = error.str()
            if time.monotonic() - started_at > 0.9 * self._timeout_s:
                problem += f" ({size:,} bytes were not sent within transaction.timeout.ms)"
            if error.txn_requires_abort():  # nobody may be about to take this id over
                with suppress(KafkaException):
                    self._bounded(ABORT_TIMEOUT_S, producer.abort_transaction)
            raise KafkaException(KafkaError(error.code(), problem)) from None

    def _produce(self, outcome: Outcome) -> None:
        produce, letters = self._producer.produce, qualified(self._config, DEAD_LETTERS)
        for record in outcome.records:
            if record.topic == letters:
                letter = fitted(record, self._limits[letters])
                placed = letters, letter.value, letter.key, letter.partition
                produce(*placed, timestamp=letter.timestamp_ms, headers=letter.headers)
            else:  # by position, which is much quicker to pass
                produce(
                    record.topic, record.value, record.key, record.partition, record.on_delivery
                )

    def _bounded(self, timeout_s: float, call: Callable[..., object], *args: Any) -> None:
        """Enforces a call's timeout, which librdkafka ignores while it seeks a coordinator."""
        errors: list[KafkaError] = []  # an exception's traceback would keep the producer alive

        def run() -> None:
            errors.append(KafkaError(KafkaError._FAIL, "the Kafka client failed"))
            try:
                call(*args, timeout_s)
                errors.clear()
            except KafkaException as exception:
                errors[:] = exception.args[:1]

        (calling := Thread(target=run, name="transaction", daemon=True)).start()
        calling.join(timeout_s + 1)
        if calling.is_alive():
            Thread(target=self._prod, args=[calling], name="prod", daemon=True).start()
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer in time"))
        if errors:
            raise KafkaException(errors[0])

    def _prod(self, calling: Thread) -> None:
        """Ends a call that hangs, so that its thread and this writer can go.

        Only a fatal error does that. By now the id's next writer has fenced this one, and sending a
        record makes it find out. The record's transaction is never committed.
        """
        with suppress(KafkaException):  # it knows already
            calling.join(PROD_INTERVAL_S)
            while calling.is_alive():
                self._producer.produce(qualified(self._config, CHUNKS), None, partition=0)
                calling.join(PROD_INTERVAL_S)
        calling.join()  # so that no commit is under way when the producer is drained


def _drain(producer: Producer) -> None:
    """Gives up the records that are on their way, before the producer is destroyed.

    If a broker refuses one meanwhile, librdkafka frees its error text twice and the process dies.
    """
    for _ in range(DRAIN_ROUNDS):
        with suppress(KafkaException):  # a fatal error is raised once more
            producer.purge()
            if not producer.flush(DRAIN_WAIT_S):
                return
