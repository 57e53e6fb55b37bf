"""State of format version 1 becomes version 2.

Version 1 named a key's segments by a serial number, `key/0000000000000007`, each with a cursor of
which the newest counted. A key that held nothing had one entry under `idle/`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise

import msgspec
import numpy as np

from streamjobs.alerts.incident import OpenAlert
from streamjobs.errors import InputError
from streamjobs.events import Events, Key
from streamjobs.mining.store.rows import Rows
from streamjobs.state import settings
from streamjobs.state.entries import StateWriter, StoredState, serial_of
from streamjobs.state.key_log import Cut, KeyLog, Sizes, marks_of, new_log
from streamjobs.state.key_store import KeyStore

OLD_GROUPS = (b"key", b"idle")


class _Stamp(msgspec.Struct, array_like=True):
    key: Key
    slide: int
    start_ms: int | None
    end_ms: int | None


class _Cursor(msgspec.Struct, array_like=True):
    stamp: _Stamp
    settings: bytes
    batches: int
    transactions: int
    waiting: int
    breaks: tuple[int, ...]
    active_ms: int
    open_alerts: tuple[OpenAlert, ...]


class _Segment(msgspec.Struct, array_like=True):
    cursor: _Cursor
    rows: bytes
    times_ms: bytes
    batch_sizes: list[int]


def migrate(entries: Mapping[bytes, bytes]) -> dict[bytes, bytes | None]:
    """The changes that bring the entries to the current version; none if they are there."""
    fixed = entries.get(settings.FIXED_ENTRY, b"")
    if not fixed.startswith(b"\x01"):
        return {}
    stored, writer, keys = StoredState(entries), StateWriter(), KeyStore()
    # The new version byte on this entry is what makes an older worker refuse the partition.
    writer.put(settings.FIXED_ENTRY, stored.get(settings.FIXED_ENTRY, settings.FixedSettings))
    for key, log in _logs(stored):
        keys.add(key, log)
    keys.checkpoint(writer)
    return dict.fromkeys(n for n in entries if n.partition(b"/")[0] in OLD_GROUPS) | writer.flush()


def _logs(stored: StoredState) -> Iterator[tuple[Key, KeyLog]]:
    known = dict(stored.series(settings.PREFIX, settings.Settings))
    by_key = defaultdict(list)
    for _, segment in stored.series(b"key/", _Segment):
        by_key[segment.cursor.stamp.key].append(segment)
    for key, segments in by_key.items():
        if (mined_with := known.get(segments[-1].cursor.settings)) is None:
            raise InputError("the stored state is incomplete: a window's settings are missing")
        yield key, _log(segments, mined_with)
    for _, stamp in stored.series(b"idle/", _Stamp):
        yield stamp.key, _stamped(stamp, serial_of(max(known)))


def _log(segments: list[_Segment], mined_with: settings.Settings) -> KeyLog:
    old = segments[-1].cursor
    events = Events(
        Rows.from_bytes(b"".join(segment.rows for segment in segments)),
        np.frombuffer(b"".join(segment.times_ms for segment in segments), "<i8"),
    )
    sizes = [size for segment in segments for size in segment.batch_sizes]
    expired = len(events) - old.waiting - old.transactions
    if expired < 0 or len(sizes) < old.batches:
        raise InputError(f"the stored state of the key {old.stamp.key!r} is incomplete")
    events, sizes = events[expired:], sizes[len(sizes) - old.batches :]

    log = _stamped(old.stamp, serial_of(old.settings))
    log.rows += bytes(events.rows)
    log.marks += marks_of(events).tobytes()
    cursor = log.cursor
    cursor.waiting, cursor.sizes = len(events), Sizes(old.transactions)
    cursor.breaks, cursor.active_ms, cursor.open_alerts = old.breaks, old.active_ms, old.open_alerts
    if old.stamp.start_ms is not None and old.batches >= len(mined_with.model.schedule.weights):
        cursor.floor_ms = old.stamp.start_ms
    for start, stop in pairwise(accumulate(sizes, initial=0)):
        if batch := events[start:stop]:
            first_ms, last_ms = int(batch.times.min()), int(batch.times.max())
            log.add_cut(Cut(len(batch), batch.rows.encoded_bytes, first_ms, last_ms), len(batch))
    return log


def _stamped(stamp: _Stamp, settings_serial: int) -> KeyLog:
    log = new_log(settings_serial)
    log.cursor.slide = stamp.slide
    log.cursor.start_ms, log.cursor.end_ms = stamp.start_ms, stamp.end_ms
    return log
