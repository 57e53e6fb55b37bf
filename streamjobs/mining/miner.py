"""`Miner`: a window of batches that is mined as it slides."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from streamjobs.errors import InputError, SettingsError
from streamjobs.mining.capacity import batches_after, may_overflow, refuse_if_full, refuse_overflow
from streamjobs.mining.choice import Slider
from streamjobs.mining.itemset import Suggestion
from streamjobs.mining.methods.afresh import mine_afresh
from streamjobs.mining.methods.ledger import Ledger
from streamjobs.mining.native.jit import Int64s
from streamjobs.mining.options import Criteria, WindowModel, divide_options, with_default_support
from streamjobs.mining.outputs import outputs_of
from streamjobs.mining.packing import pack_batches
from streamjobs.mining.problem import Problem
from streamjobs.mining.recommending.recommender import DEFAULT_SUGGESTIONS, Cart, Recommender
from streamjobs.mining.results import Itemsets, Result, Slide, WindowSize
from streamjobs.mining.search.counting import count_by_batch
from streamjobs.mining.search.node_table import NEVER
from streamjobs.mining.search.passes import Effort
from streamjobs.mining.store import saved
from streamjobs.mining.store.counted import (
    BatchLike,
    CountedRows,
    Counts,
    counted_rows,
)
from streamjobs.mining.store.line_values import LineValues
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import look_up
from streamjobs.mining.store.window_log import IdRows, WindowLog


class Miner:
    """Exact frequent and closed itemsets over a weighted window. Not thread-safe.

    The options are the fields of `WindowModel` and `Criteria`.

    >>> miner = Miner(weights=[0.7, 0.3], min_support=0.6)
    >>> slide = miner.push([["tea", "milk"], ["tea", "milk", "jam"], ["jam"], ["tea", "milk"]])
    >>> list(slide.closed)
    [Itemset(items=('milk', 'tea'), count=3, support=2.1)]
    """

    def __init__(self, **options: Any) -> None:
        model, criteria = divide_options(options)
        if "min_support" not in (criteria := with_default_support(criteria)):
            raise SettingsError("min_support is required, unless top_k or min_count is given")
        self._start(WindowModel(**model), Criteria(**criteria), WindowLog())

    @classmethod
    def of(cls, model: WindowModel, criteria: Criteria, has_values: bool = False) -> Self:
        """A miner with ready settings, which many miners can share."""
        miner = cls.__new__(cls)
        miner._start(model, criteria, WindowLog())
        miner._keep_values(has_values)
        return miner

    def _start(self, model: WindowModel, criteria: Criteria, window: WindowLog) -> None:
        self.model, self.criteria = model, criteria
        self._window, self._slider = window, Slider(window)
        self._last_problem: Problem | None = None
        self._recommender: Recommender | None = None  # until the window or its settings change
        self._keep_values(self.has_values)

    def push(self, batch: BatchLike, counts: Counts = None, values: LineValues = None) -> Slide:
        """Slide the window by one batch and mine it. A refused batch changes nothing.

        `counts` says how many transactions each row stands for; a row with 0 is skipped.
        `values` has a list for each row, with the value of each item's line.
        """
        self.add(batch, counts, values)
        return self.mine()

    def add(self, batch: BatchLike, counts: Counts = None, values: LineValues = None) -> None:
        """The first half of `push`. Any number of changes may come before the next `mine`."""
        if counts is None and values is None and self._window.values is None:
            # As `_checked` would, which takes a small slide too long.
            rows = batch if isinstance(batch, Rows) else Rows.of(batch)
            checked, size = None, len(rows)
        else:
            rows, checked, size = self._checked(batch, counts, values)
        window, batches = self._window, batches_after(self.model, self._window, 1, rows)
        if may_overflow(self.model, window, size):
            refuse_overflow(self.model, [size, *window.batch_sizes][:batches])
        if values is not None:
            window.keep_values(True)
        window.append(rows, checked, size)
        self._recommender = None
        window.keep_newest(batches)

    def add_empty(self, batches: int) -> None:
        """Slide by so many empty batches, as that many calls of `add([])` would."""
        if batches < 0:
            raise SettingsError(f"batches must be at least 0, not {batches}")
        if not batches:
            return
        window, held = self._window, batches_after(self.model, self._window, batches, None)
        empty = min(batches, held)
        if may_overflow(self.model, window, 0):
            refuse_overflow(self.model, [*[0] * empty, *window.batch_sizes][:held])
        window.keep_newest(held - empty)
        window.append_empty(empty)
        self._recommender = None

    def amend(
        self, age: int, batch: BatchLike, counts: Counts = None, values: LineValues = None
    ) -> None:
        """Add transactions to the batch of this age, 0 being the newest, without sliding.

        A window that does not reach so far back is extended with empty batches.
        """
        model, window = self.model, self._window
        if age < 0 or not (model.landmark or age < len(model.schedule.weights)):
            raise SettingsError(f"the window has no batch of age {age}")
        rows, checked, size = self._checked(batch, counts, values)
        if model.landmark:
            refuse_if_full(model, window, rows)
        if may_overflow(self.model, window, size):
            sizes = [*window.batch_sizes, *[0] * (age + 1 - len(window.batch_sizes))]
            sizes[age] += size
            refuse_overflow(self.model, sizes)
        if values is not None:
            window.keep_values(True)
        window.amend(age, rows, checked, size)
        self._recommender = None

    def mine(self) -> Slide:
        """The second half of `push`."""
        problem = self._last_problem
        if problem is None or not problem.still_stands():
            problem = self._last_problem = self._problem()
        return Slide(problem.size, self._slider.slide(problem))

    def query(
        self, *, newest: int | None = None, max_work: int | None = None, **options: Any
    ) -> Result:
        """Mine the same window with other options, leaving the stream as it is.

        A window model given here replaces the miner's own, over the batches that it holds.
        `newest` leaves out all but that many batches. Past `max_work`, which counts words of
        bitsets visited, it raises `LimitError`.
        """
        problem = self._problem_with(newest, options)
        itemsets, _ = mine_afresh(problem, Effort(), max_work or NEVER)
        return Result(problem.size, outputs_of(itemsets, problem, max_work or NEVER))

    def recommend(self, cart: Cart, k: int = DEFAULT_SUGGESTIONS) -> list[Suggestion]:
        """The `k` items that are likeliest to join the cart, best first, whatever their support."""
        self._recommender = self._recommender or self.recommender()
        return self._recommender.recommend(cart, k)

    def recommender(self, *, newest: int | None = None, **options: Any) -> Recommender:
        """The window as it is now, for any thread to ask. The options are those of `query`."""
        return Recommender(self._problem_with(newest, options))

    def counts(self, itemsets: Itemsets | BatchLike, splits: Sequence[int] = ()) -> Int64s:
        """How often each set occurs in each batch: a row for each set, the newest batch first.

        With `splits`, a column is a run of batches: `[3]` gives the newest three, then the rest.
        """
        window = self._window
        if isinstance(itemsets, Itemsets):
            itemsets = itemsets.as_rows()
        rows = itemsets if isinstance(itemsets, Rows) else Rows.of(itemsets)
        sets = IdRows(*look_up(window.vocabulary, rows.data, rows.offsets))
        bounds, ids = window.batch_bounds(), len(window.vocabulary.entries)
        if splits:
            bounds = bounds.take([0, *splits, len(bounds)], mode="clip")
        return count_by_batch(window.rows, window.counts, bounds, sets, ids).T

    @property
    def batch_sizes(self) -> Int64s:
        """The transactions in each batch, the newest first."""
        return np.array(self._window.batch_sizes, np.int64)

    @property
    def window(self) -> WindowSize:
        """The totals of the window as it is now, mined or not."""
        return self._problem().size

    @property
    def held_bytes(self) -> int:
        """What the window's transactions and item names take, as `max_memory_mb` counts it."""
        return self._window.held_bytes()

    @property
    def has_values(self) -> bool:
        """Whether its itemsets have a `value`."""
        return self._window.values is not None

    @property
    def closed(self) -> Itemsets:
        """The closed sets of the last slide."""
        return self._slider.closed

    def resume(
        self,
        batches: Iterable[BatchLike],
        counts: Iterable[Counts] | None = None,
        values: Iterable[LineValues] | None = None,
    ) -> Result:
        """Take up a stored window, oldest batch first. The next changes are against its result.

        `counts` and `values` have, for each batch, its own or None.
        """
        batches = list(batches)
        counts, values = _for_each(batches, counts, "counts"), _for_each(batches, values, "values")
        has_values = self.has_values or any(own is not None for own in values)
        return self._resume(list(map(self._checked, batches, counts, values)), has_values)

    def reconfigure(
        self, model: WindowModel, criteria: Criteria, has_values: bool | None = None
    ) -> None:
        """Use other settings from now on. The next changes are against the last slide."""
        self.model, self.criteria, self._last_problem = model, criteria, None
        self._keep_values(self.has_values if has_values is None else has_values)
        if not model.landmark:
            self._window.keep_newest(len(model.schedule.weights))
        self._slider.forget()
        self._recommender = None

    def clear(self) -> None:
        """Empty the window. The next push reports the closed sets that went with it."""
        self._window.keep_newest(0)
        self._recommender = None

    def copy(self) -> Self:
        """An independent twin, for instance to query from another thread."""
        twin = type(self).__new__(type(self))
        twin._start(self.model, self.criteria, self._window.copy())
        twin._slider.closed = self.closed.detached()
        return twin

    def save(self, file: saved.File) -> None:
        """Write the window and its settings to a path or a binary file."""
        batches = pack_batches(self._window)
        saved.write(file, saved.SavedWindow(self.model, self.criteria, batches, self.has_values))

    @classmethod
    def load(cls, file: saved.File) -> Self:
        """A miner that carries on from a saved window."""
        model, criteria, batches, has_values = saved.read(file)
        miner = cls.of(model, criteria)
        miner._resume(batches, has_values)
        return miner

    def _keep_values(self, keep: bool) -> None:
        self._window.keep_values(keep or self.criteria.rank_by == "value")

    def _checked(self, batch: BatchLike, counts: Counts, values: LineValues) -> CountedRows:
        """`Rows` bring their own values."""
        checked = counted_rows(batch, counts, values)
        if self.has_values and values is None and checked.rows and not isinstance(batch, Rows):
            raise InputError("this miner's lines have values, so each batch needs `values`")
        return checked

    def _resume(self, batches: list[CountedRows], has_values: bool) -> Result:
        window, held = self._window, len(self._window.batch_sizes) + len(batches)
        if not self.model.landmark:
            held = min(held, len(self.model.schedule.weights))
        sizes = [batch.transactions for batch in reversed(batches)]
        if may_overflow(self.model, window, sum(sizes)):
            refuse_overflow(self.model, [*sizes, *window.batch_sizes][:held])
        self._keep_values(has_values)
        for batch in batches:
            window.append(*batch)
        del batches  # as large as the window, and mining needs the room
        window.keep_newest(held)
        self._recommender = None
        slide = self.mine()
        return Result(slide.window, slide.outputs)

    def _problem_with(self, newest: int | None, options: dict[str, Any]) -> Problem:
        model_options, criteria_options = divide_options(options)
        model = WindowModel(**model_options) if model_options else self.model
        held = len(self._window.batch_sizes)
        batches = min(held if model.landmark else len(model.schedule.weights), held, newest or held)
        criteria = replace(self.criteria, **criteria_options)
        if criteria.rank_by == "value" and not self.has_values:
            raise SettingsError("rank_by value needs a window with values: set input.value")
        return Problem(self._window, batches, model.schedule, criteria)

    def _problem(self) -> Problem:
        window = self._window
        return Problem(window, len(window.batch_sizes), self.model.schedule, self.criteria)


def _for_each(batches: list[BatchLike], given: Iterable[Any] | None, name: str) -> list[Any]:
    listed = [None] * len(batches) if given is None else list(given)
    if len(listed) != len(batches):
        raise InputError(f"there are {len(listed):,} lists of {name} for {len(batches):,} batches")
    return listed


def warm_up() -> None:
    """Compile or load the kernels that every job needs, so that no slide waits for them."""
    miner = Miner(batches=20, min_support=0.5, exclude=["c"])
    for _ in range(30):
        slide = miner.push([["a", "b"]])
    Ledger(miner._window).slide(miner._problem(), capacity=10)
    miner.counts(slide.closed)
    slide.changes.updated.pack()
    Miner(batches=1, min_support=0, max_itemsets=1).push([range(20)]).closed.top(1)
    Rows.from_bytes(bytes(Rows.of([["a\t "]] * 100).take([0]).merge([0]))).check_text()
