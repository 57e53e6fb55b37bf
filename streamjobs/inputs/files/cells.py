"""Lines of text as rows of cells."""

import csv
import re
from contextlib import suppress
from itertools import chain

from streamjobs.errors import InputError
from streamjobs.inputs.files.blocks import Lines
from streamjobs.inputs.layouts import SAMPLE_RECORDS

DELIMITERS = ",;\t|"


def first_lines(lines: Lines, count: int = SAMPLE_RECORDS) -> list[str]:
    return lines.peek().split("\n", count)[:-1]


def first_rows(sample: list[str], delimiter: str) -> dict[int, list[str]]:
    """Those that are not blank, by the line that each ends on."""
    reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
    rows = {}
    with suppress(csv.Error):  # it is reported when the rows are read
        for row in reader:
            rows[reader.line_num] = [cell.strip() for cell in row]
    return {line: row for line, row in rows.items() if any(row)}


def unquoted(line: str) -> str:
    return re.sub(r'"[^"]*"', "", line)


def find_delimiter(sample: list[str]) -> str:
    """Where there is a choice, DuckDB makes it."""
    bare = "".join(map(unquoted, sample))
    marks = [mark for mark in DELIMITERS if mark in bare] or [","]
    if len(marks) == 1:
        return marks[0]
    from streamjobs.inputs.files.engine import sniffed_delimiter

    if (mark := sniffed_delimiter(sample)) in marks:
        return mark
    raise unclear_delimiter(marks)


def unclear_delimiter(marks: list[str]) -> InputError:
    return InputError(
        f"both {marks[0]!r} and {marks[1]!r} may separate its cells; give --delimiter"
    )


def cells_of(line: str, delimiter: str) -> list[str]:
    return first_rows([line], delimiter).get(1, [])


def rows_of(text: str, numbers: range, delimiter: str, lines: Lines) -> dict[int, list[str]]:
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
