"""Results as a table: a CSV file or a pandas DataFrame."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, BinaryIO, Protocol, runtime_checkable

import msgspec
from msgspec.structs import astuple

from streamjobs.errors import SettingsError
from streamjobs.mining.itemset import Rule

COLUMNS = ("items", "length", "count", "support")
RULE_COLUMNS = Rule.__struct_fields__
FORMULA_STARTS = ("=", "+", "-", "@")


class ItemsetLike(Protocol):
    @property
    def items(self) -> Sequence[str]: ...
    @property
    def count(self) -> int: ...
    @property
    def support(self) -> float: ...
    @property
    def value(self) -> float | None: ...


@runtime_checkable
class _Measured(Protocol):
    """A miner's rules, even if there are none. To import their class would load the kernels."""

    def measures(self) -> Any: ...


class CsvExport:
    """One row for each itemset, after the caller's own columns, such as the key and the slide."""

    def __init__(
        self, stream: BinaryIO, leading: Sequence[str] = (), has_values: bool = False
    ) -> None:
        self._writer = _csv_writer(stream, [*leading, *COLUMNS, *["value"] * has_values])
        self._numbers = attrgetter("count", "support", *["value"] * has_values)

    def write(self, itemsets: Iterable[ItemsetLike], *leading: object) -> None:
        cells = _inert_cells(leading)
        self._writer.writerows(
            [*cells, _items_cell(each.items), len(each.items), *self._numbers(each)]
            for each in itemsets
        )


class RuleCsvExport:
    """As `CsvExport`, for rules. An infinite conviction is `inf`."""

    def __init__(self, stream: BinaryIO, leading: Sequence[str] = ()) -> None:
        self._writer = _csv_writer(stream, [*leading, *RULE_COLUMNS])

    def write(self, rules: Iterable[Rule], *leading: object) -> None:
        cells = _inert_cells(leading)
        self._writer.writerows(
            [*cells, _items_cell(antecedent), _items_cell(consequent), *numbers]
            for antecedent, consequent, *numbers in map(astuple, rules)
        )


def _csv_writer(stream: BinaryIO, heading: Sequence[str]) -> Any:
    text = codecs.getwriter("utf-8")(stream)
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(heading)
    return writer


def _inert_cells(cells: Iterable[object]) -> list[object]:
    return [inert(cell) if isinstance(cell, str) else cell for cell in cells]


def inert(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    risky = text.lstrip().startswith(FORMULA_STARTS) or text.startswith(("\t", "\r", "'"))
    return f"'{text}" if risky else text


def _items_cell(items: Sequence[str]) -> str:
    """A JSON array: no item can pass for two, and no spreadsheet sees a formula, date or number."""
    return msgspec.json.encode(items).decode()


def to_dataframe(itemsets: Iterable[ItemsetLike] | Iterable[Rule]) -> Any:
    """A `pandas.DataFrame` of itemsets by falling support, or of rules by falling confidence."""
    try:
        import pandas
    except ImportError:
        raise SettingsError("a DataFrame needs pandas: install streamjobs[pandas]") from None
    listed: list[Any] = list(itemsets)
    if isinstance(itemsets, _Measured) or (listed and isinstance(listed[0], Rule)):
        listed.sort(key=lambda rule: (-rule.confidence, -rule.lift, -rule.support, rule))
        return pandas.DataFrame(map(astuple, listed), columns=RULE_COLUMNS)
    listed.sort(key=lambda each: (-each.support, tuple(each.items)))
    rows = [(tuple(each.items), len(each.items), each.count, each.support) for each in listed]
    frame = pandas.DataFrame(rows, columns=COLUMNS)
    values = [getattr(each, "value", None) for each in listed]
    return frame if values.count(None) == len(values) else frame.assign(value=values)
