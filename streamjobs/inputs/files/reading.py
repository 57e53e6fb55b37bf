"""Files of every kind become events, in the order that a stream would have."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamjobs.config import InputConfig
from streamjobs.errors import InputError, SettingsError
from streamjobs.events import Events
from streamjobs.inputs.fields.shape import Decoded, Shape
from streamjobs.inputs.files.blocks import Block, FileKind, FileOptions, Lines, basket_table
from streamjobs.inputs.files.delimited import DELIMITERS, read_baskets, read_csv
from streamjobs.inputs.files.jsonl import read_jsonl
from streamjobs.inputs.files.ordering import assembled, stream_order

Progress = Callable[[float], None]  # is told the share of the work that is done

STANDARD_INPUT = "-"
KINDS: dict[str, FileKind] = {
    ".dat": "dat",
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
}
SORTED_BLOCK_EVENTS = 8192
ENCODING_ADVICE = "give its encoding with --encoding, such as cp1252 or utf-16"


def unobserved(share: float) -> None:
    pass


def read_events(
    path: Path | str,
    settings: InputConfig,
    options: FileOptions | None = None,
    *,
    assemble: bool = True,
    progress: Progress = unobserved,
    sift: Callable[[Events], Events] = lambda events: events,
) -> Iterator[Events]:
    """Streams the file, unless it has times or order lines: those are sorted in memory first.

    With `assemble` off, order lines stay lines, for the windows to close as a worker would.
    `sift` sees all the events of a file that is to be sorted, and gives those to keep.
    The first record that cannot be used raises an `InputError` that names its line.
    """
    shape = Shape(settings)
    if not needs_sorting(shape):
        yield from (each.events for _, each in read_blocks(path, shape, options, progress))
    elif blocks := [each.events for _, each in read_blocks(path, shape, options) if each.events]:
        events = sift(Events.concat(blocks))
        events = (
            assembled(events) if shape.order and assemble else events.take(stream_order(events))
        )
        for start in range(0, len(events), SORTED_BLOCK_EVENTS):
            progress(start / len(events))
            yield events[start : start + SORTED_BLOCK_EVENTS]


def needs_sorting(shape: Shape) -> bool:
    return bool(shape.time or shape.order)


def read_blocks(
    path: Path | str,
    shape: Shape,
    options: FileOptions | None = None,
    progress: Progress = unobserved,
    *,
    whole: bool = False,
) -> Iterator[tuple[Block, Decoded]]:
    """The file in its own order. `whole` also reads the fields that the shape does not use."""
    options = options or FileOptions()
    with _naming_errors(path, options), _opened(path) as file:
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        empty = True
        for block in _blocks(file, Path(path), shape, options, whole):
            decoded = shape.extract(block)
            for record, _, detail in decoded.rejected:
                raise InputError(f"{block.place(record)}: {detail}")
            if len(block):
                empty = False
                yield block, decoded
            if size:
                progress(file.tell() / size)
        if empty:
            raise InputError("it has no records")


def _blocks(
    file: Any, path: Path, shape: Shape, options: FileOptions, whole: bool
) -> Iterator[Block]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    kind = options.kind or KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if kind == "parquet" or (not options.kind and stream.peek(4).startswith(b"PAR1")):
        from streamjobs.inputs.files.arrow import read_parquet

        seekable = stream is file and file.seekable()
        return read_parquet(file if seekable else io.BytesIO(stream.read()), shape, whole)

    lines = Lines(io.TextIOWrapper(stream, _codec(options.encoding)))
    if "\0" in lines.peek().lstrip("\n").partition("\n")[0][:4]:
        raise InputError(f"it is not {options.encoding} text; {ENCODING_ADVICE}")
    lines.skip(options.skip_rows or 0)
    match kind or _kind_of(lines.peek(), shape, options):
        case "jsonl":
            return read_jsonl(lines, shape)
        case "csv":
            return read_csv(lines, shape, options, whole)
        case "baskets":
            return read_baskets(lines, shape, options)
    return _read_dat(lines, shape)


def _kind_of(text: str, shape: Shape, options: FileOptions) -> FileKind:
    if text.lstrip().startswith(("{", "[")):
        return "jsonl"
    marked = any(mark in text for mark in DELIMITERS)
    return "csv" if marked or options.delimiter or list(shape.paths) != ["items"] else "dat"


def _read_dat(lines: Lines, shape: Shape) -> Iterator[Block]:
    for numbers, text in lines.blocks():
        yield basket_table(shape, list(map(str.split, text.split("\n")[:-1])), numbers)


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise SettingsError(f"--encoding: {encoding!r} is not a text encoding") from None


def _opened(path: Path | str) -> io.BufferedReader:
    if str(path) == STANDARD_INPUT:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    return Path(path).open("rb")


@contextmanager
def _naming_errors(path: Path | str, options: FileOptions) -> Iterator[None]:
    name = "standard input" if str(path) == STANDARD_INPUT else path
    try:
        yield
    except UnicodeError:
        raise InputError(f"{name}: it is not {options.encoding} text; {ENCODING_ADVICE}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name}: its gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
