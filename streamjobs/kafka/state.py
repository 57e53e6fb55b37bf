"""The compacted state topic, as a mapping of bytes to bytes for each chunk partition."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, closing
from typing import Any, cast

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamjobs.kafka.clients import BrokerError, Job, Properties
from streamjobs.kafka.scan import Scan
from streamjobs.kafka.state_index import IndexWriter, entry_group
from streamjobs.kafka.state_lookup import Lookup
from streamjobs.kafka.state_records import (
    CURSOR,
    ENTRY,
    FIRST_PIECE,
    PAGE,
    PREFIX,
    CommitMark,
    EntryCollector,
)
from streamjobs.kafka.topics import (
    PIECE_BYTES,
    START_OVER,
    STATE,
    Partition,
    log_offsets,
    qualified,
    settled_end,
)
from streamjobs.kafka.transactions import Outgoing

MESSAGES_A_FETCH = 2000
OPEN_TRANSACTION_WAIT_S = 2
_READING = {
    "fetch.wait.max.ms": 1,
    "fetch.queue.backoff.ms": 1,
    "queued.min.messages": 20_000,
    "queued.max.messages.kbytes": 8192,
}
_SEEKING = _READING | {"queued.min.messages": 1, "max.partition.fetch.bytes": 64 << 10}


class StateLog:
    """One partition of the state topic. Its owner calls `read` once, and then `write`.

    Both reads go on until the broker has no more, which is always between commits. Stopping at an
    offset fixed beforehand would not do while the owner writes on: compaction could drop an entry
    whose newer value lies past that offset.
    """

    def __init__(self, config: Job, number: int) -> None:
        self._config = config
        self.partition = Partition(qualified(config, STATE), number)
        self.chunk_offset: int | None = None  # None: nothing has been stored
        self._piece_counts: dict[bytes, int] = {}
        self._page_keys: set[bytes] = set()
        self._index: IndexWriter | None = None  # None: some record's offset is not known

    def read(self, admin: AdminClient) -> dict[bytes, bytes]:
        """The entries as of a commit no older than this call. Blocks."""
        collector, index = EntryCollector(self.partition), IndexWriter()
        if end := log_offsets(admin, [self.partition], OffsetSpec.latest())[self.partition]:
            with self._scan(_READING) as scan:
                scan.start({self.partition: OFFSET_BEGINNING}, {self.partition: end})
                for messages in scan.rest():
                    keys, names, values = _columns(messages)
                    collector.apply(zip(keys, names, values, strict=True))
                    index.note(keys, names, values, cast(Any, map(Message.offset, messages)))
        entries = self._without_cursor(collector.finish())
        self._piece_counts, self._page_keys = collector.piece_counts, collector.page_keys
        self._index = index
        return entries

    def read_groups(self, admin: AdminClient, groups: Collection[bytes]) -> dict[bytes, bytes]:
        """As `read`, but only the entries named `<group>/…`, and at the cost of only those.

        It does not wait for a slow commit, or for one that a dead owner left open.
        """
        collector, wanted = EntryCollector(self.partition), set(groups)
        if end := settled_end(admin, self.partition, OPEN_TRANSACTION_WAIT_S):
            with self._scan(_SEEKING) as scan:
                for messages in Lookup(scan, self.partition, end).messages(wanted):
                    collector.apply(
                        (key, name, value)
                        for key, name, value in zip(*_columns(messages), strict=True)
                        if entry_group(name) in wanted
                        or name == CURSOR
                        or key[:1] != FIRST_PIECE[:1]
                    )
        return self._without_cursor(collector.finish())

    def require_up_to(self, chunks: Partition, mined_offset: int) -> int:
        """After a read: its chunk offset, unless that is behind what the group has committed."""
        if mined_offset > (self.chunk_offset or 0):
            raise BrokerError(
                f"the job has mined {chunks} up to offset {mined_offset}, but the state "
                f"for that is missing from {self.partition}; {START_OVER}"
            )
        return self.chunk_offset or 0

    def write(self, changes: Mapping[bytes, bytes | None], chunk_offset: int) -> Iterator[Outgoing]:
        """The records that store `changes`, where None deletes an entry. They are one commit."""
        self.chunk_offset = chunk_offset
        topic, number = self.partition
        records = self._pieces(changes)
        index, self._index = self._index, None  # until Kafka says where these records went
        if index:
            records = self._indexed(records, index)
        for key, value in records.items():
            yield Outgoing(topic, key, value, number)

        def placed(error: KafkaError | None, message: Message) -> None:
            if index and not error and (offset := message.offset()) is not None:
                index.place(offset)
                self._index = index

        cursor = CommitMark(chunk_offset, index.runs if index else [])
        yield Outgoing(topic, FIRST_PIECE + CURSOR, cursor.encode(), number, on_delivery=placed)

    def _pieces(self, changes: Mapping[bytes, bytes | None]) -> dict[bytes, bytes | None]:
        records: dict[bytes, bytes | None] = {}
        for name, value in changes.items():
            if name not in self._piece_counts and (value is None or len(value) <= PIECE_BYTES):
                records[FIRST_PIECE + name] = value
                continue
            pieces: list[bytes | None] = [] if value is None else [*_split(value)]
            stored_count = self._piece_counts.pop(name, 1)
            if len(pieces) > 1:
                self._piece_counts[name] = len(pieces)
            pieces += [None] * (stored_count - len(pieces))
            records |= {PREFIX.pack(ENTRY, n) + name: piece for n, piece in enumerate(pieces)}
        return records

    def _indexed(
        self, records: dict[bytes, bytes | None], index: IndexWriter
    ) -> dict[bytes, bytes | None]:
        """Adds a run if one is due. With a single writer, a commit's offsets are consecutive."""
        keys = list(records)
        index.note(keys, _names(keys), list(records.values()), range(-len(keys), 0))
        if not index.due:
            return records
        pages = index.add_run()
        page_keys = [
            PREFIX.pack(PAGE, number) + b"index/%d" % depth
            for depth, run in enumerate(index.runs)
            for number in range(run.pages)
        ]
        unused, self._page_keys = self._page_keys.difference(page_keys), set(page_keys)
        added = dict(zip(page_keys[-len(pages) :], pages, strict=True))
        return {**dict.fromkeys(unused), **records, **added}

    def _scan(self, tuning: Properties) -> AbstractContextManager[Scan]:
        return closing(Scan(self._config, tuning, MESSAGES_A_FETCH, whole_commits=True))

    def _without_cursor(self, entries: dict[bytes, bytes]) -> dict[bytes, bytes]:
        if CURSOR in entries:
            self.chunk_offset = CommitMark.decode(entries.pop(CURSOR)).chunk_offset
        return entries


def _columns(messages: list[Message]) -> tuple[list[bytes], list[bytes], list[bytes | None]]:
    keys = [key or b"" for key in map(Message.key, messages)]
    return keys, _names(keys), list(map(Message.value, messages))


def _names(keys: list[bytes]) -> list[bytes]:
    start = PREFIX.size
    return [key[start:] for key in keys]


def _split(value: bytes) -> Iterator[bytes]:
    return (value[at : at + PIECE_BYTES] for at in range(0, len(value) or 1, PIECE_BYTES))
