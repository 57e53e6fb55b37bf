"""The different items of some input, and the items and keys that may be meant as one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from unicodedata import normalize

import msgspec
import numpy as np

from streamjobs.inputs.fields.values import brief
from streamjobs.mining.native import messagepack
from streamjobs.mining.native.jit import Bytes, Int64s, kernel
from streamjobs.mining.store.rows import Rows
from streamjobs.mining.store.vocabulary import fingerprint_of

MAX_ITEMS_COUNTED = 1_000_000
MAX_GROUPS_SHOWN = 3
NULL_WORDS = ("NaN", "nan", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")

_SLOTS = 131_071  # a prime
_SEED = 0x2545F4914F6CDD1D


class DistinctItems:
    def __init__(self) -> None:
        self._items: set[str] = set()
        self._keys: set[str] = set()
        self._lately = np.zeros(_SLOTS, np.int64)

    def add(self, rows: Rows, keys: list[str] | None = None) -> None:
        if len(self._keys) <= MAX_ITEMS_COUNTED:
            self._keys.update(keys or ())
        if len(self._items) <= MAX_ITEMS_COUNTED:
            items, count = _not_seen_lately(rows.data, rows.offsets, self._lately)
            array = bytes([messagepack.ARRAY32]) + count.to_bytes(4) + items.tobytes()
            self._items.update(map(str, msgspec.msgpack.decode(array)))

    def __str__(self) -> str:
        if len(self._items) > MAX_ITEMS_COUNTED:
            return f"about {MAX_ITEMS_COUNTED:,} distinct items or more"
        return f"{(count := len(self._items)):,} distinct item{'s' * (count != 1)}"

    def warnings(self) -> Iterator[str]:
        items = self._items
        yield from (alike := list(_lookalikes("Items", items)))
        yield from _lookalikes("Keys", self._keys)
        pointed = [item for item in items if item.endswith(".0") and _without_point(item) != item]
        if pointed and not alike:
            yield f"{brief(min(pointed))} keeps its .0, so it is not {brief(min(pointed)[:-2])}."
        if remarks := [item for item in items if item.startswith("# ")]:
            yield f"{brief(min(remarks))} looks like a remark, but counts as an item."
        if nulls := [word for word in NULL_WORDS if word in items]:
            yield f"The text {nulls[0]!r} counts as an item; exclude it if it stands for none."


@kernel
def _not_seen_lately(data: Bytes, offsets: Int64s, lately: Int64s) -> tuple[Bytes, int]:
    """The items whose fingerprints are not in `lately`, and how many. Python is spared the rest."""
    items = np.empty(offsets[-1] - offsets[0], np.uint8)
    count = end = 0
    for start in offsets[:-1]:
        length, after = messagepack.read_array(data, start)
        for _ in range(length):
            at = after
            kind, _start, after = messagepack.read_item(data, at)
            fingerprint = fingerprint_of(data, at, after, _SEED)
            slot = fingerprint % _SLOTS
            if kind != messagepack.NULL and lately[slot] != fingerprint:
                lately[slot], count = fingerprint, count + 1
                end = messagepack.copy_bytes(data, at, after, items, end)
    return items[:end], count


def _lookalikes(what: str, names: set[str]) -> Iterator[str]:
    folds: dict[str, Callable[[str], str]] = {
        "by letter case": str.casefold,
        "as 1 and 1.0 do": _without_point,
        "by spacing, form or a last mark": _plain,
    }
    for how, fold in folds.items():
        groups = defaultdict(list)
        for name in names:
            groups[fold(name)].append(name)
        if alike := sorted(sorted(group) for group in groups.values() if len(group) > 1):
            shown = "; ".join(" and ".join(map(brief, g[:3])) for g in alike[:MAX_GROUPS_SHOWN])
            more = len(alike) - MAX_GROUPS_SHOWN
            shown += f"; and {more:,} more" if more > 0 else ""
            yield f"{what} that differ only {how} are counted apart: {shown}."


def _plain(item: str) -> str:
    if item.isalnum() and item.isascii():
        return item
    spaced = " ".join(normalize("NFKC", item).split())
    visible = spaced if spaced.isprintable() else "".join(filter(str.isprintable, spaced))
    return visible.rstrip(".,;")


def _without_point(item: str) -> str:
    return re.sub(r"(?<=\d)\.0+$", "", item) if item.endswith("0") else item
