"""Fixtures for tests that need Apache Kafka."""

import os
import uuid
from contextlib import ExitStack, suppress

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from streamjobs.kafka.topics import Partition, log_ranges, partition_counts
from tests.support.broker import Cluster, missing_tools
from tests.support.jobs import Job, delete_topics, eventually
from tests.support.needs import lacking


@pytest.fixture(scope="session")
def new_cluster(tmp_path_factory):
    """Makes a private `Cluster`, for tests that break or secure their broker."""
    if missing := missing_tools():
        lacking(f"Apache Kafka needs Java 17 and Maven; not found: {', '.join(missing)}")
    return lambda **options: Cluster(tmp_path_factory.mktemp("kafka"), **options)


@pytest.fixture(scope="session")
def bootstrap(request):
    """The address of the broker that tests share: KAFKA_BOOTSTRAP, or one started here."""
    if address := os.environ.get("KAFKA_BOOTSTRAP"):
        yield address
    else:
        with request.getfixturevalue("new_cluster")() as cluster:
            yield cluster.bootstrap


@pytest.fixture(scope="session")
def admin(bootstrap):
    """Closed before its broker goes, or it would go on trying to reconnect."""
    with AdminClient({"bootstrap.servers": bootstrap, "log_level": 0}) as client:
        yield client


def _own_name(admin):
    """A name that no other test has. Topics that start with it are deleted afterwards."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    yield name
    delete_topics(admin, name)


job_name = pytest.fixture(_own_name, name="job_name")
module_job_name = pytest.fixture(_own_name, name="module_job_name", scope="module")


@pytest.fixture
def new_topic(admin, job_name):
    """Creates `<job_name><suffix>` and returns its name."""

    def has_leaders(topic, partitions):
        with suppress(KafkaException):
            listed = range(partition_counts(admin, [topic]).get(topic, 0))
            return len(log_ranges(admin, [Partition(topic, n) for n in listed])) == partitions

    def create(suffix="-input", partitions=1, config=None):
        topic = NewTopic(job_name + suffix, partitions, config=config or {})
        admin.create_topics([topic])[topic.topic].result()
        eventually(lambda: has_leaders(topic.topic, partitions))
        return topic.topic

    return create


@pytest.fixture
def new_job(tmp_path, bootstrap, job_name, new_topic):
    """Makes a `Job` and its input topic. Its workers are killed afterwards."""

    def create(partitions=1, **tables):
        new_topic(partitions=partitions)
        return jobs.enter_context(Job(tmp_path, bootstrap, job_name, **tables))

    with ExitStack() as jobs:
        yield create
