"""A file is read a block of records at a time, whatever its kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TextIO

import numpy as np

from streamjobs.errors import InputError
from streamjobs.inputs.fields.columns import Column, FieldSource
from streamjobs.inputs.fields.paths import FieldPath
from streamjobs.inputs.fields.shape import Shape
from streamjobs.inputs.fields.values import folded
from streamjobs.inputs.layouts import LayoutName
from streamjobs.mining.store.rows import Rows

FileKind = Literal["dat", "csv", "baskets", "jsonl", "parquet", "xlsx", "arff"]

BLOCK_CHARS = 2 << 20
MAX_LINE_CHARS = 64 << 20


@dataclass(frozen=True)
class FileOptions:
    """How a file is written. What its fields mean is in the `[input]` table."""

    kind: FileKind | None = None  # None: from its name, else its content
    encoding: str = "utf-8"
    delimiter: str | None = None
    skip_rows: int | None = None  # None: find the header or the first basket
    layout: LayoutName | None = None  # None: from the settings, else from the content
    no_header: bool = False
    sheet: str | None = None


class Block(FieldSource, Protocol):
    def place(self, record: int) -> str:
        """Where a record is, such as `line 7`."""

    def documents(self) -> list[Any]:
        """Each record as a message that the same shape reads alike."""


class Lines:
    """Text in blocks of whole lines."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._unread = ""  # a block
        self._following = self._line().removeprefix("\ufeff")  # the line after it
        self.number = 1  # of the next line

    def peek(self) -> str:
        """The next block, or nothing at the end."""
        if not self._unread:
            self._unread = self._following + self._stream.read(BLOCK_CHARS) + self._line()
            self._following = self._line()
            if self._unread and not self._unread.endswith("\n"):
                self._unread += "\n"
        return self._unread

    @property
    def at_last_block(self) -> bool:
        return not self._following

    def skip(self, count: int) -> None:
        while count and self.peek():
            *skipped, self._unread = self._unread.split("\n", count)
            count -= len(skipped)
            self.number += len(skipped)

    def blocks(self) -> Iterator[tuple[range, str]]:
        """Each block, after the numbers of its lines."""
        while text := self.peek():
            numbers = range(self.number, self.number + text.count("\n"))
            self._unread, self.number = "", numbers.stop
            yield numbers, text

    def overrun(self) -> Iterator[str]:
        """Single lines after the latest block, for a quoted value that runs past its end."""
        while line := self._following:
            self._following, self.number = self._line(), self.number + 1
            yield line

    def _line(self) -> str:
        if len(line := self._stream.readline(MAX_LINE_CHARS)) == MAX_LINE_CHARS:
            raise InputError(f"a line is over the limit of {MAX_LINE_CHARS:,} characters")
        return line


@dataclass(frozen=True)
class ColumnBlock:
    """A block of named columns. Those that the shape reads have the shape's names."""

    shape: Shape
    columns: dict[str, Column]
    numbers: Sequence[int]
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.numbers)

    def column(self, path: FieldPath) -> Column:
        if path.text in self.columns:
            return self.columns[path.text]
        if path.head in self.columns:
            return self.columns[path.head].map(path.follow)
        return Column([path.when_absent] * len(self))

    def place(self, record: int) -> str:
        return f"{self.unit} {self.numbers[record]}"

    def documents(self) -> list[Any]:
        documents: list[dict[str, Any]] = [{} for _ in self.numbers]
        for name in sorted(self.columns, key=self.shape.paths.__contains__):  # the shape's win
            path = self.shape.paths.get(name)
            for document, value in zip(documents, self.columns[name].tolist(), strict=True):
                if path and path.head != name:
                    path.put(document, value)
                else:
                    document[name] = value
        return documents


def joined_rows(rows: list[bytes]) -> Rows:
    """Of MessagePack arrays, whatever they hold."""
    data = np.frombuffer(bytearray().join(rows), np.uint8)
    return Rows(data, np.cumsum([0, *map(len, rows)]))


def find_column(name: str, header: Sequence[str]) -> int | None:
    """Letter case and spaces matter only where they tell two columns apart."""
    for fold in (str.strip, folded):
        places = [place for place, cell in enumerate(header) if fold(cell) == fold(name)]
        if len(places) > 1:
            raise InputError(f"{len(places)} columns are named {name!r}")
        if places:
            return places[0]
    return None
