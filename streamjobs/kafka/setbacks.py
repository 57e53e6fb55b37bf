"""The faults that a stage has yet to get past, for its log and its readiness."""

import time
from collections import Counter
from collections.abc import Iterable
from threading import Lock
from typing import NamedTuple

import structlog

from streamjobs.kafka.topics import Partition

LOG_INTERVAL_S = 10


class Setback(NamedTuple):
    problem: str
    offset: int  # how far the partition had been read


class Setbacks:
    """Any thread may use it."""

    def __init__(self, stage: str) -> None:
        self._log = structlog.get_logger(__name__).bind(stage=stage)
        self._open: dict[Partition, Setback] = {}
        self._unlogged = Counter[str]()
        self._quiet_until: dict[str, float] = {}
        self._lock = Lock()

    @property
    def problem(self) -> str | None:
        return next((setback.problem for setback in list(self._open.values())), None)

    def note(
        self, action: str, problem: str, read_offsets: Iterable[tuple[Partition, int]]
    ) -> None:
        """Logs one line an interval for each action, with the number of faults it stands for."""
        with self._lock:
            for partition, offset in read_offsets:
                earlier = self._open.get(partition)
                self._open[partition] = Setback(
                    problem, max(offset, earlier.offset if earlier else 0)
                )
            self._unlogged[action] += 1
            if (now := time.monotonic()) >= self._quiet_until.get(action, 0):
                self._quiet_until[action] = now + LOG_INTERVAL_S
                self._log.warning(
                    "will try again", problem=problem, times=self._unlogged.pop(action)
                )

    def settle(self, partition: Partition) -> None:
        """The partition has committed, or is no longer this worker's."""
        self._open.pop(partition, None)

    def settle_if_reread(self, partition: Partition, offset: int) -> None:
        """There is nothing to commit up to `offset`, as when only a commit's answer was lost."""
        if (setback := self._open.get(partition)) and offset >= setback.offset:
            self.settle(partition)
