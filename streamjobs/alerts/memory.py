"""What one key's alerts remember, whatever its window holds.

    slots     [ · · · three weeks · · · ][ today ]     a table for each hour, or so
    recent                               [ batches ]   a table for each step, folded into the slots

Each table is a state entry of its own, so a checkpoint writes only the new ones.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamjobs.alerts.clumps import Clumps
from streamjobs.alerts.incident import Blip, Echo, Incident, OpenAlert
from streamjobs.alerts.recent import RecentSteps
from streamjobs.alerts.table import BLOCK_PAIRS, COUNT, NOISE, PAIRS, CountedTable, TableLimits
from streamjobs.config import JobConfig
from streamjobs.mining.native.jit import Int64s

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
DAYS = 21
BLOCK = 4  # batches
FOLD_EVERY = 8 * BLOCK
RECENT_BATCHES, RECENT_WORDS = 60, 160_000
SAMPLED_AGES = (5, 2, 1)
BATCH_LIMITS = TableLimits(items=2048, words=32_768)
SLOT_LIMITS = TableLimits(items=512, words=8192)

_STATUS, _RECENT, _SLOT = b"s", b"r", b"h"


class Calendar(NamedTuple):
    """How batches make up a day."""

    batches: int  # in a slot
    slots: int  # in a day

    @classmethod
    def of(cls, config: JobConfig) -> "Calendar | None":
        """None unless the batches are intervals that divide a day."""
        period_ms = config.batch.period_ms
        if not period_ms or DAY_MS % period_ms:
            return None
        a_day = DAY_MS // period_ms
        slots = max(n for n in range(1, DAY_MS // HOUR_MS + 1) if a_day % n == 0)
        return cls(a_day // slots, slots)


class Status(msgspec.Struct, array_like=True):
    """Batches are numbered from the epoch if they are intervals, and otherwise as they come."""

    born: int
    first: int  # the oldest batch that is among the recent ones
    newest: int
    heard: int  # the newest batch in which anything arrived
    folded: int  # the steps up to this one are in the slots
    top_scores: list[list[float]] = []  # of the latest steps
    accepted: list[OpenAlert] = []  # lasting changes, which have resolved
    incident: Incident | None = None  # the latest
    echoes: list[Echo] = []
    unwell: dict[str, int] = {}  # by kind: the last bad batch of an alert that has resolved
    clumps: Clumps = []
    blips: list[Blip] = []


class Memory:
    def __init__(self, entries: Mapping[bytes, bytes]) -> None:
        """From the entries that `changes` gave. With none, `begin` comes next."""
        self.recent, recent = RecentSteps(), dict[int, CountedTable]()
        self._slots: dict[int, bytes] = {}
        self._changed: set[tuple[bytes, int]] = set()
        self.derived: Any = None  # what was worked out from the complete days, until they change
        self.running: Any = None  # and from the recent batches
        self._usual: tuple[list[int], Int64s] | None = None
        for name, value in sorted(entries.items(), key=lambda entry: int(entry[0][1:])):
            if name.startswith(_STATUS):
                self.status = msgspec.msgpack.decode(value, type=Status)
            elif name.startswith(_RECENT):
                recent[int(name[1:])] = _decode(value)
            else:
                self._slots[int(name[1:])] = value
        self.recent.extend(recent)

    def begin(self, batch: int) -> None:
        """Start a new memory with this batch."""
        self.status = Status(batch, batch, batch - 1, batch - 1, batch - 1)

    def add(self, batch: int, table: CountedTable, calendar: Calendar | None, needed: int) -> None:
        """Take a step, and keep at least `needed` batches. Those that were skipped are empty."""
        status = self.status
        if calendar and any(
            batch // n != status.newest // n for n in (calendar.batches, FOLD_EVERY)
        ):
            self._fold(calendar, batch)
        status.newest = batch
        if len(table.lengths):
            self.recent.extend({batch: table})
            status.heard = batch
            self._changed.add((_RECENT, batch))
        status.first = max(status.first, batch + 1 - max(RECENT_BATCHES, needed))
        for step in self.recent.steps.copy():
            is_affordable = self.recent.words <= RECENT_WORDS
            if step >= status.first and (is_affordable or step > batch - needed):
                break
            if calendar and step > status.folded:
                self._fold(calendar, batch)
            self.recent.drop_oldest()
            status.first = max(status.first, step + 1)
            self._changed ^= {(_RECENT, step)}  # one that was never stored needs no tombstone

    def lately_usual(
        self, batches: int, mine: Callable[[CountedTable], Int64s]
    ) -> tuple[CountedTable, Int64s]:
        """The rows of a few steps before the newest batches, some near and some far; their sets."""
        older = [step for step in self.recent.steps if step <= self.status.newest - batches]
        spaced = [step for step in older if step % BLOCK == 0]  # so that the choice seldom changes
        older = spaced if len(spaced) >= SAMPLED_AGES[1] else older
        steps = [older[-age] for age in SAMPLED_AGES if age <= len(older)]
        table = CountedTable.concat([each for each in map(self.recent.get, steps) if each])
        if not self._usual or self._usual[0] != steps:
            self._usual = steps, mine(table)
        return table, self._usual[1]

    def day_end(self, batch: int, calendar: Calendar) -> int:
        """The first batch of the next day."""
        slot = self.first_slot(calendar) + (self.day(batch, calendar) + 1) * calendar.slots
        return slot * calendar.batches

    def first_slot(self, calendar: Calendar) -> int:
        """The first whole one. The key's days are counted from it."""
        return -(-self.status.born // calendar.batches)

    def day(self, batch: int, calendar: Calendar) -> int:
        return (batch // calendar.batches - self.first_slot(calendar)) // calendar.slots

    def slots(self, start: int, stop: int) -> Iterator[CountedTable]:
        for slot in range(start, stop):
            if slot in self._slots:
                yield _decode(zlib.decompress(self._slots[slot]))

    def changes(self) -> dict[bytes, bytes | None]:
        """The entries that have changed since the last call. None is a tombstone."""
        changes: dict[bytes, bytes | None] = {_STATUS + b"0": msgspec.msgpack.encode(self.status)}
        for kind, number in sorted(self._changed):
            table = self.recent.get(number)
            value = self._slots.get(number) if kind == _SLOT else table and _encode(table)
            changes[b"%b%d" % (kind, number)] = value
        self._changed = set()
        return changes

    def names(self) -> list[bytes]:
        """Of every entry that may be stored."""
        held = {(_RECENT, n) for n in self.recent.steps} | {(_SLOT, n) for n in self._slots}
        return [b"%b%d" % name for name in sorted({(_STATUS, 0), *held, *self._changed})]

    def _fold(self, calendar: Calendar, batch: int) -> None:
        status, today = self.status, self.day(batch, calendar)
        table = self.recent.since(status.folded + 1)
        status.folded = status.newest
        table = _with_pairs(table.merged(), PAIRS)
        if calendar.batches % BLOCK:
            table = _with_pairs(table, BLOCK_PAIRS).merged(calendar.batches)
        else:
            table = _with_pairs(table.merged(BLOCK), BLOCK_PAIRS).merged(calendar.batches // BLOCK)
        for slot in np.unique(table.when).tolist():
            whole = CountedTable.concat(
                [*self.slots(slot, slot + 1), table.where(table.when == slot)]
            )
            self._slots[slot] = zlib.compress(_encode(whole.within(SLOT_LIMITS)), 1)
            self._changed.add((_SLOT, slot))
            if self.day(slot * calendar.batches, calendar) < today:
                self.derived = None
        oldest = self.first_slot(calendar) + (today - DAYS) * calendar.slots
        for slot in [slot for slot in self._slots if slot < oldest]:
            del self._slots[slot]
            self._changed.add((_SLOT, slot))


def _with_pairs(table: CountedTable, column: int) -> CountedTable:
    table.sums[:, column] = table.sums[:, COUNT] ** 2 - table.sums[:, NOISE]
    return table


def _encode(table: CountedTable) -> bytes:
    return msgspec.msgpack.encode(table.encode())


def _decode(encoded: bytes) -> CountedTable:
    return CountedTable.decode(msgspec.msgpack.decode(encoded, type=list[bytes]))
