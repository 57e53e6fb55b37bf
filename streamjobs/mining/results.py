"""What mining returns."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, overload

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamjobs.errors import SettingsError
from streamjobs.mining.antecedents import MEASURES, RULE_LABELS, RuleRows, measure, pack_rules
from streamjobs.mining.itemset import Itemset, Rule
from streamjobs.mining.native.jit import Bytes, Floats, Int64s
from streamjobs.mining.options import RankBy
from streamjobs.mining.packing import flatten, pack, pack_rows
from streamjobs.mining.ranking import SortKey, first_places, text_keys
from streamjobs.mining.search.expansion import as_id_rows
from streamjobs.mining.search.node_table import WHOLE, Nodes, NodeTable
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import Vocabulary


class Packed(NamedTuple):
    """MessagePack values back to back. Value i is `data[offsets[i]:offsets[i + 1]]`."""

    data: Bytes
    offsets: Int64s


class Reading(NamedTuple):
    """How to read a table: a support is its integer × numerator ÷ denominator."""

    vocabulary: Vocabulary
    numerator: float
    denominator: float
    threshold: float
    truncated: bool

    def supports(self, integers: Int64s) -> Floats:
        """The supports that these integers stand for."""
        return integers * self.numerator / self.denominator


EMPTY_ARRAY = b"\x90"  # in MessagePack

_NO_VALUES = np.empty(0)
_decode_one = msgspec.msgpack.Decoder(Itemset).decode
_decode_all = msgspec.msgpack.Decoder(list[Itemset]).decode
_decode_rules = msgspec.msgpack.Decoder(list[Rule]).decode


class Itemsets(Sequence[Itemset]):
    """Itemsets in no particular order, held in arrays until they are read.

    They stay right however many pushes follow.
    """

    values: Floats | None = None  # of each set, in this sequence's order, if the lines have any
    rank_by: RankBy = "support"

    def __init__(self, size: int, nodes: Nodes | Callable[[], Nodes], reading: Reading) -> None:
        self._size, self._nodes, self.reading = size, nodes, reading

    @property
    def threshold(self) -> float:
        """No set here has less support, and all that have this much and `min_count` are here.

        That is, unless `top_k` has kept only those of the highest values.
        """
        return self.reading.threshold

    @property
    def truncated(self) -> bool:
        """Whether the budget raised the threshold."""
        return self.reading.truncated

    @property
    def nodes(self) -> Nodes:
        """The sets as the search left them, several to a node."""
        return self._nodes if isinstance(self._nodes, Nodes) else self._nodes()

    @cached_property
    def table(self) -> NodeTable:
        """One node for each itemset, in this sequence's order, its ids in the order of text."""
        return flatten(self.reading.vocabulary, self.nodes)

    @property
    def counts(self) -> Int64s:
        """Each set's count, in this sequence's order."""
        return self.table.nodes["count"]

    @property
    def supports(self) -> Floats:
        """Each set's support, in this sequence's order."""
        return self.reading.supports(self.table.nodes["support"])

    def take(self, indices: ArrayLike) -> "Itemsets":
        """Those at these indices, with the same threshold."""
        rows = np.arange(self._size, dtype=np.int32)[np.asarray(indices, np.intp)]
        if (nodes := self.nodes).min_length == WHOLE:  # these keep the keys that changes need
            counts = nodes.counts[rows] if len(nodes.counts) else nodes.counts
            nodes = nodes._replace(rows=nodes.rows[rows], counts=counts)
        else:
            nodes = Nodes(self.table, rows)
        taken = Itemsets(len(rows), nodes, self.reading)
        return taken if self.values is None else taken.with_values(self.values[rows], self.rank_by)

    def with_values(self, values: Floats, rank_by: RankBy) -> "Itemsets":
        """The same sets, with a value for each."""
        valued = copy(self)
        valued.values, valued.rank_by = values, rank_by
        vars(valued).pop("_packed", None)
        return valued

    def detached(self) -> "Itemsets":
        """The same sets, which no longer lean on the miner that made them."""
        return self.take(np.arange(self._size))

    def top(self, count: int) -> list[Itemset]:
        """The highest sets by `rank_by`, highest first; equal ones in the order of items."""
        count = len(range(self._size)[:count])
        nodes, vocabulary, sets = self.nodes, self.reading.vocabulary, self
        if count < len(nodes.rows) and not len(nodes.counts) and self.values is None:
            # A node is at least one set, so only the strongest nodes need flattening.
            supports = self.reading.supports(nodes.table.nodes["support"][nodes.rows])
            weakest = np.partition(supports, -count)[-count] if count else np.inf
            flat = flatten(vocabulary, nodes._replace(rows=nodes.rows[supports >= weakest]))
            every = np.arange(len(flat.nodes), dtype=np.int32)
            sets = Itemsets(len(every), Nodes(flat, every), self.reading)
        ranks = sets.supports if sets.values is None or self.rank_by == "support" else sets.values
        rows = np.arange(len(sets), dtype=np.int32)
        by_rank: SortKey = np.negative(ranks).take
        keys = chain([by_rank], text_keys(vocabulary, sets.table, rows))
        best = sets.take(first_places(count, len(rows), keys))
        return sorted(best, key=lambda itemset: (-getattr(itemset, self.rank_by), itemset.items))

    def pack(self) -> Packed:
        """Each set as the MessagePack map of an output record."""
        vocabulary, numerator, denominator, *_ = self.reading
        values = _NO_VALUES if self.values is None else self.values
        return Packed(*pack(vocabulary, self.table, numerator, denominator, values))

    def encode(self) -> bytes:
        """All of `pack` as one MessagePack array."""
        return self.pack().data.tobytes() if self._size else EMPTY_ARRAY

    def as_rows(self) -> Rows:
        """The items alone, each set as a transaction."""
        return Rows(*pack_rows(self.reading.vocabulary, as_id_rows(self.table)))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Itemset]:
        return iter(_decode_all(self.encode()))

    @overload
    def __getitem__(self, index: int) -> Itemset: ...
    @overload
    def __getitem__(self, index: slice) -> "Itemsets": ...
    def __getitem__(self, index: int | slice) -> "Itemset | Itemsets":
        chosen = range(self._size)[index]
        if isinstance(chosen, range):
            return self.take(np.arange(chosen.start, chosen.stop, chosen.step))
        data, offsets = self._packed
        return _decode_one(data[offsets[chosen] : offsets[chosen + 1]].data)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        more = f", and {self._size - 5:,} more" if self._size > 5 else ""
        return f"Itemsets({self.top(5)}{more})"

    @cached_property
    def _packed(self) -> Packed:
        return self.pack()


class RuleList(Sequence[Rule]):
    """Rules in no particular order, held in arrays until they are read.

    `threshold` and `truncated` mean what they do for `Itemsets`.
    """

    def __init__(self, table: NodeTable, rows: RuleRows, reading: Reading, total: int) -> None:
        self.table, self.rows, self.reading, self._total = table, rows, reading, total
        self.threshold, self.truncated = reading.threshold, reading.truncated

    def take(self, indices: slice | NDArray[Any]) -> "RuleList":
        """Those at these indices, with the same threshold."""
        return RuleList(self.table, self.rows.take(indices), self.reading, self._total)

    def top(self, count: int, by: str = "confidence") -> list[Rule]:
        """The highest by one measure; then by confidence, lift and support; then by their items."""
        if by not in MEASURES:
            raise SettingsError(f"rules are ranked by one of {', '.join(MEASURES)}, not {by!r}")
        names, vocabulary = (by, "confidence", "lift", "support"), self.reading.vocabulary
        measures = dict(zip(MEASURES, self.measures(), strict=True))
        keys = chain(
            (np.negative(measures[name]).take for name in names),
            text_keys(vocabulary, self.table, self.rows.antecedents),
            text_keys(vocabulary, self.table, self.rows.consequents),
        )
        best = self.take(first_places(len(range(len(self))[:count]), len(self), keys))
        return sorted(best, key=lambda rule: ([-getattr(rule, name) for name in names], rule))

    def pack(self, infinity_as_nil: bool = True) -> Packed:
        """Each rule as the MessagePack map of an output record."""
        rules = self.reading.vocabulary, self.table, self.rows, self.measures()
        return Packed(*pack_rules(*rules, infinity_as_nil, *RULE_LABELS))

    def encode(self) -> bytes:
        """All of `pack` as one MessagePack array."""
        return self.pack().data.tobytes() if self else EMPTY_ARRAY

    def measures(self) -> Floats:
        """A row for each of `MEASURES`, and a column for each rule."""
        _, numerator, denominator, *_ = self.reading
        return measure(self.table.nodes, self.rows, self._total, numerator, denominator)

    def __len__(self) -> int:
        return len(self.rows.unions)

    def __iter__(self) -> Iterator[Rule]:
        return iter(_decode_rules(self.pack(infinity_as_nil=False).data.data) if self else ())

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> "RuleList": ...
    def __getitem__(self, index: int | slice) -> "Rule | RuleList":
        return self.take(index) if isinstance(index, slice) else self._listed[index]

    def __repr__(self) -> str:
        more = f", and {len(self) - 5:,} more" if len(self) > 5 else ""
        return f"Rules({self.top(5)}{more})"

    @cached_property
    def _listed(self) -> list[Rule]:
        return list(iter(self))


class ClosedChanges(NamedTuple):
    """What turns the last closed sets into the new ones. `removed` has the earlier values."""

    added: Itemsets
    updated: Itemsets
    removed: Itemsets


class WindowSize(NamedTuple):
    """A window's batches, its transactions, and the weight of those."""

    batches: int
    transactions: int
    weight: float


class Result:
    """A mined window. Reading an output that `emit` left out raises `SettingsError`."""

    __slots__ = ("outputs", "window")

    def __init__(self, window: WindowSize, outputs: dict[str, Any]) -> None:
        self.window, self.outputs = window, outputs

    @property
    def frequent(self) -> Itemsets:
        """The frequent sets."""
        frequent: Itemsets = self._output("frequent")
        return frequent

    @property
    def closed(self) -> Itemsets:
        """The closed sets."""
        closed: Itemsets = self._output("closed")
        return closed

    @property
    def rules(self) -> RuleList:
        """The association rules."""
        rules: RuleList = self._output("rules")
        return rules

    def _output(self, name: str, emit: str | None = None) -> Any:
        if name not in self.outputs:
            raise SettingsError(f"{name} was not computed; add {emit or name!r} to emit")
        return self.outputs[name]

    def __repr__(self) -> str:
        outputs = "".join(f", {name}={value!r}" for name, value in self.outputs.items())
        return f"{type(self).__name__}(window={self.window}{outputs})"


class Slide(Result):
    """A window just after a batch has entered it."""

    __slots__ = ()

    @property
    def changes(self) -> ClosedChanges:
        """What this slide did to the closed sets."""
        changes: ClosedChanges = self._output("changes", emit="closed")
        return changes
