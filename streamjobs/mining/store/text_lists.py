"""Lists of strings, the usual batch, encoded and checked in one pass."""

from typing import Any

import numpy as np

from streamjobs.mining.native import messagepack, objects
from streamjobs.mining.native.intrinsics import store_word
from streamjobs.mining.native.jit import Bytes, Int64s, direct, leaf_kernel, spliced
from streamjobs.mining.native.objects import byte_at, items_of, length_of, type_of, word_at
from streamjobs.mining.store.row_checks import MAX_ITEM_BYTES, MAX_ITEMS
from streamjobs.mining.store.tidying import SPACE

_FIRST_BYTES = 1 << 16
_AHEAD = 4  # rows; a large batch is mostly out of the processor's cache
_UNUSUAL = -1
_TYPES = id(list), id(str)


def encode_text_lists(rows: list[Any]) -> tuple[Bytes, Int64s, bool] | None:
    """One MessagePack array, its rows' offsets, and whether all items are ASCII without padding.

    None unless all rows are lists of strings, within the limits.
    """
    if not objects.ARE_READABLE:
        return None
    data, offsets = np.empty(_FIRST_BYTES, np.uint8), np.empty(len(rows) + 1, np.int64)
    done, is_plain = 0, True
    while True:
        done, is_plain = _encode(id(rows), *_TYPES, done, is_plain, data, offsets)
        if done == _UNUSUAL:
            return None
        at = offsets.item(done)
        if done == len(offsets) - 1:
            return data[:at], offsets, is_plain
        # What it should take if the rows so far are typical, which they may be far from.
        likely = len(data) * len(rows) // (done + 1) * 5 // 4
        roomier = np.empty(min(max(likely, 2 * len(data)), 256 * len(data)), np.uint8)
        roomier[:at] = data[:at]
        data = roomier


@direct
@leaf_kernel
def _encode(
    rows: int, list_type: int, str_type: int, done: int, plain: bool, data: Bytes, offsets: Int64s
) -> tuple[int, bool]:
    """Go on from a row. Return the first for which there is no room, and if all are still plain."""
    count, addresses, room = length_of(rows), items_of(rows), len(data) - messagepack.SLACK
    if count != len(offsets) - 1:  # another thread has changed the list
        return _UNUSUAL, False
    at = offsets[done] if done else messagepack.write_array(data, 0, count)
    for row in range(done, count):
        _fetch_ahead(addresses, row, count, list_type)
        listed, offsets[row] = word_at(addresses + 8 * row), at
        if type_of(listed) != list_type or length_of(listed) > MAX_ITEMS:
            return _UNUSUAL, False
        if at > room:
            return row, plain
        strings, length = items_of(listed), length_of(listed)
        at = messagepack.write_array(data, at, length)
        for place in range(length):
            string = word_at(strings + 8 * place)
            text = objects.ascii_of(string) if type_of(string) == str_type else 0
            if text:
                size = length_of(string)
                plain &= (byte_at(text) > SPACE) & (byte_at(text + size - 1) > SPACE)
            else:  # the last offset is free until the end
                text, plain = objects.as_utf8(string, offsets.ctypes.data + 8 * count), False
                size = offsets[count]
            if not text or size > MAX_ITEM_BYTES:
                objects.clear_error()
                return _UNUSUAL, False
            if at + size > room:
                return row, plain
            at = messagepack.write_text_size(data, at, size)
            _copy_text(text, size, data, at)
            at += size
    offsets[count] = at
    return count, plain


@spliced
def _fetch_ahead(addresses: int, row: int, count: int, list_type: int) -> None:
    """A list, then its items, then their strings: each is found through the one before."""
    if row + 3 * _AHEAD < count:
        objects.prefetch_list(word_at(addresses + 8 * (row + 3 * _AHEAD)))
        listed = word_at(addresses + 8 * (row + 2 * _AHEAD))
        if type_of(listed) == list_type:
            objects.prefetch_at(items_of(listed))
        listed = word_at(addresses + 8 * (row + _AHEAD))
        for place in range(length_of(listed) if type_of(listed) == list_type else 0):
            objects.prefetch_string(word_at(items_of(listed) + 8 * place))


@spliced
def _copy_text(text: int, size: int, data: Bytes, at: int) -> None:
    """The text starts on a word's boundary, so its last word is within its allocation."""
    store_word(data, at, word_at(text))
    offset = 8
    while offset < size:
        store_word(data, at + offset, word_at(text + offset))
        offset += 8
