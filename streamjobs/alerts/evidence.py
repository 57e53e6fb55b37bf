"""One step's evidence: what sets were seen to do over each span, against what was expected."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamjobs.alerts import clumps, lately
from streamjobs.alerts.incident import Norm, OpenAlert
from streamjobs.alerts.memory import HOUR_MS, Memory
from streamjobs.alerts.rules import VIGIL_MS, AlertRules
from streamjobs.alerts.running import WIDTH, RunningCounts
from streamjobs.alerts.seasons import PRIOR_EVENTS, UNSEEN, Seasons
from streamjobs.alerts.sets import EVERYTHING, NO_SETS, having, joined, tally
from streamjobs.alerts.surprise import likelihood_ratio, scores, sharpening
from streamjobs.alerts.table import BLUR, COUNT, NOISE, CountedTable
from streamjobs.events import Mask
from streamjobs.mining.native.jit import Floats, Int64s

NO_OUTCOME = np.zeros(0, np.int64)
WORTH_CARRYING = 20_000  # words of recent batches, from which their counts are kept
LONGER_SPANS_NEED = 3  # times their length in recent batches
OUTCOME_TRUST = 20.0  # the batches that it takes to half believe in the dispersion of a rate
ELSEWHERE_PRIOR = 0.3
BLAME_POWER = 0.5
TROUBLE_POWER = 0.75  # how far trouble elsewhere excuses a set, against earlier days
TROUBLE_SWING = 0.5  # the relative variance of that excuse, for trouble hits sets unevenly
OWN_SWING = 0.1  # and that of any set's rate beside the others'


class Question(NamedTuple):
    kind: str
    outcome: Int64s = NO_OUTCOME  # its one code
    without: Int64s = NO_SETS  # the transactions that have any of these sets are left out


class Evidence(NamedTuple):
    """By set, and by span."""

    observed: Floats
    expected: Floats
    scores: Floats
    traffic: Floats  # of which `observed` is a part
    by_age: Floats  # the counts of each batch, the newest first
    norms: tuple[Floats, Floats, Floats] | None  # a Norm's fields, unless earlier days were used

    def where(self, kept: Mask) -> "Evidence":
        observed, expected, found, traffic, by_age = (each[kept] for each in self[:-1])
        norms = self.norms and (self.norms[0][kept], self.norms[1][kept], self.norms[2][kept])
        return Evidence(observed, expected, found, traffic, by_age, norms)

    def norm(self, place: int, span: int) -> Norm | None:
        return self.norms and Norm(*(float(each[place, span]) for each in self.norms))


class Silence(NamedTuple):
    """Of a key whose newest batch is empty."""

    expected: float  # since it was last heard
    score: float
    norm: Norm | None
    next_look: int | None  # the batch at which it may fire, if it goes on


class Scene:
    """A key's memory at its newest batch."""

    def __init__(self, rules: AlertRules, memory: Memory) -> None:
        self.rules, self.memory, self.batch = rules, memory, memory.status.newest
        self.seasons = _seasons(rules, memory)
        self._depth = self.batch + 1 - memory.status.first
        if self.seasons:
            self._depth = min(self._depth, int(rules.spans[-1]))
        self._tables: dict[bytes, CountedTable] = {}
        self._known_totals: dict[bytes, list[Floats]] = {}
        self._running: RunningCounts | None = None
        if memory.recent.words >= WORTH_CARRYING:
            self._running = memory.running = memory.running or RunningCounts()
            self._running.advance(memory, self._depth)
        else:
            memory.running = None

    def newest(self, batches: int) -> CountedTable:
        table = self.memory.recent.since(self.batch + 1 - batches)
        kept = table.when > self.batch - batches
        return table if kept.all() else table.where(kept)

    @cached_property
    def traffic(self) -> Floats:
        """All transactions, by span."""
        totals = self._totals(NO_SETS)[COUNT]
        return np.asarray(lately.during(totals, self.rules.spans)[0])

    def weigh(self, asked: Question, sets: Int64s, firing: OpenAlert | None = None) -> Evidence:
        """A firing alert's set is held against what was known before it fired."""
        return self._weigh(asked, sets, firing, asked.kind == "outcome" and not firing)

    def _weigh(
        self, asked: Question, sets: Int64s, firing: OpenAlert | None, is_contrasted: bool
    ) -> Evidence:
        rules, spans = self.rules, self.rules.spans
        totals = self._totals(asked.without)
        counts, noise = self._sums(joined(sets, asked.outcome), asked.without)
        observed = lately.during(counts, spans)
        rates = lately.during(noise, spans) / np.maximum(observed, 1)  # at which events are sampled
        exposures = totals[COUNT]
        if asked.kind == "outcome":
            exposures, noise = self._sums(sets, asked.without)
        traffic = lately.during(exposures, spans)

        if self.seasons and not (firing and firing.norm):
            expected, dispersions = self._by_season(self.seasons, asked, sets, traffic, firing)
            norms, is_usable = None, spans <= self._depth
        else:
            if firing and firing.norm:
                share, mean, dispersions = (np.full(observed.shape, each) for each in firing.norm)
            else:
                share, mean, dispersions = self._lately(asked, sets, counts, exposures, totals)
            norms, expected = (share, mean, dispersions), share * traffic
            if asked.kind == "rise":
                expected = np.maximum(expected, mean * spans)
            elif asked.kind == "drop" and rules.period_ms:
                # What a set has lost is lost to the traffic too, so the rest is the gauge.
                is_everything, rest = ~sets.any(axis=1, keepdims=True), np.maximum(1 - share, 1e-9)
                by_the_rest = np.minimum(share * (traffic - observed) / rest, mean * spans)
                expected = np.where(is_everything, mean * spans, by_the_rest)
                dispersions = dispersions / np.where(is_everything, 1, rest)
            is_usable = np.append(
                spans[0] < self._depth, LONGER_SPANS_NEED * spans[1:] <= self._depth
            )

        excused = expected
        if is_contrasted:
            trouble = self._trouble_elsewhere(asked, observed, expected)
            excused = expected * trouble ** (TROUBLE_POWER if self.seasons else 1)
            if self.seasons:
                uneven = TROUBLE_SWING * (excused - expected) ** 2 / np.maximum(excused, 1e-9)
                dispersions += (OWN_SWING * excused + uneven) * sets.any(axis=1, keepdims=True)
        growth = rules.config.min_growth
        if asked.kind == "drop":  # what has vanished cannot show how it is sampled
            growth = np.nextafter(1 / growth, 0)
            rates = np.maximum(rates, lately.during(totals[NOISE], spans) / np.maximum(traffic, 1))
        elif asked.kind == "outcome":
            rates += (
                (lately.during(noise, spans) - traffic) * expected / np.maximum(traffic, 1) ** 2
            )
        dispersions = np.where(rates > 1, np.maximum(dispersions, rates), dispersions)
        found = scores(observed, excused, dispersions, growth)
        if asked.kind == "outcome":
            found *= sharpening(observed, traffic, excused)
        if not firing:
            is_usable[-1] &= asked.kind == "drop" and spans[-1] * (rules.period_ms or 0) <= HOUR_MS
            if (unwell := self.memory.status.unwell.get(asked.kind)) is not None:
                is_usable[1:] &= spans[1:] <= self.batch - unwell
            found *= is_usable
        if asked.kind != "drop" and not firing:
            found *= (observed >= 2) & (observed[:, :1] >= (2 if asked.kind == "rise" else 1))
        return Evidence(
            observed, expected, found, np.broadcast_to(traffic, found.shape), counts, norms
        )

    @cached_property
    def silence(self) -> Silence:
        rules, status, seasons = self.rules, self.memory.status, self.seasons
        assert rules.period_ms
        silent, norm = self.batch - status.heard, None
        if seasons:
            (profile,) = seasons.profiles("drop", EVERYTHING, NO_OUTCOME, NO_SETS)
            levels = profile[seasons.places(np.arange(status.heard + 1, seasons.end))]
            dispersion = profile[: len(rules.spans)].max()
        else:
            counts, spans = self._totals(NO_SETS)[COUNT], np.array([silent])
            mean = float(counts.sum()) / max(self._depth - silent, 1)
            dispersion = lately.dispersions(counts, np.ones_like(counts), spans)[0, 0]
            norm = Norm(1.0, mean, float(dispersion))
            levels = np.full(silent + self._depth, mean * (silent < self._depth))
            levels[status.heard + 1 - status.born :] = 0  # no longer than the key had been heard
        expected, one = levels.cumsum(), np.ones((1, 1))
        found = expected * scores(one * 0, one, one * dispersion, 0.5)[0, 0]
        due = status.heard + 1 + max(int(np.searchsorted(found, rules.bar, "right")), silent)
        if due > status.heard + len(found):  # tomorrow may know more
            due = (
                self.memory.day_end(self.batch, rules.calendar)
                if rules.calendar
                else due + VIGIL_MS
            )
        is_watched = (due - status.heard) * rules.period_ms <= VIGIL_MS
        return Silence(expected[silent - 1], found[silent - 1], norm, due if is_watched else None)

    def blame(self, asked: Question, evidence: Evidence) -> Floats:
        """How well each set explains an outcome. Trouble elsewhere half excuses it."""
        observed, expected, _, traffic, *_ = evidence
        excused = expected * self._trouble_elsewhere(asked, observed, expected) ** BLAME_POWER
        return likelihood_ratio(observed, traffic, np.minimum(excused, observed))

    def _trouble_elsewhere(self, asked: Question, observed: Floats, expected: Floats) -> Floats:
        """By how much the rest of the traffic fails more than usual. No set is blamed for that."""
        whole = self._weigh(asked, EVERYTHING, None, False)
        rest = np.maximum(whole.expected - expected, 0) + ELSEWHERE_PRIOR
        return np.asarray(np.maximum((whole.observed - observed + ELSEWHERE_PRIOR) / rest, 1))

    def _sums(self, sets: Int64s, without: Int64s) -> list[Floats]:
        """The counts and their noise, by set and age."""
        if self._running and not len(without) and sets.shape[1] <= WIDTH:
            return self._running.sums(sets, lambda: self._recent(without))
        table = self._recent(without)
        return [*tally(table, sets, self.batch - table.when, self._depth, NOISE + 1)]

    def _totals(self, without: Int64s) -> list[Floats]:
        if (name := without.tobytes()) not in self._known_totals:
            self._known_totals[name] = self._sums(EVERYTHING, without)
        return self._known_totals[name]

    def _recent(self, without: Int64s) -> CountedTable:
        if (name := without.tobytes()) not in self._tables:
            table = self.memory.recent.since(self.batch + 1 - self._depth)
            self._tables[name] = table.where(~having(table, without)) if len(without) else table
        return self._tables[name]

    @cached_property
    def _blur(self) -> Floats:
        """By age."""
        table = self._recent(NO_SETS)
        ages = np.minimum(self.batch - table.when, self._depth)
        return np.asarray(np.bincount(ages, table.sums[:, BLUR], self._depth + 1)[None, :-1], float)

    def _by_season(
        self,
        seasons: Seasons,
        asked: Question,
        sets: Int64s,
        traffic: Floats,
        firing: OpenAlert | None,
    ) -> tuple[Floats, Floats]:
        spans, unknown_days = self.rules.spans, 0
        if firing and firing.batch is not None and self.rules.calendar:
            unknown_days = seasons.today - self.memory.day(firing.batch, self.rules.calendar)
        profiles = seasons.profiles(asked.kind, sets, asked.outcome, asked.without, unknown_days)
        if asked.kind == "outcome":
            expected = traffic * profiles[:, -1:]
            swing = profiles[:, -2:-1] * ~sets.any(axis=1, keepdims=True)
            return expected, np.maximum(profiles[:, : len(spans)], 1 + swing * expected)
        levels = profiles.take(seasons.places(self.batch - np.arange(spans[-1])), axis=1)
        return lately.during(levels, spans), profiles[:, : len(spans)].copy()

    def _lately(
        self, asked: Question, sets: Int64s, counts: Floats, exposures: Floats, totals: list[Floats]
    ) -> tuple[Floats, Floats, Floats]:
        spans = self.rules.spans
        earlier, exposed = lately.before(counts, spans), lately.before(exposures, spans)
        batches = np.maximum(self._depth - spans, 1)
        dispersions = lately.dispersions(counts, exposures, spans)
        if asked.kind == "outcome":
            failures, _ = self._sums(joined(EVERYTHING, asked.outcome), asked.without)
            overall = lately.before(failures, spans) + UNSEEN
            overall /= lately.before(totals[COUNT], spans) + 2 * UNSEEN
            share = (earlier + PRIOR_EVENTS * overall) / (exposed + PRIOR_EVENTS)
            trust = batches / (batches + OUTCOME_TRUST)
            return share, share * 0, dispersions**trust * (1 + spans / batches)
        if asked.kind == "rise":
            earlier = np.maximum(earlier, np.maximum(lately.before(self._blur, spans), UNSEEN))
        share, mean = earlier / np.maximum(exposed, 1), earlier / batches
        if not self.rules.period_ms:
            mean *= 0
        elif asked.kind == "drop" and (is_everything := ~sets.any(axis=1)).any():
            in_time = lately.dispersions(exposures, np.ones_like(exposures), spans)
            dispersions[is_everything] = in_time
        if (clump := clumps.usual(self.memory.status.clumps)) > 1:
            least = clumps.allowance(clump, counts, spans) if asked.kind == "rise" else clump
            dispersions = np.maximum(dispersions, least)
        return share, mean, dispersions * (1 + spans / batches)


def _seasons(rules: AlertRules, memory: Memory) -> Seasons | None:
    if not rules.calendar or (today := memory.day(memory.status.newest, rules.calendar)) < 1:
        return None
    seasons = memory.derived
    if not (isinstance(seasons, Seasons) and seasons.today == today):
        memory.derived = None  # let go of yesterday's first
        seasons = memory.derived = Seasons(memory, rules.calendar, today, rules.spans)
    return seasons
