"""JSON Lines files: each line is what a JSON message would be."""

from collections.abc import Iterator
from typing import Any

import msgspec

from streamjobs.errors import InputError
from streamjobs.inputs.fields.documents import PARSE_ERRORS, Documents, Layout, Parse, unreadable
from streamjobs.inputs.fields.shape import Shape
from streamjobs.inputs.files.blocks import Block, Lines


def read_jsonl(lines: Lines, shape: Shape) -> Iterator[Block]:
    layout = Layout(shape)
    ignored = ("", "null") if shape.settings.skip_tombstones else ("",)
    for numbers, text in lines.blocks():
        numbered = zip(numbers, text.split("\n"), strict=False)
        yield _JsonLines(layout, {n: line for n, line in numbered if line.strip() not in ignored})


class _JsonLines(Documents):
    def __init__(self, layout: Layout, lines: dict[int, str]) -> None:
        self._lines = lines
        super().__init__(layout, self._parsed(layout.parser("json")))

    def place(self, record: int) -> str:
        return f"line {list(self._lines)[record]}"

    def documents(self) -> list[Any]:
        return self._parsed(msgspec.json.decode)

    def _parsed(self, parse: Parse) -> list[Any]:
        documents: list[Any] = []
        try:
            documents.extend(map(parse, self._lines.values()))
        except PARSE_ERRORS as error:
            place, fault = self.place(len(documents)), unreadable(error, "JSON")
            raise InputError(f"{place}: {fault}; each line must be one whole record") from None
        return documents
