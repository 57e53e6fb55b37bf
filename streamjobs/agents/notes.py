"""What an input partition keeps beside its offset, as that offset's metadata."""

from typing import Any

import msgspec

from streamjobs.windowing.source_clock import SourceTime


class Note(msgspec.Struct, array_like=True):
    version: int = 2
    time: SourceTime = msgspec.field(default_factory=SourceTime)
    settings: dict[str, Any] | None = None  # the fixed ones
    is_used: bool = False  # events have been sent on under them

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


_decode = msgspec.json.Decoder(Note | int).decode


def parse_note(text: str | None) -> Note:
    """Version 1 was the progress alone. An offset that an operator has moved has no note."""
    try:
        note: Note | int = _decode(text or "[]")
    except msgspec.DecodeError:
        return Note()
    return Note(time=SourceTime(note, note, note)) if isinstance(note, int) else note
