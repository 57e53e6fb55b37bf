"""Each item's rows of the log, from which the window is projected on one transaction's items."""

from typing import NamedTuple

import numpy as np

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.intrinsics import LANES
from streamjobs.mining.native.jit import (
    Int32s,
    Int64s,
    Records,
    hot_loop,
    inline,
    subroutine,
)
from streamjobs.mining.native.repeats import MOST_TERMS, Repeats, enter_word
from streamjobs.mining.search.closure import signature_bit
from streamjobs.mining.search.stack import Projection
from streamjobs.mining.store.window_log import IdRows

CELL = np.dtype([("bits", "i8"), ("word", "i4"), ("older", "i4")])
SIGNATURE = np.dtype([("once", "i8"), ("twice", "i8")])
PLAIN, REQUIRED, EXCLUDED = range(3)


class Chains(NamedTuple):
    """Each item's rows of the log, as a chain of non-empty words from the newest.

    A cell has the place in the log of the occurrence that began it. Rows that left are not
    unlinked; the chains are made anew whenever the log is.
    """

    newest: Int32s  # by id; -1 for none
    cells: Records
    signatures: Records  # by row: the `signature_bit`s that its items set, and set twice
    terms: Int64s  # the `Repeats` of the whole log
    roles: Int32s  # by id
    bits_at: Int32s  # by id, where its bitset is in the projection; zero between slides


class RowSpan(NamedTuple):
    """The row numbers of a `WindowLog`."""

    gone: int
    first: int
    seen: int
    end: int
    linked: int  # the rows before this one are in the chains
    surplus: int  # of transactions over rows, from `gone` to `end`


class Source(NamedTuple):
    """What the search reads of a `WindowLog`."""

    entries: Records
    rows: IdRows
    counts: Int64s
    chains: Chains
    span: RowSpan


def new_terms(counts: Int64s) -> Int64s:
    """Room for `Chains.terms`. A projection's last vector may reach past the log's last word."""
    words = len(counts) // 64 + 2 * LANES
    return np.zeros(2 * MOST_TERMS * words, np.int64) if len(counts) else counts


@subroutine
def link_counts(source: Source, start: int) -> Repeats:
    """Enter the counts of the rows from `start`, and return those from the word of `gone` on."""
    terms, span = source.chains.terms, source.span
    repeats = Repeats(terms, len(terms) // (2 * MOST_TERMS))
    for word in range(start >> 6, span.end + 63 >> 6 if len(terms) else 0):
        enter_word(repeats, word, source.counts[64 * word : span.end][:64])
    return Repeats(terms[span.gone >> 6 :], repeats.stride)


@inline
def count_of(source: Source, row: int) -> int:
    return source.counts[row] if len(source.counts) else 1


@inline
def may_reach(source: Source, item: int, count: int) -> bool:
    """Whether an item may be in so many transactions. The vocabulary counts only rows."""
    reaches = np.int64(source.entries[item]["count"]) + source.span.surplus >= count
    return bool(reaches and source.chains.roles[item] != EXCLUDED)


@hot_loop
def link(log: IdRows, chains: Chains, start: int, stop: int) -> None:
    for row in range(start, stop):
        once = twice = 0
        for place in range(log.ends[row], log.ends[row + 1]):
            item = log.items[place]
            once, twice = once | signature_bit(item), twice | once & signature_bit(item)
            newest = chains.newest[item]
            if newest < 0 or chains.cells[newest]["word"] != row >> 6:
                cell = chains.cells[place]
                cell["bits"], cell["word"], cell["older"] = 0, row >> 6, newest
                newest = chains.newest[item] = place
            chains.cells[newest]["bits"] |= bitsets.bit(row)
        chains.signatures[row]["once"], chains.signatures[row]["twice"] = once, twice


@inline
def project(source: Source, row: int, floor: int, space: Projection) -> int:
    """Make a bitset for each of the row's items that may be frequent. The rows, or 0 if no room."""
    span, bits, words = source.span, space.bits, len(space.weights)
    items = source.rows.items[source.rows.ends[row] : source.rows.ends[row + 1]]
    if not has_row(space, len(items) + 1):
        return 0
    rows, space.ids[0], base = 1, -1, span.gone >> 6
    for item in items:
        if may_reach(source, item, floor):
            add_bitset(source, space, rows, item)
            rows += 1
    space.ids[rows] = -1
    for at, first in ((0, span.gone), (rows * words, span.first)):
        bitsets.clear(bits, at, at + words)
        if first < span.end:
            for word in range(first >> 6, span.end >> 6):
                bits[np.uint64(at + word - base)] = -1
            for word in (first >> 6, span.end - 1 >> 6):
                bits[at + word - base] = rows_in(word, first, span.end)
    return rows


@inline
def has_row(space: Projection, row: int) -> bool:
    return row < len(space.ids) and (row + 1) * len(space.weights) <= len(space.bits)


@inline
def add_bitset(source: Source, space: Projection, row: int, item: int) -> None:
    chains, base, at = source.chains, source.span.gone >> 6, row * len(space.weights)
    space.ids[row], chains.bits_at[item] = item, at
    bitsets.clear(space.bits, at, at + len(space.weights))
    cell = chains.newest[item]
    while cell >= 0:
        linked = chains.cells[np.uint32(cell)]
        if linked["word"] < base:
            break
        space.bits[np.uint64(at + linked["word"] - base)], cell = linked["bits"], linked["older"]


@inline
def rows_in(word: int, start: int, stop: int) -> int:
    """The bits of a word that stand for rows from `start` up to `stop`."""
    low, high = max(start - 64 * word, 0), min(stop - 64 * word, 64)
    return -bitsets.bit(low) & ~(-bitsets.bit(high - 1) << 1) if low < high else 0
