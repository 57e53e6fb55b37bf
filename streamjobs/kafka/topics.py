"""A job's topics and consumer groups: their names, their settings, and setting them up."""

import time
from collections.abc import Iterable, Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType

from streamjobs.config import MINUTE, JobConfig
from streamjobs.errors import SettingsError
from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, BrokerError, explained

CHUNKS, STATE, DEAD_LETTERS = "chunks", "state", "dead-letters"
INGEST, MINE = "ingest", "mine"
CLUSTER_DEFAULT = -1
MAX_MESSAGE_BYTES = 1_048_588  # a broker's default
MAX_DEAD_LETTER_BYTES = 64 << 20  # a dead letter is as large as the message that it keeps

_SMALL_SEGMENTS = {"segment.bytes": str(32 << 20), "segment.ms": str(10 * MINUTE)}
# Kafka must never drop these by age or size. The mine agent deletes chunks that it has used.
_KEPT = {
    CHUNKS: {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    STATE: {"cleanup.policy": "compact"},
}


def qualified(config: JobConfig, suffix: str) -> str:
    """The name of one of the job's topics or consumer groups."""
    return f"{config.name}.{suffix}"


def written_topics(config: JobConfig) -> dict[str, dict[str, str]]:
    """The topics that a worker writes, with the settings that it creates them with."""
    expiring = {"cleanup.policy": "delete", "retention.ms": str(config.output.retention_ms)}
    fitting = {"max.message.bytes": str(record_limit_bytes(config))}
    settings = {output: expiring | fitting for output in map(str, config.mining.emit)}
    settings |= {suffix: kept | fitting | _SMALL_SEGMENTS for suffix, kept in _KEPT.items()}
    settings[DEAD_LETTERS] = expiring | {"max.message.bytes": str(MAX_DEAD_LETTER_BYTES)}
    return {qualified(config, suffix): values for suffix, values in settings.items()}


def record_limit_bytes(config: JobConfig) -> int:
    """Room for the largest part of a result, with its key and framing."""
    return max(MAX_MESSAGE_BYTES, config.output.max_record_bytes + 100_000)


def partition_counts(admin: AdminClient, topics: Iterable[str]) -> dict[str, int]:
    """For those of `topics` that exist and that this client may see."""
    with explained("list the topics"):
        known = admin.list_topics(timeout=REQUEST_TIMEOUT_S).topics
    return {topic: len(known[topic].partitions) for topic in topics if topic in known}


def check_topics(admin: AdminClient, config: JobConfig) -> dict[str, int]:
    """Refuses topics that the job cannot run on. Returns the partition counts of those found."""
    written = written_topics(config)
    counts = partition_counts(admin, [*config.input.topics, *written])
    for topic in config.input.topics:
        if topic in written:
            raise SettingsError(f"input.topics has {topic}, which the job itself writes")
        if topic not in counts:
            raise BrokerError(f"the input topic {topic} does not exist, or no ACL lets us see it")
    for suffix, required in _KEPT.items():
        if (topic := qualified(config, suffix)) in counts:
            if counts[topic] != config.state.partitions:
                raise SettingsError(
                    f"state.partitions is {config.state.partitions} but {topic} has "
                    f"{counts[topic]} partitions; only `streamjobs reset` lets it change"
                )
            _require_settings(admin, topic, required)
    return counts


def set_up_topics(admin: AdminClient, config: JobConfig) -> None:
    """Checks the topics that exist and creates the others. Workers may race to do so."""
    found = check_topics(admin, config)
    missing = {t: settings for t, settings in written_topics(config).items() if t not in found}
    create_topics(admin, missing, config.state.partitions)


def create_topics(
    admin: AdminClient, topics: Mapping[str, dict[str, str]], partitions: int = CLUSTER_DEFAULT
) -> None:
    """With the cluster's replication factor. Returns once they are listed; existing ones stay."""
    if not topics:
        return
    requests = [NewTopic(t, partitions, CLUSTER_DEFAULT, config=topics[t]) for t in topics]
    for topic, creation in admin.create_topics(requests).items():
        with explained(f"create the topic {topic}"):
            try:
                creation.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
    deadline = time.monotonic() + REQUEST_TIMEOUT_S
    while unlisted := topics.keys() - partition_counts(admin, topics):
        if time.monotonic() > deadline:
            raise BrokerError(f"the topic {min(unlisted)} was created but is not listed")
        time.sleep(0.05)


def topic_settings(admin: AdminClient, topic: str) -> dict[str, str]:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    with explained(f"read the settings of {topic}"):
        entries = admin.describe_configs([resource])[resource].result()
    return {name: entry.value for name, entry in entries.items()}


def _require_settings(admin: AdminClient, topic: str, required: Mapping[str, str]) -> None:
    actual = topic_settings(admin, topic)
    for name, value in required.items():
        if actual[name] != value:
            raise BrokerError(
                f"{topic} has {name}={actual[name]}, which can drop what the job needs; "
                f"set it to {value}"
            )
