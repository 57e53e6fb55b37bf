"""The mine agent's work: chunks become slides, their records, and the state behind them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple, get_args

from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient

from streamjobs import metrics
from streamjobs.agents.alertmanager import Outbox
from streamjobs.agents.meter import count_slides
from streamjobs.agents.rows import RowKeeper, RowTopic
from streamjobs.alerts.alert import Course
from streamjobs.config import JobConfig
from streamjobs.events import Key
from streamjobs.formats.records import Encoded, RecordEncoder
from streamjobs.kafka.clients import explained
from streamjobs.kafka.dead_letters import set_aside
from streamjobs.kafka.row_topics import live_keys
from streamjobs.kafka.state import StateLog
from streamjobs.kafka.topics import Partition, qualified
from streamjobs.kafka.transactions import Outcome, Outgoing
from streamjobs.mining.miner import Miner
from streamjobs.state.key_store import group_of
from streamjobs.state.migrations import OLD_GROUPS
from streamjobs.windowing.chunks import decode_chunk, partition_of
from streamjobs.windowing.slides import REFUSALS, Refusal
from streamjobs.windowing.windows import Windows

# When behind, a commit carries many slides. These end it after the step that passes one.
COMMIT_AFTER_S = 1
COMMIT_AFTER_BYTES = 16 << 20
SNAPSHOTS_S = 0.2  # of a step; a round of many keys is spread over several, with slides between
FILL_ROWS_S = 0.4  # likewise

_commit_marks = count(1)


class CommittedWindow(NamedTuple):
    miner: Miner
    slide: int


class Publisher:
    """The windows of one chunk partition. Making one restores them from the state topic."""

    paused = False

    def __init__(
        self,
        config: JobConfig,
        admin: AdminClient,
        max_order_bytes: int,
        partition: Partition,
        committed: TopicPartition | None,
        row_topics: Sequence[RowTopic] = (),
    ) -> None:
        self._config = config
        self._state = StateLog(config, partition.number)
        stored = self._state.read(admin)
        self._mined_offset = committed.offset if committed else 0
        self.start_offset = self._state.require_up_to(partition, self._mined_offset)
        self.windows = Windows(config, stored, max_order_bytes)
        read_live_keys = partial(live_keys, config, admin)
        self._rows = RowKeeper(row_topics, partition.number, self.windows, stored, read_live_keys)
        self.busy = True  # the last owner may have left closed batches unmined
        self.backlog = self.windows.backlog
        self.outbox = Outbox()
        self._encoder = RecordEncoder(config)
        self._topics = {output: qualified(config, output) for output in config.mining.emit}
        self._unannounced = list(self.windows.firing())
        self.announce()
        for reason in get_args(Refusal):
            metrics.DEAD_LETTERS.labels(reason)

    def mine(self, messages: list[Message], offset: int) -> Outcome | None:
        """The slides, the state that they leave and the offset that they used: one commit.

        The state has the offset that was read. The group's moves only once all of that is mined.
        """
        if not messages and self._state.chunk_offset is None:
            self.busy = False
            return None
        self.windows.tick(time.time_ns() // 10**6)
        self.windows.feed([decode_chunk(message.value() or b"") for message in messages])
        outcome = Outcome(self._mined_offset)
        self.busy = self._fill(outcome, self._slides(outcome), COMMIT_AFTER_S)
        if not self.busy:
            self._fill(outcome, self._snapshots(outcome), SNAPSHOTS_S)
            self._fill(outcome, self._rows.fill(), FILL_ROWS_S)
            outcome.offset = offset
        outcome.records += self._dead_letters(outcome)
        changes = self.windows.checkpoint()
        changes |= self._rows.checkpoint()
        has_moved = (offset, outcome.offset) != (self._state.chunk_offset, self._mined_offset)
        self.backlog, self._mined_offset = self.windows.backlog, outcome.offset
        if not (outcome.records or changes or has_moved):
            return None
        outcome.records += self._state.write(changes, offset)
        return outcome

    def announce(self) -> None:
        """Show what a step has committed. Had its commit failed, nobody would look here."""
        self.commit_mark = next(_commit_marks)
        self.listed_keys: list[Key] = list(self.windows.census.listed)
        alerts, self._unannounced = self._unannounced, []
        for key, alert in alerts if self._config.alerts.alertmanager else ():
            self.outbox.add(key, alert)
        if self._config.alerts.alertmanager:
            self.outbox.open_alerts = dict(self.windows.census.open_alerts)

    def copy_window(self, key: Key) -> CommittedWindow | None:
        found = self.windows.window(key)
        return found and CommittedWindow(*found)

    def _fill(self, outcome: Outcome, steps: Iterable[list[Outgoing]], seconds: float) -> bool:
        """Adds whole steps to `outcome`. Returns whether it stopped with more to come."""
        deadline, size = time.monotonic() + seconds, 0
        for records in steps:
            outcome.records += records
            size += sum([len(record.value or record.key or b"") for record in records])
            if size > COMMIT_AFTER_BYTES or time.monotonic() > deadline:
                return True
        return False

    def _slides(self, outcome: Outcome) -> Iterator[list[Outgoing]]:
        for slides in self.windows.steps():
            count_slides(slides, outcome.tally)
            self._unannounced += [(keyed.key, alert) for keyed in slides for alert in keyed.alerts]
            records = self._addressed(map(self._encoder.slide, slides))
            yield records + self._rows.of_slides(slides)

    def _snapshots(self, outcome: Outcome) -> Iterator[list[Outgoing]]:
        for snapshots in self.windows.snapshots():
            outcome.tally[metrics.SNAPSHOTS] += len(snapshots)
            yield self._addressed(map(self._encoder.snapshot, snapshots))

    def _addressed(self, results: Iterable[list[Encoded]]) -> list[Outgoing]:
        topics = self._topics
        return [Outgoing(topics[r.output], r.key, r.value) for parts in results for r in parts]

    def _dead_letters(self, outcome: Outcome) -> Iterator[Outgoing]:
        for reason, events in self.windows.take_refused():
            # Without `input.count`, a count is of equal messages that were merged.
            messages = len(events) if self._config.input.count else int(events.repeats.sum())
            outcome.tally[metrics.DEAD_LETTERS.labels(reason)] += messages
            for key, value in self._encoder.events(events):
                yield set_aside(self._config, key, value, reason, REFUSALS[reason])


def stored_window(config: JobConfig, admin: AdminClient, key: Key) -> CommittedWindow | None:
    """A key's window at its last committed slide, from the state topic. No worker notices."""
    found = _restore_alone(config, admin, key).window(key)
    return found and CommittedWindow(*found)


def alert_courses(config: JobConfig, admin: AdminClient, key: Key) -> list[Course]:
    """How a key's firing alerts stand at its last commit, from the state topic."""
    return _restore_alone(config, admin, key).courses(key)


def _restore_alone(config: JobConfig, admin: AdminClient, key: Key) -> Windows:
    state = StateLog(config, partition_of(key, config.state.partitions))
    with explained(f"read {state.partition}"):
        entries = state.read_groups(admin, {group_of(key), b"settings", b"", *OLD_GROUPS})
    return Windows(config, entries)
