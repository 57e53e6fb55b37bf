"""What each feature costs through each interface, on small inputs and on a large one.

Uses the broker in KAFKA_BOOTSTRAP, or starts one. Linux only.
"""

import os
import time
from collections import deque
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout, suppress
from functools import cache, partial
from itertools import cycle, islice
from operator import call
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import click
import msgspec
import numpy as np

from benchmarks import datasets, report
from benchmarks.hot_window import MINUTE_MS, START_MS
from benchmarks.kafka_jobs import Workload, benchmark_jobs, send, time_worker
from benchmarks.values import order_lines
from streamjobs import Miner
from streamjobs.cli import main as streamjobs
from streamjobs.windowing.warm_up import warm_up
from tests.support.jobs import PROCESSES, eventually

ASKED = 5  # times, for each question
UNANSWERED = "history of an unknown key"
LATE_ONE_IN = 10  # events, by a batch


class Stream(NamedTuple):
    data: str
    shape: Workload
    slides: int  # of each key

    @property
    def keys(self):
        return [f"store {number}" for number in range(self.shape.keys)] or [None]

    @property
    def all_slides(self):
        return self.slides * len(self.keys)

    def batches(self):
        """(number, key, baskets), each basket as its items and their values."""
        baskets = cycle(priced_baskets(self.data))
        for number in range(self.slides):
            for key in self.keys:
                yield number, key, list(islice(baskets, self.shape.size))


STREAMS = {
    "small keys": Stream("groceries", Workload(3, 5, 0.25, keys=400, partitions=1), 12),
    "small slides": Stream("groceries", Workload(10, 200, 0.01, partitions=1), 300),
    "large": Stream("online_retail", Workload(10, 2500, 0.008, partitions=1), 20),
}
SINGLES = Stream("retail", Workload(1000, 1, 0, partitions=1), 10_000)
WARM_UP = Stream("groceries", Workload(3, 200, 0.01, keys=2), 5)


class Feature(NamedTuple):
    tables: dict
    offered_by: tuple = ("Python", "mine", "Kafka")
    beside: str = "none"


SETS, NESTED = ["frequent", "closed"], {"items": "lines[].sku"}
FEATURES = {
    "none": Feature({}),
    "counts": Feature({"input": {"count": "count"}}),
    "late events": Feature({}),
    "rules": Feature({"mining": {"emit": [*SETS, "rules"]}}),
    "alerts": Feature({"mining": {"emit": [*SETS, "alerts"]}}, ("mine", "Kafka")),
    "rows": Feature({"output": {"rows": ["closed"]}}, ("Kafka",)),
    "recommendation rows": Feature({"output": {"rows": ["recommendations"]}}, ("Kafka",)),
    "nested lines": Feature({"input": NESTED}),
    "value": Feature({"input": NESTED | {"value": "lines[].value"}}, beside="nested lines"),
}


@cache
def priced_baskets(data):
    if data != "online_retail":
        return [(items, [len(item) / 4 for item in items]) for items in datasets.baskets(data)]
    orders = order_lines().groupby("invoice", sort=False)
    return list(zip(orders.item.agg(list), orders.value.agg(list), strict=True))


def messages(stream, feature):
    """Each minute is a batch. A batch has one count above 1, so that its result stays alike."""
    for number, key, baskets in stream.batches():
        for place, (items, values) in enumerate(baskets):
            is_late = feature == "late events" and number and place % LATE_ONE_IN == 1
            message = {"store": key, "at": START_MS + (number - is_late) * MINUTE_MS + 50_000}
            if feature == "counts":
                message["count"] = 1 + (place == 0)
            if feature in ("nested lines", "value"):
                lines = zip(items, values, strict=True)
                yield message | {"lines": [{"sku": sku, "value": value} for sku, value in lines]}
            else:
                yield message | {"items": items}


def clocks(pid=0):
    """Wall seconds, and the CPU seconds of a process."""
    cpu_clock = ~pid << 3 | 2  # what clock_getcpuclockid gives, which Python lacks
    return np.array([time.perf_counter(), time.clock_gettime(cpu_clock)])


def seconds_each(action, times=1, pid=0):
    started = clocks(pid)
    for _ in range(times):
        action()
    return (clocks(pid) - started) / times


def command(*arguments):
    """In this process, so that starting one is no part of its time."""
    with Path(os.devnull).open("w") as sink, redirect_stdout(sink), redirect_stderr(sink):
        streamjobs([*map(str, arguments), "--output", "jsonl"], standalone_mode=False)


@contextmanager
def job_of(new_job, stream, feature):
    with new_job(stream.shape) as job:
        if stream is SINGLES:
            job.configure(window={"weights": None, "batches": stream.shape.batches})
            job.configure(mining={"emit": ["closed"]})
        else:
            job.configure(input={"time": "at"}, batch={"size": None, "interval": "1m"})
        job.configure(**FEATURES[feature].tables)
        yield job


def filled_miners(job, stream, feature):
    """A miner for each key, and the seconds that all slides took."""
    options = job.tables["window"] | job.tables["mining"]
    miners, steps = {key: Miner(**options) for key in stream.keys}, []
    for number, key, baskets in stream.batches():
        rows, values = map(list, zip(*baskets, strict=True))
        if feature == "late events" and number:
            steps.append(partial(miners[key].amend, 0, rows[1::LATE_ONE_IN]))
            del rows[1::LATE_ONE_IN]
        counts = [2] + [1] * (len(rows) - 1) if feature == "counts" else None
        steps.append(
            partial(miners[key].push, rows, counts, values if feature == "value" else None)
        )
    return miners, seconds_each(lambda: deque(map(call, steps), maxlen=0))


def through_python(job, stream, feature):
    return filled_miners(job, stream, feature)[1]


def through_mine(job, stream, feature):
    path = job.path.with_suffix(".jsonl")
    path.write_bytes(msgspec.json.Encoder().encode_lines(messages(stream, feature)))
    return seconds_each(partial(command, "mine", path, "--config", job.path))


def through_kafka(job, stream, feature):
    listed = list(messages(stream, feature))
    listed += [listed[-1] | {"at": START_MS + stream.slides * MINUTE_MS + 10_000}]  # ends a batch
    send(job, iter(listed), len(listed))
    return np.array(time_worker(job, len(listed), PROCESSES)[:2]) * len(listed)


INTERFACES = {"Python": through_python, "mine": through_mine, "Kafka": through_kafka}


def show_slides(new_job, name, stream, features, interfaces):
    known = {}
    for feature in features:
        for interface in (each for each in interfaces if each in FEATURES[feature].offered_by):
            with job_of(new_job, stream, feature) as job:
                seconds = INTERFACES[interface](job, stream, feature)
            own = known[feature, interface] = 1e6 * seconds / stream.all_slides
            if feature != "nested lines":
                plain = known[FEATURES[feature].beside, interface]
                figures = [*own.tolist(), *plain.tolist(), f"{own[1] / plain[1]:.2f}×"]
                shown = [*figures[:2], "", "", ""] if own is plain else figures
                report.row(name, feature, interface, *shown)


def questions(stream):
    """For each, the words of its command, and its address."""
    cart, key = priced_baskets(stream.data)[0][0][:2], stream.keys[-1]
    middle, later = (START_MS + stream.slides * MINUTE_MS * share // 4 for share in (2, 3))
    support, items = stream.shape.min_support / 2, ",".join(cart)
    asked = {  # the route, the flags, and the parameters where they differ from those
        "query": ("query", {"min-support": support}, {"min_support": support}),
        "recommend": ("recommend", {"recommend": items}, {"item": cart}),
        "history at": ("history", {"at": middle}, None),
        "history compare": ("history", {"at": later, "compare": middle}, None),
        "history of a set": ("history", {"itemset": items}, {"item": cart}),
    }
    if key:
        asked[UNANSWERED] = "history", {"key": "nobody"}, None
    for question, (route, flags, parameters) in asked.items():
        shared = ({"key": key} if key else {}) | ({} if route == "recommend" else {"limit": 100})
        words = [f"--{flag}={value}" for flag, value in (shared | flags).items()]
        address = f"/api/{route}?{urlencode(shared | (parameters or flags), doseq=True)}"
        yield question, ["history" if route == "history" else "query", *words], address


def show_answers(new_job, name, stream):
    def show(question, interface, action, pid=0):
        action()
        report.row(name, question, interface, *(1000 * seconds_each(action, ASKED, pid)).tolist())

    def ask(question, words):
        with suppress(click.ClickException) if question == UNANSWERED else nullcontext():
            command(*words, job.path)

    def fetch(question, address):
        status, text = worker.get(address)
        assert status == (404 if question == UNANSWERED else 200), text

    with job_of(new_job, stream, "none") as job:
        miner = filled_miners(job, stream, "none")[0][stream.keys[-1]]
        show("query", "Python", lambda: miner.query(min_support=stream.shape.min_support / 2))
        show("recommend", "Python", lambda: miner.recommend(priced_baskets(stream.data)[0][0][:2]))
        through_kafka(job, stream, "none")
        worker = job.start()
        eventually(worker.is_ready)
        for question, words, address in questions(stream):
            show(question, "command", partial(ask, question, words))
            show(question, "HTTP", partial(fetch, question, address), worker.pid)
        worker.stop()


@click.command(help=__doc__)
@click.option("--stream", "names", multiple=True, type=click.Choice([*STREAMS, "size = 1"]))
@click.option("--feature", "chosen", multiple=True, type=click.Choice([*FEATURES, "answers"]))
@click.option("--interface", "interfaces", multiple=True, type=click.Choice([*INTERFACES]))
def main(names, chosen, interfaces):
    streams = {name: each for name, each in STREAMS.items() if name in (names or STREAMS)}
    needed = {"none", *chosen, *(FEATURES[each].beside for each in FEATURES.keys() & chosen)}
    features = [each for each in FEATURES if each in needed or not chosen]
    report.heading("Streams", "stream", "data", "window", "slides")
    for name, stream in (STREAMS | {"size = 1": SINGLES}).items():
        report.row(name, datasets.label(stream.data), str(stream.shape), stream.all_slides)
    warm_up()
    with benchmark_jobs() as new_job:
        for feature in ("rules", "value"):  # so that no figure includes loading a kernel
            with job_of(new_job, WARM_UP, feature) as job:
                through_mine(job, WARM_UP, feature)
        times = "µs", "CPU µs", "without, µs", "without, CPU µs", "ratio by CPU"
        report.heading("A slide", "stream", "feature", "interface", *times)
        for name, stream in streams.items():
            show_slides(new_job, name, stream, features, interfaces or INTERFACES)
        if "size = 1" in names or not names:
            show_slides(new_job, "size = 1", SINGLES, ["none"], interfaces or INTERFACES)
        if "answers" in chosen or not chosen:
            report.heading("An answer", "stream", "question", "interface", "ms", "CPU ms")
            for name, stream in streams.items():
                show_answers(new_job, name, stream)


if __name__ == "__main__":
    main()
