"""A look at the newest messages of some topics, which joins no group and commits nothing."""

import math
import time
from collections.abc import Mapping
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, Job, explained, new_consumer
from streamjobs.kafka.topics import Partition, log_offsets

OFFSETS_A_MESSAGE = 2  # where each is written in its own transaction, a marker follows it


def newest_messages(
    config: Job, admin: AdminClient, partition_counts: Mapping[str, int], limit: int
) -> list[Message]:
    """Up to `limit` committed messages, oldest first, from the ends of all partitions."""
    partitions = [Partition(t, n) for t, count in partition_counts.items() for n in range(count)]
    reading = new_consumer(config, {"enable.partition.eof": True}, {"fetch.wait.max.ms": 50})
    with explained("read the input topics"), closing(reading) as consumer:
        starts = log_offsets(admin, partitions, OffsetSpec.earliest())
        ends = log_offsets(admin, partitions, OffsetSpec.latest())
        unread = {each for each in partitions if starts[each] < ends[each] and limit}
        span = OFFSETS_A_MESSAGE * math.ceil(limit / max(len(unread), 1))
        consumer.assign([TopicPartition(*at, max(starts[at], ends[at] - span)) for at in unread])

        messages = []
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        while unread and time.monotonic() < deadline:
            for message in consumer.consume(limit, 0.05):
                at = Partition(message.topic() or "", message.partition() or 0)
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error or (message.offset() or 0) >= ends[at]:
                    unread.discard(at)
                else:
                    messages.append(message)
    return sorted(messages, key=lambda message: message.timestamp()[1])[-limit:]
