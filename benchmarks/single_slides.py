"""Table B: one transaction a slide, beside one pyfim re-mine."""

from statistics import median
from typing import NamedTuple

from benchmarks import datasets, report
from benchmarks.peer import PeerWindow, collector_off, timed
from streamjobs import Miner
from streamjobs.mining.miner import warm_up

SLIDES, RUNS = 1000, 3


class Workload(NamedTuple):
    data: str
    window: int
    min_support: float


WORKLOADS = [
    Workload("retail", 1000, 0),
    Workload("kosarak", 1000, 0),
    Workload("retail", 10_000, 0),
    Workload("BMS-WebView-1", 10_000, 0),
    Workload("T10I4D100K", 10_000, 0),
    Workload("mushroom", 1000, 0),
    Workload("retail", 10_000, 0.01),
]


def count_changes(changes):
    return len(changes.added) + len(changes.updated) + len(changes.removed)


def list_changes(changes):
    return list(changes.added), list(changes.updated), list(changes.removed)


def run(workload, rows, read):
    """Fill the window one push at a time; then the seconds a slide, and the last closed sets."""

    def slide_through(batches):
        for batch in batches:
            read(miner.push(batch).changes)

    miner = Miner(batches=workload.window, min_support=workload.min_support, emit=("closed",))
    for row in rows[: workload.window]:
        miner.push([row])
    with collector_off():
        seconds, _ = timed(slide_through, [[row] for row in rows[workload.window :]])
    return seconds / SLIDES, miner.closed


def measure(workload):
    rows = datasets.baskets(workload.data)[: workload.window + SLIDES]
    warm_up()
    megabytes = report.megabytes_added(run, workload, rows, count_changes)
    counted = median(run(workload, rows, count_changes)[0] for _ in range(RUNS))
    listed, closed = run(workload, rows, list_changes)
    window = PeerWindow([rows[SLIDES:]], [1], workload.min_support)
    window.check("closed", closed)
    with collector_off():
        times = [window.counting_seconds("closed") for _ in range(RUNS)]
    return len(closed), counted, listed, min(map(median, zip(*times, strict=True))), megabytes


def main():
    settings = "data", "window", "support", "closed sets"
    timings = "slide, ms", "pyfim, ms", "ratio", "with objects, ms"
    report.heading("One transaction a slide", *settings, *timings, "peak MB")
    for workload in WORKLOADS:
        sets, counted, listed, peer, megabytes = report.in_new_process(measure, workload)
        report.row(
            datasets.label(workload.data),
            *(workload.window, workload.min_support, sets, 1000 * counted, 1000 * peer),
            report.ratio(peer / counted),
            *(1000 * listed, megabytes),
        )


if __name__ == "__main__":
    main()
