"""The arithmetic of intervals. Each function takes one time, or an array of them."""

from typing import TypeVar

from streamjobs.config import JobConfig
from streamjobs.events import NO_TIME, Int64s

Times = TypeVar("Times", int, Int64s)


def start_of(time_ms: Times, interval_ms: int) -> Times:
    return time_ms // interval_ms * interval_ms


def end_of(time_ms: Times, interval_ms: int) -> Times:
    return start_of(time_ms, interval_ms) + interval_ms


def horizon(end_ms: Times, config: JobConfig) -> Times:
    """How far back a window of intervals may reach when it ends at `end_ms`."""
    window, period_ms = config.window, config.batch.period_ms
    assert period_ms
    if window.reset_interval_ms:  # the interval that spans a reset is the new window's first
        return start_of(start_of(end_ms - 1, window.reset_interval_ms), period_ms)
    if window.is_endless:
        return end_ms * 0 + NO_TIME
    return end_ms - window.most_batches * period_ms
