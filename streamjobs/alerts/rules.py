"""A job's settings, as the tests of its alerts use them."""

from math import log10

import numpy as np

from streamjobs.alerts.codes import codes_of
from streamjobs.alerts.memory import BLOCK, DAY_MS, RECENT_BATCHES, Calendar
from streamjobs.config import JobConfig

VIGIL_MS = 4 * DAY_MS  # a silent key is expected back for so long: over a long weekend
BRIEF_MS = 10 * 60_000
UNTIMED_BATCHES_A_DAY = 1000
SETS_AT_RISK = 0.1


def bar_of(config: JobConfig) -> float:
    """The score at which an alert fires. More batches in a day are more chances to be wrong."""
    period_ms = config.batch.period_ms
    a_day = max(DAY_MS / period_ms, 1) if period_ms else UNTIMED_BATCHES_A_DAY
    return log10(a_day * SETS_AT_RISK) - log10(config.alerts.significance)


def patience_of(config: JobConfig) -> int:
    """The batches after which a change is accepted as normal."""
    period_ms = config.batch.period_ms
    by_default = max(DAY_MS // period_ms, BLOCK) if period_ms else RECENT_BATCHES
    return config.alerts.accept_after or by_default


def afterlife_ms(config: JobConfig) -> int:
    """For how long after its last event the passing of time can still change a key's alerts."""
    alerts, period_ms = config.alerts, config.batch.period_ms or 0
    batches = config.warm_up + alerts.resolve_after + BLOCK**2 * alerts.recent_batches
    return batches * period_ms + alerts.drops * (VIGIL_MS + patience_of(config) * period_ms)


class AlertRules:
    def __init__(self, config: JobConfig) -> None:
        self.config, self.mining, self.period_ms = (
            config.alerts,
            config.mining,
            config.batch.period_ms,
        )
        self.calendar, self.warm_up = Calendar.of(config), config.warm_up
        self.bar, self.patience = bar_of(config), patience_of(config)
        self.spans = config.alerts.recent_batches * BLOCK ** np.arange(3)
        # A pause of a batch or two is then no recovery, so the next span must be calm too.
        self.has_brief_batches = 0 < int(self.spans[1]) * (self.period_ms or 0) <= BRIEF_MS
        self.kept_batches = max(self.warm_up, int(self.spans[-1]))
        self.excluded = codes_of(set(map(str, config.mining.exclude)))
        self.required = codes_of(set(map(str, config.mining.require)))
        names = list(dict.fromkeys(map(str, config.alerts.outcomes)))
        self.outcomes = dict(zip(names, codes_of(names).reshape(-1, 1), strict=True))

    def least_count(self, transactions: float) -> float:
        return max(float(self.mining.min_ratio) * transactions, self.mining.min_count, 2.0)
