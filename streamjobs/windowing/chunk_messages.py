"""Chunks as the messages of `<name>.chunks`."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from streamjobs.events import PackedEvents
from streamjobs.state.entries import decode_versioned, encode_versioned
from streamjobs.windowing.chunks import Chunk


class _Message(msgspec.Struct, array_like=True):
    events: PackedEvents
    source: str
    watermark_ms: int | None
    sources: int


def encode_chunk(chunk: Chunk, max_bytes: int = 900_000) -> Iterator[bytes]:
    """One message, or several in a row. Only a single event can make one exceed `max_bytes`."""
    events = chunk.events
    offsets = events.rows.offsets
    if len(events) < 2 or offsets[-1] - offsets[0] < max_bytes:
        message = _Message(events.pack(), chunk.source, chunk.watermark_ms, chunk.sources)
        if len(encoded := encode_versioned(message)) <= max_bytes or len(events) < 2:
            yield encoded
            return
    half = len(events) // 2
    # The watermark holds only once the second half is in.
    yield from encode_chunk(replace(chunk, events=events[:half], watermark_ms=None), max_bytes)
    yield from encode_chunk(replace(chunk, events=events[half:]), max_bytes)


def decode_chunk(encoded: bytes) -> Chunk:
    message = decode_versioned(encoded, _Message, "a chunk")
    return Chunk(message.events.unpack(), message.source, message.watermark_ms, message.sources)
