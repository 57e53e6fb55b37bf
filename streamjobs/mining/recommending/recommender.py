"""`Recommender`: a window as it stood, ready to answer for any cart."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from streamjobs.errors import InputError, SettingsError
from streamjobs.mining.itemset import Suggestion
from streamjobs.mining.native.jit import Records
from streamjobs.mining.problem import Problem
from streamjobs.mining.recommending.best_few import BestFew, as_best_few, texts_of
from streamjobs.mining.recommending.votes import Offer, elect, enrol
from streamjobs.mining.store.rows import RowError, Rows
from streamjobs.mining.store.vocabulary import Vocabulary, look_up
from streamjobs.mining.store.window_log import IdRows

DEFAULT_SUGGESTIONS = 5
_CARTS_A_STEP = 64  # after which other threads get their turn

Cart = Iterable[str | int]


class Recommender:
    """Later slides do not change it, and any number of threads may ask it."""

    def __init__(self, problem: Problem) -> None:
        criteria, vocabulary = problem.criteria, problem.plain_reading.vocabulary
        self._vocabulary = Vocabulary(*(array.copy() for array in vocabulary))  # type: ignore[arg-type]
        kept = ~_marked(problem, criteria.exclude)
        self._window, best_sellers = enrol(self._vocabulary, *problem.weighed_rows(), kept)
        self._required = _spelled(Rows.of([item] for item in criteria.require))
        # A cart and its suggestion together need one of the required items.
        self._offer = self._narrow_offer = Offer(kept, best_sellers)
        if self._required:
            is_required = _marked(problem, criteria.require)
            self._narrow_offer = Offer(is_required, best_sellers[is_required[best_sellers]])

    def recommend(self, cart: Cart, k: int = DEFAULT_SUGGESTIONS) -> list[Suggestion]:
        """The `k` items that are likeliest to join the cart, best first."""
        _check_wanted(k)
        try:
            rows = Rows.of([cart])
        except RowError as error:
            raise InputError(f"the cart cannot be used: {error.reason}") from None
        ids = look_up(self._vocabulary, rows.data, rows.offsets)[0]
        ids = np.unique(ids[ids >= 0])
        ids = ids[self._window.shares[ids] > 0]
        is_narrow = self._required and self._required.isdisjoint(_spelled(rows))
        offer = self._narrow_offer if is_narrow else self._offer
        return self._suggestions(offer, IdRows(ids, np.array([0, len(ids)], np.int32)), k)[0]

    def for_each_item(self, k: int = DEFAULT_SUGGESTIONS) -> dict[str, list[Suggestion]]:
        """What `recommend([item], k)` gives, for every item of the window."""
        _check_wanted(k)
        found = dict[str, list[Suggestion]]()
        for offer, carts in self._single_carts():
            items = texts_of(self._vocabulary, carts.items)
            found |= zip(items, self._suggestions(offer, carts, k), strict=True)
        return found

    def best_few(self, most: int) -> list[BestFew]:
        """`for_each_item` without the scores, and without the items that get nothing."""
        found = []
        for offer, carts in self._single_carts():
            _, texts, ends = self._elect(offer, carts, most)
            found += as_best_few(texts_of(self._vocabulary, carts.items), texts, ends)
        return found

    @property
    def held_bytes(self) -> int:
        """What its arrays take."""
        rows, holders, *others = self._window
        arrays = *self._vocabulary, *rows, *holders, *others
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    def _single_carts(self) -> Iterator[tuple[Offer, IdRows]]:
        """Every item as a cart, a few at a time."""
        items = self._offer.best_sellers
        is_required = self._narrow_offer.has[items]
        groups = (self._offer, items[is_required]), (self._narrow_offer, items[~is_required])
        for offer, ids in groups:
            for start in range(0, len(ids), _CARTS_A_STEP):
                step = ids[start : start + _CARTS_A_STEP]
                yield offer, IdRows(step, np.arange(len(step) + 1, dtype=np.int32))

    def _suggestions(self, offer: Offer, carts: IdRows, k: int) -> list[list[Suggestion]]:
        chosen, texts, ends = self._elect(offer, carts, k)
        listed = list(map(Suggestion, texts, chosen["score"].tolist(), chosen["count"].tolist()))
        return [listed[start:stop] if k else [] for start, stop in pairwise(ends)]

    def _elect(self, offer: Offer, carts: IdRows, k: int) -> tuple[Records, list[str], list[int]]:
        """The suggestions, their texts, and where each cart's end."""
        most = max(min(int(k), len(offer.best_sellers)), 1)
        chosen, ends = elect(self._vocabulary, self._window, offer, carts, most)
        return chosen, texts_of(self._vocabulary, chosen["item"].copy()), ends.tolist()


def _spelled(rows: Rows) -> set[str]:
    """The items, as a window spells them."""
    return {str(item) for row in rows.tolist() for item in row if item is not None}


def _marked(problem: Problem, items: Sequence[str | int]) -> NDArray[np.bool_]:
    """By id, whether it is one of these."""
    marks = np.zeros(len(problem.plain_reading.vocabulary.entries) + 1, np.bool_)
    marks[problem.ids(items)] = True
    return marks[:-1]


def _check_wanted(k: object) -> None:
    if not isinstance(k, Integral) or int(k) < 0:
        raise SettingsError(f"k must be a whole number of at least 0, not {k!r}")
