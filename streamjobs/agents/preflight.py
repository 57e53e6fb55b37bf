"""Whether a job can go on from what it has stored. It only reads, so `check` asks it too."""

from contextlib import closing

from confluent_kafka.admin import AdminClient

from streamjobs.agents.notes import parse_note
from streamjobs.config import JobConfig
from streamjobs.kafka.clients import explained
from streamjobs.kafka.reset import has_members
from streamjobs.kafka.state import StateLog
from streamjobs.kafka.topics import (
    INGEST,
    STATE,
    check_topics,
    group_offsets,
    input_partitions,
    offset_observer,
    qualified,
)
from streamjobs.state.entries import StoredState
from streamjobs.state.settings import FIXED_ENTRY, FixedSettings


def require_settings_kept(admin: AdminClient, config: JobConfig) -> None:
    """Refuses settings that cannot apply, before a worker joins a group or commits anything."""
    if qualified(config, STATE) not in check_topics(admin, config):
        return None
    with explained("read the job's offsets"), closing(offset_observer(config, INGEST)) as observer:
        committed = group_offsets(observer, input_partitions(admin, config))
    own = FixedSettings.of(config).values
    for note in (parse_note(at.metadata) for at in committed.values()):
        # Until an event has been read, only a running worker holds the job to its settings.
        differs = note.settings is not None and note.settings != own
        if differs and (note.is_used or has_members(admin, qualified(config, INGEST))):
            FixedSettings(note.settings or own, []).require_kept(config)
    for number in range(config.state.partitions):
        with explained("read the job's state"):
            stored = StoredState(StateLog(config, number).read_groups(admin, [b""]))
        if fixed := stored.get(FIXED_ENTRY, FixedSettings):
            return fixed.require_kept(config)
    return None
