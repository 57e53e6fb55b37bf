"""Item texts and their small integer ids, in a hash table that kernels can use."""

import secrets
from typing import NamedTuple

import numpy as np

from streamjobs.errors import LimitError
from streamjobs.mining.native import messagepack
from streamjobs.mining.native.intrinsics import load_word, lowest_bit, swap_bytes
from streamjobs.mining.native.jit import (
    Bytes,
    Int32s,
    Int64s,
    Records,
    inline,
    kernel,
    leaf_kernel,
    spliced,
    subroutine,
)

ENTRY = np.dtype([("fingerprint", "i8"), ("count", "i4"), ("start", "i4")])
_STATE = np.dtype([(name, "i8") for name in ("seed", "next_id", "free_ids", "text_end")])
_KEYED = np.dtype([("key", "i8"), ("item", "i8")])
_SIZE_BITS = 13
_ROOMY_SLOTS = 1 << 15  # up to so many, slots are kept sparse, which spares most look-ups a step
_WORDS_A_STEP = 3  # most names take one step, so that the branch is predictable
_DIGITS_END = 24  # the text begins with room to spell out an integer
_TEXT_START = _DIGITS_END + 8


class Vocabulary(NamedTuple):
    """An id keeps its text for as long as these arrays live, so results may hold on to them.

    Items that left the window are dropped, and their ids freed, only in a `renewed` copy.
    """

    entries: Records  # by id; `count` is of transactions, and `start` 0 marks a free id
    slots: Int32s  # id + 1, by linear probing
    text: Bytes  # of the long items; a short one is its own fingerprint
    state: Records  # one


def new_vocabulary() -> Vocabulary:
    """One with no items and no room, which the first batch makes."""
    # The random seed keeps chosen item names from piling up in one slot.
    state = _new_state(seed=secrets.randbits(62) * 2 + 1, free_ids=0)
    return Vocabulary(np.zeros(0, ENTRY), np.zeros(1, np.int32), np.zeros(64, np.uint8), state)


def renewed(old: Vocabulary, more_ids: int, more_bytes: int) -> Vocabulary:
    """A copy of the items still in use, with room for more."""
    live, live_bytes = _measure(old.entries)
    ids = max(len(old.entries), live + max(live // 3, more_ids, 64))
    text_bytes = (
        _TEXT_START + live_bytes * ids // max(live, 1) + 2 * more_bytes + 512 + messagepack.SLACK
    )
    if text_bytes >= 2**31:
        raise LimitError("the window's item names take more than 1 GiB")
    state = _new_state(seed=old.state[0]["seed"], free_ids=ids - live)
    new = Vocabulary(
        np.zeros(ids, ENTRY),
        np.zeros(max(ids * 7 // 4, min(4 * ids, _ROOMY_SLOTS)), np.int32),
        np.zeros(text_bytes, np.uint8),
        state,
    )
    _carry_over(old, new)
    return new


def names_bytes(vocabulary: Vocabulary) -> int:
    """What the items take, without the room to grow."""
    _, _, free_ids, text_end = vocabulary.state.item()
    return int(24 * (len(vocabulary.entries) - free_ids) + text_end)


def _new_state(seed: int, free_ids: int) -> Records:
    return np.array([(seed, 0, free_ids, _TEXT_START)], _STATE)


@inline
def has_room(vocabulary: Vocabulary, items: int, encoded_bytes: int) -> bool:
    """Whether a row is sure to fit, even if all its items are new."""
    # As text, an integer can take over twice the bytes.
    text_end = vocabulary.state[0]["text_end"] + 3 * encoded_bytes + messagepack.SLACK
    return bool(items <= vocabulary.state[0]["free_ids"] and text_end <= len(vocabulary.text))


@inline
def read_id(vocabulary: Vocabulary, data: Bytes, at: int, admit: bool) -> tuple[int, int]:
    """The id of the item at `at`, and where the next starts; -1 for a null or an unknown item."""
    kind, start, after = messagepack.read_item(data, at)
    end = after
    if kind == messagepack.NULL:
        return -1, after
    fingerprint = 0
    if kind == messagepack.INTEGER:
        number = messagepack.read_number(data, start, end)
        if data[at] < messagepack.INT8 and 0 <= number < 10**7:
            fingerprint = _fingerprint_of_digits(number)
        else:
            start = messagepack.write_digits(data, at, start, end, vocabulary.text, _DIGITS_END)
            data, end = vocabulary.text, _DIGITS_END
    fingerprint = fingerprint or fingerprint_of(data, start, end, vocabulary.state[0]["seed"])
    slot = _first_slot(vocabulary, fingerprint)
    while vocabulary.slots[np.uint64(slot)]:
        item = vocabulary.slots[np.uint64(slot)] - 1
        if vocabulary.entries[np.uint64(item)]["fingerprint"] == fingerprint and (
            fingerprint >= 0 or _equals(vocabulary, item, data, start, end)
        ):
            return item, after
        slot = slot + 1 if slot + 1 < len(vocabulary.slots) else 0
    if not admit:
        return -1, after
    item = vocabulary.state[0]["next_id"]
    while vocabulary.entries[item]["start"]:
        item += 1
    vocabulary.state[0]["next_id"] = item + 1
    vocabulary.state[0]["free_ids"] -= 1
    _enter(vocabulary, item, slot, fingerprint, data, start)
    return item, after


@kernel
def look_up(vocabulary: Vocabulary, data: Bytes, offsets: Int64s) -> tuple[Int32s, Int32s]:
    """The ids of the items of some rows, -1 for unknown ones, and where each row's ids end."""
    ids = np.empty(offsets[-1] - offsets[0], np.int32)
    ends = np.zeros(len(offsets), np.int32)
    for row in range(len(offsets) - 1):
        length, at = messagepack.read_array(data, offsets[row])
        ends[row + 1] = ends[row] + length
        for place in range(ends[row], ends[row + 1]):
            ids[place], at = read_id(vocabulary, data, at, False)
    return ids[: ends[-1]], ends


@inline
def text_size(fingerprint: int) -> int:
    """The bytes of an item's text."""
    return fingerprint >> 56 if fingerprint >= 0 else fingerprint & (1 << _SIZE_BITS) - 1


@inline
def text_key(vocabulary: Vocabulary, item: int) -> int:
    """A number that sorts as the item's first seven bytes do, and then as its size up to 8."""
    entry = vocabulary.entries[item]
    word = entry["fingerprint"]
    if word < 0:
        word = load_word(vocabulary.text, entry["start"]) & (1 << 56) - 1 | 8 << 56
    return int(swap_bytes(word << 8) << 4 | word >> 56)


@subroutine
def sort_items(vocabulary: Vocabulary, items: Int32s, keys: Int64s) -> Int32s:
    """Sort items in place by their `keys[item]`, and equal keys by text, and return them."""
    runs, merged = np.empty(len(items), _KEYED), np.empty(len(items), _KEYED)
    for place, item in enumerate(items):
        runs[place]["key"], runs[place]["item"] = keys[item], item
    width = 1
    while width < len(items):
        _merge_runs(vocabulary, runs, width, merged)
        runs, merged, width = merged, runs, 2 * width
    for place in range(len(items)):
        items[place] = runs[place]["item"]
    return items


@spliced
def _merge_runs(vocabulary: Vocabulary, runs: Records, width: int, merged: Records) -> None:
    for start in range(0, len(runs), 2 * width):
        middle, end = min(start + width, len(runs)), min(start + 2 * width, len(runs))
        left, right = start, middle
        while (left < middle) & (right < end):
            one, other = runs[np.uint64(left)], runs[np.uint64(right)]
            order = one["key"] - other["key"] or _compare(vocabulary, one["item"], other["item"])
            from_left = -(order >> 63)  # by arithmetic, since a branch would be unforeseeable
            taken = right + (left - right) * from_left
            merged[np.uint64(left + right - middle)] = runs[np.uint64(taken)]
            left, right = left + from_left, right + 1 - from_left
        rest = left if left < middle else right
        for place in range(left + right - middle, end):
            merged[np.uint64(place)], rest = runs[np.uint64(rest)], rest + 1


@inline
def fingerprint_of(data: Bytes, start: int, end: int, seed: int) -> int:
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
            int(swap_bytes(messagepack.read_number(data, start, end) << 56 - 8 * size << 8))
            | size << 56
        )
    return int(load_word(data, start) & (1 << 8 * size) - 1) | size << 56


@inline
def _fingerprint_of_digits(number: int) -> int:
    """That of its text, of up to seven digits. Each step halves every part of one word at once."""
    fours = number // 10_000 | number % 10_000 << 32
    firsts = fours * 10_486 >> 20 & 0x0000_007F_0000_007F  # ÷ 100
    twos = firsts | fours - 100 * firsts << 16
    firsts = twos * 103 >> 10 & 0x000F_000F_000F_000F  # ÷ 10
    digits = firsts | twos - 10 * firsts << 8
    zeros = lowest_bit(digits | 1 << 56) >> 3  # that lead
    return int((digits | 0x3030_3030_3030_3030) >> 8 * zeros | 8 - zeros << 56)


@inline
def _first_slot(vocabulary: Vocabulary, fingerprint: int) -> int:
    half = np.uint64(32)
    mixed = np.uint64(np.int64(fingerprint)) * np.uint64(vocabulary.state[0]["seed"])
    mixed = (mixed ^ mixed >> half) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64((mixed >> half) * np.uint64(len(vocabulary.slots)) >> half))


@inline
def _equals(vocabulary: Vocabulary, item: int, data: Bytes, start: int, end: int) -> bool:
    """Whether the item, which has the same size of at least a word, is this text."""
    size, differences, at = end - start, 0, 0
    own = vocabulary.entries[item]["start"]
    while at < size:
        for _ in range(_WORDS_A_STEP):
            word = min(at, size - 8)
            differences |= load_word(vocabulary.text, own + word) ^ load_word(data, start + word)
            at += 8
    return differences == 0


@inline
def _compare(vocabulary: Vocabulary, first: int, second: int) -> int:
    """Negative or positive, as the first item's text sorts before or after the second's."""
    order = text_key(vocabulary, first) - text_key(vocabulary, second)
    if order:
        return order
    text, one, other = vocabulary.text, vocabulary.entries[first], vocabulary.entries[second]
    size, other_size = text_size(one["fingerprint"]), text_size(other["fingerprint"])
    for at in range(7, min(size, other_size)):
        if text[one["start"] + at] != text[other["start"] + at]:
            return int(np.int64(text[one["start"] + at]) - text[other["start"] + at])
    return size - other_size


@inline
def _enter(
    vocabulary: Vocabulary, item: int, slot: int, fingerprint: int, data: Bytes, start: int
) -> None:
    entry, at = vocabulary.entries[item], vocabulary.state[0]["text_end"]
    entry["fingerprint"], entry["start"], vocabulary.slots[slot] = fingerprint, at, item + 1
    if fingerprint < 0:
        end = start + text_size(fingerprint)
        vocabulary.state[0]["text_end"] = messagepack.copy_bytes(
            data, start, end, vocabulary.text, at
        )


@kernel
def _measure(entries: Records) -> tuple[int, int]:
    live = live_bytes = 0
    for entry in entries:
        fingerprint, is_live = entry["fingerprint"], entry["count"] > 0
        live += is_live
        live_bytes += (is_live & (fingerprint < 0)) * text_size(fingerprint)
    return live, live_bytes


@leaf_kernel
def _carry_over(old: Vocabulary, new: Vocabulary) -> None:
    for item, entry in enumerate(old.entries):
        if entry["count"]:
            slot = _first_slot(new, entry["fingerprint"])
            while new.slots[slot]:
                slot = slot + 1 if slot + 1 < len(new.slots) else 0
            _enter(new, item, slot, entry["fingerprint"], old.text, entry["start"])
            new.entries[item]["count"] = entry["count"]
