"""The worker on Apache Kafka: throughput beside its baselines, latency, memory and restore time.

Uses the broker in KAFKA_BOOTSTRAP, or starts one. Linux only.
"""

import threading
import time
from contextlib import closing
from itertools import cycle

import click
import msgpack
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks import datasets, report
from benchmarks.kafka_baselines import bare_consume, hand_written_loop, plain_faust
from benchmarks.kafka_jobs import (
    FRESH,
    HOUR_S,
    PARTITIONS,
    Workload,
    benchmark_jobs,
    send,
    time_worker,
)
from benchmarks.peer import PeerWindow
from streamjobs.formats.results import Header, parse
from streamjobs.windowing.chunks import decode_chunk
from tests.support.jobs import eventually


def throughput(new_job, count):
    columns = "messages a second", "CPU µs a message", "peak MB"
    theirs = "baseline", "its messages a second", "its CPU µs", "result"
    report.heading(f"Through Kafka: {datasets.label('retail')}", "workload", *columns, *theirs)
    few = count // 5  # the slow baselines get a fifth, in which their window is cheaper to mine
    for workload, baselines in {
        Workload(20, 2000, 0.002): [(hand_written_loop, few), (plain_faust, few)],
        Workload(5, 20_000, 0.05): [(bare_consume, count)],
        Workload(5, 200, 0.05, keys=1000): [(hand_written_loop, count)],
    }.items():
        with new_job(workload) as job:
            send(job, _messages(workload), count)
            wall_s, cpu_s, peak_mb = time_worker(job, count)
            _check_a_last_slide(job, workload, count)
            ours = str(workload), 1 / wall_s, cpu_s * 1e6, peak_mb
            for baseline, its_count in baselines:
                arguments = job.tables["kafka"]["bootstrap.servers"], job.input, workload, its_count
                its_wall_s, its_cpu_s = report.in_new_process(baseline, *arguments)
                result = report.ratio(its_wall_s / wall_s)
                if baseline is bare_consume:
                    result = f"{cpu_s / its_cpu_s:.2f}× its CPU"
                name = baseline.__name__.replace("_", " ")
                report.row(*ours, name, 1 / its_wall_s, its_cpu_s * 1e6, result)


def partitions(new_job, count):
    """The same messages from many input partitions, with 1,024 file descriptors."""
    columns = "input partitions", "messages a second", "CPU µs a message", "peak MB", "result"
    report.heading("Many input partitions", *columns)
    walls_s = []
    for number in (PARTITIONS, 256):
        with new_job(workload := Workload(5, 20_000, 0.05, partitions=number)) as job:
            send(job, _messages(workload), count)
            wall_s, cpu_s, peak_mb = time_worker(job, count)
            _check_a_last_slide(job, workload, count)
        result = report.ratio(walls_s[0] / wall_s) if walls_s else ""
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
            sending = threading.Thread(target=send, args=(job, _messages(workload), count, rate))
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
            send(job, messages, tenth)
            job.catch_up(HOUR_S)
            report.row(step * tenth, worker.status_mb("VmRSS"))


def restore(new_job, count):
    with new_job(workload := Workload(10, count // 10, 0.002)) as job:
        job.configure(state={"partitions": 1})
        send(job, _messages(workload), count)
        for _ in ("fill the window", "restore it"):
            worker = job.start(processes=FRESH)
            eventually(worker.is_ready)
            job.catch_up(HOUR_S)
            seconds = worker.metric("restore_seconds_sum", stage="mine")
            peak_mb = worker.peak_mb()
            worker.stop()
    report.heading("Taking a window over", "transactions", "seconds", "peak MB")
    report.row(count, seconds, peak_mb)


def _messages(workload):
    for serial, row in enumerate(cycle(datasets.baskets("retail"))):
        yield {"items": row} | ({"store": str(serial % workload.keys)} if workload.keys else {})


def _check_a_last_slide(job, workload, count):
    """Against pyfim, on the transactions in the order that the job read them."""
    if count < workload.size * max(workload.keys, 1):  # too few for any batch to close
        return
    values = [message.value() for message in job.messages("frequent")]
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
    with benchmark_jobs() as new_job:
        for part, count in PARTS.items():
            if not parts or part.__name__ in parts:
                part(new_job, int(count * scale))


if __name__ == "__main__":
    main()
