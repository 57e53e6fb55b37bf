"""Item texts and their small integer ids, in a hash table that kernels can use."""

import secrets
from typing import NamedTuple

import numpy as np

from streamjobs.errors import LimitError
from streamjobs.mining import wire
from streamjobs.mining.jit import Bytes, Int32s, Int64s, Records, inline, kernel, subroutine
from streamjobs.mining.machine import load_word, swap_bytes

ENTRY = np.dtype([("fingerprint", "i8"), ("count", "i4"), ("start", "i4")])
SEED, NEXT_ID, FREE_IDS, TEXT_END = range(4)
_SIZE_BITS = 13
_WORDS_A_STEP = 3  # most names take one step, so that the branch is predictable
_DIGITS_END = 24  # the text begins with room to spell out an integer
_TEXT_START = _DIGITS_END + 8


class Vocabulary(NamedTuple):
    """An id keeps its text for as long as these arrays live, so results may hold on to them.

    Items that left the window are dropped, and their ids freed, only in a `renewed` copy.
    """

    entries: Records  # by id; `count` is of transactions, and `start` 0 marks a free id
    slots: Int32s  # id + 1, by linear probing
    text: Bytes  # MessagePack strings
    state: Int64s


def new_vocabulary() -> Vocabulary:
    # The random seed keeps chosen item names from piling up in one slot.
    state = np.array([secrets.randbits(62) * 2 + 1, 0, 0, _TEXT_START])
    return Vocabulary(np.zeros(0, ENTRY), np.zeros(1, np.int32), np.zeros(64, np.uint8), state)


def renewed(old: Vocabulary, more_ids: int, more_bytes: int) -> Vocabulary:
    """A copy of the items still in use, with room for more."""
    live, live_bytes = _measure(old)
    ids = max(len(old.entries), live + max(live // 2, more_ids, 64))
    text_bytes = _TEXT_START + max(2 * live_bytes, 8 * ids) + 2 * more_bytes + wire.SLACK
    if text_bytes >= 2**31:
        raise LimitError("the window's item names take more than 1 GiB")
    state = np.array([old.state[SEED], 0, ids - live, _TEXT_START])
    new = Vocabulary(
        np.zeros(ids, ENTRY), np.zeros(2 * ids, np.int32), np.zeros(text_bytes, np.uint8), state
    )
    _carry_over(old, new)
    return new


@inline
def has_room(vocabulary: Vocabulary, items: int, encoded_bytes: int) -> bool:
    # One byte can grow to four: the integer -32 becomes a header and three characters.
    text_end = vocabulary.state[TEXT_END] + 4 * encoded_bytes + wire.SLACK
    return bool(items <= vocabulary.state[FREE_IDS] and text_end <= len(vocabulary.text))


@inline
def read_id(vocabulary: Vocabulary, data: Bytes, at: int, admit: bool) -> tuple[int, int]:
    """The id of the item at `at`, and where the next starts; -1 for a null or an unknown item."""
    kind, start, after = wire.read_item(data, at)
    end = after
    if kind == wire.NULL:
        return -1, after
    if kind == wire.INTEGER:
        start = wire.write_digits(data, at, start, end, vocabulary.text, _DIGITS_END)
        data, end = vocabulary.text, _DIGITS_END
    fingerprint = _fingerprint(data, start, end, vocabulary.state[SEED])
    slot = _first_slot(vocabulary, fingerprint)
    while vocabulary.slots[slot]:
        item = vocabulary.slots[slot] - 1
        if vocabulary.entries[item]["fingerprint"] == fingerprint and (
            fingerprint >= 0 or _equals(vocabulary, item, data, start, end)
        ):
            return item, after
        slot = slot + 1 if slot + 1 < len(vocabulary.slots) else 0
    if not admit:
        return -1, after
    item = vocabulary.state[NEXT_ID]
    while vocabulary.entries[item]["start"]:
        item += 1
    vocabulary.state[NEXT_ID] = item + 1
    vocabulary.state[FREE_IDS] -= 1
    _enter(vocabulary, item, slot, fingerprint, data, start, end)
    return item, after


@kernel
def look_up(vocabulary: Vocabulary, data: Bytes, offsets: Int64s) -> tuple[Int32s, Int32s]:
    """The ids of the items of some rows, -1 for unknown ones, and where each row's ids end."""
    ids = np.empty(offsets[-1] - offsets[0], np.int32)
    ends = np.zeros(len(offsets), np.int32)
    for row in range(len(offsets) - 1):
        length, at = wire.read_array(data, offsets[row])
        ends[row + 1] = ends[row] + length
        for place in range(ends[row], ends[row + 1]):
            ids[place], at = read_id(vocabulary, data, at, False)
    return ids[: ends[-1]], ends


@inline
def encoded_size(vocabulary: Vocabulary, item: int) -> int:
    fingerprint = vocabulary.entries[np.uint32(item)]["fingerprint"]
    size = fingerprint >> 56 if fingerprint >= 0 else fingerprint & (1 << _SIZE_BITS) - 1
    return int(size + wire.text_header_size(size))


@inline
def text_key(vocabulary: Vocabulary, item: int) -> int:
    """A number that sorts as the item's first seven bytes do."""
    _, start, end = wire.read_item(vocabulary.text, vocabulary.entries[item]["start"])
    head = load_word(vocabulary.text, start) & (1 << 8 * min(end - start, 7)) - 1
    return int(swap_bytes(head << 8))


@subroutine
def sort_items(vocabulary: Vocabulary, items: Int32s, keys: Int64s) -> Int32s:
    """The items by their `keys[item]`, and equal keys by text. A merge sort; it spoils `items`."""
    merged = np.empty(len(items), np.int32)
    width = 1
    while width < len(items):
        _merge_runs(vocabulary, items, keys, width, merged)
        items, merged, width = merged, items, 2 * width
    return items


@inline
def _merge_runs(
    vocabulary: Vocabulary, items: Int32s, keys: Int64s, width: int, merged: Int32s
) -> None:
    for start in range(0, len(items), 2 * width):
        middle, end = min(start + width, len(items)), min(start + 2 * width, len(items))
        left, right = start, middle
        for place in range(start, end):
            from_left = right == end
            if left < middle and right < end:
                order = keys[items[left]] - keys[items[right]]
                if order == 0:
                    text, other = vocabulary.text, vocabulary.entries[items[right]]["start"]
                    _, text_start, text_end = wire.read_item(text, other)
                    order = _compare(vocabulary, items[left], text, text_start, text_end)
                from_left = order < 0
            merged[place] = items[left if from_left else right]
            left, right = left + from_left, right + 1 - from_left


@inline
def _fingerprint(data: Bytes, start: int, end: int, seed: int) -> int:
    """Text of up to seven bytes is its own fingerprint. Longer text gets a negative hash,
    whose low bits are its size.
    """
    size = end - start
    if size > 7:
        mixed, at = np.uint64(size), start
        while at < end:
            for _ in range(_WORDS_A_STEP):
                mixed = (mixed ^ np.uint64(load_word(data, min(at, end - 8)))) * np.uint64(seed)
                mixed, at = mixed ^ mixed >> np.uint64(29), at + 8
        return int(np.int64(mixed) << _SIZE_BITS | size | -1 << 63)
    if start + 8 > len(data):
        return (
            int(swap_bytes(wire.read_number(data, start, end) << 56 - 8 * size << 8)) | size << 56
        )
    return int(load_word(data, start) & (1 << 8 * size) - 1) | size << 56


@inline
def _first_slot(vocabulary: Vocabulary, fingerprint: int) -> int:
    half = np.uint64(32)
    mixed = np.uint64(fingerprint) * np.uint64(vocabulary.state[SEED])
    mixed = (mixed ^ mixed >> half) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64((mixed >> half) * np.uint64(len(vocabulary.slots)) >> half))


@inline
def _equals(vocabulary: Vocabulary, item: int, data: Bytes, start: int, end: int) -> bool:
    """Whether the item, which has the same size of at least a word, is this text."""
    size, differences, at = end - start, 0, 0
    own = vocabulary.entries[item]["start"] + wire.text_header_size(size)
    while at < size:
        for _ in range(_WORDS_A_STEP):
            word = min(at, size - 8)
            differences |= load_word(vocabulary.text, own + word) ^ load_word(data, start + word)
            at += 8
    return differences == 0


@inline
def _compare(vocabulary: Vocabulary, item: int, data: Bytes, start: int, end: int) -> int:
    """Negative, zero or positive, as the item sorts before, with or after the text."""
    text = vocabulary.text
    _, own, own_end = wire.read_item(text, vocabulary.entries[item]["start"])
    shorter, at = min(own_end - own, end - start), 0
    while at + 8 <= shorter and load_word(text, own + at) == load_word(data, start + at):
        at += 8
    while at < shorter and text[own + at] == data[start + at]:
        at += 1
    if at < shorter:
        return int(np.int64(text[own + at]) - data[start + at])
    return (own_end - own) - (end - start)


@inline
def _enter(
    vocabulary: Vocabulary,
    item: int,
    slot: int,
    fingerprint: int,
    data: Bytes,
    start: int,
    end: int,
) -> None:
    entry, text = vocabulary.entries[item], vocabulary.text
    entry["fingerprint"], entry["start"] = fingerprint, vocabulary.state[TEXT_END]
    vocabulary.slots[slot] = item + 1
    body = wire.write_text_header(text, entry["start"], end - start)
    vocabulary.state[TEXT_END] = wire.copy_bytes(data, start, end, text, body)


@kernel
def _measure(vocabulary: Vocabulary) -> tuple[int, int]:
    live = live_bytes = 0
    for item in range(len(vocabulary.entries)):
        if vocabulary.entries[item]["count"]:
            live += 1
            live_bytes += encoded_size(vocabulary, item)
    return live, live_bytes


@kernel
def _carry_over(old: Vocabulary, new: Vocabulary) -> None:
    for item in range(len(old.entries)):
        entry = old.entries[item]
        if entry["count"]:
            slot = _first_slot(new, entry["fingerprint"])
            while new.slots[slot]:
                slot = slot + 1 if slot + 1 < len(new.slots) else 0
            _, start, end = wire.read_item(old.text, entry["start"])
            _enter(new, item, slot, entry["fingerprint"], old.text, start, end)
            new.entries[item]["count"] = entry["count"]
