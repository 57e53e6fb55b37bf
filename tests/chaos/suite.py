"""The seeded fault suite: `make chaos ARGS="--faults 200 --seed 1"`.

Four jobs share a cluster: a global and a keyed window, each with count and with time batches.
The seed fixes each job's messages and its list of faults; the machine decides their timing.
"""

import random
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import click

from tests.chaos.faults import all_faults
from tests.chaos.scenario import Scenario
from tests.support.broker import Cluster

KINDS = list(product((False, True), repeat=2))  # (keyed, timed)
FAULT_KINDS = len(all_faults(None))


def run_suite(cluster, count, seed, first=()):
    """Survives `count` faults, beginning with those named `first`, or raises. Counts the slides."""
    faults, rng = all_faults(cluster), random.Random(seed)
    deck = list(faults)
    rng.shuffle(deck)
    # The deck's size is odd, so dealing it round gives every job every fault in four passes.
    names = [*first, *(deck[turn % len(deck)] for turn in range(count))][:count]
    started_at = time.monotonic()

    def survive(seat):
        with Scenario(cluster.folder, cluster.bootstrap, *KINDS[seat], seed) as job:
            job.begin()
            for name in names[seat :: len(KINDS)]:
                print(f"{time.monotonic() - started_at:6.0f} s  {job.name}: {name}", flush=True)
                faults[name](job)
                if job.rng.random() < 0.75:  # otherwise the next fault hits the recovery
                    job.catch_up()
            return job.finish()

    with ThreadPoolExecutor(len(KINDS)) as pool:
        runs = [pool.submit(survive, seat) for seat in range(len(KINDS))]
    if failures := [run.exception() for run in runs if run.exception()]:
        raise BaseExceptionGroup(f"seed {seed}", failures)
    return sum(run.result() for run in runs)


@click.command(help=__doc__)
@click.option("--faults", default=200, show_default=True, help="A tenth are on three brokers.")
@click.option("--seed", default=1, show_default=True)
def main(faults, seed):
    on_three = max(faults // 10, 1)
    runs = [(1, faults - on_three, []), (3, on_three, ["kill a leader broker"])]
    for nodes, count, first in runs:
        folder = Path(tempfile.mkdtemp(prefix="chaos-"))
        print(f"{count} faults on {nodes} broker(s); logs stay in {folder} if it fails")
        with Cluster(folder, nodes) as cluster:
            slides = run_suite(cluster, count, seed, first)
        shutil.rmtree(folder)
        print(f"Survived {count} faults: {slides:,} slides, none lost, repeated or different.")


if __name__ == "__main__":
    main()
