"""How good the default alerts are: python -m benchmarks.alerts [TRIALS]. Nothing here is timed."""

import csv
import gzip
import sys
from collections import Counter
from pathlib import Path
from random import Random

from benchmarks import datasets, report
from streamjobs import config
from streamjobs.alerts.detector import Detector
from streamjobs.inputs.files.reading import read_events
from streamjobs.mining.miner import Miner
from streamjobs.mining.store.rows import Rows
from streamjobs.windowing.offline import OfflineJob

SIZE, BATCHES, MIN_SUPPORT = 1000, 10, 0.01
PLANTED_SHARE, PLANTED_BATCHES, BATCHES_AFTER = 0.04, 3, 3
QUIET_SLIDES_A_TRIAL = 10
INTRUSIONS = "ait_ads_russellmitchell.csv.gz"
ATTRIBUTES = ["short", "host"]
OUTSIDE = "outside every phase"


def job(batch, batches, **more):
    mining = {"min_support": MIN_SUPPORT, "emit": ["alerts"]}
    tables = {"batch": batch, "window": {"batches": batches}, "mining": mining}
    return config.load(None, tables | more, offline=True)


def shuffled_batches(baskets, count, random):
    """A data set that is too small is shuffled again each time that it runs out."""
    rows = []
    while len(rows) < count * SIZE:
        rows += random.sample(baskets, min(len(baskets), count * SIZE - len(rows)))
    return [rows[start : start + SIZE] for start in range(0, len(rows), SIZE)]


def firings(batches):
    settings = job({"size": SIZE}, BATCHES)
    miner, detector = Miner.of(settings.window, settings.mining), Detector(settings)
    fired = []
    for number, batch in enumerate(batches, 1):
        miner.push(Rows.of(batch))
        fired += [alert for alert in detector.slide(miner, number) if alert.state == "firing"]
    return fired


def false_alerts(baskets, slides, random):
    """In so many slides after the warm-up."""
    return len(firings(shuffled_batches(baskets, BATCHES - 1 + slides, random)))


def is_caught(baskets, items, random):
    """Whether planting the items fires one alert and no other, in time, and with their names."""
    batches = shuffled_batches(baskets, BATCHES + PLANTED_BATCHES + BATCHES_AFTER, random)
    for batch in batches[BATCHES : BATCHES + PLANTED_BATCHES]:
        for place in random.sample(range(SIZE), round(PLANTED_SHARE * SIZE)):
            batch[place] = [*batch[place], *items]
    fired = [(alert.items, alert.since - BATCHES) for alert in firings(batches)]
    return fired in ([(tuple(sorted(items)), slide)] for slide in (1, 2))


def item_pools(baskets):
    """What a planted combination is drawn from."""
    ranked = [item for item, _ in Counter(item for row in baskets for item in row).most_common()]
    return {"new items": ["x", "y", "z"], "any items": ranked, "top 50 items": ranked[:50]}


def on_shuffled_baskets(trials):
    slides = trials * QUIET_SLIDES_A_TRIAL
    pools = [f"caught of {trials}: {pool}" for pool in item_pools([])]
    report.heading("Shuffled baskets", "data", f"false alerts in {slides:,} slides", *pools)
    for name in datasets.SPARSE:
        baskets, random = datasets.baskets(name), Random(name)
        caught = [
            sum(is_caught(baskets, random.sample(pool, 3), random) for _ in range(trials))
            for pool in item_pools(baskets).values()
        ]
        report.row(datasets.label(name), false_alerts(baskets, slides, random), *caught)


def alerts_by_phase(path, events, interval, batches, bursty):
    """An alert belongs to a phase if its batch has an event of that phase with all its items."""
    fields = {"attributes": ATTRIBUTES, "time": "time"}
    settings = job({"interval": interval}, batches, input=fields, alerts={"bursty": bursty})
    tally = Counter()
    for keyed in OfflineJob(settings, print).slides(read_events(path, settings.input)):
        batch_ms = range(keyed.end_ms - settings.batch.period_ms, keyed.end_ms)
        for fired in (set(alert.items) for alert in keyed.alerts if alert.state == "firing"):
            phases = {phase for phase, ms, items in events if ms in batch_ms and items >= fired}
            tally.update([*(phases or [OUTSIDE]), "all alerts"])
        tally["slides"] += 1
    return tally


def on_intrusions(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        events = [
            (row["time_label"], int(row["time"]) * 1000, {f"{a}={row[a]}" for a in ATTRIBUTES})
            for row in csv.DictReader(file)
            if row["time_label"] != "false_positive"
        ]
    runs = [(*window, bursty) for window in [("1m", 60), ("10m", 144)] for bursty in (False, True)]
    tallies = [alerts_by_phase(path, events, *run) for run in runs]
    columns = [f"{batches} × {interval}{', bursty' * bursty}" for interval, batches, bursty in runs]
    report.heading("Intrusions", "phase", "events", *columns)
    phases = Counter(phase for phase, *_ in sorted(events, key=lambda event: event[1]))
    for name in [*phases, OUTSIDE, "all alerts", "slides"]:
        report.row(name, phases[name] or "", *(tally[name] for tally in tallies))


if __name__ == "__main__":
    on_shuffled_baskets(int(sys.argv[1]) if sys.argv[1:] else 100)
    if datasets.FOLDER:
        on_intrusions(Path(datasets.FOLDER, INTRUSIONS))
