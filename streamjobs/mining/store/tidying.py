"""One spelling for each item: no spaces around it, and Unicode's composed form (NFC).

Nearly all input is tidy already, which a kernel sees without making a string of it.
"""

import math
from itertools import chain
from typing import Any
from unicodedata import is_normalized, normalize

import numpy as np

from streamjobs.mining.native import messagepack
from streamjobs.mining.native.intrinsics import load_word
from streamjobs.mining.native.jit import Bytes, Int64s, inline, leaf_kernel
from streamjobs.mining.native.messagepack import read_number

BEYOND_ASCII, UNTIDY = 1, 2  # bits of what `inspect_text` finds

SPACE = 0x20
_HIGH_BITS = 0x8080808080808080 - 2**64
_WIDE_SPACES = [char for char in map(chr, range(0x80, 0x3001)) if char.isspace()]


def tidy(item: Any) -> Any:
    """None for an empty text or NaN, which are no item."""
    if isinstance(item, str):
        return normalize("NFC", item.strip()) or None
    return None if isinstance(item, float) and math.isnan(item) else item


def tidy_rows(rows: list[list[Any]]) -> list[list[Any]]:
    """Every entry keeps its place, so that values still line up with their items."""
    tidied = {item: tidy(item) for item in set(chain.from_iterable(rows))}
    return [list(map(tidied.__getitem__, row)) for row in rows]


def are_tidy(texts: str) -> bool:
    """For items that each follow a NUL, and in which `inspect_text` found nothing UNTIDY."""
    spaces = filter(texts.__contains__, _WIDE_SPACES)
    is_padded = any(f"\0{each}" in texts or f"{each}\0" in f"{texts}\0" for each in spaces)
    return not is_padded and is_normalized("NFC", texts)


def without_padding(data: Bytes, offsets: Int64s) -> Bytes:
    """Checked input without plain spaces around its texts, the one untidiness that is common."""
    trimmed = np.empty(len(data) + messagepack.SLACK, np.uint8)
    return trimmed[: _trim(data, offsets, trimmed)]


@leaf_kernel
def _trim(data: Bytes, offsets: Int64s, trimmed: Bytes) -> int:
    copied = written = 0
    for row in range(len(offsets) - 1):
        length, at = messagepack.read_array(data, offsets[row])
        for _ in range(length):
            kind, start, after = messagepack.read_item(data, at)
            is_text = kind == messagepack.TEXT and start < after
            if is_text and (data[start] == SPACE or data[after - 1] == SPACE):
                end = after
                while start < end and data[start] == SPACE:
                    start += 1
                while start < end and data[end - 1] == SPACE:
                    end -= 1
                written = messagepack.copy_bytes(data, copied, at, trimmed, written)
                written = messagepack.write_text_size(trimmed, written, end - start)
                written, copied = messagepack.copy_bytes(data, start, end, trimmed, written), after
            at = after
    return messagepack.copy_bytes(data, copied, len(data), trimmed, written)


@inline
def inspect_text(data: Bytes, start: int, end: int) -> int:
    """0 if the text is sure to be tidy."""
    if start == end or data[start] <= SPACE or data[end - 1] <= SPACE:
        return UNTIDY
    if end < 8:  # too near the start of the data for a word to end there
        return BEYOND_ASCII if read_number(data, start, end) & _HIGH_BITS else 0
    bits = load_word(data, end - 8) >> 8 * max(8 - (end - start), 0)
    for at in range(start, end - 8, 8):
        bits |= load_word(data, at)
    return BEYOND_ASCII if bits & _HIGH_BITS else 0
