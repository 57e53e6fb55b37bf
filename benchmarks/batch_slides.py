"""Table A: slides of a weighted window beside pyfim.

With `--avx2`, it runs on the kernels that the image has for a processor with AVX2.
pyfim's turns come between the slides, and leave the processor's caches cold for the next one.
With `--apart`, the slides are timed in a run of their own.
"""

import argparse
import os
import sys
from statistics import fmean, geometric_mean
from typing import NamedTuple

import msgpack
import msgspec

from benchmarks import datasets, report
from benchmarks.peer import ALGORITHMS, TARGETS, PeerWindow, collector_off, timed
from streamjobs import Miner, config
from streamjobs.formats.records import RecordEncoder
from streamjobs.mining.miner import warm_up
from streamjobs.mining.native.jit import cache_folder
from streamjobs.windowing.slides import KeyedSlide

PEER_SLIDES = 6  # spread over the run; streamjobs is timed on every slide
FORMATS = {"msgpack": msgpack.packb, "json": msgspec.json.encode}  # with the peer's encoders
AVX2 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+popcnt,+avx2"}  # deploy/with-kernels


class Workload(NamedTuple):
    data: str
    batches: int
    size: int
    min_support: float

    @property
    def weights(self):
        return list(range(self.batches, 0, -1))

    def stream(self):
        rows = datasets.baskets(self.data)
        return [rows[at : at + self.size] for at in range(0, len(rows) - self.size + 1, self.size)]

    def miner(self):
        return Miner(weights=self.weights, min_support=self.min_support)


WORKLOADS = [
    Workload("groceries", 3, 1000, 0.005),
    Workload("retail", 10, 1000, 0.002),
    Workload("retail", 50, 1000, 0.002),
    Workload("retail", 10, 5000, 0.001),
    Workload("T10I4D100K", 20, 2500, 0.002),
    Workload("BMS-WebView-1", 10, 3000, 0.002),
    Workload("online_retail", 30, 500, 0.01),
    Workload("mushroom", 10, 400, 0.3),
    Workload("chess", 10, 200, 0.75),
]
OTHER = [
    Workload("groceries", 5, 100, 0.02),
    Workload("groceries", 8, 1000, 0.0005),
    Workload("retail", 4, 15000, 0.05),
    Workload("retail", 20, 2000, 0.0002),
    Workload("retail", 300, 200, 0.003),
    Workload("T10I4D100K", 5, 10000, 0.01),
    Workload("T10I4D100K", 10, 1000, 0.001),
    Workload("BMS-WebView-1", 20, 2000, 0.0012),
    Workload("online_retail", 6, 1500, 0.008),
    Workload("mushroom", 4, 1000, 0.2),
    Workload("chess", 5, 400, 0.62),
]


class OwnSlides:
    """Batch in, records out."""

    def __init__(self, workload, form="msgpack"):
        tables = {"batch": {"size": 1}, "window": {"batches": 1}, "mining": {"min_support": 0}}
        tables["output"] = {"format": form}
        self.encoder = RecordEncoder(config.load(None, tables, offline=True))
        self.miner = workload.miner()

    def push(self, batch):
        """The seconds for mining and for the whole slide, and the slide."""
        mining, slide = timed(self.miner.push, batch)
        keyed = KeyedSlide(None, 1, slide.window, None, None, slide, "size", from_empty=False)
        return mining, mining + timed(self.encoder.slide, keyed)[0], slide


def peer_slide(window, algorithm, before, encode):
    """What a user of pyfim writes: mine twice, diff two dicts, encode."""

    def records(pairs):
        return [{"items": items, "support": support} for items, support in pairs]

    frequent = window.mine(algorithm, "frequent", "a")
    closed = {tuple(sorted(items)): s for items, s in window.mine(algorithm, "closed", "a")}
    changes = {
        "added": records(pair for pair in closed.items() if pair[0] not in before),
        "updated": records((x, s) for x, s in closed.items() if before.get(x, s) != s),
        "removed": records(pair for pair in before.items() if pair[0] not in closed),
    }
    return encode({"itemsets": records(frequent)}), encode(changes)


def slides_apart(workload, form):
    """The seconds for mining and for the whole slide, with nothing between the slides."""
    stream, own = workload.stream(), OwnSlides(workload, form)
    with collector_off():
        return [own.push(batch)[:2] for batch in stream][workload.batches :]


def measure(workload, form, apart):
    """Mean frequent sets, and mean seconds: own and peer's mining, own and peer's whole slide."""
    stream, own = workload.stream(), OwnSlides(workload, form)
    for batch in stream[: workload.batches]:
        own.push(batch)
    steady = range(workload.batches, len(stream))
    sampled = steady[:: -(-len(steady) // PEER_SLIDES)]
    own_times, counting, whole, sets = [], {output: [] for output in TARGETS}, [], []
    with collector_off():
        for newest in steady:
            *seconds, slide = own.push(stream[newest])
            own_times.append(seconds)
            sets.append(len(slide.frequent))
            if newest in sampled:
                earlier, window = (
                    PeerWindow(stream[:end], workload.weights, workload.min_support)
                    for end in (newest, newest + 1)
                )
                for output, times in counting.items():
                    window.check(output, getattr(slide, output))
                    times.append(window.counting_seconds(output))
                before = earlier.supports("closed")
                algorithms, rest = ALGORITHMS.values(), (before, FORMATS[form])
                whole.append([timed(peer_slide, window, each, *rest)[0] for each in algorithms])

    def means(rows):
        return [fmean(column) for column in zip(*rows, strict=True)]

    mining, whole_slide = means(slides_apart(workload, form) if apart else own_times)
    peer_mining = sum(min(means(times)) for times in counting.values())
    return fmean(sets), mining, peer_mining, whole_slide, min(means(whole))


def peak_megabytes(workload):
    """Of the steady state: the window is filled without mining the slides on the way."""

    def run():
        miner = workload.miner()
        miner.resume(stream[: workload.batches])
        for batch in stream[workload.batches :]:
            miner.push(batch)

    stream = workload.stream()
    warm_up()
    return report.megabytes_added(run)


def print_table(title, workloads, apart):
    columns = [
        column
        for own in ("push", "whole slide", "in JSON")
        for column in (f"{own}, ms", "pyfim, ms", "ratio")
    ]
    report.heading(title, "data", "window", "support", "frequent sets", *columns, "peak MB")
    ratios = []
    for workload in workloads:
        sets, *seconds = measure(workload, "msgpack", apart)
        pairs = seconds[:2], seconds[2:], measure(workload, "json", apart)[3:]
        ratios.append([peer / own for own, peer in pairs])
        report.row(
            datasets.label(workload.data),
            f"{workload.batches} × {workload.size:,}",
            workload.min_support,
            round(sets),
            *[
                cell
                for own, peer in pairs
                for cell in (1000 * own, 1000 * peer, report.ratio(peer / own))
            ],
            report.in_new_process(peak_megabytes, workload),
        )
    means = map(geometric_mean, zip(*ratios, strict=True))
    cells = [cell for mean in means for cell in ("", "", report.ratio(mean))]
    report.row("geometric mean", "", "", "", *cells, "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--avx2", action="store_true")
    parser.add_argument("--apart", action="store_true")
    options = parser.parse_args()
    avx2, apart = options.avx2, options.apart
    if avx2 and not AVX2.items() <= os.environ.items():  # Numba has read its settings already
        folder = {"NUMBA_CACHE_DIR": f"{cache_folder()}-avx2"}
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2 | folder)
    warm_up()
    print_table("Batch slides" + " with AVX2 kernels" * avx2, WORKLOADS, apart)
    if not avx2:
        print_table("Other batch slides", OTHER, apart)


if __name__ == "__main__":
    main()
