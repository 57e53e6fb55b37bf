"""`Miner`: a window of batches that is mined as it slides."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from streamjobs.errors import LimitError, SettingsError
from streamjobs.mining import rules
from streamjobs.mining.choice import Slider
from streamjobs.mining.methods.afresh import Effort
from streamjobs.mining.methods.ledger import Ledger
from streamjobs.mining.native.jit import Int64s
from streamjobs.mining.options import MAX_INT64, Criteria, WindowModel
from streamjobs.mining.packing import pack_rows
from streamjobs.mining.question import Question, weigh
from streamjobs.mining.results import Itemsets, Result, Slide, WindowSize
from streamjobs.mining.search.counting import count_by_batch
from streamjobs.mining.search.depth_first import NEVER
from streamjobs.mining.store import saved
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.transaction_log import MAX_ITEMS_HELD, Transactions, Window
from streamjobs.mining.store.vocabulary import look_up

Batch = Rows | Iterable[Iterable[Any]]

_MODEL_OPTIONS = {field.name for field in fields(WindowModel)}
_CRITERIA_OPTIONS = {field.name for field in fields(Criteria)}


class Miner:
    """Exact frequent and closed itemsets over a weighted window. Not thread-safe.

    The options are the fields of `WindowModel` and `Criteria`.

    >>> miner = Miner(weights=[0.7, 0.3], min_support=0.6)
    >>> slide = miner.push([["tea", "milk"], ["tea", "milk", "jam"], ["jam"], ["tea", "milk"]])
    >>> list(slide.closed)
    [Itemset(items=('milk', 'tea'), count=3, support=2.1)]
    """

    def __init__(self, **options: Any) -> None:
        model, criteria = _divide(options)
        if "min_support" not in criteria:
            raise SettingsError("min_support is required")
        self._start(WindowModel(**model), Criteria(**criteria), Window())

    @classmethod
    def of(cls, model: WindowModel, criteria: Criteria) -> Self:
        """A miner with ready settings, which many miners can share."""
        miner = cls.__new__(cls)
        miner._start(model, criteria, Window())
        return miner

    def _start(self, model: WindowModel, criteria: Criteria, window: Window) -> None:
        self.model, self.criteria = model, criteria
        self._window, self._slider = window, Slider(window)
        self._asked: Question | None = None

    def push(self, batch: Batch) -> Slide:
        """Slide the window by one batch and mine it. A refused batch changes nothing."""
        self.add(batch)
        return self.mine()

    def add(self, batch: Batch) -> None:
        """The first half of `push`."""
        rows = batch if isinstance(batch, Rows) else Rows.of(batch)
        model, window = self.model, self._window
        batches = len(window.batch_sizes) + 1
        if not model.landmark:
            batches = min(batches, len(model.schedule.weights))
        elif model.reset_every and batches > model.reset_every:
            batches = 1
        elif window.held_bytes() + rows.encoded_bytes > model.max_memory_mb << 20:
            raise LimitError(
                f"the landmark window has reached max_memory_mb = {model.max_memory_mb}; "
                "raise it, or set reset_every"
            )
        if model.schedule.heaviest * MAX_ITEMS_HELD >= MAX_INT64:
            weigh(model.schedule, [len(rows), *window.batch_sizes][:batches])
        window.append(rows)
        window.keep_newest(batches)

    def mine(self) -> Slide:
        """The second half of `push`."""
        question = self._asked
        if question is None or not question.still_stands():
            question = self._asked = self._question()
        return Slide(question.size, _with_rules(self._slider.slide(question), question))

    def query(
        self, *, newest: int | None = None, max_work: int | None = None, **options: Any
    ) -> Result:
        """Mine the same window with other options, leaving the stream as it is.

        A window model given here replaces the miner's own, over the batches that it holds.
        `newest` leaves out all but that many batches. Past `max_work`, which counts words of
        bitsets visited, it raises `LimitError`.
        """
        model_options, criteria_options = _divide(options)
        model = WindowModel(**model_options) if model_options else self.model
        held = len(self._window.batch_sizes)
        batches = min(held if model.landmark else len(model.schedule.weights), held, newest or held)
        criteria = replace(self.criteria, **criteria_options)
        question = Question(self._window, batches, model.schedule, criteria)
        outputs, _ = question.answer(Effort(), max_work or NEVER)
        return Result(question.size, _with_rules(outputs, question))

    def counts(self, itemsets: Itemsets | Batch, splits: Sequence[int] = ()) -> Int64s:
        """How often each set occurs in each batch: a row for each set, the newest batch first.

        With `splits`, a column is a run of batches: `[3]` gives the newest three, then the rest.
        """
        window = self._window
        if isinstance(itemsets, Itemsets):
            itemsets = itemsets.as_rows()
        rows = itemsets if isinstance(itemsets, Rows) else Rows.of(itemsets)
        sets = Transactions(*look_up(window.vocabulary, rows.data, rows.offsets))
        bounds, ids = window.batch_bounds(), len(window.vocabulary.entries)
        if splits:
            bounds = bounds.take([0, *splits, len(bounds)], mode="clip")
        return count_by_batch(window.log, bounds, sets, ids).T.astype(np.int64)

    @property
    def batch_sizes(self) -> Int64s:
        """The transactions in each batch, the newest first."""
        return np.array(self._window.batch_sizes, np.int64)

    @property
    def window(self) -> WindowSize:
        return self._question().size

    @property
    def closed(self) -> Itemsets:
        """The closed sets of the last slide."""
        return self._slider.closed

    def resume(self, batches: Iterable[Batch]) -> Result:
        """Take up a stored window, oldest batch first. The next changes are against its result."""
        for batch in batches:
            self._window.append(batch if isinstance(batch, Rows) else Rows.of(batch))
        if not self.model.landmark:
            self._window.keep_newest(len(self.model.schedule.weights))
        slide = self.mine()
        return Result(slide.window, slide.outputs)

    def reconfigure(self, model: WindowModel, criteria: Criteria) -> None:
        """Use other settings from the next push. Its changes are against the last slide."""
        self.model, self.criteria, self._asked = model, criteria, None
        self._slider.forget()

    def clear(self) -> None:
        """Empty the window. The next push reports the closed sets that went with it."""
        self._window.keep_newest(0)

    def copy(self) -> Self:
        """An independent twin, for instance to query from another thread."""
        twin = type(self).__new__(type(self))
        twin._start(self.model, self.criteria, self._window.copy())
        twin._slider.closed = Itemsets(len(self.closed), self.closed.nodes, self.closed.reading)
        return twin

    def save(self, file: saved.File) -> None:
        """Write the window and its settings to a path or a binary file."""
        window = self._window
        rows = Rows(*pack_rows(window.vocabulary, window.newest(len(window))))
        bounds = pairwise(np.cumsum([0, *reversed(window.batch_sizes)]).tolist())
        batches = [rows[start:stop] for start, stop in bounds]
        saved.write(file, saved.SavedWindow(self.model, self.criteria, batches))

    @classmethod
    def load(cls, file: saved.File) -> Self:
        """A miner that carries on from a saved window."""
        model, criteria, batches = saved.read(file)
        miner = cls.of(model, criteria)
        miner.resume(batches)
        return miner

    def _question(self) -> Question:
        window = self._window
        return Question(window, len(window.batch_sizes), self.model.schedule, self.criteria)


def _with_rules(outputs: dict[str, Any], question: Question) -> dict[str, Any]:
    emit = question.criteria.emit
    if "rules" in emit:
        frequent = outputs["frequent"] if "frequent" in emit else outputs.pop("frequent")
        outputs["rules"] = rules.derive(frequent, question)
    return outputs


def _divide(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the window model, and those of the criteria."""
    if unknown := options.keys() - _MODEL_OPTIONS - _CRITERIA_OPTIONS:
        known = ", ".join(sorted(_MODEL_OPTIONS | _CRITERIA_OPTIONS))
        raise SettingsError(f"unknown option {min(unknown)!r}; the options are {known}")
    model = {name: value for name, value in options.items() if name in _MODEL_OPTIONS}
    return model, {name: value for name, value in options.items() if name not in model}


def warm_up() -> None:
    """Compile or load the kernels that every job needs, so that no slide waits for them."""
    miner = Miner(batches=20, min_support=0.5, exclude=["c"])
    for _ in range(30):
        slide = miner.push([["a", "b"]])
    Ledger(miner._window).slide(miner._question(), capacity=10)
    miner.counts(slide.closed)
    slide.changes.updated.pack()
    Rows.from_bytes(bytes(Rows.of([["a"]]).take([0]).merge([0]))).check_text()
