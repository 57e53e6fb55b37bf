"""Dead letters: a message as it came, with the headers that Kafka Connect gives its own."""

import time

from confluent_kafka import Message
from msgspec.structs import replace

from streamjobs.inputs.messages.headers import Headers, headers_of
from streamjobs.kafka.clients import Job
from streamjobs.kafka.limits import TopicLimits
from streamjobs.kafka.topics import DEAD_LETTERS, INGEST, MINE, qualified
from streamjobs.kafka.transactions import NOW, Outgoing

CONNECT = "__connect.errors."
TIMESTAMP, TRUNCATED = "__streamjobs.timestamp", "__streamjobs.truncated"
MAX_DETAIL_CHARS = 1000
_BATCH_FRAMING_BYTES, _HEADER_FRAMING_BYTES = 200, 10  # at most, with the mark of a cut


def dead_letter(config: Job, message: Message, reason: str, detail: str) -> Outgoing:
    origin: dict[str, object] = {
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "task.id": message.partition(),
    }
    headers = [*headers_of(message), *_connect_headers(config, INGEST, reason, detail, origin)]
    if (timestamp_ms := message.timestamp()[1]) >= 0:
        headers.append((TIMESTAMP, b"%d" % timestamp_ms))
    topic = qualified(config, DEAD_LETTERS)
    return Outgoing(
        topic, message.key(), message.value(), headers=headers, timestamp_ms=timestamp_ms
    )


def set_aside(config: Job, key: str | None, value: bytes, reason: str, detail: str) -> Outgoing:
    """The dead letter of an event in the mine stage, where its message is no longer at hand."""
    headers = _connect_headers(config, MINE, reason, detail, {})
    encoded_key = None if key is None else key.encode()
    return Outgoing(qualified(config, DEAD_LETTERS), encoded_key, value, headers=headers)


def fitted(letter: Outgoing, limits: TopicLimits) -> Outgoing:
    """The letter as its topic will accept and keep it. Every commit passes its letters here."""
    now_ms = time.time() * 1000
    if not max(now_ms - limits.max_age_ms, 0) < letter.timestamp_ms <= now_ms:
        letter = replace(letter, timestamp_ms=NOW)
    if limits.needs_key and letter.key is None:
        letter = replace(letter, key=b"")
    room = limits.max_bytes - _BATCH_FRAMING_BYTES - limits.max_bytes // 100  # compression can add
    size = len(letter.key or b"") + len(letter.value or b"")
    size += sum(map(_header_bytes, letter.headers or ()))
    return letter if size <= room else _cut(letter, room)


def _cut(letter: Outgoing, room: int) -> Outgoing:
    """Keeps the job's headers, then the message's own and its key as far as they leave half."""
    headers: Headers = []
    for header in reversed(letter.headers or []):  # the job's come last
        is_the_jobs = header[0].startswith((CONNECT, TIMESTAMP))
        if (size := _header_bytes(header)) <= (room if is_the_jobs else room // 2):
            headers.append(header)
            room -= size
    key = letter.key and letter.key[: max(room // 2, 0)]
    value = letter.value and letter.value[: max(room - len(key or b""), 0)]
    mark = TRUNCATED, b"%d" % len(letter.value or b"")
    return replace(letter, key=key, value=value, headers=[*reversed(headers), mark])


def _header_bytes(header: tuple[str, bytes | None]) -> int:
    return len(header[0].encode()) + len(header[1] or b"") + _HEADER_FRAMING_BYTES


def _connect_headers(
    config: Job, stage: str, reason: str, detail: str, origin: dict[str, object]
) -> Headers:
    context = origin | {
        "connector.name": config.name,
        "stage": "VALUE_CONVERTER" if reason == "undecodable" else "TRANSFORMATION",
        "class.name": f"streamjobs.{stage}",
        "exception.class.name": reason,
        "exception.message": detail[:MAX_DETAIL_CHARS],
    }
    return [
        (CONNECT + name, str(value).encode(errors="backslashreplace"))
        for name, value in context.items()
    ]
