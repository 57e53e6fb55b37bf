"""The compacted state topic, as a mapping of bytes to bytes for each chunk partition.

A record's key is (version, piece number, entry name) and its value is that piece of the entry.
One more entry, the cursor, holds the chunk offset that all the others are true of.
"""

import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import count, takewhile

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamjobs.kafka.clients import BrokerError, Job, new_consumer
from streamjobs.kafka.topics import STATE, Partition, log_offsets, qualified
from streamjobs.kafka.transactions import TIMEOUT_S, Outgoing

VERSION = 1
PIECE_BYTES = 900_000
CURSOR = b"cursor"
_PREFIX = struct.Struct(">BI")


class StateLog:
    """One partition of the state topic."""

    def __init__(self, config: Job, number: int) -> None:
        self._config = config
        self.partition = Partition(qualified(config, STATE), number)
        self.chunk_offset: int | None = None  # None: nothing has been stored
        self._piece_counts: dict[bytes, int] = {}  # only of the entries that have several

    def read(self, admin: AdminClient) -> dict[bytes, bytes]:
        """The entries as of a commit no older than this call. Blocks."""
        pieces = self._replay(admin)
        entries = {}
        for name in [name for name, number in pieces if number == 0]:
            keys = list(takewhile(pieces.__contains__, ((name, number) for number in count())))
            entries[name] = b"".join(map(pieces.pop, keys))
            if len(keys) > 1:
                self._piece_counts[name] = len(keys)
        if CURSOR in entries:
            self.chunk_offset = int(entries.pop(CURSOR))
        return entries

    def write(self, changes: Mapping[bytes, bytes | None], chunk_offset: int) -> Iterator[Outgoing]:
        """The records that store `changes`, where None deletes an entry."""
        self.chunk_offset = chunk_offset
        topic, partition = self.partition
        for name, value in {**changes, CURSOR: b"%d" % chunk_offset}.items():
            pieces: list[bytes | None] = [] if value is None else [*_split(value)]
            stored_count = self._piece_counts.pop(name, 1)
            if len(pieces) > 1:
                self._piece_counts[name] = len(pieces)
            pieces += [None] * (stored_count - len(pieces))
            for number, piece in enumerate(pieces):
                yield Outgoing(topic, _PREFIX.pack(VERSION, number) + name, piece, partition)

    def _replay(self, admin: AdminClient) -> dict[tuple[bytes, int], bytes]:
        """Reads until the broker says that there is no more, which is always between commits.

        Stopping at an offset fixed beforehand would not do while the owner writes on: compaction
        could drop an entry whose newer value lies past that offset.
        """
        pieces: dict[tuple[bytes, int], bytes] = {}
        end = log_offsets(admin, [self.partition], OffsetSpec.latest())[self.partition]
        if end == 0:
            return pieces
        fixed = {"enable.partition.eof": True, "fetch.wait.max.ms": 1}
        with closing(new_consumer(self._config, fixed)) as consumer:
            consumer.assign([TopicPartition(*self.partition, OFFSET_BEGINNING)])
            heard_at = time.monotonic()
            while time.monotonic() < heard_at + TIMEOUT_S:
                for message in consumer.consume(1000, 0.01):
                    heard_at = time.monotonic()
                    if error := message.error():
                        if error.code() != KafkaError._PARTITION_EOF:
                            raise KafkaException(error)
                        if (message.offset() or 0) >= end:
                            return pieces
                    elif (value := message.value()) is None:
                        pieces.pop(self._parse(message.key()), None)
                    else:
                        pieces[self._parse(message.key())] = value
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"no end of {self.partition}"))

    def _parse(self, key: bytes | None) -> tuple[bytes, int]:
        if not key or len(key) < _PREFIX.size or key[0] != VERSION:
            raise BrokerError(
                f"{self.partition} has a record that is not version {VERSION} state; run the "
                "release that wrote it, or start over with `streamjobs reset`"
            )
        return key[_PREFIX.size :], _PREFIX.unpack_from(key)[1]


def _split(value: bytes) -> Iterator[bytes]:
    return (value[at : at + PIECE_BYTES] for at in range(0, len(value) or 1, PIECE_BYTES))
