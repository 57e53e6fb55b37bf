"""CSV and TSV files: tables, and the telling of a table from baskets."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from streamjobs.errors import InputError
from streamjobs.events import number
from streamjobs.inputs.fields.columns import Column
from streamjobs.inputs.fields.values import is_number, listed
from streamjobs.inputs.files.baskets import could_be_baskets, read_basket_cells
from streamjobs.inputs.files.blocks import Block, Lines, find_column
from streamjobs.inputs.files.cells import (
    DELIMITERS,
    cells_of,
    find_delimiter,
    first_lines,
    first_rows,
    rows_of,
)
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.layouts import are_marks, kind_of, names_a_role, numbered
from streamjobs.inputs.lookalikes import NULL_WORDS

MAX_TITLE_LINES = 100
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class HeaderRow(NamedTuple):
    names: list[str]
    delimiter: str
    lines: int  # from the top, up to and with the header
    text: str = ""


def read_csv(lines: Lines, plan: FilePlan, has_header: bool = False) -> Iterator[Block]:
    """`has_header` says that the first line is sure to be one."""
    if not lines.peek().strip():
        return
    sample, options = first_lines(lines), plan.options
    header = HeaderRow(cells_of(sample[0], ","), ",", 1) if has_header else None
    if not (header := header or (None if options.no_header else _named_header(sample, plan))):
        delimiter = options.delimiter or find_delimiter(sample)
        if not (header := _likely_header(sample, delimiter, plan)):
            yield from read_basket_cells(lines, plan, delimiter)
            return
    if first_rows(sample[: max(header.lines - 1, 0)], header.delimiter):
        plan.notes.append(f"Line {lines.number + header.lines - 1} is read as the header.")
    lines.skip(header.lines)
    _skip_units(lines, header, plan)
    if plan.needs_sample:
        rows = first_rows(first_lines(lines), header.delimiter).values()
        body = [row for row in rows if row != header.names and not _is_total(row)]
        if not body:
            return
        plan.settle(dict(zip(header.names, _columns(body, len(header.names)), strict=True)))
    yield from _read_table(lines, header, plan)


def _named_header(sample: list[str], plan: FilePlan) -> HeaderRow | None:
    """The first line that has the most of the columns that the settings name."""
    best, most = None, (0, 0)
    wanted = [path.label for path in plan.shape.paths.values()]
    for count, line in enumerate(sample[:MAX_TITLE_LINES], 1):
        for mark in plan.options.delimiter or DELIMITERS:
            names = cells_of(line, mark)
            found = sum(find_column(name, names) is not None for name in wanted)
            if found and (score := (found, sum(map(bool, names)))) > most:
                best, most = HeaderRow(names, mark, count, line), score
        if most[0] == len(wanted) > 1:
            break
    is_chance = (
        best and all(map(str.isdigit, wanted)) and (best.lines > 1 or not numbered(best.names))
    )
    return None if is_chance else best


def _likely_header(sample: list[str], delimiter: str, plan: FilePlan) -> HeaderRow | None:
    """None if the lines are baskets. A header is the first full row, and its names are no data."""
    rows = first_rows(sample, delimiter) or {1: [""]}
    layout, is_table = plan.options.layout, plan.needs_columns
    if plan.options.no_header:
        widths = set(map(len, rows.values()))
        is_baskets = layout or len(widths) > 1 or could_be_baskets(list(rows.values()))
        names = [str(place + 1) for place in range(max(widths))]
        return HeaderRow(names, delimiter, 0) if is_table or not is_baskets else None

    filled = {count: sum(map(bool, row)) for count, row in rows.items()}
    enough = min(max(filled.values()), max(max(filled.values()) - 1, 2))
    count = min(rows) if numbered(rows[min(rows)]) else min(n for n in rows if filled[n] >= enough)
    if _is_above_header(*[row for line, row in rows.items() if line >= count]):
        count = min(line for line in rows if line > count)
    header = HeaderRow(rows[count], delimiter, count, sample[count - 1])
    body = [row for below, row in rows.items() if below > count and row != header.names]
    is_header = _is_header(header.names, body, has_fields=layout != "baskets")
    return header if is_table or is_header else None


def _is_above_header(row: list[str], below: Sequence[str] = (), *body: list[str]) -> bool:
    """As a title or the names of groups of columns are: shorter, and above new names."""
    is_shorter = sum(map(bool, row[1:])) < sum(map(bool, below[1:])) == len(below) - 1
    is_new = set(below).isdisjoint(chain(*body)) and kind_of(below) == "text"
    return is_shorter and is_new and _is_header(list(below), list(body), has_fields=True)


def _is_header(row: list[str], body: list[list[str]], has_fields: bool) -> bool:
    """Without `has_fields`, only numbered places of a basket make one."""
    values, names = set(chain.from_iterable(body)) - {""}, list(filter(None, row))
    if numbered(names):
        if kind_of(names) != "number":
            return values.isdisjoint(names)
        return not row[0] or (bool(values) and (are_marks(values) or kind_of(values) == "text"))
    uneven = sum(len(other) != len(row) and not _is_total(other) for other in body)
    if not has_fields or 20 * uneven > len(body) or 2 * len(values & {*names}) >= len(names):
        return False
    if any(names_a_role(name) and name not in values for name in names):
        return True
    is_words = kind_of(names) == "text" or (are_marks(values) and not are_marks(names))
    return is_words and not could_be_baskets(body)


def _skip_units(lines: Lines, header: HeaderRow, plan: FilePlan) -> None:
    """Under the header there may be a row with words such as `ms` above columns of numbers."""
    first, *body = [cells_of(line, header.delimiter) for line in first_lines(lines, 100)] or [[]]
    above_numbers = [
        kind_of(list(filter(None, column))) == "number" and cell not in NULL_WORDS
        for cell, column in zip(first, _columns(body, len(first)), strict=True)
        if cell
    ]
    is_units = above_numbers and (all(above_numbers) or sum(above_numbers) > 1)
    if is_units and header.text and not any(map(is_number, first)):
        plan.notes.append(f"Line {lines.number} is left out as units: {listed(first)}.")
        lines.skip(1)


def _is_total(row: list[str]) -> bool:
    label, *others = list(filter(None, row)) or [""]
    is_of_sums = len(others) > 1 and all(map(is_number, others))
    return (is_of_sums or not all(row)) and bool(TOTAL.fullmatch(label))


def _columns(rows: list[list[str]], width: int) -> list[list[str]]:
    return [[row[place] if place < len(row) else "" for row in rows] for place in range(width)]


def _read_table(lines: Lines, header: HeaderRow, plan: FilePlan) -> Iterator[Block]:
    places = plan.places(header.names)
    for numbers, text in lines.blocks():
        last = text.rfind("\n", 0, len(text.rstrip())) + 1 if lines.at_last_block else len(text)
        if _is_total(row := cells_of(text[last:].partition("\n")[0], header.delimiter)):
            text, numbers = text[:last], numbers[: text.count("\n", 0, last)]
            plan.notes.append(f"Line {numbers.stop} is left out as a total: {listed(row)}.")
        if columns := _regular_columns(text, len(numbers), header, places):
            yield plan.block(columns, numbers)
        else:
            rows = rows_of(text, numbers, header.delimiter, lines)
            cells = _table_rows(rows, header, is_ragged=plan.has_ragged_rows)
            columns = {
                name: Column(*number([row[place] or None for row in cells.values()]))
                for name, place in places.items()
            }
            yield plan.block(columns, list(cells))


def _regular_columns(
    text: str, line_count: int, header: HeaderRow, places: dict[str, int]
) -> dict[str, Column] | None:
    """Arrow's reading of a block that has exactly one ordinary row on each line."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    from streamjobs.inputs.files.arrow import dictionary_column

    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    if last_line.count('"') % 2 or "\ufeff" in text or (header.text and f"{header.text}\n" in text):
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
            columns = {
                name: _trimmed(dictionary_column(table[names[place]].chunk(0)))
                for name, place in places.items()
            }
            blank_row = rf'\n[ \t"{re.escape(header.delimiter)}]*\n'
            may_be_blank = all(None in column.values for column in columns.values())
            return None if may_be_blank and re.search(blank_row, f"\n{text}") else columns
    return None


def _trimmed(column: Column) -> Column:
    if any(cell.lstrip().startswith('"') for cell in column.values if cell[:1] == " "):
        raise csv.Error("Arrow takes a quote after a space for text")
    return Column([cell or None for cell in map(str.strip, column.values)], column.codes)


def _table_rows(
    rows: dict[int, list[str]], header: HeaderRow, is_ragged: bool
) -> dict[int, list[str]]:
    """Drops the headers of files that were joined end to end, and refuses a ragged row."""
    width = len(header.names)
    named = max((place for place, name in enumerate(header.names, 1) if name), default=0)
    for line, row in list(rows.items()):
        if header.text and [row[0].lstrip("\ufeff").strip('"'), *row[1:]] == header.names:
            del rows[line]
        elif (len(row) < named and not is_ragged) or any(row[width:]):
            raise InputError(
                f"line {line} has {len(row)} cells, but the header has {width}: "
                f"{listed(header.names)}"
            )
        else:
            row += [""] * (width - len(row))
    return rows
