"""The threads that mining may use."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

Outcome = TypeVar("Outcome")


def cores_given(limit_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Those that Numba is told of or sees, but no more than a container's CPU limit pays for."""
    cores: int = numba.config.NUMBA_NUM_THREADS
    try:
        quota, period = map(int, limit_file.read_text().split())
    except (OSError, ValueError):  # no container, or a quota of "max"
        return cores
    return min(cores, -(-quota // period))


THREADS = cores_given()


def run_together(work: Callable[..., Outcome], calls: Sequence[tuple[Any, ...]]) -> list[Outcome]:
    """Call a long kernel with each of these arguments, the first in this thread."""
    if len(calls) == 1:
        return [work(*calls[0])]
    others = [(_pool().submit(work, *call), call) for call in calls[1:]]
    first = work(*calls[0])
    # A call that no thread has begun is quicker done here than waited for.
    return [first, *[work(*call) if other.cancel() else other.result() for other, call in others]]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS - 1, "streamjobs-mining")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
