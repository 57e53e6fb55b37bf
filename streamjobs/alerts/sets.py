"""Finding sets in a table, and counting them there.

Sets are the rows of an array of codes, padded at their ends with NO_ITEM.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamjobs.alerts.codes import NO_ITEM, new_slots, slot_of
from streamjobs.alerts.table import COUNT, CountedTable
from streamjobs.events import Mask
from streamjobs.mining.native.intrinsics import lowest_bit
from streamjobs.mining.native.jit import Floats, Int64s, inline, kernel

LONGEST = 3  # of the sets that are searched; a name grows from one of them
EVERYTHING = np.zeros((1, LONGEST), np.int64)  # the empty set, which every transaction has
NO_SETS = EVERYTHING[:0]
MAX_ITEMS = 4096  # that are frequent, since each pair of them is tried
SPARSE_SLOTS = 2048  # with which a look-up seldom collides

Bins = NDArray[np.integer]
Sums = NDArray[np.floating]


def as_sets(sets: Sequence[Sequence[int] | Int64s]) -> Int64s:
    padded = np.zeros((len(sets), max([LONGEST, *map(len, sets)])), np.int64)
    for row, codes in zip(padded, sets, strict=True):
        row[: len(codes)] = codes
    return padded


def joined(sets: Int64s, codes: Int64s) -> Int64s:
    """Each of the sets with these items too."""
    return np.hstack([np.tile(codes, (len(sets), 1)), sets]) if len(codes) else sets


def having(table: CountedTable, sets: Int64s) -> Mask:
    """The rows that have all of any of the sets."""
    if not len(sets):
        return np.zeros(len(table.lengths), np.bool_)
    return _having(*_index(table.lengths, table.items, sets), len(table.lengths))


def tally(table: CountedTable, sets: Int64s, bins: Int64s, size: int, columns: int = 1) -> Floats:
    """The first columns of `sums`, by column, set and bin. Rows outside the bins are left out."""
    return _tally(*_index(table.lengths, table.items, sets), None, bins, table.sums, size, columns)


def tally_entries(
    table: CountedTable, sets: Int64s, runs: Int64s, bins: Bins, sums: Sums, size: int, columns: int
) -> Floats:
    """Likewise, where each row has a run of entries, in the order of their bins.

    `runs` has the starts, and then the ends.
    """
    return _tally(*_index(table.lengths, table.items, sets), runs, bins, sums, size, columns)


def frequent(table: CountedTable, least: float, most: int, excluded: Int64s) -> Int64s:
    """The sets with a count of `least`, which is doubled until they are no more than `most`."""
    while True:
        sets = _frequent(table.lengths, table.items, table.sums, least, most, excluded)
        if len(sets) <= most:
            return sets
        least *= 2


@kernel
def _index(lengths: Int64s, items: Int64s, sets: Int64s) -> tuple[Int64s, Int64s]:
    """A bitset of rows for each item of the sets, and the sets as places among those.

    Bitset 0, for NO_ITEM, has every row.
    """
    room = max(sets.size, min(len(items), SPARSE_SLOTS))
    slots, places = new_slots(room), new_slots(room)
    members, distinct = np.zeros_like(sets), 1
    for itemset in range(len(sets)):
        for member in range(sets.shape[1]):
            code = sets[itemset, member]
            if code != NO_ITEM:
                slot = slot_of(slots, code)
                if slots[slot] == NO_ITEM:
                    slots[slot], places[slot] = code, distinct
                    distinct += 1
                members[itemset, member] = places[slot]
    bits, at = np.zeros((distinct, len(lengths) + 63 >> 6), np.int64), 0
    for row in range(len(lengths)):
        bit = np.int64(1) << (row & 63)
        bits[0, row >> 6] |= bit
        for place in range(at, at + lengths[row]):
            bits[places[slot_of(slots, items[place])], row >> 6] |= bit
        at += lengths[row]
    return bits, members


@inline
def _rows_with(bits: Int64s, members: Int64s, itemset: int, word: int) -> int:
    rows: int = bits[members[itemset, 0], word]
    for member in range(1, members.shape[1]):
        rows &= bits[members[itemset, member], word]
    return rows


@kernel
def _having(bits: Int64s, members: Int64s, rows: int) -> Mask:
    found = np.zeros(rows, np.bool_)
    for itemset in range(len(members)):
        for word in range(bits.shape[1]):
            left = _rows_with(bits, members, itemset, word)
            while left:
                found[64 * word + lowest_bit(left)] = True
                left &= left - 1
    return found


@kernel
def _tally(
    bits: Int64s,
    members: Int64s,
    runs: Int64s | None,
    bins: Bins,
    sums: Sums,
    size: int,
    columns: int,
) -> Floats:
    totals = np.zeros((columns, len(members), size))
    for itemset in range(len(members)):
        for word in range(bits.shape[1]):
            left = _rows_with(bits, members, itemset, word)
            while left:
                row = 64 * word + lowest_bit(left)
                left &= left - 1
                start, end = (row, row + 1) if runs is None else (runs[0, row], runs[1, row])
                for at in range(start, end):
                    if not 0 <= bins[at] < size:
                        break
                    for column in range(columns):
                        totals[column, itemset, bins[at]] += sums[at, column]
    return totals


@inline
def _intersect(bits: Int64s, one: int, other: int, into: int, sums: Floats) -> float:
    """Returns the count of the rows that both bitsets have."""
    count = 0.0
    for word in range(bits.shape[1]):
        left = bits[into, word] = bits[one, word] & bits[other, word]
        while left:
            count += sums[64 * word + lowest_bit(left), COUNT]
            left &= left - 1
    return count


@kernel
def _frequent(
    lengths: Int64s, items: Int64s, sums: Floats, least: float, most: int, excluded: Int64s
) -> Int64s:
    """Stops as soon as it has more than `most`."""
    slots = new_slots(len(items))
    counts, at = np.zeros(len(slots)), 0
    for row in range(len(lengths)):
        for place in range(at, at + lengths[row]):
            slot = slot_of(slots, items[place])
            slots[slot] = items[place]
            counts[slot] += sums[row, COUNT]
        at += lengths[row]
    for code in excluded:
        counts[slot_of(slots, code)] = 0
    codes = slots[counts >= least]
    if len(codes) > min(most, MAX_ITEMS):
        return np.zeros((most + 1, LONGEST), np.int64)
    of_items = _index(lengths, items, codes.reshape(-1, 1))[0][1:]
    bits = np.concatenate((of_items, np.zeros((2, of_items.shape[1]), np.int64)))
    pair, triple = len(codes), len(codes) + 1
    found = [(code, 0, 0) for code in codes]
    partners = np.empty(len(codes), np.int64)
    is_pair = np.zeros((len(codes), len(codes)), np.bool_)
    for first in range(len(codes)):
        paired = 0
        for second in range(first):
            if len(found) <= most and _intersect(bits, first, second, pair, sums) >= least:
                found.append((codes[first], codes[second], 0))
                is_pair[first, second] = True
                for third in partners[:paired]:
                    if not is_pair[second, third]:
                        continue
                    if _intersect(bits, pair, third, triple, sums) >= least:
                        found.append((codes[first], codes[second], codes[third]))
                partners[paired] = second
                paired += 1
    sets = np.empty((len(found), LONGEST), np.int64)
    for place in range(len(found)):
        sets[place, 0], sets[place, 1], sets[place, 2] = found[place]
    return sets
