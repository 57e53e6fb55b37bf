"""CSV and TSV files: tables with a header, and baskets with one item a cell."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from streamjobs.errors import InputError
from streamjobs.events import number
from streamjobs.inputs.fields.columns import Column
from streamjobs.inputs.fields.shape import Shape
from streamjobs.inputs.files.blocks import (
    Block,
    ColumnBlock,
    FileOptions,
    Lines,
    basket_table,
    find_column,
    listed,
    missing_column,
)

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 100
SAMPLE_LINES = 10_000


class HeaderRow(NamedTuple):
    names: list[str]
    delimiter: str
    offset: int  # how many lines are above it
    text: str
    places: dict[str, int]  # of the columns that the shape reads


def read_csv(lines: Lines, shape: Shape, options: FileOptions, whole: bool) -> Iterator[Block]:
    """`whole` also reads the columns that the shape does not use."""
    if not lines.peek().strip():
        return
    header = _find_header(lines.peek(), shape, options.delimiter)
    if not header.places and list(shape.paths) == ["items"]:
        yield from read_baskets(lines, shape, options)
        return
    for path in shape.paths.values():
        if path.text not in header.places and path.text not in shape.settings.optional:
            raise missing_column(path.text, header.names)
    places = header.places
    if whole:
        unused = (place for place in range(len(header.names)) if place not in places.values())
        places = {header.names[place]: place for place in unused if header.names[place]} | places
    lines.skip(header.offset + 1)
    for numbers, text in lines.blocks():
        if columns := _regular_columns(text, len(numbers), header, places):
            yield ColumnBlock(shape, columns, numbers)
        else:
            rows = _table_rows(_rows(text, numbers, header.delimiter, lines), header)
            columns = {
                name: Column(*number([row[place] or None for row in rows.values()]))
                for name, place in places.items()
            }
            yield ColumnBlock(shape, columns, list(rows))


def _find_header(text: str, shape: Shape, delimiter: str | None) -> HeaderRow:
    """The line and delimiter that give most of the wanted columns, else the most columns."""
    candidates = []
    for offset, line in enumerate(text.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]):
        for mark in delimiter or DELIMITERS:
            names = _cells(line, mark)
            found = {name: find_column(name, names) for name in shape.paths}
            places = {name: place for name, place in found.items() if place is not None}
            candidates.append(HeaderRow(names, mark, offset, line, places))
        if max(len(each.places) for each in candidates[-len(DELIMITERS) :]) == len(shape.paths) > 1:
            break
    return max(candidates, key=lambda each: (len(each.places), sum(map(bool, each.names))))


def _regular_columns(
    text: str, line_count: int, header: HeaderRow, places: dict[str, int]
) -> dict[str, Column] | None:
    """Arrow's reading of a block that has exactly one ordinary row on each line."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from streamjobs.inputs.files.arrow import dictionary_column

    mark = re.escape(header.delimiter)
    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    blank_or_header = rf'\n(?:[ \t"{mark}]*\n|\ufeff|{re.escape(header.text)}\n)'
    if last_line.count('"') % 2 or re.search(blank_or_header, f"\n{text}"):
        return None
    names = [str(place) for place in range(len(header.names))]
    read = list({names[place] for place in places.values()})
    with suppress(pa.ArrowInvalid, csv.Error):
        table = arrow_csv.read_csv(
            pa.py_buffer(data := text.encode()),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                include_columns=read,
                column_types=dict.fromkeys(read, pa.dictionary(pa.int32(), pa.string())),
            ),
        )
        if table.num_rows == line_count and table.column(0).num_chunks == 1:
            return {
                name: dictionary_column(table[names[place]].chunk(0)).map(_trimmed)
                for name, place in places.items()
            }
    return None


def _trimmed(cell: str) -> str | None:
    if cell.startswith(" ") and cell.lstrip().startswith('"'):
        raise csv.Error("Arrow takes a quote after a space for text")
    return cell.strip() or None


def _rows(text: str, numbers: range, delimiter: str, lines: Lines) -> dict[int, list[str]]:
    """The rows that start in a block and are not blank, by line number."""
    own = (f"{each.rstrip(' ')}\n" for each in text.split("\n")[:-1])
    reader = csv.reader(
        chain(own, lines.overrun()), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = {}
    while (line := numbers.start + reader.line_num) < numbers.stop:
        try:
            if any(row := [cell.strip() for cell in next(reader)]):
                rows[line] = row
        except csv.Error as error:
            raise InputError(f"line {line}: a quote is misplaced or open ({error})") from None
    return rows


def _table_rows(rows: dict[int, list[str]], header: HeaderRow) -> dict[int, list[str]]:
    """Drops the headers of files that were joined end to end, and refuses a ragged row."""
    width = len(header.names)
    named = max(place for place, name in enumerate(header.names, 1) if name)
    for line, row in list(rows.items()):
        if _cells_match(row, header.names):
            del rows[line]
        elif len(row) < named or any(row[width:]):
            raise InputError(
                f"line {line} has {len(row)} cells, but the header has {width}: "
                f"{listed(header.names)}"
            )
    return rows


def _cells_match(row: Sequence[str], names: Sequence[str]) -> bool:
    return row[1:] == names[1:] and row[0].lstrip("\ufeff").strip('"') == names[0]


def read_baskets(lines: Lines, shape: Shape, options: FileOptions) -> Iterator[Block]:
    declared = re.match(r"sep=(.)\n", lines.peek())  # as written for Excel
    lines.skip(bool(declared))
    sample = lines.peek().split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    delimiter = options.delimiter or (declared[1] if declared else _basket_delimiter(sample))
    if options.skip_rows is None:
        _refuse_heading([_cells(line, delimiter) for line in sample])
    for numbers, text in lines.blocks():
        rows = _rows(text, numbers, delimiter, lines)
        yield basket_table(shape, [list(filter(None, row)) for row in rows.values()], list(rows))


def _basket_delimiter(sample: list[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in sample]
    lines_split = Counter({mark: sum(mark in line for line in unquoted) for mark in DELIMITERS})
    (mark, most), (rival, next_most) = lines_split.most_common(2)
    if 2 * next_most > most:
        raise InputError(f"both {mark!r} and {rival!r} may separate its items; give --delimiter")
    return mark


def _refuse_heading(rows: list[list[str]]) -> None:
    """Refuses a first row that shares no item with the baskets and is shaped like a heading."""
    rows = [list(filter(None, row)) for row in rows[:-1]]
    while rows and not rows[-1]:
        rows.pop()
    baskets = [row for row in rows if row]
    counts = Counter(chain.from_iterable(map(set, baskets)))
    if len(counts) == counts.total() or any(counts[item] > 1 for item in baskets[0]):
        return
    first_shared = next(n for n, row in enumerate(rows) if any(counts[item] > 1 for item in row))
    if len(baskets[0]) in (1, max(map(len, baskets))) or not all(rows[:first_shared]):
        raise InputError(
            f"its first row ({listed(baskets[0])}) looks like a header or a title. For a table, "
            "name columns with --transaction and --items, or --attributes. For one basket a row, "
            "give --skip-rows with the number of lines above the first basket, which may be 0"
        )


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    return []
