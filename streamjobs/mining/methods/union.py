"""Several windows as one, in which each has its own copies of its items.

No set then spans two windows. So one search at the floor that they share finds the sets of them
all, and one pass compares or packs those.
"""

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache

import msgpack
import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.native.jit import Int32s, Int64s
from streamjobs.mining.native.repeats import UNCOUNTED
from streamjobs.mining.options import Criteria
from streamjobs.mining.problem import Terms
from streamjobs.mining.results import Itemsets, Reading
from streamjobs.mining.search import matrix, passes
from streamjobs.mining.search.bounds import FEWEST_BYTES, Bounds
from streamjobs.mining.search.matrix import SHARED_WORD_COST, Matrix, Shaping
from streamjobs.mining.search.node_table import WHOLE, Nodes
from streamjobs.mining.search.passes import Effort, SearchTask
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import Vocabulary, look_up
from streamjobs.mining.store.window_log import IdRows, WindowLog

SETS_A_WINDOW = 1000  # on average, past which the union is cut short

_array_header = lru_cache(4096)(msgpack.Packer().pack_array_header)


class Union:
    """`owners` has each row's window. `members` are the rising numbers of the windows to join."""

    def __init__(
        self,
        log: WindowLog,
        counts: Int64s | None,
        owners: Int64s,
        members: list[int],
        largest_sets: Int64s,
        criteria: Criteria,
    ) -> None:
        self.largest_sets = largest_sets  # for each member, no set counts for more bytes
        places = np.full(owners[-1] + 1, -1)
        places[members] = np.arange(len(members))
        self._rows = np.flatnonzero(places[owners] >= 0)
        self._counts = None if counts is None else counts[self._rows]
        shared, ids = _take(log.rows, self._rows), len(log.vocabulary.entries) + 1
        pairs = np.repeat(places[owners[self._rows]], np.diff(shared.ends)) * ids + shared.items
        pairs, copies, uses = np.unique(pairs, return_inverse=True, return_counts=True)
        self._own = IdRows(copies.astype(np.int32), shared.ends)
        self.member_of, originals = np.divmod(pairs, ids)  # by id
        entries = log.vocabulary.entries[originals]
        entries["count"] = uses
        self._vocabulary = log.vocabulary._replace(entries=entries)  # no use for looking up
        self._shaping = Shaping(
            _copies(log.vocabulary, criteria.exclude, originals),
            _copies(log.vocabulary, criteria.require, originals),
        )

    def mine(
        self, outputs: Collection[str], weights: Int64s, ages: Int64s, terms: list[Terms]
    ) -> dict[str, "Shares"]:
        """The members' rows with these ages. All their `terms` have one floor."""
        if not outputs:
            return {}
        inside = np.flatnonzero((ages := ages[self._rows]) >= 0)
        inside = inside[np.argsort(ages[inside], kind="stable")]  # a new weight starts a new word
        rows, row_weights = _take(self._own, inside), weights.take(ages[inside], mode="clip")
        counts = UNCOUNTED if self._counts is None else self._counts[inside]

        def matrix_at(floor: int) -> Matrix:
            given = self._vocabulary, rows, row_weights, counts, self._shaping
            return matrix.build(*given, floor, SHARED_WORD_COST)

        bounds = Bounds.of(SETS_A_WINDOW * len(terms), 1)
        task = SearchTask(matrix_at, self._vocabulary.entries, terms[0].goal([*outputs]), bounds)
        frequent, closed, _ = passes.mine(task, Effort(room=2 * len(rows.items)))
        mined = {}
        for output in outputs:
            chosen = frequent if output == "frequent" else closed
            reading = terms[0].reading_in(self._vocabulary, chosen.floor, chosen.truncated)
            mined[output] = self.share_out(Itemsets(int(chosen.sets), chosen.nodes, reading), terms)
        return mined

    def share_out(self, sets: Itemsets, terms: list[Terms]) -> "Shares":
        table, rows, *_ = nodes = sets.nodes
        members = self.member_of[table.items[table.nodes["start"][rows]]]
        in_turn = nodes._replace(rows=rows[np.argsort(members, kind="stable")])
        return Shares(Itemsets(len(sets), in_turn, sets.reading), self, terms)


class Shares:
    """A union's sets, one member's after another's."""

    def __init__(self, whole: Itemsets, union: Union, terms: list[Terms]) -> None:
        self.whole, self._union, self._terms = whole, union, terms

    def fit(self) -> NDArray[np.bool_]:
        """For each member, whether its sets are sure to be within its own bounds."""
        most_sets = [each.bounds.sets for each in self._terms]
        most_by_size = FEWEST_BYTES // self._union.largest_sets
        return np.asarray(self._sizes <= np.minimum(most_sets, most_by_size))

    def listed(self) -> list[Itemsets]:
        vocabulary = self.whole.reading.vocabulary
        readings = {each: each.reading_in(vocabulary, each.floor) for each in set(self._terms)}
        nothing = {each: _Share(self, 0, 0, reading) for each, reading in readings.items()}
        starts = (self._sizes.cumsum() - self._sizes).tolist()
        return [
            _Share(self, start, size, readings[terms]) if size else nothing[terms]
            for start, size, terms in zip(starts, self._sizes.tolist(), self._terms, strict=True)
        ]

    @cached_property
    def packed(self) -> tuple[bytes, Sequence[int]]:
        data, offsets = self.whole.pack()
        return data.tobytes(), offsets.data

    @cached_property
    def _sizes(self) -> Int64s:
        table, rows, _, min_length, _ = self.whole.nodes
        starts = table.nodes["start"][rows]
        if min_length != WHOLE:  # a node may stand for several sets
            table = self.whole.table
            starts = table.nodes["start"]
        return np.bincount(self._union.member_of[table.items[starts]], minlength=len(self._terms))


class _Share(Itemsets):
    """One member's sets."""

    def __init__(self, shares: Shares, start: int, size: int, reading: Reading) -> None:
        self._shares, self._start, self._size, self.reading = shares, start, size, reading

    @property
    def nodes(self) -> Nodes:
        rows = np.arange(self._start, self._start + self._size, dtype=np.int32)
        return Nodes(self._shares.whole.table, rows)

    def encode(self) -> bytes:
        if not (size := self._size):
            return super().encode()
        (data, offsets), start = self._shares.packed, self._start
        return _array_header(size) + data[offsets[start] : offsets[start + size]]  # type: ignore[no-any-return]


def _take(rows: IdRows, chosen: Int64s) -> IdRows:
    starts = rows.ends[chosen]
    lengths = rows.ends[chosen + 1] - starts
    ends = np.zeros(len(chosen) + 1, np.int32)
    np.cumsum(lengths, out=ends[1:])
    return IdRows(rows.items[np.repeat(starts - ends[:-1], lengths) + np.arange(ends[-1])], ends)


def _copies(vocabulary: Vocabulary, items: Sequence[str | int], originals: Int64s) -> Int32s:
    """The ids of every copy of these items, and a -1 so that items given are never none."""
    if not items:
        return np.empty(0, np.int32)
    named = Rows.of([[item] for item in items])
    ids = look_up(vocabulary, named.data, named.offsets)[0]
    return np.append(np.flatnonzero(np.isin(originals, ids)), -1).astype(np.int32)
