"""Which kernels a worker has before it reports ready, and which the image is built with."""

import numpy as np

from streamjobs.config import JobConfig
from streamjobs.formats.json_lists import itemsets_as_json
from streamjobs.inputs.lookalikes import DistinctItems
from streamjobs.mining.miner import Miner
from streamjobs.mining.store.rows import Rows
from streamjobs.windowing.warm_up import warm_up, warm_up_best_few


def load_kernels_of(config: JobConfig) -> None:
    """Those that its slides run. A query's are left until one comes."""
    emit = config.mining.emit
    warm_up("alerts" in emit, bool(config.input.value), requests=False)
    if "recommendations" in config.output.rows:
        warm_up_best_few()
    _warm_up_records(rules="rules" in emit, as_json=config.output.format == "json")


def load_all_kernels() -> None:
    warm_up()
    warm_up_best_few()
    Miner(batches=1, min_support=1).push(np.ones((1, 1), np.int64))
    DistinctItems().add(Rows.of([["a"]]))
    _warm_up_records(rules=True, as_json=True)


def _warm_up_records(rules: bool, as_json: bool) -> None:
    if rules:
        Miner(batches=1, min_support=1, emit=["rules"]).push([["a", "b"]]).rules.pack()
    if as_json:
        itemsets_as_json(Miner(batches=1, min_support=1).push([["a"]]).closed)
