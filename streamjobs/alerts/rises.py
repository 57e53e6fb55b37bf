"""Find the combinations whose share of the newest batches has risen over the rest of the window.

    newest ──▶ [ recent ][ · · · baseline · · · ] ──▶ oldest

Transactions are counted unweighted, since the test is about samples.
"""

from collections.abc import Iterator, Sequence
from math import lgamma, log, log1p
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamjobs.config import AlertsConfig
from streamjobs.mining.miner import Miner
from streamjobs.mining.native.jit import Int64s, kernel, subroutine
from streamjobs.mining.results import Itemsets
from streamjobs.mining.store.rows import Rows

Items = tuple[str, ...]
Floats = NDArray[np.float64]

# A superset names the incident if it has this much of the rise of the most surprising set.
WHOLE_SHARE = 0.85
MAX_RUNS = 200  # of batches, among which a baseline's spread is measured


class Rise(NamedTuple):
    """A set whose share has risen."""

    items: Items
    folded: int  # the other sets that rose only because of this one


class Comparison:
    """A window, divided into its recent batches and the baseline."""

    def __init__(self, miner: Miner, config: AlertsConfig) -> None:
        self._miner, self._config = miner, config
        sizes, split = miner.batch_sizes, config.recent_batches
        self.recent_size, self.baseline_size = int(sizes[:split].sum()), int(sizes[split:].sum())

    def counts(self, sets: Itemsets | Rows | Sequence[Items]) -> Int64s:
        """Two rows: the counts in the recent batches, and in the baseline."""
        return self._miner.counts(sets, [self._config.recent_batches]).T.copy()

    def growth(self, recent: Int64s, baseline: Int64s) -> Floats:
        """The recent share over the baseline's, where a set counts as seen at least once."""
        expected = np.maximum(baseline, 1) * float(max(self.recent_size, 1))
        return np.asarray(recent * float(self.baseline_size) / expected)

    def rises(self, known: Sequence[Items]) -> Iterator[Rise]:
        """The rises that the known incidents do not explain, the most surprising first.

        Each incident takes its recent transactions away from every other set. Those that are
        then no longer significant are part of it: subsets, supersets and overlapping sets alike.
        """
        if not self.recent_size or not self.baseline_size:
            return
        sets = self._candidates()
        recent, baseline = self.counts(sets)
        bars = np.full(len(sets), log(max(len(sets), 1) / self._config.significance))
        if self._config.bursty:
            rising = np.flatnonzero(self._surprise(recent, baseline) > bars)
            bars[rising] *= self._dispersion(sets.take(rising))
        unexplained, incidents = recent, list(known)
        while len(rising := np.flatnonzero(self._surprise(unexplained, baseline) > bars)):
            sets, recent, bars = sets.take(rising), recent[rising], bars[rising]
            unexplained, baseline = unexplained[rising], baseline[rising]
            is_new = not incidents
            if is_new:
                incidents.append(self._strongest(sets, recent, unexplained, baseline))
            items = incidents.pop()
            unexplained = unexplained - self._shared_with(items, sets)
            if is_new:
                yield Rise(items, int((self._surprise(unexplained, baseline) <= bars).sum()) - 1)

    def _candidates(self) -> Itemsets:
        """The closed sets of the recent batches alone, however the job's outputs are shaped."""
        return self._miner.query(
            batches=self._config.recent_batches,
            emit=("closed",),
            max_itemsets=self._config.max_itemsets,
            top_k=None,
            min_length=1,
            max_length=None,
            maximal=False,
        ).closed

    def _surprise(self, recent: Int64s, baseline: Int64s) -> Floats:
        """−ln of each p-value; 0 for the sets that have grown too little."""
        grown = self.growth(recent, baseline) >= self._config.min_growth
        return fisher_surprise(recent * grown, self.recent_size, baseline, self.baseline_size)

    def _dispersion(self, sets: Itemsets) -> Floats:
        """How many times more each set's share varies within the baseline than chance would."""
        batch_sizes, first = self._miner.batch_sizes, self._config.recent_batches
        splits = range(first, len(batch_sizes), -((first - len(batch_sizes)) // MAX_RUNS))
        sizes = np.add.reduceat(batch_sizes, splits)
        counts, sizes = self._miner.counts(sets, splits)[:, 1:][:, sizes > 0], sizes[sizes > 0]
        shares = counts.sum(axis=1, keepdims=True) / self.baseline_size
        variances = np.where(shares, sizes * shares * (1 - shares), 1)
        pearson = ((counts - sizes * shares) ** 2 / variances).sum(axis=1)
        return np.asarray(np.maximum(pearson / max(len(sizes) - 1, 1), 1))

    def _strongest(
        self, sets: Itemsets, recent: Int64s, unexplained: Int64s, baseline: Int64s
    ) -> Items:
        """The most surprising set, with the items that nearly always come with its rise."""
        surprise = self._surprise(unexplained, baseline)
        excess = unexplained - baseline * float(self.recent_size) / self.baseline_size
        lengths = sets.table.nodes["length"]
        core = _best(sets, np.flatnonzero(surprise == surprise.max()))
        # A closed set that never occurs without the core contains it.
        contains_core = self._shared_with(sets[core].items, sets) == recent
        whole = np.flatnonzero(contains_core & (excess >= WHOLE_SHARE * excess[core]))
        return sets[_best(sets, whole[lengths[whole] == lengths[whole].max()])].items

    def _shared_with(self, items: Items, sets: Itemsets) -> Int64s:
        """For each set, the recent transactions that also have these items."""
        pairs = np.stack([np.arange(len(sets)), np.full(len(sets), len(sets))], axis=1).ravel()
        unions = Rows.concat([sets.as_rows(), Rows.of([items])]).take(pairs)
        shared: Int64s = self.counts(unions.merge(np.arange(0, len(pairs), 2)))[0]
        return shared


def _best(sets: Itemsets, tied: Int64s) -> int:
    """Break a tie by count and then by text: the order of sets can differ after a restart."""
    ranked = zip(sets.take(tied), tied.tolist(), strict=True)
    return int(min((-each.count, each.items, place) for each, place in ranked)[-1])


@kernel
def fisher_surprise(
    recent: Int64s, recent_size: int, baseline: Int64s, baseline_size: int
) -> Floats:
    """−ln of an upper bound on the p-value of Fisher's one-sided exact test, for each set.

    Each term of the tail falls faster than the one before, so a geometric series bounds it.
    """
    surprise = np.zeros(len(recent))
    for place in range(len(recent)):
        here, there = recent[place], baseline[place]
        if here * float(baseline_size) > there * float(recent_size):  # integers could overflow
            first = _ln_choose(recent_size, here) + _ln_choose(baseline_size, there)
            first -= _ln_choose(recent_size + baseline_size, here + there)
            fall = (recent_size - here) / (here + 1) * there / (baseline_size - there + 1)
            surprise[place] = log1p(-fall) - first
    return surprise


@subroutine
def _ln_choose(out_of: int, taken: int) -> float:
    return lgamma(out_of + 1) - lgamma(taken + 1) - lgamma(out_of - taken + 1)
