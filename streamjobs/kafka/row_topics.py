"""What a worker has to know of a topic of rows before it fills it."""

from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING
from confluent_kafka.admin import AdminClient, OffsetSpec

from streamjobs.kafka.clients import Job
from streamjobs.kafka.scan import Scan
from streamjobs.kafka.topics import Partition, log_offsets

MESSAGES_A_FETCH = 2000
_READING = {"fetch.wait.max.ms": 1, "queued.max.messages.kbytes": 8192}


def live_keys(job: Job, admin: AdminClient, partition: Partition) -> set[bytes]:
    """The keys whose last message is no tombstone. Blocks. The caller must be the only writer."""
    live: set[bytes] = set()
    if end := log_offsets(admin, [partition], OffsetSpec.latest())[partition]:
        with closing(Scan(job, _READING, MESSAGES_A_FETCH, whole_commits=True)) as scan:
            scan.start({partition: OFFSET_BEGINNING}, {partition: end})
            for messages in scan.rest():
                for message in messages:
                    note = live.discard if message.value() is None else live.add
                    note(message.key() or b"")
    return live
