"""Baskets from several stores, for the tests of what reads and queries a keyed job."""

from collections import defaultdict
from random import Random

from tests.support.brute_force import brute_force

STORES = ["north", "south", "east", "west"]
BATCH_SIZE = 10
WEIGHTS = [3, 2, 1]


class Stores:
    """Feeds a job with `input.key = "store"` and the default batches, and knows the answers."""

    def __init__(self, job, items="abcde"):
        self._job, self._items, self._random = job, list(items), Random(7)
        self.batches = defaultdict(list)

    def send(self, slides):
        for store in STORES * slides:
            sizes = (self._random.randint(1, 4) for _ in range(BATCH_SIZE))
            batch = [self._random.sample(self._items, size) for size in sizes]
            self.batches[store].append(batch)
            self._job.send(({"store": store, "items": items} for items in batch), flush=False)
        self._job.send([])

    def expected(self, store, output, slide=None, weights=WEIGHTS, min_support=0.2, **options):
        return brute_force(self.batches[store][:slide], weights, min_support, **options)[output][0]


def sets_of(itemsets):
    """Itemsets decoded from JSON, as {items: (count, support)}."""
    return {tuple(each["items"]): (each["count"], each["support"]) for each in itemsets}
