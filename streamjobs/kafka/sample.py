"""A look at the newest messages of some topics, which joins no group and commits nothing."""

import math
from collections.abc import Mapping
from contextlib import closing

from confluent_kafka import Message
from confluent_kafka.admin import AdminClient

from streamjobs.kafka.clients import Job, explained
from streamjobs.kafka.scan import Scan
from streamjobs.kafka.topics import Partition, log_ranges

OFFSETS_A_MESSAGE = 2  # where each is written in its own transaction, a marker follows it


def newest_messages(
    config: Job, admin: AdminClient, partition_counts: Mapping[str, int], limit: int
) -> list[Message]:
    """Up to `limit` committed messages, oldest first, from the ends of all partitions."""
    partitions = [Partition(t, n) for t, count in partition_counts.items() for n in range(count)]
    reading = Scan(config, {"fetch.wait.max.ms": 50}, max(limit, 1))
    with explained("read the input topics"), closing(reading) as scan:
        logs = log_ranges(admin, partitions)
        unread = {at: log for at, log in logs.items() if log and limit}
        span = OFFSETS_A_MESSAGE * math.ceil(limit / max(len(unread), 1))
        starts = {at: log[-span:].start for at, log in unread.items()}
        scan.start(starts, {at: log.stop for at, log in unread.items()})
        messages = [message for fetched in scan.rest() for message in fetched]
    return sorted(messages, key=lambda message: message.timestamp()[1])[-limit:]
