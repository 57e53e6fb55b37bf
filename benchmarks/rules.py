"""Rules of one window beside pyfim's: python -m benchmarks.rules. Both mine it from scratch."""

from statistics import geometric_mean

import fim

from benchmarks import datasets, report
from benchmarks.batch_slides import WORKLOADS
from benchmarks.peer import PeerWindow, collector_off, timed
from streamjobs import Miner

CONFIDENCE_PERCENT = 50
REPEATS = 5


def measure(workload):
    """The number of rules, and the least seconds: own as arrays, own as records, and pyfim's."""
    batches = workload.stream()[: workload.batches]
    miner = Miner(
        weights=workload.weights,
        min_support=workload.min_support,
        min_confidence=CONFIDENCE_PERCENT / 100,
        emit=["rules"],
    )
    miner.resume(batches)
    window = PeerWindow(batches, workload.weights, workload.min_support)

    def peer_rules():  # mode o: the support is that of both sides together
        limits = {"supp": -window.floor, "conf": CONFIDENCE_PERCENT, "zmin": 2}
        return fim.arules(window.transactions, **limits, mode="o", report="ab")

    own = {(r.antecedent, *r.consequent): (r.support, r.confidence) for r in miner.query().rules}
    if own != {(tuple(sorted(body)), head): (a, a / b) for head, body, a, b in peer_rules()}:
        raise SystemExit(f"the rules of {workload} differ from pyfim's")
    with collector_off():
        runs = lambda: miner.query().rules, lambda: miner.query().rules.pack(), peer_rules
        return len(own), *(min(timed(run)[0] for _ in range(REPEATS)) for run in runs)


def main(workloads):
    columns = "query, ms", "with records, ms", "pyfim, ms", "ratio"
    report.heading("Rules", "data", "window", "support", "rules", *columns)
    ratios = []
    for workload in workloads:
        rules, own, packed, peer = measure(workload)
        ratios.append(peer / own)
        report.row(
            datasets.label(workload.data),
            f"{workload.batches} × {workload.size:,}",
            *(workload.min_support, rules, 1000 * own, 1000 * packed, 1000 * peer),
            report.ratio(ratios[-1]),
        )
    report.row("geometric mean", *[""] * 6, report.ratio(geometric_mean(ratios)))


if __name__ == "__main__":
    main(WORKLOADS)
