"""The topics that a job writes: the settings that they need, checking those, and creating them."""

from collections.abc import Mapping
from contextlib import closing

import structlog
from confluent_kafka import KafkaError
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from streamjobs.config import HOUR, MINUTE, JobConfig
from streamjobs.errors import SettingsError
from streamjobs.kafka.clients import REQUEST_TIMEOUT_S, BrokerError, explained
from streamjobs.kafka.policy import (
    CLUSTER_DEFAULT,
    DEFAULT_MESSAGE_BYTES,
    MESSAGE_BYTES,
    Proposal,
    TopicSettings,
    concessions,
)
from streamjobs.kafka.topics import (
    CHUNKS,
    DEAD_LETTERS,
    FRAMING_BYTES,
    INGEST,
    MAX_COPY_BYTES,
    NEW_TOPIC_WAIT_S,
    PIECE_BYTES,
    START_OVER,
    STATE,
    Partition,
    group_offsets,
    input_partitions,
    log_offsets,
    offset_observer,
    partition_counts,
    qualified,
    row_topics,
    topic_settings,
)

_SMALL_SEGMENTS = {"segment.bytes": str(32 << 20), "segment.ms": str(10 * MINUTE)}
_TABLE = {"cleanup.policy": "compact"}
# Kafka must never drop these by age or size. The mine agent deletes chunks that it has used.
_KEPT = {
    CHUNKS: {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"},
    STATE: _TABLE,
}

log = structlog.get_logger(__name__)


def written_topics(config: JobConfig) -> dict[str, TopicSettings]:
    """The topics that a worker writes, with the settings that it asks for."""
    expiring = {"cleanup.policy": "delete", "retention.ms": str(config.output.retention_ms)}
    part_bytes = config.output.max_record_bytes + 100_000  # with its key and framing
    fitting = {MESSAGE_BYTES: str(max(DEFAULT_MESSAGE_BYTES, part_bytes))}
    settings = dict.fromkeys(map(str, config.mining.emit), expiring | fitting)
    roomy = {MESSAGE_BYTES: str(MAX_COPY_BYTES)}
    settings[CHUNKS] = _KEPT[CHUNKS] | _SMALL_SEGMENTS | roomy
    settings[STATE] = _KEPT[STATE] | _SMALL_SEGMENTS | {"delete.retention.ms": str(HOUR)}
    settings[DEAD_LETTERS] = expiring | roomy
    lasting = {"delete.retention.ms": str(config.output.retention_ms)}  # for a sink that is down
    tables = dict.fromkeys(row_topics(config).values(), _TABLE | _SMALL_SEGMENTS | lasting | roomy)
    return {qualified(config, suffix): values for suffix, values in settings.items()} | tables


def check_topics(admin: AdminClient, config: JobConfig) -> dict[str, int]:
    """Refuses topics that the job cannot run on. Returns the partition counts of those found."""
    written = written_topics(config)
    counts = partition_counts(admin, config.input.topics, NEW_TOPIC_WAIT_S)
    counts |= partition_counts(admin, written)
    for topic in config.input.topics:
        if topic in written:
            raise SettingsError(f"input.topics has {topic}, which the job itself writes")
        if topic not in counts:
            raise BrokerError(f"the input topic {topic} does not exist")
    for suffix, required in _KEPT.items():
        if (topic := qualified(config, suffix)) in counts:
            if counts[topic] != config.state.partitions:
                raise SettingsError(
                    f"state.partitions is {config.state.partitions} but {topic} has "
                    f"{counts[topic]} partitions; only `streamjobs reset` lets it change"
                )
            _require_settings(admin, topic, required)
    for topic in filter(counts.__contains__, written):
        _require_room(admin, config, topic)
    for topic in filter(counts.__contains__, row_topics(config).values()):
        if counts[topic] != config.state.partitions:
            raise BrokerError(
                f"{topic} has {counts[topic]} partitions, and must have state.partitions "
                f"({config.state.partitions}); delete it, and the job will make and fill it again"
            )
        _require_settings(admin, topic, _TABLE)
    return counts


def set_up_topics(admin: AdminClient, config: JobConfig) -> None:
    """Checks the topics that exist and creates the others. Workers may race to do so."""
    check_topics(admin, config)
    planned = planned_topics(admin, config)
    create_topics(admin, planned, config.state.partitions)
    for topic, agreed in planned.items():
        if changed := concessions(written_topics(config)[topic], agreed):
            log.info("created a topic as the cluster allows", topic=topic, settings=changed)
            _require_room(admin, config, topic)  # the cluster's default may be unusually small


def planned_topics(admin: AdminClient, config: JobConfig) -> dict[str, TopicSettings]:
    """The missing topics, with settings that the cluster says it will accept."""
    proposals = (
        Proposal(topic, config.state.partitions, wanted, _needed_bytes(config, topic))
        for topic, wanted in missing_topics(admin, config).items()
    )
    return {proposal.topic: proposal.negotiate(admin) for proposal in proposals}


def missing_topics(admin: AdminClient, config: JobConfig) -> dict[str, TopicSettings]:
    """Those of `written_topics` that are to be created. Refuses if one has been lost."""
    with explained("read the job's offsets"):
        has_run = _has_offsets(admin, config)
    found = partition_counts(admin, written_topics(config))  # now, or a race would look like a loss
    for topic in (qualified(config, suffix) for suffix in _KEPT):
        if has_run and not (topic in found or partition_counts(admin, [topic], NEW_TOPIC_WAIT_S)):
            raise BrokerError(f"the job has run before but {topic} is missing; {START_OVER}")
    return {t: settings for t, settings in written_topics(config).items() if t not in found}


def require_offsets_kept(admin: AdminClient, config: JobConfig) -> None:
    """Refuses to count the input again because Kafka has expired a stopped job's offsets.

    State is written only after some offset, so looking at it first cannot accuse a new job.
    """
    state = [Partition(qualified(config, STATE), n) for n in range(config.state.partitions)]
    group = qualified(config, INGEST)
    has_state = any(log_offsets(admin, state, OffsetSpec.latest()).values())
    if has_state and not _has_offsets(admin, config):
        raise BrokerError(
            f"the job has state but the group {group} has no offsets: they expired, or the "
            f"input topics were replaced; {START_OVER}"
        )


def create_topics(
    admin: AdminClient, topics: Mapping[str, TopicSettings], partitions: int = CLUSTER_DEFAULT
) -> None:
    """With the cluster's replication factor. Returns once they are listed; existing ones stay."""
    if not topics:
        return
    requests = [NewTopic(t, partitions, CLUSTER_DEFAULT, config=topics[t]) for t in topics]
    for topic, creation in admin.create_topics(requests).items():
        with explained(f"create the topic {topic}", unless=KafkaError.TOPIC_ALREADY_EXISTS):
            creation.result()
    if unlisted := topics.keys() - partition_counts(admin, topics, REQUEST_TIMEOUT_S):
        raise BrokerError(f"the topic {min(unlisted)} was created but is not listed")


def _has_offsets(admin: AdminClient, config: JobConfig) -> bool:
    with closing(offset_observer(config, INGEST)) as observer:
        return bool(group_offsets(observer, input_partitions(admin, config)))


def _holds_results(config: JobConfig, topic: str) -> bool:
    return any(topic == qualified(config, output) for output in config.mining.emit)


def _needed_bytes(config: JobConfig, topic: str) -> int:
    if topic == qualified(config, DEAD_LETTERS):  # they are cut to fit
        return 0
    size = config.output.max_record_bytes if _holds_results(config, topic) else PIECE_BYTES
    return size + FRAMING_BYTES


def _require_room(admin: AdminClient, config: JobConfig, topic: str) -> None:
    limit = int(topic_settings(admin, topic).get(MESSAGE_BYTES, DEFAULT_MESSAGE_BYTES))
    if limit < (needed := _needed_bytes(config, topic)):
        other_remedy = ", or lower output.max_record_bytes" if _holds_results(config, topic) else ""
        raise BrokerError(
            f"{topic} has max.message.bytes={limit}, too little for what the job writes; "
            f"set it to {needed} or more{other_remedy}"
        )


def _require_settings(admin: AdminClient, topic: str, required: Mapping[str, str]) -> None:
    actual = topic_settings(admin, topic)
    for name, value in required.items():
        if (found := actual.get(name, "unknown")) != value:
            raise BrokerError(
                f"{topic} has {name}={found}, which can drop what the job needs; set it to {value}"
            )
