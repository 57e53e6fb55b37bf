"""The file of a saved window: one MessagePack map, gzipped."""

import gzip
import zlib
from dataclasses import asdict
from itertools import accumulate, pairwise
from os import PathLike
from typing import IO, Annotated, Any, NamedTuple

import msgspec

from streamjobs.errors import InputError
from streamjobs.mining.options import Criteria, WindowModel
from streamjobs.mining.store.rows import Rows

VERSION = 1
MAX_BYTES = 2**31  # once unpacked

File = str | PathLike[str] | IO[bytes]


class SavedWindow(NamedTuple):
    model: WindowModel
    criteria: Criteria
    batches: list[Rows]  # oldest first


class _Header(msgspec.Struct):
    streamjobs_window: int  # the version, under a name that identifies the file


class _Body(_Header):
    window: dict[str, Any]
    mining: dict[str, Any]
    batch_sizes: list[Annotated[int, msgspec.Meta(ge=0)]]
    transactions: bytes


def write(file: File, window: SavedWindow) -> None:
    body = _Body(
        VERSION,
        asdict(window.model),
        asdict(window.criteria),
        [len(batch) for batch in window.batches],
        b"".join(map(bytes, window.batches)),
    )
    encoded = msgspec.msgpack.encode(body, enc_hook=lambda number: number.tolist())
    with gzip.open(file, "wb", compresslevel=4) as packed:
        packed.write(encoded)


def read(file: File) -> SavedWindow:
    try:
        with gzip.open(file, "rb") as packed:
            encoded = packed.read(MAX_BYTES + 1)
        if len(encoded) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES:,} bytes")
        version = msgspec.msgpack.decode(encoded, type=_Header).streamjobs_window
        if version != VERSION:
            raise ValueError(f"its format is version {version}; this release reads {VERSION}")
        body = msgspec.msgpack.decode(encoded, type=_Body)
        rows = Rows.from_bytes(body.transactions)
        if len(rows) != sum(body.batch_sizes):
            raise ValueError("its batches do not add up")
        rows.check_text()
        bounds = pairwise(accumulate(body.batch_sizes, initial=0))
        batches = [rows[start:stop] for start, stop in bounds]
        return SavedWindow(WindowModel(**body.window), Criteria(**body.mining), batches)
    except (
        gzip.BadGzipFile,
        EOFError,
        zlib.error,
        msgspec.DecodeError,
        TypeError,
        ValueError,
    ) as e:
        raise InputError(
            f"{getattr(file, 'name', file)} is not a usable saved window: {e}"
        ) from None
