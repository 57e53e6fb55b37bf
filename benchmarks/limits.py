"""Queries, start-up, and how time and memory grow."""

import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks import datasets, report
from benchmarks.peer import TARGETS, PeerWindow, collector_off, timed
from streamjobs import Miner
from streamjobs.mining.miner import warm_up

RUNS = 5


def retail_batches(size):
    rows = cycle(datasets.baskets("retail"))
    while True:
        yield list(islice(rows, size))


def query():
    weights, batches = range(20, 0, -1), list(islice(retail_batches(5000), 20))
    miner = Miner(weights=weights, min_support=0.01)
    miner.resume(batches)
    window = PeerWindow(batches, weights, 0.002)
    title = f"A query on 100,000 {datasets.label('retail')} transactions at 0.002"
    report.heading(title, "output", "query, ms", "pyfim, ms", "ratio")
    for output in TARGETS:

        def ask(output=output):
            return list(getattr(miner.copy().query(min_support=0.002, emit=[output]), output))

        window.check(output, getattr(miner.query(min_support=0.002), output))
        with collector_off():
            own = min(timed(ask)[0] for _ in range(RUNS))
            peer = min(min(window.counting_seconds(output)) for _ in range(RUNS))
        report.row(output, 1000 * own, 1000 * peer, report.ratio(peer / own))


def slide_cost(batches):
    """Mean milliseconds a slide, and megabytes, with falling weights on batches of 1,000."""

    def run():
        miner = Miner(weights=range(batches, 0, -1), min_support=0.005)
        miner.resume(stream[:batches])
        seconds.extend(timed(miner.push, batch)[0] for batch in stream[batches:])

    stream, seconds = list(islice(retail_batches(1000), batches + 105)), []
    warm_up()
    megabytes = report.megabytes_added(run)
    return 1000 * fmean(seconds[5:]), megabytes


def new_items(batches):
    """The megabytes that the first tenth of the batches add, and then the rest."""

    def push(numbers):
        for number in numbers:
            miner.push([[f"order-{number}", number + 1, "shop"]])

    miner = Miner(batches=100, min_support=0)
    warm_up()
    spans = range(batches // 10), range(batches // 10, batches)
    return [report.megabytes_added(push, span) for span in spans]


def growth():
    title = f"Longer windows of {datasets.label('retail')} at 0.005"
    report.heading(title, "window", "push, ms", "peak MB")
    for batches in (10, 100, 1000):
        report.row(f"{batches:,} × 1,000", *report.in_new_process(slide_cost, batches))
    report.heading("Ever-new items", "MB added by 100,000 batches", "by the next 900,000")
    report.row(*report.in_new_process(new_items, 1_000_000))


def budget():
    report.heading("Under the budget", "first slide", "seconds", "frequent", "closed")
    for name, batch, min_support in [
        (f"200 rows of {datasets.label('chess')} at 0.75", datasets.baskets("chess")[:200], 0.75),
        ("one basket of 200 items at 0", [range(200)], 0),
        (
            "200 baskets that each lack one of 200 items",
            [{*range(200)} - {n} for n in range(200)],
            0,
        ),
    ]:
        seconds, slide = timed(Miner(batches=10, min_support=min_support).push, batch)
        report.row(name, seconds, len(slide.frequent), len(slide.closed))


def counted():
    def first_slide(counts):
        return timed(Miner(batches=1, min_support=0.002).push, batch, counts)[0]

    batch, rng = next(retail_batches(50_000)), random.Random(0)
    title = f"Counted rows: 50,000 of {datasets.label('retail')} at 0.002"
    report.heading(title, "counts", "push, ms", "ratio to none")
    times = {
        name: min(first_slide(counts) for _ in range(RUNS))
        for name, counts in [
            ("none", None),
            ("1", np.full(len(batch), 1)),
            ("2", np.full(len(batch), 2)),
            ("a billion", np.full(len(batch), 10**9)),
            ("all different, up to a billion", np.array(rng.sample(range(10**9), len(batch)))),
        ]
    }
    for name, seconds in times.items():
        report.row(name, 1000 * seconds, seconds / times["none"])


def near_identical_slides(gaps, among):
    """The CPU seconds of two slides with their records' lists, megabytes, and the closed sets."""

    def run():
        for batch in batches:
            start = time.process_time()
            slide = miner.push(batch)
            for itemsets in (slide.frequent, *slide.changes):
                itemsets.pack()
            seconds.append(time.process_time() - start)

    def basket():
        lacking = set(rng.sample(names[:among], gaps))
        return [name for name in names if name not in lacking]

    rng, names, seconds = random.Random(0), [f"item {n}" for n in range(1000)], []
    batches = [[basket() for _ in range(1000)] for _ in range(2)]
    miner = Miner(batches=1, min_support=0.01, max_itemsets=None)
    warm_up()
    megabytes = report.megabytes_added(run)
    return *seconds, megabytes, len(miner.closed)


def near_identical():
    title = "1,000 near-identical baskets of 1,000 items, with a job's default budget"
    report.heading(title, "each lacks", "first slide, CPU s", "the next", "peak MB", "closed")
    for gaps, among in [(1, 1000), (3, 1000), (10, 1000), (50, 1000), (2, 200)]:
        figures = report.in_new_process(near_identical_slides, gaps, among)
        report.row(f"{gaps} of {among:,}", *figures)


def start_up():
    def seconds(*arguments, **environment):
        command = [Path(sys.executable).with_name("streamjobs"), *arguments]
        options = {"env": os.environ | environment, "check": True, "capture_output": True}
        return timed(subprocess.run, command, **options)[0]

    report.heading("Start-up", "command", "seconds")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "small.dat")).write_text("a b c\nb c\n" * 500)
        mine = "mine", path, "--batch-size", "100", "--batches", "3", "--min-support", "0.1"
        report.row("`--help`", min(seconds("--help") for _ in range(RUNS)))
        report.row("`mine` on 1,000 baskets", min(seconds(*mine) for _ in range(RUNS)))
        report.row("the same, compiling first", seconds(*mine, NUMBA_CACHE_DIR=folder))


if __name__ == "__main__":
    warm_up()
    for part in (query, growth, budget, counted, near_identical, start_up):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
