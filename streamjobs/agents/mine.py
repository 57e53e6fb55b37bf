"""The mine agent's work: chunks become slides, their records, and the state behind them."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient

from streamjobs import metrics
from streamjobs.agents.alertmanager import Outbox
from streamjobs.agents.meter import Meter
from streamjobs.config import JobConfig
from streamjobs.formats.records import Record, RecordEncoder
from streamjobs.kafka.clients import BrokerError, explained
from streamjobs.kafka.state import StateLog
from streamjobs.kafka.topics import START_OVER, Partition, qualified
from streamjobs.kafka.transactions import Outcome, Outgoing
from streamjobs.mining.miner import Miner
from streamjobs.windowing.chunk_messages import decode_chunk
from streamjobs.windowing.chunks import partition_of
from streamjobs.windowing.windows import Windows

# When behind, a commit carries many slides. These end it after the slide that passes one.
COMMIT_AFTER_S = 1
COMMIT_AFTER_BYTES = 16 << 20


class Window(NamedTuple):
    miner: Miner
    slide: int


class Publisher:
    """The windows of one chunk partition. Making one restores them from the state topic."""

    paused = False

    def __init__(
        self,
        config: JobConfig,
        admin: AdminClient,
        partition: Partition,
        committed: TopicPartition | None,
    ) -> None:
        self._config = config
        self._state = StateLog(config, partition.number)
        stored = self._state.read(admin)
        self.start_offset = self._state.chunk_offset or 0
        if committed and committed.offset > self.start_offset:
            raise BrokerError(
                f"the job has mined {partition} up to offset {committed.offset}, but the state "
                f"for that is missing from {self._state.partition}; {START_OVER}"
            )
        self.windows = Windows(config, stored)
        self.meter = Meter(self.windows)
        self.busy = True  # the last owner may have left closed batches unmined
        self._encoder = RecordEncoder(config)
        self.outbox = Outbox()
        self._unannounced = list(self.windows.firing())
        self.announce()

    def mine(self, messages: list[Message], offset: int) -> Outcome | None:
        """The slides, the state that they leave and the offset that they used: one commit."""
        if messages:
            self.windows.feed([decode_chunk(message.value() or b"") for message in messages])
        elif self._state.chunk_offset is None:
            self.busy = False
            return None
        outcome = Outcome(offset)
        self.busy = self._fill(outcome)
        if not outcome.records and offset == self._state.chunk_offset:
            return None
        outcome.records += self._state.write(self.windows.checkpoint(), offset)
        return outcome

    def announce(self) -> None:
        """Hand over the alerts of a step. Had its commit failed, nobody would read this outbox."""
        alerts, self._unannounced = self._unannounced, []
        for key, alert in alerts if self._config.alerts.alertmanager else ():
            self.outbox.add(key, alert)

    def copy_window(self, key: str | None) -> Window | None:
        miner = self.windows.miner(key)
        return None if miner is None else Window(miner.copy(), self.windows.latest(key).number)

    def _fill(self, outcome: Outcome) -> bool:
        """Adds whole results to `outcome`. Returns whether it stopped with more to come."""
        deadline, size = time.monotonic() + COMMIT_AFTER_S, 0
        for records in self._results(outcome):
            for suffix, key, value in records:
                outcome.records.append(Outgoing(qualified(self._config, suffix), key, value))
                size += len(value)
            if size > COMMIT_AFTER_BYTES or time.monotonic() > deadline:
                return True
        return False

    def _results(self, outcome: Outcome) -> Iterator[Iterator[Record]]:
        for slide in self.windows.slides():
            self.meter.note(slide, outcome.tally)
            self._unannounced += [(slide.key, alert) for alert in slide.alerts]
            yield self._encoder.slide(slide)
        for snapshot in self.windows.snapshots(time.time_ns() // 10**6):
            outcome.tally[metrics.SNAPSHOTS] += 1
            yield self._encoder.snapshot(snapshot)


def stored_window(config: JobConfig, admin: AdminClient, key: str | None) -> Window | None:
    """A key's window at its last committed slide, from the state topic. No worker notices."""
    state = StateLog(config, partition_of(key, config.state.partitions))
    with explained(f"read {state.partition}"):
        windows = Windows(config, state.read(admin))
    miner = windows.miner(key)
    return None if miner is None else Window(miner, windows.latest(key).number)
