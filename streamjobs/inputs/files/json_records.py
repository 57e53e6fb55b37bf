"""JSON Lines, and one JSON array: each line or element is what a JSON message would be."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec

from streamjobs.errors import InputError
from streamjobs.inputs.fields.documents import (
    PARSE_ERRORS,
    Documents,
    Layout,
    Parse,
    unreadable,
    without_nan,
)
from streamjobs.inputs.files.blocks import Block, Lines
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.layouts import SAMPLE_RECORDS, sample_of

BLOCK_ELEMENTS = 20_000

Records = dict[int, Any]  # still encoded, by their numbers


def read_json(lines: Lines, plan: FilePlan) -> Iterator[Block]:
    is_array = _is_one_array(lines, plan)
    unit, blocks = ("element", _elements(lines)) if is_array else ("line", _lines(lines))
    if plan.shape.settings.skip_tombstones:
        blocks = ({n: r for n, r in each.items() if not _is_null(r)} for each in blocks)
    first = next(filter(None, blocks), {})
    if plan.needs_sample and first:
        documents = _parsed(dict(islice(first.items(), SAMPLE_RECORDS)), msgspec.json.decode, unit)
        plan.settle(sample_of(documents))
    layout = Layout(plan.shape)
    for records in chain([first], blocks):
        if plan.guess.spread:
            yield _spread(records, unit, plan)
        else:
            yield _JsonRecords(layout, records, unit)


def _is_one_array(lines: Lines, plan: FilePlan) -> bool:
    """A file's only line may be one record too, if a path such as `[].sku` leads into it."""
    first, _, rest = lines.peek().strip().partition("\n")
    if not re.match(r"\s*\[\s*[\[{]", lines.peek()):
        return False
    if rest or not lines.at_last_block:
        return first.count("[") > first.count("]")
    if is_one_record := not all(path.head for path in plan.shape.paths.values()):
        plan.notes.append("The array is one record. If each element is one, start no path with [].")
    return not is_one_record


def _is_null(record: Any) -> bool:
    return (record.strip() if type(record) is str else bytes(record).decode()) == "null"


def _lines(lines: Lines) -> Iterator[Records]:
    for numbers, text in lines.blocks():
        numbered = zip(numbers, without_nan(text).split("\n"), strict=False)
        yield {number: line for number, line in numbered if line.strip()}


def _elements(lines: Lines) -> Iterator[Records]:
    try:
        text = "".join(block for _, block in lines.blocks())
        numbered = enumerate(msgspec.json.decode(without_nan(text), type=list[msgspec.Raw]), 1)
    except PARSE_ERRORS as error:
        raise InputError(f"it is neither JSON Lines nor one JSON array: {error}") from None
    while block := dict(islice(numbered, BLOCK_ELEMENTS)):
        yield block


def _spread(records: Records, unit: str, plan: FilePlan) -> Block:
    layout = Layout(plan.shape, more=plan.paths)
    documents = _JsonRecords(layout, records, unit)
    return plan.block({p.text: documents.column(p) for p in plan.paths}, list(records), unit)


class _JsonRecords(Documents):
    def __init__(self, layout: Layout, records: Records, unit: str) -> None:
        self._records, self._unit = records, unit
        super().__init__(layout, _parsed(records, layout.parser("json"), unit))

    def place(self, record: int) -> str:
        return f"{self._unit} {list(self._records)[record]}"

    def documents(self) -> list[Any]:
        return _parsed(self._records, msgspec.json.decode, self._unit)


def _parsed(records: Records, parse: Parse, unit: str) -> list[Any]:
    documents: list[Any] = []
    try:
        documents.extend(map(parse, records.values()))
    except PARSE_ERRORS as error:
        number, fault = list(records)[len(documents)], unreadable(error, "JSON")
        raise InputError(
            f"{unit} {number}: {fault}; each {unit} must be one whole record"
        ) from None
    return documents
