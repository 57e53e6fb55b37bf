"""Jobs on Apache Kafka for the benchmarks: making them, feeding them and timing a worker."""

import multiprocessing
import os
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from confluent_kafka.admin import NewTopic

from streamjobs.agents.ingest import Ingester
from streamjobs.kafka.topics import partition_counts
from streamjobs.kafka.writer import Writer
from tests.support.broker import Cluster
from tests.support.jobs import Job, delete_topics, eventually
from tests.support.meddling import limit_descriptors

PARTITIONS = 4
HOUR_S = 3600
FRESH = multiprocessing.get_context("spawn")  # a forked worker would seem to hold less memory


class Workload(NamedTuple):
    batches: int
    size: int
    min_support: float
    keys: int = 0
    partitions: int = PARTITIONS  # of the input

    @property
    def weights(self):
        return list(range(self.batches, 0, -1))

    def __str__(self):
        keys = f"{self.keys:,} keys, " if self.keys else ""
        return f"{keys}{self.batches} × {self.size:,}, support {self.min_support}"


def send(job, messages, count, rate=None):
    numbers = cycle(range(partition_counts(job.admin, [job.input])[job.input]))
    started = time.monotonic()
    for turn, sent in enumerate(range(0, count, 100)):
        flush = not rate and turn % 500 == 499
        job.send(islice(messages, min(100, count - sent)), next(numbers), flush)
        if rate:
            time.sleep(max(started + sent / rate - time.monotonic(), 0))
    job.send([])


def time_worker(job, count, processes=FRESH):
    """From the first message decoded, which is before the first slide, to the last commit."""
    marks = job.folder / f"{job.name}.marks"
    worker = job.start(prepare=partial(_leave_marks, marks), processes=processes)
    eventually(worker.is_ready, HOUR_S)
    marks.with_suffix(".ready").touch()
    while worker.metric("messages_total") < count:
        assert worker.process.is_alive(), worker.log
        time.sleep(0.5)
    job.catch_up(HOUR_S)
    peak_mb = worker.peak_mb()
    worker.stop()
    times = np.loadtxt(marks)
    return *map(float, (times[-1] - times[0]) / count), peak_mb


def _leave_marks(path):
    """Runs in the worker: notes both clocks at the first input, and after each commit of work."""
    limit_descriptors(1024)
    route, commit, file = Ingester.route, Writer.commit, path.open("w", buffering=1)

    def mark():
        file.write(f"{time.perf_counter()} {time.process_time()}\n")

    def marked_route(ingester, messages, offset):
        if messages and not file.tell():
            eventually(path.with_suffix(".ready").exists)  # the mine agent has joined its group too
            mark()
        return route(ingester, messages, offset)

    def marked_commit(writer, outcomes, group_metadata):
        commit(writer, outcomes, group_metadata)
        if any(outcome.tally.total() for outcome in outcomes.values()):
            mark()

    Ingester.route, Writer.commit = marked_route, marked_commit


@contextmanager
def _new_job(folder, bootstrap, workload):
    """With the worker's default settings."""
    with Job(
        folder,
        bootstrap,
        f"bench-{uuid.uuid4().hex[:8]}",
        kafka={"session.timeout.ms": None, "heartbeat.interval.ms": None},
        input={"key": "store" if workload.keys else None},
        batch={"size": workload.size},
        window={"weights": workload.weights},
        mining={"min_support": workload.min_support},
    ) as job:
        topics = [NewTopic(job.input, workload.partitions)]
        topics.append(NewTopic(f"{job.input}-results", PARTITIONS))
        for creation in job.admin.create_topics(topics).values():
            creation.result()
        eventually(lambda: partition_counts(job.admin, [job.input]))
        yield job
    delete_topics(job.admin, job.name)


@contextmanager
def benchmark_jobs():
    """Gives a function that makes a job for a `Workload`, on a broker."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bootstrap = os.getenv("KAFKA_BOOTSTRAP") or stack.enter_context(Cluster(folder)).bootstrap
        yield partial(_new_job, folder, bootstrap)
