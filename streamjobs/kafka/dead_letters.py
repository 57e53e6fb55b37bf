"""Dead letters: a message as it came, with the headers that Kafka Connect gives its own."""

from collections.abc import Iterable
from typing import Any, cast

from confluent_kafka import Message

from streamjobs.kafka.clients import Job
from streamjobs.kafka.topics import DEAD_LETTERS, INGEST, MINE, qualified
from streamjobs.kafka.transactions import Outgoing


def dead_letter(config: Job, message: Message, reason: str, detail: str) -> Outgoing:
    origin: dict[str, object] = {
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "task.id": message.partition(),
    }
    headers = [*_headers(message), *_connect_headers(config, INGEST, reason, detail, origin)]
    return Outgoing(
        qualified(config, DEAD_LETTERS), message.key(), message.value(), headers=headers
    )


def set_aside(config: Job, key: str | None, value: bytes, reason: str, detail: str) -> Outgoing:
    """The dead letter of an event in the mine stage, where its message is no longer at hand."""
    headers = _connect_headers(config, MINE, reason, detail, {})
    encoded_key = None if key is None else key.encode()
    return Outgoing(qualified(config, DEAD_LETTERS), encoded_key, value, headers=headers)


def _connect_headers(
    config: Job, stage: str, reason: str, detail: str, origin: dict[str, object]
) -> list[tuple[str, Any]]:
    context = origin | {
        "connector.name": config.name,
        "stage": "VALUE_CONVERTER" if reason == "undecodable" else "TRANSFORMATION",
        "class.name": f"streamjobs.{stage}",
        "exception.class.name": reason,
        "exception.message": detail,
    }
    return [
        (f"__connect.errors.{name}", str(value).encode(errors="backslashreplace"))
        for name, value in context.items()
    ]


def _headers(message: Message) -> Iterable[tuple[str, Any]]:
    try:
        return cast(list[tuple[str, Any]], message.headers() or [])
    except (UnicodeDecodeError, SystemError):  # the client cannot give a name that is not UTF-8
        return []
