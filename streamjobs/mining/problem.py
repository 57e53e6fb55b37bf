"""A window with the settings to mine it by, worked out in integers."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from streamjobs.errors import LimitError
from streamjobs.mining.native.jit import Int32s, Int64s
from streamjobs.mining.options import MAX_INT64, Criteria, Schedule
from streamjobs.mining.results import Reading, WindowSize
from streamjobs.mining.search import matrix
from streamjobs.mining.search.bounds import MOST_UNASKED_BYTES, Bounds
from streamjobs.mining.search.counting import count_by_batch
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.matrix import SHARED_WORD_COST, Matrix, Shaping
from streamjobs.mining.search.node_table import NEVER
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import Vocabulary, look_up
from streamjobs.mining.store.window_log import IdRows, WindowLog
from streamjobs.mining.valuation import ValuedRows

_UNSHAPED = Shaping(np.empty(0, np.int32), np.empty(0, np.int32))


def weigh(schedule: Schedule, sizes: Sequence[int]) -> tuple[Int64s, int]:
    """The integer weight of each batch, newest first, and their total over the transactions."""
    weights = schedule.by_age(len(sizes))
    total = sum(map(int.__mul__, weights.tolist(), sizes))
    if total >= MAX_INT64:
        raise LimitError("the window's total weight would overflow 64 bits; use smaller weights")
    return weights, total


def _least_support(count: int, weights: Int64s, sizes: Sequence[int]) -> int:
    """The weight of the lightest `count` transactions. Any that are lacking weigh the most."""
    support = 0
    for weight, size in sorted(zip(weights.tolist(), sizes, strict=True)):
        taken = min(size, count)
        support, count = support + taken * weight, count - taken
    return support + count * int(weights.max(initial=1))


class Terms:
    """What a schedule and criteria ask of a window whose batches have these sizes.

    With equal weights, `sizes` may be their sum alone.
    """

    def __init__(self, schedule: Schedule, criteria: Criteria, batches: int, sizes: list[int]):
        self.schedule, self.criteria = schedule, criteria
        if schedule.uniform and len(sizes) == 1:
            self._weights, total = schedule.weights[:1], sizes[0]
        else:
            self._weights, total = weigh(schedule, sizes)
        transactions = sum(sizes)
        self.total = total  # the window's weight, as an integer
        self.bounds = Bounds.of(criteria.budget(transactions), int(criteria.min_length))
        if criteria.max_itemsets is None:
            self.bounds = self.bounds._replace(size=min(self.bounds.size, MOST_UNASKED_BYTES))
        numerator, denominator = schedule.unit.as_integer_ratio()
        self._unit = float(numerator), float(denominator)
        share, out_of = criteria.min_ratio.as_integer_ratio()
        self.size = WindowSize(batches, transactions, total * numerator / denominator)
        by_share, min_count = -(-share * total // out_of), int(criteria.min_count)
        by_count = 0
        if min_count > 1 and min_count * schedule.heaviest > by_share:
            by_count = _least_support(min_count, self._weights, sizes)
        self.floor = max(by_share, min(max(by_count, schedule.lightest), total + 1))
        exact = share * total * numerator / (out_of * denominator)
        self._threshold = max(min(exact, self._as_support(by_share)), self._as_support(by_count))

    def goal(self, outputs: Sequence[str], max_work: int = NEVER, floor: int = 0) -> Goal:
        criteria, floor = self.criteria, floor or self.floor
        return Goal(
            frequent_floor=floor if "frequent" in outputs else NEVER,
            closed_floor=floor if "closed" in outputs else NEVER,
            min_count=int(criteria.min_count),
            min_length=int(criteria.min_length),
            max_length=int(criteria.max_length or NEVER),
            maximal=bool(criteria.maximal),
            max_work=int(max_work),
        )

    def reading_in(self, vocabulary: Vocabulary, floor: int, truncated: bool = False) -> Reading:
        threshold = self._threshold if floor == self.floor else self._as_support(floor)
        return Reading(vocabulary, *self._unit, threshold, truncated)

    def _as_support(self, floor: int) -> float:
        """Rounded just as the supports of sets are, so that none of them is under its threshold."""
        numerator, denominator = self._unit
        return floor * numerator / denominator


class Problem(Terms):
    """The newest `batches` of a window, a schedule and criteria."""

    def __init__(self, window: WindowLog, batches: int, schedule: Schedule, criteria: Criteria):
        self._window = window
        if schedule.uniform and batches == len(window.batch_sizes):
            self._batch_rows, sizes = [len(window)], [window.transactions]
        else:
            self._batch_rows = list(islice(window.batch_rows, batches))
            sizes = list(islice(window.batch_sizes, batches))
        self._sizes = sizes
        super().__init__(schedule, criteria.by_support, batches, sizes)
        self.top_by_value = criteria.top_k if criteria.rank_by == "value" else None
        self.plain_reading = self.reading(self.floor)  # of an output that nothing has cut

    def still_stands(self) -> bool:
        """Whether all this is the same after a slide, which spares the small ones time."""
        window, sizes, rows = self._window, self._sizes, self._batch_rows
        if self.schedule.uniform:
            is_same = sizes[0] == window.transactions and rows[0] == window.end - window.first
        else:
            is_same = sizes == [*window.batch_sizes] and rows == [*window.batch_rows]
        return (
            is_same
            and self.size.batches == len(window.batch_sizes)
            and self.plain_reading.vocabulary is window.vocabulary
        )

    @cached_property
    def single_goals(self) -> dict[str, Goal]:
        """For each output, a goal that wants only that one."""
        return {output: self.goal((output,)) for output in self.criteria.mined}

    def shaping(self) -> Shaping:
        """The excluded and the required items, by their ids of now."""
        exclude, require = self.criteria.exclude, self.criteria.require
        named = Shaping(self.ids(exclude), self.ids(require)) if exclude or require else _UNSHAPED
        return named._replace(maximal=True) if self.criteria.maximal else named

    def reading(self, floor: int, truncated: bool = False) -> Reading:
        return self.reading_in(self._window.vocabulary, floor, truncated)

    def matrix_at(self, floor: int) -> Matrix:
        """The inverted matrix of the items that reach a floor."""
        vocabulary, shaping = self._window.vocabulary, self.shaping()
        return matrix.build(vocabulary, *self.weighed_rows(), shaping, floor, SHARED_WORD_COST)

    def valued_rows(self) -> ValuedRows | None:
        """None unless the window keeps values."""
        if (values := self._window.values) is None:
            return None
        rows, weights, counts = self.weighed_rows()
        whole_weights = weights * counts if len(counts) else weights
        return ValuedRows(rows, values, whole_weights.astype(float), *self._unit)

    def supports(self, sets: IdRows) -> Int64s:
        """The integer supports of any sets, counted a batch at a time."""
        window, supports = self._window, np.zeros(len(sets.ends) - 1, np.int64)
        bounds, ids = window.end - np.cumsum([0, *self._batch_rows]), len(window.vocabulary.entries)
        for age, weight in enumerate(self._weights):
            counts = count_by_batch(window.rows, window.counts, bounds[age : age + 2], sets, ids)
            supports += weight * counts[0]
        return supports

    def ids(self, items: Sequence[str | int]) -> Int32s:
        """The ids of some items; -1 for those that the window does not have."""
        rows = Rows.of([[item] for item in items])
        return look_up(self._window.vocabulary, rows.data, rows.offsets)[0]

    def weighed_rows(self) -> tuple[IdRows, Int64s, Int64s]:
        """The rows, with the weight and the count of each."""
        window, weights = self._window, self._weights[::-1].repeat(self._batch_rows[::-1])
        counts = window.counts_of(window.end - len(weights), window.end)
        return window.newest(len(weights)), weights, counts
