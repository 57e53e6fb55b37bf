"""A year of real order lines, keyed by country, as untidily as a real topic has them."""

import time
from collections import Counter
from math import ceil
from pathlib import Path
from zlib import crc32

import fim
import numpy as np
import pandas
import pytest

from benchmarks import datasets
from streamjobs.config import DAY, HOUR
from streamjobs.formats.results import decode
from streamjobs.formats.views import Views
from tests.support.brute_force import as_dict
from tests.support.needs import needs_data

pytestmark = needs_data

MAX_DELAY_MS, STRAYS = 6 * HOUR, 10


def as_sent():
    """In time order, but for a hundredth of the orders; with a few wild times, the first too."""
    columns = ["invoice", "item", "timestamp", "country"]
    path = Path(datasets.FOLDER, "online_retail.csv.gz")
    lines = pandas.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)
    lines["at"] = (
        pandas.to_datetime(lines.pop("timestamp")).astype("datetime64[ms]").astype("int64")
    )
    rng, (orders, names) = np.random.default_rng(1), pandas.factorize(lines.invoice)
    delays = rng.integers(1, MAX_DELAY_MS, len(names)) * (rng.random(len(names)) < 0.01)
    lines = lines.iloc[np.argsort(lines["at"] + delays[orders], kind="stable")].reset_index(
        drop=True
    )
    strays, now_ms = (
        [0, *rng.choice(len(lines), STRAYS - 1, replace=False)],
        int(time.time() * 1000),
    )
    lines.loc[strays, "at"] = np.resize([now_ms, 0, now_ms + 365 * DAY], STRAYS)
    lines.loc[strays, "invoice"] = "stray"
    return lines


def mined(orders, target, threshold):
    window = Counter(orders) + Counter([()])  # pyfim leaves out sets that are in every transaction
    found = fim.fpgrowth(dict(window), target=target, supp=-ceil(threshold))
    return {tuple(sorted(items)): (count, count) for items, count in found}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("partitions", [1, 4])
def test_every_line_counts_and_each_countrys_last_window_equals_pyfim(new_job, partitions):
    job, lines = new_job(partitions, mining={"min_support": 0.02}), as_sent()
    job.configure(
        input={"key": "country", "transaction": "invoice", "items": "item", "time": "at"},
        batch={"size": None, "interval": "1h"},
        window={"weights": None, "batches": 24},
    )
    kept = lines[lines.invoice != "stray"]
    closing = {"item": "x", "country": "later", "at": int(kept["at"].max()) + 2 * DAY}
    for number, line in enumerate(lines.to_dict("records")):
        job.send([line], crc32(line["country"].encode()) % partitions, number % 50_000 == 0)
    for partition in range(partitions):
        job.send([closing | {"invoice": n} for n in range(3)], partition)
    worker = job.start()
    job.catch_up(500)
    assert job.set_aside().total() == STRAYS
    assert worker.metric("transactions_total") == len(kept) + 3 * partitions

    # Lines a minute apart are further apart than `orders.gap`, and so are two transactions.
    orders = kept.groupby(["country", "invoice", "at"]).item.agg(frozenset).reset_index()
    ends_ms = ((orders.groupby("country")["at"].max() + MAX_DELAY_MS) // HOUR + 1) * HOUR
    views = Views()
    for output in ("frequent", "closed"):
        for value in (message.value() for message in job.messages(output)):
            if (record := decode(value)).window.end <= ends_ms[record.key]:
                views.apply(record)
    for country, own in orders.groupby("country"):
        is_held = own["at"].between(ends_ms[country] - DAY, ends_ms[country] - 1)
        window = own[is_held].item.map(tuple)
        frequent, closed = views.frequent[country], views.closed[country]
        assert frequent.window.transactions == len(window), country
        assert not closed.truncated
        assert as_dict(closed.itemsets.values()) == mined(window, "c", len(window) / 50), country
        assert as_dict(frequent.itemsets) == mined(window, "s", frequent.threshold), country
