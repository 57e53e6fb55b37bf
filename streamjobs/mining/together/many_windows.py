"""Many small windows mined at once, which spares each the fixed cost of a slide."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streamjobs.mining.choice import closed_changes, valued_changes
from streamjobs.mining.native.jit import Int64s
from streamjobs.mining.options import Criteria, WindowModel
from streamjobs.mining.problem import Terms
from streamjobs.mining.recommending.best_few import BEST_FEW
from streamjobs.mining.results import ClosedChanges, Result, Slide
from streamjobs.mining.search.depth_first import COUNTED_DEPTH
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.window_log import WindowLog
from streamjobs.mining.together.portions import Portions, SetPortions
from streamjobs.mining.together.union import Moment, Union

MAX_WEIGHTS = 512  # if they differ: each window's sizes are a row of that many numbers
MAX_TOTAL = 2**48  # of one window's weight, so that a sum over many stays within 64 bits
MAX_PAIRS = 200_000  # of items in one window's rows, which is what its suggestions cost
SIZE_A_BYTE = 12  # the most that a byte of a row adds to the size of an output

WindowStep = tuple[Result | None, Slide]


class ManyRows(NamedTuple):
    """The rows of many windows, one window after another. Each has at least one."""

    rows: Rows
    counts: Int64s | None
    lengths: list[int]  # for each window, in rows


class Placement(NamedTuple):
    """Where rows stand in their windows at one moment."""

    ages: Int64s  # for each row, that of its batch; -1 if it is not in its window
    batches: list[int]  # for each window


class Together:
    """Gives what a `Miner` for each window would, and each item's best few `suggestions`."""

    def __init__(
        self, model: WindowModel, criteria: Criteria, has_values: bool = False, suggestions: int = 0
    ) -> None:
        self._has_values, self._suggestions = has_values, suggestions
        self._model, self._criteria = model, criteria
        self._weights = model.schedule.weights[: 1 if model.schedule.uniform else None]
        self._terms = lru_cache(4096)(self._new_terms)

    @property
    def is_possible(self) -> bool:
        """Whether no option ranks one set against the others, or narrows some suggestions."""
        criteria = self._criteria
        is_ranked = criteria.top_k or criteria.maximal or criteria.min_length > COUNTED_DEPTH
        is_narrowed = self._suggestions and criteria.require
        return not (is_ranked or is_narrowed) and len(self._weights) <= MAX_WEIGHTS

    def slide(
        self, many: ManyRows, before: Placement, after: Placement, compares: bool
    ) -> list[WindowStep | None]:
        """For each window, the result before if it `compares`, and the slide to after.

        None is for one whose sets, items or weights call for a miner of its own.
        """
        log = WindowLog()
        log.keep_values(self._has_values)
        log.append(many.rows, None, len(many.rows))
        owners = np.repeat(np.arange(len(many.lengths)), many.lengths)
        starts = np.cumsum([0, *many.lengths])
        largest_sets = SIZE_A_BYTE * np.maximum.reduceat(np.diff(many.rows.offsets), starts[:-1])
        old_terms, new_terms = (self._terms_of(many, owners, side) for side in (before, after))
        by_floors, is_costly = defaultdict(list), [False] * len(many.lengths)
        if self._suggestions:
            pairs = np.diff(log.rows.ends[: len(owners) + 1]).astype(np.int64) ** 2
            is_costly = (np.add.reduceat(pairs, starts[:-1]) > MAX_PAIRS).tolist()
        for window, (old, new) in enumerate(zip(old_terms, new_terms, strict=True)):
            if old and new and not is_costly[window]:
                by_floors[old.floor, new.floor].append(window)

        steps: list[WindowStep | None] = [None] * len(many.lengths)
        for members in by_floors.values():
            union = Union(log, many.counts, owners, members, largest_sets[members])
            old_moment, new_moment = (
                Moment(union, self._weights, side.ages, [terms[window] for window in members])
                for side, terms in ((before, old_terms), (after, new_terms))
            )
            own_steps = self._steps(old_moment, new_moment, compares)
            for window, step in zip(members, own_steps, strict=False):
                steps[window] = step
        return steps

    def _steps(self, before: Moment, after: Moment, compares: bool) -> list[WindowStep | None]:
        """None for a window that the budget might cut; nothing at all if there may be many."""
        new = _mine(after, self._criteria.mined, has_rules := "rules" in self._criteria.emit)
        kinds = [kind for kind in self._criteria.mined if compares or kind == "closed"]
        if new is None or (old := _mine(before, kinds, has_rules and compares)) is None:
            return []
        fits = np.logical_and.reduce([each.fit() for each in (*old.values(), *new.values())])
        listed = self._listed(after, new)
        if "closed" in new:
            compare = valued_changes if self._has_values else closed_changes
            changes = map(after.members.in_turn, compare(old["closed"].whole, new["closed"].whole))
            lists = (SetPortions(sets, after.members).listed() for sets in changes)
            listed["changes"] = list(map(ClosedChanges, *lists))
        slides = _results(Slide, after.members.terms, listed)
        results: list[Any] = [None] * len(slides)
        if compares:
            results = _results(Result, before.members.terms, self._listed(before, old))
        steps = zip(results, slides, strict=True)
        return [step if fit else None for step, fit in zip(steps, fits.tolist(), strict=True)]

    def _listed(self, moment: Moment, mined: dict[str, Portions]) -> dict[str, list[Any]]:
        listed = {name: mined[name].listed() for name in mined.keys() & self._criteria.emit}
        if self._suggestions:
            listed[BEST_FEW] = moment.best_few(self._suggestions)
        return listed

    def _terms_of(self, many: ManyRows, owners: Int64s, side: Placement) -> list[Any]:
        """For each window; None for one that is too heavy."""
        inside, columns = side.ages >= 0, len(self._weights)
        sizes = np.zeros((len(many.lengths), columns), np.int64)
        counts = 1 if many.counts is None else many.counts[inside]
        np.add.at(sizes, (owners[inside], np.minimum(side.ages[inside], columns - 1)), counts)
        return list(map(self._terms, side.batches, sizes.view(f"V{8 * columns}").ravel().tolist()))

    def _new_terms(self, batches: int, packed_sizes: bytes) -> Terms | None:
        sizes = np.frombuffer(packed_sizes, np.int64)[:batches].tolist()
        terms = Terms(self._model.schedule, self._criteria, batches, sizes)
        return terms if terms.total <= MAX_TOTAL else None


def _mine(moment: Moment, kinds: Sequence[str], has_rules: bool) -> dict[str, Any] | None:
    """None if there is too much."""
    mined: dict[str, Any] | None = moment.itemsets(kinds)
    if mined and has_rules:
        mined["rules"] = moment.rules(mined["frequent"].whole)
    return None if mined is None or None in mined.values() else mined


def _results(kind: type[Any], terms: list[Terms], listed: dict[str, list[Any]]) -> list[Any]:
    by_window = map(dict, map(zip, repeat(listed), zip(*listed.values(), strict=True)))
    return [kind(each.size, outputs) for each, outputs in zip(terms, by_window, strict=True)]
