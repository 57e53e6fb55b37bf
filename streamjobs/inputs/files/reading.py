"""Files of every kind become events, in the order that a stream would have."""

import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, starmap
from pathlib import Path
from typing import Any
from unicodedata import normalize

from isal import igzip, isal_zlib

from streamjobs.config import InputConfig
from streamjobs.errors import InputError, SettingsError
from streamjobs.events import Events
from streamjobs.inputs.fields.shape import Decoded
from streamjobs.inputs.fields.values import brief
from streamjobs.inputs.files.baskets import is_spmf, read_dat
from streamjobs.inputs.files.blocks import Block, FileKind, FileOptions, Lines
from streamjobs.inputs.files.cells import DELIMITERS, first_lines, unclear_delimiter, unquoted
from streamjobs.inputs.files.converted import arff_lines, workbook_lines
from streamjobs.inputs.files.delimited import read_csv
from streamjobs.inputs.files.json_records import read_json
from streamjobs.inputs.files.ordering import Progress, StreamOrder
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.lookalikes import NULL_WORDS

STANDARD_INPUT = "-"
SUFFIXES: dict[str, FileKind] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".arff": "arff",
}
FIRST_BYTES: dict[bytes, FileKind] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",  # its predecessor
}


def read_events(
    path: Path | str, settings: InputConfig, options: FileOptions | None = None
) -> Iterator[Events]:
    """The file's transactions."""
    return planned_events(path, FilePlan(settings, options), StreamOrder())


def planned_events(
    path: Path | str,
    plan: FilePlan,
    order: StreamOrder,
    events_of: Callable[[Block, Decoded], Events] = lambda _, decoded: decoded.events,
) -> Iterator[Events]:
    """Streams the file, unless it has times or order lines: those are sorted first.

    The first record that cannot be used raises an `InputError` that names its line.
    """
    read = read_blocks(path, plan, lambda share: order.progress(0 if plan.needs_sorting else share))
    blocks = starmap(events_of, read)
    pieces: Iterator[Events] = chain([next(blocks)], blocks)  # the first settles the shape
    for events in order.of(pieces) if plan.needs_sorting else pieces:
        plan.transactions += 0 if events.orders else sum(events.repeats.tolist())
        yield events
    plan.transactions = plan.transactions or order.orders


def read_blocks(
    path: Path | str, plan: FilePlan, progress: Progress = lambda share: None
) -> Iterator[tuple[Block, Decoded]]:
    """The file in its own order."""
    with _opened(path, plan.options) as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        empty = True
        for block in _blocks(file, Path(path), plan):
            decoded = plan.shape.extract(block)
            for record, _, detail in decoded.rejected:
                raise InputError(f"{block.place(record)}: {detail}")
            _note_odd_ids(decoded.events.orders or [], plan.notes)
            if len(block):
                empty = False
                yield block, decoded
            if size and not file.closed:  # as it is once it has been converted
                progress(file.tell() / size)
        if empty:
            raise InputError("it has no records")


def _note_odd_ids(orders: list[str], notes: list[str]) -> None:
    """Such an id would split an order, or make one of lines that have none."""
    if not orders or any(note.startswith("The order id") for note in notes):
        return
    if nulls := (ids := set(orders)).intersection(NULL_WORDS):
        notes.append(
            f"The order id {min(nulls)!r} makes one order; if it means none, use --filter."
        )
    elif odd := [name for name in ids if name != normalize("NFKC", name).strip()]:
        notes.append(f"The order id {brief(min(odd))} has spaces or odd forms, which it keeps.")


def _blocks(file: Any, path: Path, plan: FilePlan) -> Iterator[Block]:
    stream: Any = igzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    options, suffix = plan.options, Path(path.name.lower().removesuffix(".gz")).suffix
    kind = options.kind or FIRST_BYTES.get(stream.peek(4)[:4]) or SUFFIXES.get(suffix)
    if kind in ("parquet", "xlsx") and not (stream is file and file.seekable()):
        stream = io.BytesIO(stream.read())
    if kind == "parquet":
        from streamjobs.inputs.files.arrow import read_parquet

        return read_parquet(stream, plan)

    lines = workbook_lines(stream, plan) if kind == "xlsx" else _text_lines(stream, options)
    lines.skip(options.skip_rows or 0)
    if declared := re.match(r"sep=(.)\n", lines.peek()):  # as written for Excel
        lines.skip(1)
        plan.options = replace(options, delimiter=options.delimiter or declared[1])
    match kind or _kind_of(lines, plan, is_dat=suffix == ".dat"):
        case "jsonl":
            return read_json(lines, plan)
        case "dat":
            return read_dat(lines, plan)
        case "baskets":
            plan.options = replace(plan.options, layout="baskets")
        case "xlsx":
            plan.options = replace(options, delimiter=",")
        case "arff":
            return read_csv(arff_lines(lines), plan, has_header=True)
    return read_csv(lines, plan)


def _text_lines(stream: Any, options: FileOptions) -> Lines:
    try:
        lines = Lines(io.TextIOWrapper(stream, options.encoding))
    except LookupError:
        raise SettingsError(f"--encoding: {options.encoding!r} is not a text encoding") from None
    if "\0" in lines.peek().lstrip("\n").partition("\n")[0][:4]:
        raise UnicodeError("UTF-16 can be valid UTF-8")
    return lines


def _kind_of(lines: Lines, plan: FilePlan, is_dat: bool) -> FileKind:
    sample, options = first_lines(lines), plan.options
    if re.match(r"(\s|%.*)*+@relation\s", lines.peek(), re.IGNORECASE):
        return "arff"
    if options.delimiter:
        return "csv"
    if is_spmf(sample) and (is_dat or not plan.needs_columns):
        return "dat"
    if not is_dat and lines.peek().lstrip().startswith(("{", "[")):
        return "jsonl"
    if not is_dat and plan.needs_columns:
        return "csv"
    bare = [unquoted(line).strip() for line in sample if not line.startswith("# ")]
    marks = [mark for mark in DELIMITERS if any(mark in line for line in bare)]
    if not is_dat:
        return "csv" if marks or not any(bare) else "dat"
    spaced = sum(bool(re.search(r"[^\s,;|]\s+[^\s,;|]", line)) for line in bare)
    marked = sum(bool(re.search("[,;|]", line)) for line in bare)
    if marked and spaced and 2 * marked > spaced and not plan.shape.settings.item_separator:
        raise InputError(f"{unclear_delimiter([marks[0], ' '])}, or --file-format dat for spaces")
    return "csv" if marked and not spaced else "dat"


@contextmanager
def _opened(path: Path | str, options: FileOptions) -> Iterator[io.BufferedReader]:
    """Whatever goes wrong while it is open is reported with the file's name."""
    is_piped = str(path) == STANDARD_INPUT
    name = "standard input" if is_piped else path
    try:
        with open(sys.stdin.fileno() if is_piped else path, "rb", closefd=not is_piped) as file:
            yield file
    except UnicodeError:
        advice = "give its encoding with --encoding, such as cp1252 or utf-16"
        raise InputError(f"{name}: it is not {options.encoding} text; {advice}") from None
    except (EOFError, isal_zlib.error, igzip.BadGzipFile) as error:  # type: ignore[misc]
        raise InputError(f"{name}: its gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
