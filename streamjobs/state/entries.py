"""State as named entries, the way a compacted topic keeps it."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import TypeVar

import msgspec

from streamjobs.errors import InputError

VERSION = 1

Value = TypeVar("Value")

_encode = msgspec.msgpack.Encoder().encode


def encode_versioned(value: object) -> bytes:
    """One byte of version, then MessagePack."""
    return bytes([VERSION]) + _encode(value)


def decode_versioned(encoded: bytes, kind: type[Value], what: str) -> Value:
    if encoded[:1] != bytes([VERSION]):
        raise InputError(
            f"{what} is not in format version {VERSION}: "
            "it was written by another release of streamjobs, or by another program"
        )
    try:
        return msgspec.msgpack.decode(memoryview(encoded)[1:], type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{what} is damaged: {error}") from None


class StoredState:
    """The entries that a restore starts from."""

    def __init__(self, entries: Mapping[bytes, bytes]) -> None:
        self._entries = entries

    def get(self, name: bytes, kind: type[Value]) -> Value | None:
        return self._decode(name, kind) if name in self._entries else None

    def series(self, prefix: bytes, kind: type[Value]) -> Iterator[tuple[bytes, Value]]:
        """The entries that were appended under a prefix, oldest first."""
        for name in sorted(name for name in self._entries if name.startswith(prefix)):
            yield name, self._decode(name, kind)

    def next_serial(self) -> int:
        serials = (name.partition(b"/")[2] for name in self._entries)
        return 1 + max((int(serial) for serial in serials if serial.isdigit()), default=0)

    def _decode(self, name: bytes, kind: type[Value]) -> Value:
        return decode_versioned(self._entries[name], kind, f"the state entry {name.decode()}")


class StateWriter:
    """Gathers the entries of the next checkpoint."""

    def __init__(self, stored: StoredState) -> None:
        self._serials = count(stored.next_serial())
        self._changes: dict[bytes, bytes | None] = {}

    def put(self, name: bytes, value: object) -> None:
        self._changes[name] = encode_versioned(value)

    def new_name(self, prefix: bytes) -> bytes:
        """A name that sorts after all others with this prefix."""
        return b"%b%016d" % (prefix, next(self._serials))

    def append(self, prefix: bytes, value: object) -> bytes:
        self.put(name := self.new_name(prefix), value)
        return name

    def delete(self, name: bytes) -> None:
        self._changes[name] = None

    def flush(self) -> dict[bytes, bytes | None]:
        changes, self._changes = self._changes, {}
        return changes
