"""State as named entries, the way a compacted topic keeps it."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import TypeVar

import msgspec

from streamjobs.errors import InputError

VERSION = 2
# Version 1 differs in its keys' entries, which `migrations` rewrites. The rest only gained fields.
_READABLE = (b"\x01", b"\x02")

Stored = TypeVar("Stored")

_encode = msgspec.msgpack.Encoder().encode
_VERSION_BYTE = bytes([VERSION])


def encode_versioned(value: object) -> bytes:
    """One byte of version, then MessagePack."""
    return _VERSION_BYTE + _encode(value)


def decode_versioned(encoded: bytes, kind: type[Stored], what: str) -> Stored:
    if encoded[:1] not in _READABLE:
        raise InputError(
            f"{what} is not in format version 1 or {VERSION}: "
            "it was written by a later release of streamjobs, or by another program"
        )
    try:
        return msgspec.msgpack.decode(memoryview(encoded)[1:], type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{what} is damaged: {error}") from None


def serial_of(name: bytes) -> int:
    return int(name.rpartition(b"/")[2])


class StoredState:
    """The entries that a restore starts from, but for those of the keys."""

    def __init__(self, entries: Mapping[bytes, bytes]) -> None:
        self._entries = entries

    def get(self, name: bytes, kind: type[Stored]) -> Stored | None:
        return self._decode(name, kind) if name in self._entries else None

    def series(self, prefix: bytes, kind: type[Stored]) -> Iterator[tuple[bytes, Stored]]:
        """The entries that were appended under a prefix, oldest first."""
        for name in sorted(name for name in self._entries if name.startswith(prefix)):
            yield name, self._decode(name, kind)

    def next_serial(self) -> int:
        return 1 + max((serial_of(name) for name in self._entries if b"/" in name), default=0)

    def _decode(self, name: bytes, kind: type[Stored]) -> Stored:
        return decode_versioned(self._entries[name], kind, f"the state entry {name.decode()}")


class StateWriter:
    """Gathers the entries of the next checkpoint."""

    def __init__(self, first_serial: int = 1) -> None:
        self._serials = count(first_serial)
        self._changes: dict[bytes, bytes | None] = {}

    def put(self, name: bytes, value: object) -> bytes:
        """Returns the value as it is stored."""
        self._changes[name] = encoded = encode_versioned(value)
        return encoded

    def append(self, prefix: bytes, value: object) -> bytes:
        """Returns the entry's name, which sorts after all others with this prefix."""
        self.put(name := b"%b%016d" % (prefix, next(self._serials)), value)
        return name

    def delete(self, name: bytes) -> None:
        self._changes[name] = None

    def flush(self) -> dict[bytes, bytes | None]:
        changes, self._changes = self._changes, {}
        return changes
