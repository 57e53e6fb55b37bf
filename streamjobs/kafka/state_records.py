"""The records of the state topic, and putting entries together from them.

A record's key is (kind, number, name). Of the kind `ENTRY`, the value is that piece of the named
entry. Of the kind `PAGE`, it is that page of a run of the index. Every commit ends with one more
entry, the cursor, which holds the chunk offset that all the others are true of, and lists the runs.
"""

import struct
from collections.abc import Iterable
from itertools import count, takewhile
from typing import NamedTuple, Self

from streamjobs.kafka.clients import BrokerError
from streamjobs.kafka.state_index import Run
from streamjobs.kafka.topics import Partition

ENTRY, PAGE = 1, 2
CURSOR = b"cursor"
PREFIX = struct.Struct(">BI")
FIRST_PIECE = PREFIX.pack(ENTRY, 0)


class CommitMark(NamedTuple):
    chunk_offset: int
    runs: list[Run]

    @classmethod
    def decode(cls, value: bytes) -> Self:
        chunk_offset, *runs = value.split()
        return cls(int(chunk_offset), [Run(*map(int, run.split(b":"))) for run in runs])

    def encode(self) -> bytes:
        return b" ".join([b"%d" % self.chunk_offset, *(b"%d:%d" % run for run in self.runs)])


class EntryCollector:
    """What a sequence of records leaves standing."""

    def __init__(self, partition: Partition) -> None:
        self.page_keys: set[bytes] = set()
        self.piece_counts: dict[bytes, int] = {}  # only of the entries that have several
        self._partition = partition
        self._entries: dict[bytes, bytes] = {}  # their first pieces, until `finish`
        self._later_pieces: dict[tuple[bytes, int], bytes] = {}

    def apply(self, records: Iterable[tuple[bytes, bytes, bytes | None]]) -> None:
        """Takes (key, name, value) in the order of the log."""
        entries = self._entries
        for key, name, value in records:
            if not key.startswith(FIRST_PIECE):
                self._apply_rare(key, name, value)
            elif value is None:
                entries.pop(name, None)
            else:
                entries[name] = value

    def finish(self) -> dict[bytes, bytes]:
        entries, later = self._entries, self._later_pieces
        for name in [name for name, number in later if number == 1 and name in entries]:
            keys = list(takewhile(later.__contains__, ((name, number) for number in count(1))))
            entries[name] = b"".join([entries[name], *map(later.pop, keys)])
            self.piece_counts[name] = 1 + len(keys)
        return entries

    def _apply_rare(self, key: bytes, name: bytes, value: bytes | None) -> None:
        if len(key) < PREFIX.size or key[0] not in (ENTRY, PAGE):
            raise BrokerError(
                f"{self._partition} has a record that is not state of a known version; run the "
                "release that wrote it, or start over with `streamjobs reset`"
            )
        kind, number = PREFIX.unpack_from(key)
        if kind == PAGE:
            (self.page_keys.discard if value is None else self.page_keys.add)(key)
        elif value is None:
            self._later_pieces.pop((name, number), None)
        else:
            self._later_pieces[name, number] = value
