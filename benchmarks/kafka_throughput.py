"""The worker on Apache Kafka: throughput beside its baselines, latency, memory and restore time.

Uses the broker in KAFKA_BOOTSTRAP, or starts one. Linux only.
"""

import multiprocessing
import os
import tempfile
import threading
import time
import uuid
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import click
import msgpack
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import NewTopic

from benchmarks import datasets, report
from benchmarks.kafka_baselines import bare_consume, hand_written_loop, plain_faust
from benchmarks.peer import PeerWindow
from streamjobs.agents.ingest import Ingester
from streamjobs.formats.results import Header, parse
from streamjobs.kafka.topics import partition_counts
from streamjobs.kafka.writer import Writer
from streamjobs.windowing.chunks import decode_chunk
from tests.support.broker import Cluster
from tests.support.jobs import Job, eventually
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


def throughput(new_job, count):
    columns = "messages a second", "CPU µs a message", "peak MB"
    theirs = "baseline", "its messages a second", "its CPU µs", "result"
    report.heading(f"C. Through Kafka: {datasets.label('retail')}", "workload", *columns, *theirs)
    few = count // 5  # the slow baselines get a fifth, in which their window is cheaper to mine
    for workload, baselines in {
        Workload(20, 2000, 0.002): [(hand_written_loop, few, 10), (plain_faust, few, 20)],
        Workload(5, 20_000, 0.05): [(bare_consume, count, 3)],
        Workload(5, 200, 0.05, keys=1000): [(hand_written_loop, count, 2)],
    }.items():
        with new_job(workload) as job:
            _send(job, _messages(workload), count)
            wall_s, cpu_s, peak_mb = _time_worker(job, count)
            _check_a_last_slide(job, workload)
            ours = str(workload), 1 / wall_s, cpu_s * 1e6, peak_mb
            for baseline, its_count, target in baselines:
                arguments = job.tables["kafka"]["bootstrap.servers"], job.input, workload, its_count
                its_wall_s, its_cpu_s = report.in_new_process(baseline, *arguments)
                result = report.ratio(its_wall_s / wall_s, target)
                if baseline is bare_consume:
                    result = f"{cpu_s / its_cpu_s:.2f}× its CPU (target: at most {target}×)"
                name = baseline.__name__.replace("_", " ")
                report.row(*ours, name, 1 / its_wall_s, its_cpu_s * 1e6, result)


def partitions(new_job, count):
    """The same messages from many input partitions, with 1,024 file descriptors."""
    columns = "input partitions", "messages a second", "CPU µs a message", "peak MB", "result"
    report.heading("Many input partitions", *columns)
    walls_s = []
    for number in (PARTITIONS, 256):
        with new_job(workload := Workload(5, 20_000, 0.05, partitions=number)) as job:
            _send(job, _messages(workload), count)
            wall_s, cpu_s, peak_mb = _time_worker(job, count)
            _check_a_last_slide(job, workload)
        result = report.ratio(walls_s[0] / wall_s, 0.8) if walls_s else ""
        report.row(number, 1 / wall_s, cpu_s * 1e6, peak_mb, result)
        walls_s.append(wall_s)


def latency(new_job, count, rate=20_000):
    """From the timestamp of a batch's last message until a subscriber has its committed result."""
    workload, delays_ms = Workload(10, 1000, 0.005), []
    with new_job(workload) as job:
        eventually(job.start().is_ready)
        settings = {"group.id": job.name, "fetch.queue.backoff.ms": 1, "fetch.wait.max.ms": 100}
        settings["bootstrap.servers"] = job.tables["kafka"]["bootstrap.servers"]
        with closing(Consumer(settings)) as subscriber:
            topic = f"{job.name}.closed"
            subscriber.assign([TopicPartition(*at, OFFSET_BEGINNING) for at in job.ends(topic)])
            sending = threading.Thread(target=_send, args=(job, _messages(workload), count, rate))
            sending.start()
            while len(delays_ms) < count // workload.size:
                message = subscriber.poll(60)
                received_ms = time.time() * 1000
                if (record := msgpack.unpackb(message.value()))["type"] == "closed":
                    delays_ms.append(received_ms - record["window"]["end"])
            sending.join()
    report.heading(f"Latency at {rate:,} messages a second", "workload", "p50 ms", "p99 ms")
    steady = delays_ms[len(delays_ms) // 10 :]
    report.row(str(workload), *map(float, np.percentile(steady, [50, 99])))


def memory(new_job, count):
    """Every 10,000 messages, all the items are replaced by new ones."""
    report.heading("Memory while the items keep changing", "messages", "resident MB")
    rows, tenth = datasets.baskets("retail")[:10_000], count // 10
    eras = (f"-{era}" for era in range(count))
    messages = ({"items": [item + era for item in row]} for era in eras for row in rows)
    with new_job(Workload(20, 2000, 0.002)) as job:
        worker = job.start(processes=FRESH)
        for step in range(1, 11):
            _send(job, messages, tenth)
            job.catch_up(HOUR_S)
            report.row(step * tenth, _status_mb(worker, "VmRSS"))


def restore(new_job, count):
    with new_job(workload := Workload(10, count // 10, 0.002)) as job:
        job.configure(state={"partitions": 1})
        _send(job, _messages(workload), count)
        for _ in ("fill the window", "restore it"):
            worker = job.start(processes=FRESH)
            eventually(worker.is_ready)
            job.catch_up(HOUR_S)
            seconds = worker.metric("restore_seconds_sum", stage="mine")
            peak_mb = _status_mb(worker, "VmHWM")
            worker.stop()
    report.heading("Taking a window over", "transactions", "seconds", "peak MB")
    report.row(count, seconds, peak_mb)


def _messages(workload):
    for serial, row in enumerate(cycle(datasets.baskets("retail"))):
        yield {"items": row} | ({"store": str(serial % workload.keys)} if workload.keys else {})


def _send(job, messages, count, rate=None):
    numbers = cycle(range(partition_counts(job.admin, [job.input])[job.input]))
    started = time.monotonic()
    for turn, sent in enumerate(range(0, count, 100)):
        flush = not rate and turn % 500 == 499
        job.send(islice(messages, min(100, count - sent)), next(numbers), flush)
        if rate:
            time.sleep(max(started + sent / rate - time.monotonic(), 0))
    job.send([])


def _time_worker(job, count):
    """From the first message decoded, which is before the first slide, to the last commit."""
    marks = job.folder / f"{job.name}.marks"
    worker = job.start(prepare=partial(_leave_marks, marks), processes=FRESH)
    while worker.metric("messages_total") < count:
        assert worker.process.is_alive(), worker.log
        time.sleep(1)
    job.catch_up(HOUR_S)
    peak_mb = _status_mb(worker, "VmHWM")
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
            time.sleep(3)  # until the mine agent has joined its group too
            mark()
        return route(ingester, messages, offset)

    def marked_commit(writer, outcomes, group_metadata):
        commit(writer, outcomes, group_metadata)
        if any(outcome.tally.total() for outcome in outcomes.values()):
            mark()

    Ingester.route, Writer.commit = marked_route, marked_commit


def _check_a_last_slide(job, workload):
    """Against pyfim, on the transactions in the order that the job read them."""
    if not (values := [message.value() for message in job.messages("frequent")]):
        return
    last, rows = msgpack.unpackb(values[-1]), []
    for message in job.messages("chunks"):
        events = decode_chunk(message.value()).events
        keys = events.keys or [None] * len(events)
        rows += events.rows.take([i for i, key in enumerate(keys) if key == last["key"]]).tolist()
    starts = range(0, len(rows) - workload.size + 1, workload.size)
    batches = [rows[start : start + workload.size] for start in starts]
    expected = PeerWindow(batches, workload.weights, workload.min_support).supports("frequent")
    published = sum(parse(value, Header).key == last["key"] for value in values)
    found = {tuple(itemset["items"]): itemset["support"] for itemset in last["itemsets"]}
    if (published, found) != (len(batches), expected):
        raise SystemExit(f"{workload}: the last slide differs from pyfim's")


def _status_mb(worker, field):
    return (
        int(Path(f"/proc/{worker.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
    )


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
    made = [topic for topic in job.admin.list_topics().topics if topic.startswith(job.name)]
    for deletion in job.admin.delete_topics(made).values():
        deletion.result()


PARTS = {
    throughput: 1_000_000,
    partitions: 2_000_000,
    latency: 600_000,
    memory: 10_000_000,
    restore: 1_000_000,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice([part.__name__ for part in PARTS]))
@click.option("--scale", default=1.0, help="Multiplies the number of messages.")
def main(parts, scale):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        bootstrap = os.getenv("KAFKA_BOOTSTRAP") or stack.enter_context(Cluster(folder)).bootstrap
        for part, count in PARTS.items():
            if not parts or part.__name__ in parts:
                part(partial(_new_job, folder, bootstrap), int(count * scale))


if __name__ == "__main__":
    main()
