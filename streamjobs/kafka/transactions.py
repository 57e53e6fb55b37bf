"""What a Kafka transaction holds: what a step writes, and the offset that it is done up to."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import prometheus_client
from confluent_kafka import KafkaError, Message
from msgspec import Struct

BY_KEY = -1
NOW = 0


class Outgoing(Struct, gc=False):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = BY_KEY
    headers: list[tuple[str, Any]] | None = None  # of a dead letter
    on_delivery: Callable[[KafkaError | None, Message], None] | None = None  # before the commit
    timestamp_ms: int = NOW  # of a dead letter


@dataclass
class Outcome:
    """The finished work of one step on one partition. All of it commits, or none."""

    offset: int  # the first one whose work is not done; it may be behind what has been read
    note: str = ""  # kept as the offset's metadata
    records: list[Outgoing] = field(default_factory=list)
    tally: Counter[prometheus_client.Counter] = field(default_factory=Counter)
