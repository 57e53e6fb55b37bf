"""Asks the cluster where the logs end, apart from the stages, so that a long slide hides no lag."""

import time
from collections.abc import Iterable
from typing import NamedTuple

import structlog
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamjobs.config import JobConfig
from streamjobs.kafka.clients import BrokerError
from streamjobs.kafka.provisioning import written_topics
from streamjobs.kafka.topics import (
    INGEST,
    Partition,
    group_offsets,
    log_offsets,
    offset_observer,
    partition_counts,
)

INTERVAL_S = 0.5
CONNECTED_S = 10  # how long an answer shows that the cluster is there
MISSING_TOPIC_S = 10  # a broker may be slow to hear of a new topic

log = structlog.get_logger(__name__)


class Positions(NamedTuple):
    asked_at_ms: int  # since the epoch
    ends: dict[Partition, int]  # of the partitions that this worker owned then
    notes: dict[Partition, str | None]  # of every input partition, as committed with its offset

    @property
    def age_s(self) -> float:
        return time.time() - self.asked_at_ms / 1000


class PositionWatcher:
    """Blocks. Other threads may read `latest` and `connected`."""

    def __init__(self, config: JobConfig, admin: AdminClient) -> None:
        self._config, self._admin = config, admin
        self._topics = [*config.input.topics, *written_topics(config)]
        self._complete_at = time.monotonic()
        self._failing = False
        self._observer = offset_observer(config, INGEST)
        self.latest = self._ask((), MISSING_TOPIC_S)

    @property
    def connected(self) -> bool:
        return self.latest.age_s < CONNECTED_S

    def refresh(self, owned: Iterable[Partition]) -> None:
        """Outlasts an outage, but raises once a topic has gone."""
        try:
            self.latest = self._ask(owned)
        except _TopicGone:
            if time.monotonic() > self._complete_at + MISSING_TOPIC_S:
                raise
        except (KafkaException, BrokerError) as error:
            self._complete_at = time.monotonic()
            if not self._failing:
                log.warning("Kafka does not answer", problem=str(error))
            self._failing = True
        else:
            self._complete_at = time.monotonic()
            if self._failing:
                log.info("Kafka answers again")
            self._failing = False

    def _ask(self, owned: Iterable[Partition], topic_wait_s: float = 0) -> Positions:
        config, admin, asked_at_ms = self._config, self._admin, time.time_ns() // 10**6
        for client in (admin, self._observer):
            client.poll(0)  # or connection errors would queue up for ever
        counts = partition_counts(admin, self._topics, topic_wait_s)
        if missing := self._topics - counts.keys():
            raise _TopicGone(f"the topic {min(missing)} has been deleted")
        inputs = [Partition(t, number) for t in config.input.topics for number in range(counts[t])]
        committed = group_offsets(self._observer, inputs) if config.needs_watermarks else {}
        notes = {p: committed[p].metadata if p in committed else None for p in inputs}
        return Positions(asked_at_ms, log_offsets(admin, owned, OffsetSpec.latest()), notes)


class _TopicGone(BrokerError):
    pass
