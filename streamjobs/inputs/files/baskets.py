"""Files with a basket on each line and no header: FIMI's and SPMF's text, and basket CSV."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from streamjobs.errors import InputError
from streamjobs.inputs.fields.columns import Column
from streamjobs.inputs.fields.list_text import listed_items, split_items
from streamjobs.inputs.fields.values import listed
from streamjobs.inputs.files.blocks import Block, Lines
from streamjobs.inputs.files.cells import (
    DELIMITERS,
    cells_of,
    first_lines,
    rows_of,
    unclear_delimiter,
    unquoted,
)
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.layouts import are_marks, kind_of

Split = Callable[[str], list[str]]

WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
SPMF_REMARK = ("#", "%", "@")
SPMF_LINE = re.compile(r"[-\d\s]*(:[-\d.]+:[-\d.\s]*)?")  # the end is that of a file with utilities
SPMF_NAME = re.compile(r"^@ITEM=(\d+)=(.*)", re.MULTILINE)


def is_spmf(sample: list[str]) -> bool:
    """Whether it has only numbers, and remarks."""
    baskets = [line for line in sample if line.strip() and not line.startswith(SPMF_REMARK)]
    has_names = any(line.startswith(("@CONVERTED_FROM", "@ITEM=")) for line in sample)
    return has_names or (bool(baskets) and all(map(SPMF_LINE.fullmatch, baskets)))


def read_dat(lines: Lines, plan: FilePlan) -> Iterator[Block]:
    """Items between spaces."""
    sample, names = first_lines(lines), dict[str, str]()
    split = _spmf_split(lines.peek(), names, plan) if is_spmf(sample) else _words
    if separator := plan.shape.settings.item_separator:
        split = partial(_between, separator)
    rows = list(map(split, sample))
    _refuse_table([row for row in rows if row], plan, is_dat=True)
    _check_first_row(rows, plan, may_refuse=False)
    for numbers, text in lines.blocks():
        names.update(SPMF_NAME.findall(text) if "@ITEM" in text else ())
        is_plain = not separator and not names and not any(mark in text for mark in '"#%@:-')
        baskets = list(map(str.split if is_plain else split, text.split("\n")[:-1]))
        yield _block(plan, baskets, numbers)


def read_basket_cells(lines: Lines, plan: FilePlan, delimiter: str) -> Iterator[Block]:
    """An item in each cell, or else all in one."""
    sample, separator = first_lines(lines), plan.shape.settings.item_separator
    if all(listed_items(line) is not None for line in sample if line.strip()):
        for numbers, text in lines.blocks():
            baskets = [_between(delimiter, line) for line in text.split("\n")[:-1]]
            yield _block(plan, baskets, numbers)
        return
    rows = [list(filter(None, cells_of(line, delimiter))) for line in sample]
    if not plan.options.delimiter and not separator:
        _refuse_rivals(list(map(unquoted, sample)), delimiter)
    if max(map(len, rows)) == 1 and not separator:
        separator = max(DELIMITERS, key="".join(chain.from_iterable(rows)).count)
        if all(separator not in line for line in sample) and any(" " in line for line in sample):
            plan.notes.append(
                "Each line is one item. If spaces part items, give --file-format dat."
            )

    def items(row: list[str]) -> list[str]:
        cells = list(filter(None, row))
        return (
            [item for cell in cells for item in _between(separator, cell)] if separator else cells
        )

    _refuse_table([row for row in rows if row], plan, is_dat=False)
    _check_first_row(list(map(items, rows)), plan, may_refuse=not plan.options.layout)
    for numbers, text in lines.blocks():
        numbered = rows_of(text, numbers, delimiter, lines)
        yield _block(plan, list(map(items, numbered.values())), list(numbered))


def could_be_baskets(rows: list[list[str]]) -> bool:
    """Unlike a table's columns, the places in a basket have no values of their own."""
    baskets = [list(filter(None, row)) for row in rows]
    counts = Counter(chain.from_iterable(baskets))
    if any(row[: len(basket)] != basket for row, basket in zip(rows, baskets, strict=True)):
        return False
    if are_marks(counts) or _repeat_items(baskets) or _are_typed(baskets):
        return False
    placed = {pair for basket in baskets for pair in enumerate(basket)}
    return len(placed) > 1.1 * len(counts) or len(counts) == counts.total()


def _are_typed(rows: list[list[str]]) -> bool:
    """Whether all have the same places, some only for numbers, times or text."""
    if len(rows) < 2 or len(set(map(len, rows))) > 1:
        return False
    return len(set(map(kind_of, zip(*rows, strict=True))) - {"mixed"}) > 1


def _repeat_items(baskets: list[list[str]]) -> bool:
    return 2 * sum(len(set(basket)) < len(basket) for basket in baskets) > len(baskets)


def _words(line: str) -> list[str]:
    if line.startswith(("# ", "% ")):
        return []
    return [quoted or word for quoted, word in WORD.findall(line)] if '"' in line else line.split()


def _spmf_split(text: str, names: dict[str, str], plan: FilePlan) -> Split:
    has_sequences = bool(re.search(r"\s-1\s+-2\s", text))
    if has_sequences:
        plan.notes.append("Each sequence is read as one basket, without the order of its items.")

    def split(line: str) -> list[str]:
        if line.startswith(SPMF_REMARK):
            return []
        items = line.partition(":")[0].split() if SPMF_LINE.fullmatch(line) else _words(line)
        return [names.get(i, i) for i in items if not (has_sequences and i in ("-1", "-2"))]

    return split


def _between(separator: str, text: str) -> list[str]:
    return split_items(text, separator) or []


def _refuse_rivals(sample: list[str], delimiter: str) -> None:
    lines_with = {mark: sum(mark in line for line in sample) for mark in DELIMITERS}
    for mark, count in lines_with.items():
        if mark != delimiter and 2 * count > lines_with[delimiter]:
            raise unclear_delimiter([delimiter, mark])


def _refuse_table(rows: list[list[str]], plan: FilePlan, is_dat: bool) -> None:
    if plan.options.layout or len(rows) < 2:
        return
    if len(set(map(len, rows))) == 1:
        is_typed = not is_dat and _are_typed(rows)
        if is_typed or (_repeat_items(rows) and (not is_dat or are_marks([*chain(*rows[1:])]))):
            raise InputError(
                "it looks like a table, not like baskets. If it has no header, --no-header numbers "
                "its columns from 1, for --transaction, --items or --attributes; "
                + ("give --delimiter ' ' for a table between spaces; " if is_dat else "")
                + "--layout baskets makes an item of every cell"
            )
    firsts, others = [row[0] for row in rows], [cell for row in rows for cell in row[1:]]
    are_ids = len(set(firsts) - set(others)) == len(rows) > 2 and len(set(others)) < len(others)
    if are_ids:
        spaces = "--delimiter ' ' " if is_dat else ""
        plan.notes.append(
            "The first item of each basket is in no other. If it is an id, give "
            f"{spaces}--no-header --layout baskets --transaction 1."
        )


def _check_first_row(rows: list[list[str]], plan: FilePlan, may_refuse: bool) -> None:
    """A first row that shares no item with the baskets may be a heading."""
    baskets = [row for row in rows if row]
    counts = Counter(chain.from_iterable(map(set, baskets)))
    is_settled = plan.options.skip_rows is not None or plan.options.no_header
    if is_settled or len(counts) == counts.total() or any(counts[item] > 1 for item in baskets[0]):
        return
    doubt = f"first row ({listed(baskets[0])}) looks like a header or a title."
    advice = "give --skip-rows with the number of lines above the first basket, which may be 0"
    first_shared = next(n for n, row in enumerate(rows) if any(counts[item] > 1 for item in row))
    is_set_off = len(baskets[0]) in (1, max(map(len, baskets))) or not all(rows[:first_shared])
    if may_refuse and is_set_off:
        raise InputError(
            f"its {doubt} For a table, name columns with --transaction and --items, or "
            f"--attributes. For one basket a row, {advice}"
        )
    if kind_of(baskets[0]) != "number":
        plan.notes.append(f"The {doubt} It counts as a basket; else {advice}.")


def _block(plan: FilePlan, baskets: list[list[str]], numbers: Sequence[int]) -> Block:
    """Blank lines are not baskets."""
    shape = plan.shape
    if others := [path.text for path in shape.paths.values() if path is not shape.items]:
        raise InputError(f"it is read as bare baskets, which have no field {others[0]!r}")
    if not all(baskets):
        numbers = [number for number, basket in zip(numbers, baskets, strict=True) if basket]
        baskets = [basket for basket in baskets if basket]
    return plan.block({name: Column(baskets) for name in shape.paths}, numbers)
