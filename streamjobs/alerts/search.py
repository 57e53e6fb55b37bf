"""Which sets to test, which of those that pass to name, and which are the same news."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamjobs.alerts import drift
from streamjobs.alerts.alert import Items
from streamjobs.alerts.codes import NO_ITEM, codes_of
from streamjobs.alerts.evidence import NO_OUTCOME, Evidence, Question, Scene
from streamjobs.alerts.incident import Incident, Norm
from streamjobs.alerts.sets import EVERYTHING, NO_SETS, as_sets, frequent, having, joined
from streamjobs.alerts.table import COUNT, CountedTable
from streamjobs.events import Mask
from streamjobs.mining.native.jit import Floats, Int64s

WHOLE_SHARE = 0.85  # a superset names a change if it has this much of it
LESSER_CAUSE = 0.6  # of the likelihood ratio of the first, which another cause must have
MOVED_SHARE = 0.5
MAX_EXAMPLES, MAX_EXAMPLE_ITEMS = 3, 30


class Finding(NamedTuple):
    kind: str
    outcome: str | None
    items: Items
    score: float
    observed: float
    expected: float
    span: int = 0
    norm: Norm | None = None
    folded: int = 0
    examples: tuple[Items, ...] = ()


class _Line(NamedTuple):
    """One question, with its sets that pass."""

    asked: Question
    outcome: str | None
    source: CountedTable  # where the sets were found
    sets: Int64s
    scales: Floats | None = None  # by which the score of each is divided

    def where(self, kept: Mask) -> "_Line":
        scales = None if self.scales is None else self.scales[kept]
        return self._replace(sets=self.sets[kept], scales=scales)


def set_of(alert_items: Items, outcome: str | None) -> Int64s:
    return codes_of([item for item in alert_items if item != outcome])


class Search:
    """Each alert takes its transactions away from the other sets, in the baseline too.

    Those that then no longer pass are part of it: subsets, supersets and overlapping sets alike.
    """

    def __init__(self, scene: Scene, known: Sequence[Incident]) -> None:
        self._scene, self._rules = scene, scene.rules
        self._known = [
            (each.alert.kind, each.outcome, set_of(each.alert.items, each.outcome))
            for each in known
        ]
        echoes = scene.memory.status.echoes
        self._known += [(echo.kind, None, codes_of(echo.items)) for echo in echoes]
        self._first_ratios = dict[str | None, float]()
        self._scales = drift.scales(scene.memory.status.top_scores, self._rules.bar)

    def findings(self, room: int) -> list[Finding]:
        """The most surprising first."""
        found: list[Finding] = []
        scene, lines, tops = self._scene, [], []
        for line in self._lines():
            if len(line.sets):
                evidence = scene.weigh(line.asked, line.sets)
                if line.outcome:
                    line = line.where(is_real := ~self._is_only_a_shift(line.sets, evidence))
                    evidence = evidence.where(is_real)
                elif not scene.seasons:
                    best = evidence.scores.max(axis=1)
                    sorts = drift.sorts(line.sets, best)
                    tops.append(drift.tops(sorts, best * self._is_unrelated(line.sets)))
                    line = line._replace(scales=self._scales[sorts])
                lines.append((line, _scaled(evidence, line)))
        drift.note(scene.memory.status.top_scores, tops)
        passing = self._unexplained(self._passing(lines))
        while passing and len(found) < room:
            line, evidence = max(passing, key=self._precedence)
            before = sum(len(each.sets) for each, _ in passing)
            finding = self._name(line, evidence)
            if finding:
                self._known.append(
                    (finding.kind, line.outcome, set_of(finding.items, line.outcome))
                )
            passing = self._unexplained(
                [each for each in passing if finding or each[0] is not line]
            )
            if finding:
                folded = before - 1 - sum(len(each.sets) for each, _ in passing)
                found.append(finding._replace(folded=max(folded, 0)))
        return found

    def silence(self) -> list[Finding]:
        """The drop of everything, when nothing has come for longer than the spans can judge."""
        silence = self._scene.silence
        if silence.score <= self._rules.bar or self.knows_of_silence:
            return []
        self._known.append(("drop", None, NO_OUTCOME))
        span = len(self._rules.spans) - 1
        is_short = self._scene.batch - self._scene.memory.status.heard <= self._rules.spans
        span = int(is_short.argmax()) if is_short.any() else span
        score, expected = float(silence.score), float(silence.expected)
        return [Finding("drop", None, (), score, 0.0, expected, span, silence.norm)]

    @property
    def knows_of_silence(self) -> bool:
        return any(kind == "drop" and not len(codes) for kind, _, codes in self._known)

    def _precedence(self, pair: tuple[_Line, Evidence]) -> tuple[bool, bool, float]:
        """Against earlier days a rise explains drops. Among shares either may explain the other."""
        kind = pair[0].asked.kind
        return kind == "outcome", kind == "rise" and bool(self._scene.seasons), pair[1].scores.max()

    def _is_only_a_shift(self, sets: Int64s, evidence: Evidence) -> Mask:
        """Whether each set fails more only because a part of it that always does has grown."""
        is_shift, spans = np.zeros(len(sets), np.bool_), evidence.scores.argmax(axis=1)
        for place in np.flatnonzero(evidence.scores.max(axis=1) > self._rules.bar):
            own, span = sets[place][sets[place] != 0], spans[place]
            is_part = (sets[:, :, None] == own).any(axis=1).all(axis=1)
            foreseen = evidence.expected[is_part, span].max() * self._rules.config.min_growth
            is_shift[place] = evidence.observed[place, span] < foreseen
        return is_shift

    def _has_only_moved(self, line: _Line, evidence: Evidence) -> Mask:
        """Whether what each set has lost is still there without one of its items."""
        rows, spans = np.arange(len(line.sets)), evidence.scores.argmax(axis=1)
        lost, has_moved = (evidence.expected - evidence.observed)[rows, spans], rows < 0
        for member in range(line.sets.shape[1]):
            wider = self._scene.weigh(line.asked, -np.sort(-np.delete(line.sets, member, axis=1)))
            has_moved |= (wider.expected - wider.observed)[rows, spans] < MOVED_SHARE * lost
        return has_moved

    def _is_unrelated(self, sets: Int64s) -> Mask:
        """Whether each has no item of any alert, whose high scores are not the usual ones."""
        if not self._known:
            return np.ones(len(sets), np.bool_)
        alerting = np.concatenate([codes for *_, codes in self._known])
        return np.asarray(~np.isin(sets, alerting).any(axis=1))

    def _lines(self) -> Iterator[_Line]:
        scene, rules = self._scene, self._rules
        newest = scene.newest(int(rules.spans[0]))
        for name, code in rules.outcomes.items():
            failures = newest.where(having(newest, code[None]))
            sets = self._frequent(failures, code)
            if len(failures.lengths):
                yield _Line(
                    Question("outcome", code), name, failures, np.vstack([EVERYTHING, sets])
                )
        if rules.config.rises:
            yield _Line(Question("rise"), None, newest, self._frequent(newest))
        if rules.config.drops and not self.knows_of_silence:
            if scene.seasons:
                usual, sets = scene.seasons.usual(scene.batch, self._frequent)
            else:
                usual = scene.memory.sample_before(int(rules.spans[0]))
                sets = self._frequent(usual)
            sets = np.vstack([EVERYTHING, sets]) if rules.period_ms else sets
            yield _Line(Question("drop"), None, usual, sets)

    def _frequent(self, table: CountedTable, outcome: Int64s = NO_OUTCOME) -> Int64s:
        rules = self._rules
        least, excluded = (
            rules.least_count(table.sums[:, COUNT].sum()),
            np.append(rules.excluded, outcome),
        )
        sets = frequent(table, least, rules.config.max_itemsets, excluded)
        if len(rules.required) and not np.isin(outcome, rules.required).any():
            return sets[np.isin(sets, rules.required).any(axis=1)]
        return sets

    def _weigh(self, line: _Line) -> Evidence:
        return _scaled(self._scene.weigh(line.asked, line.sets), line)

    def _passing(self, lines: list[tuple[_Line, Evidence]]) -> list[tuple[_Line, Evidence]]:
        passing = []
        for line, evidence in lines:
            if (passes := evidence.scores.max(axis=1) > self._rules.bar).any():
                passing.append((line.where(passes), evidence.where(passes)))
        return passing

    def _unexplained(self, lines: list[tuple[_Line, Evidence]]) -> list[tuple[_Line, Evidence]]:
        again = []
        for line, evidence in lines:
            without = self._explained(line)
            if len(without) != len(line.asked.without):
                line = line._replace(asked=line.asked._replace(without=without))
                evidence = self._weigh(line)
            if line.asked.kind == "drop" and any(kind != "drop" for kind, *_ in self._known):
                is_lost = ~self._has_only_moved(line, evidence)
                evidence = evidence._replace(scores=evidence.scores * is_lost[:, None])
            again.append((line, evidence))
        return self._passing(again)

    def _explained(self, line: _Line) -> Int64s:
        """The sets of the alerts whose transactions are no news to this question."""
        kind, sets = line.asked.kind, []
        for known_kind, outcome, codes in self._known:
            if (known_kind, outcome) == (kind, line.outcome):
                sets.append(codes)
            elif kind == "rise" and outcome in self._rules.outcomes:
                sets.append(np.append(codes, self._rules.outcomes[outcome]))
            elif not (self._scene.seasons or outcome or line.outcome) and len(codes):
                sets.append(codes)  # one share cannot rise without the others falling
        return as_sets(sets) if sets else NO_SETS

    def _name(self, line: _Line, evidence: Evidence) -> Finding | None:
        lengths = np.count_nonzero(line.sets, axis=1)
        spans, places = evidence.scores.argmax(axis=1), np.arange(len(line.sets))
        if line.outcome:
            span = spans[evidence.scores.max(axis=1).argmax()]
            ranks = self._scene.blame(line.asked, evidence)[:, span]
            if ranks.max() < LESSER_CAUSE * self._first_ratios.setdefault(
                line.outcome, ranks.max()
            ):
                return None
        else:
            ranks = evidence.scores[places, spans]
        place = int(np.lexsort((line.sets.sum(axis=1), lengths, -ranks))[0])
        if not line.outcome:
            place = _widened(line.sets, evidence, place)
        codes, span = line.sets[place][: lengths[place]], int(spans[place])
        score = float(evidence.scores[place, span])
        if not line.outcome and len(codes):
            codes = self._whole(line, codes, span, _change(evidence, span)[place])
            evidence, place = self._scene.weigh(line.asked, as_sets([codes])), 0
        named = np.append(codes, line.asked.outcome)
        return Finding(
            *(
                line.asked.kind,
                line.outcome,
                tuple(sorted(line.source.names(named.tolist()))),
                score,
            ),
            observed=float(evidence.observed[place, span]),
            expected=float(evidence.expected[place, span]),
            span=span,
            norm=evidence.norm(place, span),
            examples=_examples(line.source.where(having(line.source, as_sets([named])))),
        )

    def _whole(self, line: _Line, codes: Int64s, span: int, change: float) -> Int64s:
        """The set, with the items that nearly always come with its change."""
        rows = line.source.where(having(line.source, codes[None]))
        others, _, counts = rows.item_counts()
        is_new = ~np.isin(others, np.append(codes, self._rules.excluded))
        others = others[is_new & (counts >= 0.25 * counts.max())]

        def shares(sets: Int64s) -> Floats:
            return _change(self._scene.weigh(line.asked, sets), span) / change

        while len(others):
            each = shares(joined(others[:, None], codes))
            others = others[np.argsort(-each, kind="stable")][
                : np.count_nonzero(each >= WHOLE_SHARE)
            ]
            if len(others) < 2 or shares(np.append(codes, others)[None])[0] >= WHOLE_SHARE:
                return np.append(codes, others)
            codes, others = np.append(codes, others[0]), others[1:]
        return codes


def _scaled(evidence: Evidence, line: _Line) -> Evidence:
    if line.scales is None:
        return evidence
    return evidence._replace(scores=evidence.scores / line.scales[:, None])


def _widened(sets: Int64s, evidence: Evidence, place: int) -> int:
    """A subset names a change in place of this set if it has more of it, and about as sharply."""
    span = int(evidence.scores[place].argmax())
    observed, expected = evidence.observed[:, span], evidence.expected[:, span]
    change = np.abs(observed - expected)
    sharpness = np.maximum(observed, expected) / np.maximum(np.minimum(observed, expected), 1e-9)
    is_wider = np.isin(sets, np.append(sets[place], NO_ITEM)).all(axis=1)
    is_wider &= (WHOLE_SHARE * change > change[place]) & (2 * sharpness >= sharpness[place])
    return int((is_wider * evidence.scores.max(axis=1)).argmax()) if is_wider.any() else place


def _change(evidence: Evidence, span: int) -> Floats:
    return evidence.observed[:, span] - evidence.expected[:, span]


def _examples(table: CountedTable) -> tuple[Items, ...]:
    """Its commonest rows."""
    table = table._replace(when=table.when * 0).merged()
    ends, chosen = table.lengths.cumsum(), np.argsort(-table.sums[:, COUNT], kind="stable")
    rows = (table.items[ends[n] - table.lengths[n] : ends[n]] for n in chosen[:MAX_EXAMPLES])
    return tuple(tuple(sorted(table.names(row[:MAX_EXAMPLE_ITEMS].tolist()))) for row in rows)
