"""Table D: a whole window from scratch, beside pyfim's fastest algorithm for each cell.

Arguments choose cells by the start of their names, as in `chess "retail closed"`. With
`--every-algorithm`, pyfim's slower algorithms also run on the large cells, which takes minutes.
"""

import argparse
from collections import defaultdict
from statistics import geometric_mean
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import datasets, report
from benchmarks.peer import ALGORITHMS, PeerWindow, collector_off, timed
from streamjobs import Miner
from streamjobs.mining.miner import warm_up
from streamjobs.mining.search import threads

MOST_RUNS, ENOUGH_SECONDS = 7, 0.5  # for each timing, of which the best counts
MOST_LISTED = 100_000  # sets; more are compared by their number for each length and count


class Cell(NamedTuple):
    data: str
    output: str
    count: int
    fastest: str | None = None  # pyfim's, where it takes too long to try them all

    @property
    def name(self):
        return f"{self.data} {self.output} {self.count}"

    def mine(self, rows):
        emitted = "frequent" if self.output == "frequent" else "closed"
        options = {"emit": [emitted], "maximal": self.output == "maximal", "max_itemsets": 10**9}
        miner = Miner(batches=1, min_support=0, min_count=self.count, **options)
        return miner.push(rows).outputs[emitted]


WORKLOADS = [
    *[Cell("retail", "frequent", count) for count in (88, 8)],
    *[Cell("kosarak", "frequent", count) for count in (92, 45)],
    Cell("mushroom", "frequent", 812),
    *[Cell("chess", "frequent", count) for count in (1918, 1450)],
    Cell("connect", "frequent", 54_046),
    Cell("retail", "closed", 88),
    Cell("retail", "closed", 2, "eclat"),
    *[Cell("kosarak", "closed", count) for count in (92, 10)],
    *[Cell("mushroom", "closed", count) for count in (812, 1)],
    *[Cell("chess", "closed", count) for count in (1918, 1279)],
    Cell("chess", "closed", 959, "fpgrowth c"),
    *[Cell("connect", "closed", count) for count in (54_046, 27_023)],
    Cell("connect", "closed", 8000, "fpgrowth c"),
    *[Cell("retail", "maximal", count) for count in (88, 3)],
    Cell("kosarak", "maximal", 92),
    Cell("kosarak", "maximal", 12, "eclat"),
    *[Cell("mushroom", "maximal", count) for count in (812, 2)],
    *[Cell("chess", "maximal", count) for count in (1918, 1118)],
    Cell("chess", "maximal", 840, "fpgrowth c"),
    *[Cell("connect", "maximal", count) for count in (54_046, 27_023)],
    Cell("connect", "maximal", 6756, "fpgrowth c"),
]
# The search's costs are not tuned on these.
FURTHER = [
    Cell("T10I4D100K", "frequent", 20),
    Cell("BMS-WebView-1", "frequent", 36),
    Cell("connect", "frequent", 40_000),
    Cell("T10I4D100K", "closed", 5),
    Cell("BMS-WebView-1", "closed", 12),
    Cell("online_retail", "closed", 100),
    Cell("groceries", "closed", 1),
    Cell("T10I4D100K", "maximal", 10),
    Cell("BMS-WebView-1", "maximal", 30),
    Cell("online_retail", "maximal", 100),
]


def best_seconds(function, *args, fewest_runs=1):
    times = []
    while len(times) < fewest_runs or (len(times) < MOST_RUNS and sum(times) < ENOUGH_SECONDS):
        times.append(timed(function, *args)[0])
    return min(times)


def spectrum(itemsets):
    """How many sets have each length and count, as pyfim reports when it only counts."""
    table, rows, _, min_length, _ = itemsets.nodes
    nodes = itemsets.table.nodes if min_length else table.nodes[rows]
    keys, sets = np.unique(nodes["count"] << 16 | nodes["length"], return_counts=True)
    return {(key & 0xFFFF, key >> 16): n for key, n in zip(keys.tolist(), sets, strict=True)}


def measure(cell, algorithms):
    """The sets; pyfim's fastest algorithm; and seconds for it, reading, one thread and all."""
    rows = datasets.baskets(cell.data)
    window, found = PeerWindow([rows], [1], 0, cell.count), cell.mine(rows)
    if len(found) <= MOST_LISTED:
        window.check(cell.output, found)
    elif spectrum(found) != window.mine(ALGORITHMS[cell.fastest or "fpgrowth"], cell.output, "#"):
        raise SystemExit(f"the sets of {cell.name} differ from pyfim's")
    sets = len(found)
    del found
    with collector_off():
        peer, fastest = min(
            (best_seconds(window.mine, ALGORITHMS[name], cell.output, "#"), name)
            for name in algorithms
        )
        reading = best_seconds(lambda: Miner(batches=1, min_support=0).add(rows))
        with patch.object(threads, "THREADS", 1):
            one_thread = best_seconds(cell.mine, rows, fewest_runs=2)
        return (
            sets,
            fastest,
            peer,
            reading,
            one_thread,
            best_seconds(cell.mine, rows, fewest_runs=2),
        )


def print_table(title, cells, every_algorithm):
    own = "reading, ms", "one thread, ms", "ratio", f"{threads.THREADS} threads, ms", "ratio"
    report.heading(title, "data", "output", "count", "sets", "pyfim", "its ms", *own)
    ratios = defaultdict(list)
    for cell in cells:
        algorithms = ALGORITHMS if every_algorithm or not cell.fastest else [cell.fastest]
        sets, fastest, peer, reading, one_thread, all_threads = measure(cell, algorithms)
        ratios[cell.output].append((peer / one_thread, peer / all_threads))
        report.row(
            *(datasets.label(cell.data), cell.output, cell.count, sets, fastest, 1000 * peer),
            *(1000 * reading, 1000 * one_thread, report.ratio(peer / one_thread)),
            *(1000 * all_threads, report.ratio(peer / all_threads)),
        )
    for output, pairs in ratios.items():
        one_thread, all_threads = map(geometric_mean, zip(*pairs, strict=True))
        means = report.ratio(one_thread), "", report.ratio(all_threads)
        report.row("geometric mean", output, *[""] * 6, *means)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--every-algorithm", action="store_true")
    options = parser.parse_args()
    warm_up()
    for title, cells in (("A whole window", WORKLOADS), ("Other whole windows", FURTHER)):
        if chosen := [cell for cell in cells if cell.name.startswith(tuple(options.names))]:
            print_table(title, chosen, options.every_algorithm)


if __name__ == "__main__":
    main()
