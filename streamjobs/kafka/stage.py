"""One stage of the job in one worker: take partitions over, read them, commit their outcomes.

There is one way to recover from any fault: forget the partition and take it over again, as
another worker would. So nothing that a failed commit left in memory is ever used.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

import structlog
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamjobs import metrics
from streamjobs.config import JobConfig
from streamjobs.kafka.clients import BrokerError, is_permanent
from streamjobs.kafka.membership import Membership
from streamjobs.kafka.reader import Appetite, Fetched, Reader
from streamjobs.kafka.topics import START_OVER, Partition, log_offsets, qualified
from streamjobs.kafka.transactions import Outcome, Writer

TICK_S = 0.1  # the longest that a task goes without a step while its partition is quiet
BACKOFF_S = 1  # after a fault; also the time for a fenced owner to hear that it has been replaced
MAX_PARALLEL_COMMITS = 16


class Task(Protocol):
    """What an agent keeps for one partition."""

    @property
    def start_offset(self) -> int | None:
        """Where its restored state leaves off. None: it is new."""

    @property
    def paused(self) -> bool:
        """It wants no more messages for now."""

    @property
    def busy(self) -> bool:
        """It has work left from its last messages. The stage reads nothing until that is done."""


T = TypeVar("T", bound=Task)
Step = Callable[[T, list[Message], int], Outcome | None]  # given messages and the offset after them


@dataclass
class Claim(Generic[T]):
    """A partition that has been taken over."""

    partition: Partition
    task: T
    writer: Writer
    read_offset: int
    committed_offset: int


class Delivery(NamedTuple, Generic[T]):
    claim: Claim[T]
    messages: list[Message]


class Stage(Generic[T]):
    """Methods block, and are for one thread. Others may look at `claims` and the properties."""

    def __init__(
        self,
        name: str,
        config: JobConfig,
        admin: AdminClient,
        topics: Sequence[str],
        restore: Callable[[Partition, TopicPartition | None], T],
        appetite: Appetite,
    ) -> None:
        self.name = name
        self.claims: dict[Partition, Claim[T]] = {}
        self._config, self._admin, self._restore = config, admin, restore
        self._group = qualified(config, name)
        self._log = structlog.get_logger(__name__).bind(stage=name)
        self._pool = ThreadPoolExecutor(MAX_PARALLEL_COMMITS, f"{name}-commit")
        self._reader = Reader(config, appetite)
        on_rebalance = metrics.REBALANCES.labels(name).inc
        self._member = Membership(config, self._group, topics, self._release, on_rebalance)
        self._polled_at = time.monotonic()
        self._retry_at = 0.0
        metrics.RECOVERIES.labels(name)
        metrics.LAST_PROGRESS.labels(name).set_to_current_time()
        metrics.PARTITIONS.labels(name).set_function(lambda: len(self.claims))
        metrics.PAUSED.labels(name).set_function(lambda: sum(task.paused for task in self.tasks))

    @property
    def tasks(self) -> list[T]:
        return [claim.task for claim in list(self.claims.values())]

    @property
    def restored(self) -> bool:
        return self._member.joined and self._member.assigned <= set(self.claims)

    @property
    def stalled(self) -> bool:
        """Whether one step has lasted so long that the group gives this worker up."""
        return time.monotonic() - self._polled_at > self._member.max_poll_interval_s

    def lag(self, ends: Mapping[Partition, int]) -> int:
        claims = list(self.claims.values())
        return sum(max(ends.get(c.partition, 0) - c.committed_offset, 0) for c in claims)

    def poll(self) -> list[Delivery[T]]:
        """One delivery for each owned partition, with messages or without."""
        self._polled_at = time.monotonic()
        with self._surviving("stay in the consumer group"):
            self._member.refresh()
        if time.monotonic() >= self._retry_at:
            unclaimed = self._member.assigned - self.claims.keys()
            self._reader.drop(unclaimed)
            list(self._pool.map(self._take_over, unclaimed))
        claims = list(self.claims.values())
        self._reader.follow({c.partition: c.read_offset for c in claims if not c.task.paused})
        fetched = {} if any(claim.task.busy for claim in claims) else self._reader.read(TICK_S)
        deliveries = []
        for claim in claims:
            news = fetched.get(claim.partition) or Fetched(offset=claim.read_offset)
            with self._surviving("read", claim.partition):
                if news.error:
                    raise KafkaException(news.error)
                claim.read_offset = news.offset
                deliveries.append(Delivery(claim, news.messages))
        return deliveries

    def work(self, step: Step[T], deliveries: list[Delivery[T]]) -> list[tuple[Claim[T], Outcome]]:
        """Steps each task. Their messages are let go at once, being most of the memory in use."""
        outcomes = []
        while deliveries:
            claim, messages = deliveries.pop()
            with self._surviving("work on", claim.partition):
                if outcome := step(claim.task, messages, claim.read_offset):
                    outcomes.append((claim, outcome))
        return outcomes

    def commit(self, outcomes: list[tuple[Claim[T], Outcome]]) -> None:
        """One Kafka transaction for each partition, side by side."""
        list(self._pool.map(lambda pair: self._commit(*pair), outcomes))

    def close(self) -> None:
        self._member.leave()
        self._pool.shutdown()
        self.claims.clear()
        self._reader.close()

    def _take_over(self, partition: Partition) -> None:
        """Fence first: only then is what the last owner committed final."""
        started_at = time.monotonic()
        with self._surviving("take over", partition):
            writer = Writer(self._config, self._group, partition, self._member.group_metadata)
            task = self._restore(partition, self._member.committed(partition))
            offset = self._within_log(partition, task.start_offset)
            self.claims[partition] = Claim(partition, task, writer, offset, offset)
            seconds = time.monotonic() - started_at
            metrics.RESTORE_SECONDS.labels(self.name).observe(seconds)
            self._log.info(
                "took over", partition=str(partition), offset=offset, seconds=round(seconds, 3)
            )

    def _within_log(self, partition: Partition, offset: int | None) -> int:
        first = log_offsets(self._admin, [partition], OffsetSpec.earliest())[partition]
        end = log_offsets(self._admin, [partition], OffsetSpec.latest())[partition]
        if offset is not None and not first <= offset <= end:
            raise BrokerError(
                f"the job is at offset {offset} of {partition}, which now runs from {first} to "
                f"{end}: records fell out of retention or were deleted; {START_OVER}"
            )
        return first if offset is None else offset

    def _commit(self, claim: Claim[T], outcome: Outcome) -> None:
        with self._surviving("commit", claim.partition):
            with metrics.COMMIT_SECONDS.labels(self.name).time():
                claim.writer.commit(outcome)
            claim.committed_offset = outcome.offset
            for counter, amount in outcome.tally.items():
                counter.inc(amount)
            metrics.LAST_PROGRESS.labels(self.name).set_to_current_time()

    def _release(self, partition: Partition) -> None:
        if self.claims.pop(partition, None):
            self._log.info("released", partition=str(partition))

    @contextmanager
    def _surviving(self, action: str, partition: Partition | None = None) -> Iterator[None]:
        """After a fault that can pass, gives up `partition` until the next takeover."""
        try:
            yield
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            problem = f"cannot {action} {partition or self._group}: {error.str()}"
            if is_permanent(error):
                raise BrokerError(problem) from None
            self._log.warning("will try again", problem=problem)
            if partition:
                self._release(partition)
                self._retry_at = time.monotonic() + BACKOFF_S
                metrics.RECOVERIES.labels(self.name).inc()
