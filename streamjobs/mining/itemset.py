"""One itemset and one rule, as a `Miner` and a subscriber both give them. Loads no kernels."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from msgspec import Struct, structs


class _TupleLike(Struct, frozen=True, order=True, gc=False):
    """Decodes from a record's map, and unpacks, compares and hashes as a named tuple does."""

    _fields: ClassVar[tuple[str, ...]]

    def __iter__(self) -> Iterator[Any]:
        return iter(structs.astuple(self))

    def __len__(self) -> int:
        return len(self._fields)

    def __getitem__(self, index: int | slice) -> Any:
        return structs.astuple(self)[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, _TupleLike):
            other = structs.astuple(other)
        return structs.astuple(self).__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(structs.astuple(self))

    def _asdict(self) -> dict[str, Any]:
        return structs.asdict(self)

    def _replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)


class Itemset(_TupleLike, frozen=True):
    """Sorted items, the transactions that contain them all, and the weight of those."""

    _fields = ("items", "count", "support")

    items: tuple[str, ...]
    count: int
    support: float


class Rule(_TupleLike, frozen=True):
    """Sorted items, and one item that follows. `count` and `support` are those of both sides."""

    _fields = ("antecedent", "consequent", "count", "support", "confidence", "lift")

    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    count: int
    support: float
    confidence: float
    lift: float
