"""librdkafka's mock cluster: a broker inside this process, for trying the job with no install.

It keeps only the last 5 MiB of a partition, shows aborted records and fences nobody, so it
promises nothing about delivery. Topics appear when first named, each with 4 partitions.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from streamjobs.kafka.clients import REQUEST_TIMEOUT_S


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields a loopback address for `bootstrap.servers`."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = host.list_topics(timeout=REQUEST_TIMEOUT_S).brokers.values()
    yield f"{broker.host}:{broker.port}"


def conjure_topics(admin: AdminClient, topics: Iterable[str]) -> None:
    """Stands in for creating them, which the mock cluster has no request for."""
    for topic in topics:
        admin.list_topics(topic, timeout=REQUEST_TIMEOUT_S)
