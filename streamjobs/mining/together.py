"""Many small windows mined at once, which spares each the fixed cost of a slide."""

from collections import defaultdict
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streamjobs.mining.choice import closed_changes
from streamjobs.mining.methods.union import Union
from streamjobs.mining.native.jit import Int64s
from streamjobs.mining.options import Criteria, WindowModel
from streamjobs.mining.problem import Terms
from streamjobs.mining.results import ClosedChanges, Result, Slide
from streamjobs.mining.search.depth_first import COUNTED_DEPTH
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.window_log import WindowLog

MAX_WEIGHTS = 512  # if they differ: each window's sizes are a row of that many numbers
MAX_TOTAL = 2**48  # of one window's weight, so that a sum over many stays within 64 bits
SIZE_A_BYTE = 12  # the most that a byte of a row adds to the size of an output

WindowStep = tuple[Result | None, Slide]
Side = tuple[Int64s, list[Terms]]  # the ages of all rows, and the terms of a union's windows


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
    """Gives what a `Miner` for each window would."""

    def __init__(self, model: WindowModel, criteria: Criteria) -> None:
        self._model, self._criteria = model, criteria
        self._weights = model.schedule.weights[: 1 if model.schedule.uniform else None]
        self._terms = lru_cache(4096)(self._new_terms)

    @property
    def is_possible(self) -> bool:
        """Whether no option ranks one set against the others."""
        criteria = self._criteria
        is_ranked = criteria.top_k or criteria.maximal or criteria.min_length > COUNTED_DEPTH
        is_plain = set(criteria.emit) <= {"frequent", "closed"}
        return is_plain and not is_ranked and len(self._weights) <= MAX_WEIGHTS

    def slide(
        self, many: ManyRows, before: Placement, after: Placement, compares: bool
    ) -> list[WindowStep | None]:
        """For each window, the result before if it `compares`, and the slide to after.

        None is for one with so many sets, or such weights, that it needs a miner of its own.
        """
        log = WindowLog()
        log.append(many.rows, None, len(many.rows))
        owners = np.repeat(np.arange(len(many.lengths)), many.lengths)
        starts = np.cumsum([0, *many.lengths])
        largest_sets = SIZE_A_BYTE * np.maximum.reduceat(np.diff(many.rows.offsets), starts[:-1])
        old_terms, new_terms = (self._terms_of(many, owners, side) for side in (before, after))
        by_floors = defaultdict(list)
        for window, (old, new) in enumerate(zip(old_terms, new_terms, strict=True)):
            if old and new:
                by_floors[old.floor, new.floor].append(window)

        steps: list[WindowStep | None] = [None] * len(many.lengths)
        for members in by_floors.values():
            union = Union(log, many.counts, owners, members, largest_sets[members], self._criteria)
            sides = (before.ages, old_terms), (after.ages, new_terms)
            own = [(ages, [terms[window] for window in members]) for ages, terms in sides]
            for window, step in zip(
                members, self._steps(union, own[0], own[1], compares), strict=False
            ):
                steps[window] = step
        return steps

    def _steps(
        self, union: Union, before: Side, after: Side, compares: bool
    ) -> list[WindowStep | None]:
        """None for a window that the budget might cut; nothing at all if there may be many."""
        outputs = self._criteria.mined
        old = union.mine(outputs if compares else set(outputs) & {"closed"}, self._weights, *before)
        new = union.mine(outputs, self._weights, *after)
        if any(shares.whole.truncated for shares in (*old.values(), *new.values())):
            return []
        fits = np.logical_and.reduce([shares.fit() for shares in (*old.values(), *new.values())])
        listed: dict[str, list[Any]] = {name: shares.listed() for name, shares in new.items()}
        if "closed" in new:
            changes = closed_changes(old["closed"].whole, new["closed"].whole)
            lists = (union.share_out(sets, after[1]).listed() for sets in changes)
            listed["changes"] = list(map(ClosedChanges, *lists))
        slides = _results(Slide, after[1], listed)
        results: list[Any] = [None] * len(slides)
        if compares:
            results = _results(Result, before[1], {name: old[name].listed() for name in outputs})
        steps = zip(results, slides, strict=True)
        return [step if fit else None for step, fit in zip(steps, fits.tolist(), strict=True)]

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


def _results(kind: type[Any], terms: list[Terms], listed: dict[str, list[Any]]) -> list[Any]:
    by_window = map(dict, map(zip, repeat(listed), zip(*listed.values(), strict=True)))
    return [kind(each.size, outputs) for each, outputs in zip(terms, by_window, strict=True)]
