"""What a union has found, divided among its members. They are packed all at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.antecedents import MEASURES, RULE_LABELS, RuleRows, measure, pack_rules
from streamjobs.mining.native.jit import Floats, Int32s, Int64s
from streamjobs.mining.problem import Terms
from streamjobs.mining.results import EMPTY_ARRAY, Itemsets, Packed, Reading, RuleList
from streamjobs.mining.search.bounds import FEWEST_BYTES
from streamjobs.mining.search.node_table import WHOLE, Nodes, NodeTable

_array_header = lru_cache(4096)(msgpack.Packer().pack_array_header)


class Members(NamedTuple):
    """The windows of a union, at one moment."""

    by_id: Int64s
    terms: list[Terms]
    largest_sets: Int64s  # for each, no set counts for more bytes

    def of(self, table: NodeTable, rows: Int32s | slice) -> Int64s:
        return np.asarray(self.by_id[table.items[table.nodes["start"][rows]]])

    def in_turn(self, sets: Itemsets) -> Itemsets:
        """One member's after another's. With values, each node must be one set."""
        table, rows, *_ = nodes = sets.nodes
        order = np.argsort(self.of(table, rows), kind="stable")
        if sets.values is not None:
            return sets.take(order)
        return Itemsets(len(sets), nodes._replace(rows=rows[order]), sets.reading)


class Portions(ABC):
    """Sets or rules, one member's after another's. `owners` has the member of each."""

    def __init__(self, owners: Int64s, reading: Reading, members: Members) -> None:
        self._sizes = np.bincount(owners, minlength=len(members.terms))
        self._vocabulary, self._members = reading.vocabulary, members

    def fit(self) -> NDArray[np.bool_]:
        """For each member, whether its own are sure to be within its bounds."""
        most_sets = [each.bounds.sets for each in self._members.terms]
        most_by_size = FEWEST_BYTES // self._members.largest_sets
        return np.asarray(self._sizes <= np.minimum(most_sets, most_by_size))

    def listed(self) -> list[Any]:
        terms, portion = self._members.terms, self._portion
        readings = {each: each.reading_in(self._vocabulary, each.floor) for each in set(terms)}
        nothing = {each: portion(0, 0, reading, each) for each, reading in readings.items()}
        starts = (self._sizes.cumsum() - self._sizes).tolist()
        return [
            portion(start, size, readings[own], own) if size else nothing[own]
            for start, size, own in zip(starts, self._sizes.tolist(), terms, strict=True)
        ]

    @abstractmethod
    def _portion(self, start: int, size: int, reading: Reading, terms: Terms) -> Any: ...


class SetPortions(Portions):
    """The sets must be `in_turn`."""

    def __init__(self, whole: Itemsets, members: Members) -> None:
        self.whole, nodes = whole, whole.nodes
        if nodes.min_length == WHOLE:
            super().__init__(members.of(nodes.table, nodes.rows), whole.reading, members)
        else:  # a node may stand for several sets
            super().__init__(members.of(whole.table, slice(None)), whole.reading, members)

    @cached_property
    def packed(self) -> tuple[bytes, Sequence[int]]:
        data, offsets = self.whole.pack()
        return data.tobytes(), offsets.data

    def _portion(self, start: int, size: int, reading: Reading, terms: Terms) -> Itemsets:
        return _OwnSets(self, start, size, reading)


class _OwnSets(Itemsets):
    def __init__(self, portions: SetPortions, start: int, size: int, reading: Reading) -> None:
        self._portions, self._start, self._size, self.reading = portions, start, size, reading
        if (values := portions.whole.values) is not None:
            self.values, self.rank_by = values[start : start + size], portions.whole.rank_by

    @property
    def nodes(self) -> Nodes:
        rows = np.arange(self._start, self._start + self._size, dtype=np.int32)
        return Nodes(self._portions.whole.table, rows)

    def encode(self) -> bytes:
        if not (size := self._size):
            return EMPTY_ARRAY
        (data, offsets), start = self._portions.packed, self._start
        return _array_header(size) + data[offsets[start] : offsets[start + size]]  # type: ignore[no-any-return]


class RulePortions(Portions):
    def __init__(self, table: NodeTable, rows: RuleRows, reading: Reading, members: Members):
        order = np.argsort(owners := members.of(table, rows.unions), kind="stable")
        super().__init__(owners, reading, members)
        self.table, self.rows, self._reading = table, rows.take(order), reading
        self._packed: dict[bool, Packed] = {}

    def pack(self, infinity_as_nil: bool) -> Packed:
        if infinity_as_nil not in self._packed:
            rules = self._vocabulary, self.table, self.rows, self._measures()
            self._packed[infinity_as_nil] = Packed(
                *pack_rules(*rules, infinity_as_nil, *RULE_LABELS)
            )
        return self._packed[infinity_as_nil]

    def _measures(self) -> Floats:
        totals = np.repeat([each.total for each in self._members.terms], self._sizes)
        measures, (_, *unit, _, _) = np.empty((len(MEASURES), len(totals))), self._reading
        for total in np.unique(totals).tolist():
            own = np.flatnonzero(totals == total)
            measures[:, own] = measure(self.table.nodes, self.rows.take(own), total, *unit)
        return measures

    def _portion(self, start: int, size: int, reading: Reading, terms: Terms) -> RuleList:
        return _OwnRules(self, range(start, start + size), reading, terms.total)


class _OwnRules(RuleList):
    def __init__(self, portions: RulePortions, own: range, reading: Reading, total: int) -> None:
        self._portions, self._own, self.table = portions, own, portions.table
        self.reading, self._total = reading, total
        self.threshold, self.truncated = reading.threshold, reading.truncated

    @cached_property
    def rows(self) -> RuleRows:  # type: ignore[override]
        return self._portions.rows.take(slice(self._own.start, self._own.stop))

    def pack(self, infinity_as_nil: bool = True) -> Packed:
        data, offsets = self._portions.pack(infinity_as_nil)
        header, offsets = _array_header(len(self)), offsets[self._own.start : self._own.stop + 1]
        own = np.frombuffer(header + data.data[offsets[0] : offsets[-1]], np.uint8)
        return Packed(own, offsets + (len(header) - offsets[0]))

    def __len__(self) -> int:
        return len(self._own)
