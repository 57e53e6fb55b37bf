"""How often suggestions hit, and how soon they come: python -m benchmarks.recommendations.

Give `hits` or `latency` for only that part.
"""

import csv
import gzip
import http.client
import json
import sys
import time
from collections import defaultdict
from itertools import chain, cycle, islice
from pathlib import Path
from random import Random
from urllib.parse import urlencode

import numpy as np

from benchmarks import datasets, report
from benchmarks.kafka_jobs import FRESH, Workload, benchmark_jobs, send
from streamjobs import Miner
from tests.support.jobs import Job, eventually

K = 5
CART_SIZES = 1, 3
# data: the batches of a window, and the baskets of each; None is a trading day's.
WINDOWS = {
    "online_retail": (28, None),
    "retail": (10, 2000),
    "groceries": (10, 400),
    "BMS-WebView-1": (10, 2000),
    "kosarak": (10, 1000),
}
SLIDING, BASKETS_A_SECOND, REQUESTS = Workload(100, 1000, 0.002), 2000, 5000


def batches_of(name, size):
    if size or not datasets.FOLDER:
        rows, size = datasets.baskets(name), size or 70
        return [rows[at : at + size] for at in range(0, len(rows), size)]
    days = defaultdict(lambda: defaultdict(dict))
    with gzip.open(Path(datasets.FOLDER, f"{name}.csv.gz"), "rt", encoding="utf-8") as file:
        for line in csv.DictReader(file):
            if not line["invoice"].startswith("C"):  # a cancellation
                days[line["timestamp"][:10]][line["invoice"]][line["item"]] = None
    return [[list(items) for items in orders.values()] for _, orders in sorted(days.items())]


class Neighbours:
    """The two usual methods. Ties and empty places go to the best sellers, which helps both."""

    def __init__(self, baskets):
        self.items, ids = np.unique(list(chain.from_iterable(baskets)), return_inverse=True)
        self.ids = {item: number for number, item in enumerate(self.items.tolist())}
        self.counts, self.baskets = np.bincount(ids), defaultdict(list)
        for basket in np.split(ids, np.cumsum([len(each) for each in baskets])[:-1]):
            for item in basket.tolist():
                self.baskets[item].append(basket)
        self.together = {}

    def recommend(self, cart):
        """By co-occurrence, and by cosine."""
        known = [self.ids[item] for item in cart if item in self.ids]
        plain, cosine = np.zeros((2, len(self.items)))
        for item in known:
            if item not in self.together:
                met = np.concatenate(self.baskets[item])
                self.together[item] = np.unique(met, return_counts=True)
            others, counts = self.together[item]
            plain[others] += counts
            cosine[others] += counts / np.sqrt(self.counts[others] * self.counts[item])
        for scores in (plain, cosine):
            scores += 1e-12 * self.counts
            scores[known] = -1
            yield self.items[np.argpartition(-scores, K)[:K]].tolist()


def hit_rates(name, every=1):
    """By cart size: the carts, and two rates for streamjobs, co-occurrence and cosine.

    Each basket of a batch gives a cart for the window before it. The first rate is the chance that
    one other item of the basket is suggested, and the second that any is.
    """
    span, size = WINDOWS[name]
    batches, random, hits = batches_of(name, size), Random(0), defaultdict(list)
    miner = Miner(batches=span, min_support=1)
    for number, batch in enumerate(batches):
        if number >= span and number % every == 0:
            peers = Neighbours(list(chain.from_iterable(batches[number - span : number])))
            for basket, length in ((b, n) for b in batch for n in CART_SIZES if len(b) > n):
                cart = random.sample(basket, length)
                own = [suggestion.item for suggestion in miner.recommend(cart, K)]
                found = [len({*each} & {*basket}) for each in (own, *peers.recommend(cart))]
                hits[length].append([np.divide(found, len(basket) - length), np.sign(found)])
        miner.add(batch)
    return {length: (len(hits[length]), *np.mean(hits[length], axis=0)) for length in CART_SIZES}


def show_hit_rates():
    columns = "streamjobs", "co-occurrence", "cosine", "ratio", "ratio, any item"
    report.heading(f"Hits at {K}", "data", "window", "cart", "carts", *columns)
    for name, (span, size) in WINDOWS.items():
        if not datasets.FOLDER and name not in datasets.SPARSE:
            continue
        window = f"{span} × {size:,}" if size else f"{span} days"
        for length, (carts, one, some) in hit_rates(name).items():
            ratios = (float(rates[0] / rates[1:].max()) for rates in (one, some))
            report.row(
                *(datasets.label(name), window, length, carts, *(f"{rate:.1%}" for rate in one)),
                *map(report.ratio, ratios),
            )


def _keep_sliding(folder, bootstrap, name, start):
    """Runs in a process of its own, until it is killed."""
    baskets = islice(cycle(datasets.baskets("retail")), start, None)
    (folder := folder / f"{name}-sender").mkdir()
    send(Job(folder, bootstrap, name), ({"items": b} for b in baskets), 10**9, BASKETS_A_SECOND)


def time_requests(worker, requests):
    """The milliseconds of each, and the slides seen. One client asks, 100 times a second."""
    random, baskets = Random(0), datasets.baskets("retail")
    connection, times_ms, slides = http.client.HTTPConnection("127.0.0.1", worker.port), [], set()
    for number in range(requests + 1):
        basket = random.choice(baskets)
        cart = random.sample(basket, min(CART_SIZES[number % 2], len(basket)))
        started = time.perf_counter()
        connection.request("GET", f"/api/recommend?{urlencode({'item': cart}, doseq=True)}")
        answer = json.load(connection.getresponse())
        times_ms.append(1000 * (time.perf_counter() - started))
        assert len(answer["suggestions"]) == K
        slides.add(answer["slide"])
        time.sleep(max(started + 0.01 - time.perf_counter(), 0))
    return times_ms, len(slides)


def show_latency(workload=SLIDING, requests=REQUESTS):
    columns = "slides", "first, ms", "median, ms", "p99, ms", "most, ms"
    report.heading(f"/api/recommend on retail, {workload}, while it slides", "worker", *columns)
    held = workload.batches * workload.size
    with benchmark_jobs() as new_job, new_job(workload) as job:
        send(job, ({"items": basket} for basket in cycle(datasets.baskets("retail"))), held)
        workers = [job.start(processes=FRESH) for _ in range(2)]
        job.catch_up(600)
        eventually(lambda: all(worker.is_ready() for worker in workers))
        arguments = job.folder, job.tables["kafka"]["bootstrap.servers"], job.name, held
        (sender := FRESH.Process(target=_keep_sliding, args=arguments, daemon=True)).start()
        try:
            eventually(lambda: sum(worker.metric("messages_total") for worker in workers) > held)
            for worker in workers:
                (first_ms, *times_ms), slides = time_requests(worker, requests)
                role = "the window's owner" if worker.metric("windows") else "another"
                percentiles = np.percentile(times_ms, [50, 99, 100]).tolist()
                report.row(role, slides, first_ms, *percentiles)
        finally:
            sender.kill()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["hits", "latency"]:
        {"hits": show_hit_rates, "latency": show_latency}[part]()
