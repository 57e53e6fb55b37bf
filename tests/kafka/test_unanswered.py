"""Requests that a broker never answers, where librdkafka reports no failure."""

import gc
import signal
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaException, Producer

from streamjobs.kafka import topics, writer
from streamjobs.kafka.clients import connect, new_consumer
from streamjobs.kafka.limits import TopicLimits
from streamjobs.kafka.provisioning import create_topics
from streamjobs.kafka.topics import Partition, log_ranges
from streamjobs.kafka.transactions import Outcome, Outgoing
from tests.support.jobs import eventually

THREAD_NAMES = "transaction", "prod"


@pytest.fixture(scope="module")
def cluster(new_cluster):
    """One broker cannot hold two replicas, so no group ever has a coordinator."""
    with new_cluster(properties={"offsets.topic.replication.factor": 2}) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def job(cluster):
    job = SimpleNamespace(name="job", kafka_properties={"bootstrap.servers": cluster.bootstrap})
    create_topics(connect(job), {"job.chunks": {}}, 1)
    return job


def producers_and_their_threads():
    """A producer is destroyed in the thread that lets go of it, so those must end too."""
    producers = {id(each) for each in gc.get_objects() if type(each) is Producer}
    return producers | {each for each in threading.enumerate() if each.name in THREAD_NAMES}


def test_a_call_that_hangs_in_librdkafka_leaves_no_thread_or_producer(job, monkeypatch):
    monkeypatch.setattr(writer, "REQUEST_TIMEOUT_S", 0.5)
    monkeypatch.setattr(writer, "PROD_INTERVAL_S", 0.5)
    with closing(new_consumer(job)) as consumer:
        group = consumer.consumer_group_metadata()
    limits = {"job.chunks": TopicLimits.of({})}
    outcome = Outcome(1, records=[Outgoing("job.chunks", None, b"chunk")])
    before = producers_and_their_threads()
    gc.disable()  # a worker collects seldom
    try:
        with pytest.raises(KafkaException, match="no answer in time"):
            writer.Writer(job, "job.0", limits).commit({Partition("in", 0): outcome}, group)
        assert producers_and_their_threads() - before
        writer.Writer(job, "job.0", limits)
        eventually(lambda: not producers_and_their_threads() - before, 20)
    finally:
        gc.enable()


def test_a_leader_that_does_not_answer_is_no_empty_log(cluster, job, monkeypatch):
    admin = connect(job)
    monkeypatch.setattr(topics, "REQUEST_TIMEOUT_S", 0.5)
    assert log_ranges(admin, [Partition("job.chunks", 0)])
    broker = cluster._processes[0]
    broker.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(KafkaException):
            log_ranges(admin, [Partition("job.chunks", 0)])
    finally:
        broker.send_signal(signal.SIGCONT)
