"""What alerts take from the mining window: watches, and the shares in a record."""

from fractions import Fraction
from typing import Any

from streamjobs.alerts.alert import Items, Share
from streamjobs.mining.miner import Miner
from streamjobs.mining.problem import weigh


def ratios(miner: Miner, sets: list[Items]) -> list[Fraction]:
    """Each set's weighted share of the window."""
    weights, total = weigh(miner.model.schedule, miner.batch_sizes.tolist())
    return [Fraction(support, total or 1) for support in (miner.counts(sets) @ weights).tolist()]


def shares(miner: Miner, items: Items, recent_batches: int) -> dict[str, Any]:
    """The fields of an alert that compare the window's newest batches with the rest of it."""
    sizes, ((count, earlier),) = miner.batch_sizes, miner.counts([items], [recent_batches]).tolist()
    recent = Share(count, int(sizes[:recent_batches].sum()))
    baseline = Share(earlier, int(sizes[recent_batches:].sum()))
    growth = count * baseline.transactions / (max(earlier, 1) * max(recent.transactions, 1))
    ratio = float(ratios(miner, [items])[0])
    return {"recent": recent, "baseline": baseline, "growth": growth, "ratio": ratio}
