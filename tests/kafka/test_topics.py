"""Asking Kafka about topics while they appear, or while a partition changes its leader."""

import threading
from concurrent.futures import Future
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic, OffsetSpec

from streamjobs.config import load
from streamjobs.kafka.feed import Feed
from streamjobs.kafka.positions import PositionWatcher
from streamjobs.kafka.provisioning import create_topics, written_topics
from streamjobs.kafka.topics import Partition, log_offsets, topic_id


def refusing_once(admin, code):
    """No broker can be made to give these errors on cue, so the first answers are made up."""
    refusals = [KafkaException(KafkaError(code))]

    def list_offsets(request, **options):
        if not refusals:
            return admin.list_offsets(request, **options)
        (refused := Future()).set_exception(refusals.pop())
        return dict.fromkeys(request, refused)

    return SimpleNamespace(list_offsets=list_offsets)


@pytest.mark.parametrize(
    "name", ["NOT_LEADER_FOR_PARTITION", "UNKNOWN_LEADER_EPOCH", "OFFSET_NOT_AVAILABLE"]
)
def test_a_leader_that_is_not_ready_is_asked_again(admin, new_topic, name):
    partition, asked = Partition(new_topic(), 0), refusing_once(admin, getattr(KafkaError, name))
    assert log_offsets(asked, [partition], OffsetSpec.latest()) == {partition: 0}


def test_a_refusal_that_will_not_pass_is_raised_at_once(admin, new_topic):
    asked = refusing_once(admin, KafkaError.TOPIC_AUTHORIZATION_FAILED)
    with pytest.raises(KafkaException, match="TOPIC_AUTHORIZATION_FAILED"):
        log_offsets(asked, [Partition(new_topic(), 0)], OffsetSpec.latest())


def follows_closed_sets(config, admin):
    with closing(Feed(config, ["closed"], None)) as feed:
        return feed.caught_up


@pytest.mark.parametrize(
    "succeeds",
    [
        lambda config, admin: PositionWatcher(config, admin).connected,
        lambda config, admin: topic_id(admin, f"{config.name}.closed"),
        follows_closed_sets,
    ],
    ids=["a worker", "a topic's id", "a subscriber"],
)
def test_a_topic_that_the_broker_hears_of_a_moment_later_is_not_missing(new_job, admin, succeeds):
    config = load(new_job().path)
    late = f"{config.name}.closed"
    create_topics(admin, {topic: {} for topic in written_topics(config) if topic != late}, 1)
    threading.Timer(0.5, admin.create_topics, [[NewTopic(late, 1)]]).start()
    assert succeeds(config, admin)
