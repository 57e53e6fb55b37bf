"""Compiling or loading kernels ahead of their first use."""

import numpy as np

from streamjobs.config import JobConfig
from streamjobs.events import Events
from streamjobs.mining.miner import Miner
from streamjobs.mining.miner import warm_up as warm_up_mining
from streamjobs.mining.store.equal_rows import first_equals
from streamjobs.mining.store.rows import Rows
from streamjobs.windowing.offline import OfflineJob
from streamjobs.windowing.source_clock import SourceClock, SourceTime
from streamjobs.windowing.windows import SMALLEST_CROWD


def warm_up(alerts: bool = True, values: bool = True, requests: bool = True) -> None:
    """Runs a tiny job, so that no slide of a real one waits for a kernel."""
    warm_up_mining()
    tables = {"batch": {"size": 1}, "window": {"batches": 2}, "mining": {"min_support": 1}}
    config = JobConfig.model_validate({"name": "warm-up", "input": {"transaction": "id"}} | tables)
    lines = Events(Rows.of([["a"], ["b"], ["c"]]), np.zeros(3, np.int64), orders=["1", "2", "3"])
    SourceClock(config, SourceTime()).judge(lines, 0, lambda _: 0, is_final=True)
    list(OfflineJob(config, lambda _: None).slides([lines]))
    first_equals(lines.rows, [lines.times], 1)
    if alerts:
        _warm_up_alerts()
    if values:
        Miner(batches=1, min_support=1).push([["a"]], values=[[1]])
    if requests:
        miner = Miner(batches=1, min_support=1, emit=["rules"])
        miner.push([["a", "b"]]).rules.top(1)
        miner.recommend(["a"])


def warm_up_best_few() -> None:
    """For rows of recommendations: one key by itself, and a crowd."""
    tables = {"batch": {"size": 1}, "window": {"batches": 1}, "mining": {"min_support": 1}}
    wanted = {"input": {"key": "store"}, "output": {"rows": ["recommendations"]}}
    config = JobConfig.model_validate({"name": "warm-up"} | tables | wanted)
    for keys in (["one"], [*map(str, range(SMALLEST_CROWD))]):
        events = Events(Rows.of([["a", "b"]] * len(keys)), keys=keys)
        list(OfflineJob(config, lambda _: None).slides([events]))


def _warm_up_alerts() -> None:
    """A first day, and a change on the second."""
    tables = {"batch": {"interval": "8h"}, "mining": {"min_support": 0.1, "emit": ["alerts"]}}
    config = JobConfig.model_validate({"name": "warm-up", "window": {"batches": 2}} | tables)
    rows = Rows.of([["a"]] * 4 + [["b"]])
    times_ms = np.arange(len(rows)) * (config.batch.period_ms or 0)
    events = Events(rows, times_ms, counts=np.full(len(rows), 100))
    list(OfflineJob(config, lambda _: None).slides([events]))
