"""Dead letters: a message as it came, with the headers that Kafka Connect gives its own."""

from collections.abc import Iterable
from typing import Any, cast

from confluent_kafka import Message

from streamjobs.kafka.clients import Job
from streamjobs.kafka.topics import DEAD_LETTERS, qualified
from streamjobs.kafka.transactions import Outgoing


def dead_letter(config: Job, message: Message, reason: str, detail: str) -> Outgoing:
    context = {
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "connector.name": config.name,
        "task.id": message.partition(),
        "stage": "VALUE_CONVERTER" if reason == "undecodable" else "TRANSFORMATION",
        "class.name": "streamjobs.ingest",
        "exception.class.name": reason,
        "exception.message": detail,
    }
    added = [
        (f"__connect.errors.{name}", str(value).encode(errors="backslashreplace"))
        for name, value in context.items()
    ]
    topic = qualified(config, DEAD_LETTERS)
    return Outgoing(topic, message.key(), message.value(), headers=[*_headers(message), *added])


def _headers(message: Message) -> Iterable[tuple[str, Any]]:
    try:
        return cast(list[tuple[str, Any]], message.headers() or [])
    except (UnicodeDecodeError, SystemError):  # the client cannot give a name that is not UTF-8
        return []
