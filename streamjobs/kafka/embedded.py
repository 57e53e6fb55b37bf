"""librdkafka's mock cluster: a broker inside this process, for trying the job with no install.

It keeps only the last 5 MiB of a partition, shows aborted records and fences nobody, so it
promises nothing about delivery. Topics appear when first named, each with 4 partitions.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, Job, new_producer


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields a loopback address for `bootstrap.servers`."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()
    yield f"{broker.host}:{broker.port}"


def conjure_topics(config: Job, topics: Iterable[str]) -> None:
    """Stands in for creating them, which the mock cluster has no request for."""
    producer = new_producer(config)
    for topic in topics:
        producer.list_topics(topic, timeout=REQUEST_TIMEOUT_S)
