"""Which sets pass the test, and which of those are the same news."""

from collections.abc import Sequence

import numpy as np

from streamjobs.alerts import clumps, drift
from streamjobs.alerts.alert import Items
from streamjobs.alerts.codes import codes_of
from streamjobs.alerts.evidence import NO_OUTCOME, Evidence, Question, Scene
from streamjobs.alerts.incident import OpenAlert
from streamjobs.alerts.naming import Finding, name
from streamjobs.alerts.sets import NO_SETS, as_sets
from streamjobs.alerts.suspects import Suspects, suspects
from streamjobs.events import Mask
from streamjobs.mining.native.jit import Int64s

LESSER_CAUSE = 0.6  # of the likelihood ratio of the first, which another cause must have
MOVED_SHARE = 0.5
CLEARLY = 1.5  # times the bar, which a set needs if it may be a side of other news
ALIKE = 2.0  # two blips are, unless one is so many times the other


def set_of(alert_items: Items, outcome: str | None) -> Int64s:
    return codes_of([item for item in alert_items if item != outcome])


class Inquiry:
    """Each alert takes its transactions away from the other sets, in the baseline too.

    Those that then no longer pass are part of it: subsets, supersets and overlapping sets alike.
    """

    def __init__(self, scene: Scene, known: Sequence[OpenAlert]) -> None:
        self._scene, self._rules = scene, scene.rules
        self._known = [
            (each.alert.kind, each.outcome, set_of(each.alert.items, each.outcome))
            for each in known
        ]
        self._echoes = [(echo.kind, codes_of(echo.items)) for echo in scene.memory.status.echoes]
        self._known += [(kind, None, codes) for kind, codes in self._echoes]
        self._first_ratios = dict[str | None, float]()

    def findings(self, room: int) -> list[Finding]:
        """The most surprising first."""
        found: list[Finding] = []
        scene, lines, tops = self._scene, [], list[list[float]]()
        for line in suspects(scene, self.knows_of_silence):
            if len(line.sets):
                evidence = scene.weigh(line.asked, line.sets)
                if line.outcome:
                    line = line.where(is_real := ~self._is_only_a_shift(line.sets, evidence))
                    evidence = evidence.where(is_real)
                elif not scene.seasons:
                    line = self._against_lately(line, evidence, tops)
                lines.append((line, _scaled(evidence, line)))
        drift.note(scene.memory.status.top_scores, tops)
        if passing := self._passing(lines):
            self._known += [("rise", None, codes) for codes in self._repeated_blips()]
            passing = self._unexplained(passing)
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

    def _against_lately(
        self, line: Suspects, evidence: Evidence, tops: list[list[float]]
    ) -> Suspects:
        """Notes how restless the key is, and gives the sets the scales of their scores."""
        scene, best = self._scene, evidence.scores.max(axis=1)
        is_unrelated = self._is_unrelated(line.sets)
        if line.asked.kind == "rise" and self._rules.period_ms:
            of_items = evidence.by_age[is_unrelated & (line.sets[:, 1] == 0)]
            clumps.note(scene.memory.status.clumps, scene.batch, of_items)
        if drift.MARGIN * best.max() <= self._rules.bar:  # too low to pass, or to raise a scale
            tops.append([0.0, 0.0])
            return line
        sorts = drift.sorts(line.sets, best)
        tops.append(drift.tops(sorts, best * is_unrelated))
        scales = drift.scales(scene.memory.status.top_scores, self._rules.bar)
        return line._replace(scales=scales[sorts])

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

    def _overlaps_a_rise(self, evidence: Evidence) -> Mask:
        """Whether the best span of each set had a rise in it, of a count or of a rate."""
        scene, spans = self._scene, self._rules.spans[evidence.scores.argmax(axis=1)]
        batches = [
            *scene.memory.status.unwell.items(),
            *((k, scene.batch) for k, *_ in self._known),
        ]
        ages = [scene.batch - batch for kind, batch in batches if kind != "drop"]
        return np.asarray(spans > min(ages, default=np.inf))

    def _repeated_blips(self) -> list[Int64s]:
        if not (blips := self._scene.memory.status.blips):
            return []
        sets = [codes_of(blip.items) for blip in blips]
        counts = self._scene.weigh(Question("rise"), as_sets(sets)).observed[:, 1]
        ratios = (counts / [blip.count for blip in blips]).tolist()
        return [codes for codes, n in zip(sets, ratios, strict=True) if 1 / ALIKE < n < ALIKE]

    def _precedence(self, pair: tuple[Suspects, Evidence]) -> tuple[bool, bool, float]:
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

    def _has_only_moved(self, line: Suspects, evidence: Evidence) -> Mask:
        """Whether each set's change is gone among all transactions, or without one of its items."""
        rows, spans = np.arange(len(line.sets)), evidence.scores.argmax(axis=1)
        change, has_moved = (evidence.observed - evidence.expected)[rows, spans], rows < 0
        members = range(line.sets.shape[1])
        for sets in (line.sets, *(-np.sort(-np.delete(line.sets, n, axis=1)) for n in members)):
            wider = self._scene.weigh(Question(line.asked.kind), sets)
            kept = (wider.observed - wider.expected)[rows, spans] * np.sign(change)
            has_moved |= kept < MOVED_SHARE * np.abs(change)
        return has_moved

    def _is_unrelated(self, sets: Int64s) -> Mask:
        """Whether each has no item of any alert, whose high scores are not the usual ones."""
        return ~_has_any(sets, [codes for *_, codes in self._known])

    def _weigh(self, line: Suspects) -> Evidence:
        return _scaled(self._scene.weigh(line.asked, line.sets), line)

    def _passing(self, lines: list[tuple[Suspects, Evidence]]) -> list[tuple[Suspects, Evidence]]:
        passing = []
        for line, evidence in lines:
            if (passes := evidence.scores.max(axis=1) > self._rules.bar).any():
                passing.append((line.where(passes), evidence.where(passes)))
        return passing

    def _unexplained(
        self, lines: list[tuple[Suspects, Evidence]]
    ) -> list[tuple[Suspects, Evidence]]:
        again = []
        for line, evidence in lines:
            without = self._explained(line)
            if len(without) != len(line.asked.without):
                line = line._replace(asked=line.asked._replace(without=without))
                evidence = self._weigh(line)
            is_news = self._is_news(line, evidence)
            again.append((line, evidence._replace(scores=evidence.scores * is_news[:, None])))
        return self._passing(again)

    def _is_news(self, line: Suspects, evidence: Evidence) -> Mask:
        """Whether each set is more than a side of a firing alert, or of a shift among items."""
        scene, kind = self._scene, line.asked.kind
        clear = CLEARLY * self._rules.bar if scene.seasons else 0
        is_faint = evidence.scores.max(axis=1) <= clear
        if kind == "drop":
            may_have_moved = is_faint | self._overlaps_a_rise(evidence)
        elif kind == "rise" and self._echoes:  # as when requests succeed again
            may_have_moved = _has_any(line.sets, [codes for _, codes in self._echoes])
        else:
            return np.asarray(~is_faint | self._is_unrelated(line.sets))
        if may_have_moved.any():
            may_have_moved &= self._has_only_moved(line, evidence)
        return np.asarray(~may_have_moved)

    def _explained(self, line: Suspects) -> Int64s:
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

    def _name(self, line: Suspects, evidence: Evidence) -> Finding | None:
        """None if what is left of an outcome is slight beside its first cause."""
        ranks = evidence.scores.max(axis=1)
        if line.outcome:
            span = evidence.scores[ranks.argmax()].argmax()
            ranks = self._scene.blame(line.asked, evidence)[:, span]
            first = self._first_ratios.setdefault(line.outcome, ranks.max())
            if ranks.max() < LESSER_CAUSE * first:
                return None
        return name(self._scene, line, evidence, ranks)


def _has_any(sets: Int64s, others: list[Int64s]) -> Mask:
    """Whether each has an item of any of the others."""
    if not others:
        return np.zeros(len(sets), np.bool_)
    return np.asarray(np.isin(sets, np.concatenate(others)).any(axis=1))


def _scaled(evidence: Evidence, line: Suspects) -> Evidence:
    if line.scales is None:
        return evidence
    return evidence._replace(scores=evidence.scores / line.scales[:, None])
