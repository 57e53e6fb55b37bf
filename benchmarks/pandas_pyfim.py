"""What `streamjobs mine --config config/online-retail.toml` does, as a pandas and pyfim script.

`python -m benchmarks.pandas_pyfim FILE` prints each day's frequent sets and closed-set changes.
"""

import gc
import json
import sys
from collections import Counter

import fim
import pandas

DAYS, PERCENT, MIN_COUNT = 30, 2, 10


def daily_batches(path):
    lines = pandas.read_csv(
        path, usecols=["invoice", "item", "timestamp"], dtype=str, keep_default_na=False
    )
    lines = lines[~lines.invoice.str.startswith("C")]
    lines["timestamp"] = pandas.to_datetime(lines.timestamp, format="ISO8601")
    lines["item"] = lines.item.str.strip().astype(object)
    orders = lines.groupby("invoice", sort=False).agg({"item": tuple, "timestamp": "max"})
    days = orders.groupby(orders.timestamp.dt.floor("D")).item.agg(list).to_dict()
    return [days.get(day, []) for day in pandas.date_range(min(days), max(days))]


def slides(batches):
    """Each slide's frequent and closed sets, as {items: count}."""
    for end in range(1, len(batches) + 1):
        window = Counter(order for batch in batches[max(end - DAYS, 0) : end] for order in batch)
        least = max(MIN_COUNT, -(-window.total() * PERCENT // 100))
        window[()] += 1  # pyfim leaves out sets that are in every transaction
        found = (fim.fpgrowth(dict(window), target=target, supp=-least) for target in "sc")
        yield [{tuple(sorted(items)): count for items, count in sets} for sets in found]


def records(pairs):
    return [{"items": items, "count": count, "support": float(count)} for items, count in pairs]


def main(path):
    gc.disable()
    before = {}
    for number, (frequent, closed) in enumerate(slides(daily_batches(path)), 1):
        changes = {
            "added": records(x for x in closed.items() if x[0] not in before),
            "updated": records(x for x in closed.items() if before.get(x[0], x[1]) != x[1]),
            "removed": records(x for x in before.items() if x[0] not in closed),
        }
        print(json.dumps({"slide": number, "itemsets": records(frequent.items())}))
        print(json.dumps({"slide": number, **changes}))
        before = closed


if __name__ == "__main__":
    main(sys.argv[1])
