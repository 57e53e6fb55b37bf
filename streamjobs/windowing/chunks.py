"""What ingest hands to mining, and which partition of the chunk topic it goes to."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from streamjobs.events import Events, number


@dataclass(frozen=True, slots=True)
class Chunk:
    """Events from one source, which is an input partition or a file, and that source's progress."""

    events: Events
    source: str = ""
    watermark_ms: int | None = None  # later chunks of this source hold nothing older
    sources: int = 1  # how many the job has, and so how many watermarks to wait for


def partition_of(key: str | None, partitions: int) -> int:
    """Stored windows are found by this rule, so it cannot change."""
    return 0 if key is None else crc32(key.encode()) % partitions


def route(events: Events, partitions: int) -> dict[int, Events]:
    """The events for each chunk partition that gets any, in their order."""
    if not events.keys or partitions == 1:
        return {0: events} if events else {}
    keys, key_indices = number(events.keys)
    homes = [partition_of(key, partitions) for key in keys]
    targets = np.array(homes)[key_indices]
    return {home: events.take(np.flatnonzero(targets == home)) for home in set(homes)}
