"""Says in the log what has been set aside, at a bounded rate."""

import time
from collections import Counter

import structlog

from streamjobs import metrics

QUIET_S = 30  # between two lines about one reason

log = structlog.get_logger(__name__)


class SetAsideLog:
    """It follows the metric, which counts dead letters once they are committed."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._told = Counter(_totals())
        self._told_at: dict[str, float] = {}

    def tell(self, *, is_last: bool = False) -> None:
        for reason, total in _totals().items():
            is_due = is_last or time.monotonic() > self._told_at.get(reason, -QUIET_S) + QUIET_S
            if is_due and (count := total - self._told[reason]):
                log.warning("set aside", reason=reason, count=count, total=total, topic=self._topic)
                self._told[reason], self._told_at[reason] = total, time.monotonic()


def _totals() -> dict[str, int]:
    samples = (sample for family in metrics.DEAD_LETTERS.collect() for sample in family.samples)
    return {s.labels["reason"]: int(s.value) for s in samples if s.name.endswith("_total")}
