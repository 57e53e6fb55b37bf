"""The settings that stored state was built with, and which of them a restart may change."""

from collections.abc import Collection
from typing import Any, NamedTuple

from streamjobs.config import JobConfig
from streamjobs.errors import SettingsError
from streamjobs.mining.options import Criteria, WindowModel
from streamjobs.state.entries import StateWriter, StoredState, encode_versioned

PREFIX = b"settings/"


class Settings(NamedTuple):
    """What a slide was mined with. A quiet key can be several restarts behind."""

    entry: bytes
    model: WindowModel
    criteria: Criteria


def restore_settings(
    config: JobConfig, stored: StoredState, writer: StateWriter, in_use: Collection[bytes]
) -> tuple[Settings, dict[bytes, Settings]]:
    """The job's settings now, and those that keys have last used, by their entry."""
    _refuse_what_cannot_apply(config, stored, writer)
    wanted = (config.window.model, config.mining)
    current, known = None, {}
    for entry, found in stored.series(PREFIX, tuple[WindowModel, Criteria]):
        known[entry] = Settings(entry, *found)
        if encode_versioned(found) == encode_versioned(wanted):
            current = known[entry]
        elif entry not in in_use:
            writer.delete(entry)
    return current or Settings(writer.append(PREFIX, wanted), *wanted), known


def _refuse_what_cannot_apply(config: JobConfig, stored: StoredState, writer: StateWriter) -> None:
    fixed = {
        "input.key": config.input.key,
        "input.transaction": config.input.transaction,
        "batch.interval": config.batch.interval_ms and f"{config.batch.interval_ms}ms",
        "batch.size": config.batch.size and "set",
        "state.partitions": config.state.partitions,
    }
    # The watermark would wait for ever for a topic that is no longer read.
    topics = sorted(config.input.topics) if config.needs_watermarks else []
    before = stored.get(b"job", tuple[dict[str, Any], list[str]])
    if before == (fixed, topics):
        return
    was_fixed, were_topics = before or (fixed, topics)
    for name, value in fixed.items():
        if (was := was_fixed[name]) != value:
            raise _refusal(f"{name} was {was or 'not set'} and is now {value or 'not set'}")
    if gone := set(were_topics) - set(config.input.topics):
        raise _refusal(f"input.topics no longer has {min(gone)}")
    writer.put(b"job", (fixed, sorted({*were_topics, *topics})))


def _refusal(change: str) -> SettingsError:
    return SettingsError(
        f"{change}, which cannot apply to the stored windows: "
        "change it back, or start over with `streamjobs reset`"
    )
