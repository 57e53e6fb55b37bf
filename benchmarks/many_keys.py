"""A million keys through Apache Kafka: speed beside a loop, memory, a restart and one key's query.

Uses the broker in KAFKA_BOOTSTRAP, or starts one. Linux only.
"""

import time
from random import Random
from statistics import median

import click

from benchmarks import report
from benchmarks.kafka_baselines import hand_written_loop
from benchmarks.kafka_jobs import FRESH, HOUR_S, Workload, benchmark_jobs, send, time_worker
from benchmarks.peer import timed
from streamjobs.agents.mine import stored_window
from streamjobs.config import load
from tests.support.brute_force import as_dict, brute_force
from tests.support.jobs import eventually

EACH, ITEMS = 5, [f"item {number}" for number in range(50)]


def basket(key, place):
    return Random(key * EACH + place).sample(ITEMS, 4)


def messages(keys, interleaved):
    for serial in range(keys * EACH):
        key, place = divmod(serial, keys)[::-1] if interleaved else divmod(serial, EACH)
        yield {"store": f"customer {key}", "items": basket(key, place)}


def measure(new_job, keys, min_support, interleaved):
    workload, count = Workload(3, EACH, min_support, keys), keys * EACH
    with new_job(workload) as job:
        send(job, messages(keys, interleaved), count)
        wall_s, _, peak_mb = time_worker(job, count)
        bootstrap = job.tables["kafka"]["bootstrap.servers"]
        loop_s, _ = report.in_new_process(hand_written_loop, bootstrap, job.input, workload, count)

        job.configure(output={"snapshot_interval": "1h"})  # a round of snapshots is no part of it
        worker = job.start(processes=FRESH)
        eventually(worker.is_ready, HOUR_S)
        time.sleep(2)
        restart_s, restart_mb = worker.cpu_seconds(), worker.peak_mb()
        worker.stop()
        order = "in turn" if interleaved else "together"
        speeds = 1 / wall_s, 1 / loop_s, report.ratio(loop_s / wall_s)
        query_ms = _query_ms(job, workload)
        report.row(keys, order, min_support, *speeds, max(peak_mb, restart_mb), restart_s, query_ms)


def _query_ms(job, workload):
    """From the state topic, as the command line or another worker reads it."""
    config, seconds = load(job.path), []
    for key in Random(1).sample(range(workload.keys), 9):
        taken, window = timed(stored_window, config, job.admin, f"customer {key}")
        batch = [basket(key, place) for place in range(EACH)]
        expected, _ = brute_force([batch], workload.weights, workload.min_support)["closed"]
        if as_dict(window.miner.closed) != expected:
            raise SystemExit(f"the window of customer {key} differs from brute force")
        seconds.append(taken)
    return 1000 * median(seconds)


@click.command(help=__doc__)
@click.option("--keys", default=1_000_000)
def main(keys):
    workload = "keys", "a key's messages come", "support"
    speeds = "messages a second", "hand-written loop", "ratio"
    report.heading("Many keys", *workload, *speeds, "peak MB", "restart, CPU s", "one query, ms")
    with benchmark_jobs() as new_job:
        measure(new_job, keys // 100, 0.4, interleaved=False)
        measure(new_job, keys, 0.4, interleaved=False)
        measure(new_job, keys, 0.4, interleaved=True)


if __name__ == "__main__":
    main()
