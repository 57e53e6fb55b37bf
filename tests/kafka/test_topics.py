"""Asking Kafka where logs end, while a partition changes its leader."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import OffsetSpec

from streamjobs.kafka.topics import Partition, log_offsets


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
