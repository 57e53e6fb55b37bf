"""Find the itemsets that a few entering and leaving transactions change.

A transaction changes only its own subsets. So the window is projected on its items and searched,
with the entering and the leaving rows both present: whatever is closed before or after the slide
is closed there. Discounting the leaving rows then gives each set's final count.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining import bitsets
from streamjobs.mining.jit import Int32s, Int64s, Records, hot_loop, inline, leaf_kernel, subroutine
from streamjobs.mining.machine import popcount
from streamjobs.mining.outside import nothing_outside
from streamjobs.mining.search import (
    CELLS_PER_NODE,
    NEVER,
    NODES,
    Found,
    Goal,
    Projection,
    Stack,
    new_stack,
    part_of,
    search,
)
from streamjobs.mining.table import NODE, Table
from streamjobs.mining.window import Transactions

CELL = np.dtype([("bits", "i8"), ("word", "i4"), ("older", "i4")])
PLAIN, REQUIRED, EXCLUDED = range(3)


class Index(NamedTuple):
    """Each item's rows of the log, as a chain of non-empty words from the newest.

    A cell has the place in the log of the occurrence that began it. Rows that left are not
    unlinked; the index is made anew whenever the log is.
    """

    newest: Int32s  # by id; -1 for none
    cells: Records
    roles: Int32s  # by id
    row_of: Int32s  # by id; zero between uses
    marks: Int32s  # for `find`


class Span(NamedTuple):
    """The row numbers of a `Window`."""

    gone: int
    first: int
    seen: int
    end: int


class Source(NamedTuple):
    entries: Records
    log: Transactions
    chains: Index
    span: Span


@leaf_kernel
def link(log: Transactions, index: Index, start: int, stop: int) -> None:
    for row in range(start, stop):
        for place in range(log.ends[row], log.ends[row + 1]):
            item = log.items[place]
            newest = index.newest[item]
            if newest < 0 or index.cells[newest]["word"] != row >> 6:
                cell = index.cells[place]
                cell["bits"], cell["word"], cell["older"] = 0, row >> 6, newest
                newest = index.newest[item] = place
            index.cells[newest]["bits"] |= 1 << (row & 63)


@subroutine
def touched_sets(source: Source, goal: Goal, room: int) -> tuple[Table, bool]:
    """Nodes with their counts after the slide, 0 if they drop out; and whether the room sufficed.

    The goal wants either frequent or closed sets. A set may be listed more than once.
    """
    span = source.span
    weights = bitsets.new_words(bitsets.words_for(span.end - (span.gone & -64)))
    weights[:] = 1
    bits = bitsets.new_words(room * CELLS_PER_NODE)
    space = Projection(bits, weights, np.empty(room, np.int32), nothing_outside())
    table = Table(np.empty(room, NODE), np.empty(room * CELLS_PER_NODE, np.int32))
    found = part_of(table, int64(0), int64(1))
    complete = _search_rows(source, goal, space, new_stack(room), found)
    return Table(table.nodes[: found.cursor[NODES]], table.items), complete


@hot_loop
def _search_rows(source: Source, goal: Goal, space: Projection, stack: Stack, found: Found) -> bool:
    span, floor = source.span, min(goal.frequent_floor, goal.closed_floor)
    for start, stop in ((span.gone, span.first), (span.seen, span.end)):
        for row in range(start, stop):
            rows = _project(source, row, floor, space)
            view = Projection(space.bits, space.weights, space.ids[:rows], space.outside)
            first_node = found.cursor[NODES]
            complete = rows > 0 and search(view, goal, stack, found, int64(0), int64(1))
            for node in found.table.nodes[first_node : found.cursor[NODES]]:
                items = found.table.items[node["start"] : node["start"] + node["length"]]
                count = _final_count(source, goal, view, stack.bits, node, items)
                node["count"] = count if count >= floor else 0
            for item in view.ids[1:]:
                source.chains.row_of[item] = 0
            if not complete:
                return False
    return True


@inline
def _project(source: Source, row: int, floor: int, space: Projection) -> int:
    """Make a bitset for each of the row's items that may be frequent. The rows, or 0 if no room."""
    span, index, bits, words = source.span, source.chains, space.bits, len(space.weights)
    items = source.log.items[source.log.ends[row] : source.log.ends[row + 1]]
    if len(items) >= len(space.ids) or words > len(bits):
        return 0
    base = span.gone >> 6
    bitsets.clear(bits, 0, words)
    for word in range(base, span.end + 63 >> 6):
        bits[word - base] = _rows_in(word, span.gone, span.end)
    rows, space.ids[0] = 1, -1
    for item in items:
        if source.entries[item]["count"] >= floor and index.roles[item] != EXCLUDED:
            space.ids[rows] = item
            rows += 1
    if rows * words > len(bits):
        return 0
    bitsets.clear(bits, words, rows * words)
    for place in range(1, rows):
        index.row_of[space.ids[place]] = place
        cell = index.newest[space.ids[place]]
        while cell >= 0 and index.cells[cell]["word"] >= base:
            bits[place * words + index.cells[cell]["word"] - base] = index.cells[cell]["bits"]
            cell = index.cells[cell]["older"]
    return rows


@inline
def _rows_in(word: int, start: int, stop: int) -> int:
    """The bits of a word that stand for rows from `start` up to `stop`."""
    low, high = max(start - 64 * word, 0), min(stop - 64 * word, 64)
    return (-1 << low) & ~(-2 << high - 1) if low < high else 0


@inline
def _final_count(
    source: Source,
    goal: Goal,
    view: Projection,
    scratch: Int64s,
    node: Records,
    items: Int32s,
) -> int:
    """The node's count without the leaving rows; 0 if that leaves its set unwanted."""
    span, words, row_of = source.span, len(view.weights), source.chains.row_of
    base, leaving = span.gone >> 6, 0
    for word in range(base, span.first + 63 >> 6):
        rows = _rows_in(word, span.gone, span.first)
        for item in items:
            rows &= view.bits[row_of[item] * words + word - base]
        leaving += popcount(rows)
    count = node["count"] - leaving
    if goal.closed_floor == NEVER or count == 0:
        return int(count)
    if leaving:
        bitsets.clear(scratch, 0, words)
        for word in range(span.first >> 6, span.end + 63 >> 6):
            scratch[word - base] = _rows_in(word, span.first, span.end)
        for item in items:
            bitsets.intersect(scratch, 0, view.bits, row_of[item] * words, words, 0)
        if _has_larger_closure(source, scratch, words, items, count):
            return 0
    return int(count)


@inline
def _has_larger_closure(
    source: Source, rows: Int64s, words: int, items: Int32s, count: int
) -> bool:
    """Whether another item is in all of these rows. Only those of the first and last can be."""
    index, base = source.chains, source.span.gone >> 6
    log_items, ends = source.log
    oldest = 64 * base + bitsets.next_bit(rows, 0, words, 0)
    newest = 64 * base + bitsets.last_bit(rows, words)
    suspects, suspect_bit = log_items[ends[oldest] : ends[oldest + 1]], 1 << 30
    for item in suspects:
        index.row_of[item] |= suspect_bit
    for item in items:
        index.row_of[item] &= ~suspect_bit
    larger = False
    for item in log_items[ends[newest] : ends[newest + 1]]:
        if index.row_of[item] & suspect_bit and index.roles[item] != EXCLUDED:
            cell, common = index.newest[item], 0
            while cell >= 0 and index.cells[cell]["word"] >= oldest >> 6:
                own = rows[index.cells[cell]["word"] - base]
                if own & ~index.cells[cell]["bits"]:
                    break
                common += popcount(own)
                cell = index.cells[cell]["older"]
            if common == count:
                larger = True
                break
    for item in suspects:
        index.row_of[item] &= ~suspect_bit
    return larger
