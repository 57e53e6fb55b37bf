"""Fill a matrix from the rows, one section of them at a time.

What each section writes is known from its counts, so threads fill them in any order. A section's
part of the matrix also stays in the processor's cache while it is written all over.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.intrinsics import fetch_add
from streamjobs.mining.native.jit import (
    Bytes,
    Int32s,
    Int64s,
    Records,
    direct,
    hot_loop,
    long_kernel,
)
from streamjobs.mining.search.closure import signature_bit
from streamjobs.mining.store.window_log import IdRows

SPARE_PLACES = 32  # for each section, before the occurrences: a cache line of its own

# For an id: where its next occurrence goes, and its bits in the current word. Infrequent items are
# written too, to a spare place and with a step of 0: it spares a branch.
_WRITER = np.dtype([("place", "u4"), ("step", "u4"), ("bits", "i8")])


class Occurrences(NamedTuple):
    """Rank r occurs at the places `starts[r]:ends[r]`."""

    starts: Int32s
    ends: Int32s
    transactions: Int32s
    rests: Int32s  # where the transaction's higher ranks start, in `Matrix.ranked`
    signatures: Int64s  # of its lower ranks


class Sections(NamedTuple):
    """Section s is the transactions of the shared matrix's words from `words[s]` up to the next."""

    words: Int64s
    first_indices: Int32s  # as in `BitLayout`, and then the number of transactions
    places: Int32s  # by section and rank, where its occurrences start; and then where all end
    drawn: Int64s  # one: how many sections threads have taken


@direct
@long_kernel
def fill(
    rows: IdRows,
    sections: Sections,
    ids: Int32s,
    alone: int,
    roots: int,
    occurrences: Occurrences,
    ranked: IdRows,
    signatures: Int64s,
    shared_bits: Int64s,
    most_ids: int,
) -> None:
    """Fill sections until none is left. The arguments between are the fields of a `Matrix`."""
    words, first_indices, places, drawn = sections
    writers, is_first = np.zeros(most_ids, _WRITER), True
    stride = len(shared_bits) // max(roots - alone, 1)
    while True:
        section = fetch_add(drawn, int64(0), int64(1))
        if section >= len(words) - 1:
            return
        first, end = first_indices[words[section]], first_indices[words[section + 1]]
        owners, cells = np.zeros(rows.ends[end] - rows.ends[first] + 1, np.uint8), int64(0)
        for item in range(most_ids * is_first):
            writers[item]["place"] = section * SPARE_PLACES
        is_first = False
        for rank, item in enumerate(ids):
            writers[item]["place"], writers[item]["step"] = places[section, rank], 1
            cells += places[section, rank] - places[0, rank]
        for word in range(words[section], words[section + 1]):
            start, stop = first_indices[word], first_indices[word + 1]
            if alone:
                own = owners[rows.ends[start] - rows.ends[first] :]
                cells = _scatter(rows, start, stop, own, writers, occurrences, ranked, cells)
            else:
                _set_bits(rows, start, stop, writers)
            for rank in range(alone, roots):
                writer, at = writers[np.uint32(ids[rank])], (rank - alone) * stride + word
                shared_bits[np.uint64(at)], writer["bits"] = writer["bits"], 0
        if alone:
            _link(occurrences, places[section], places[section + 1], ranked, alone, signatures)


@hot_loop
def _set_bits(rows: IdRows, start: int, stop: int, writers: Records) -> None:
    """For the transactions of one word, when all items share the matrix."""
    items, ends = rows
    for transaction in range(start, stop):
        bit = bitsets.bit(transaction - start)
        for cell in range(np.uint32(ends[transaction]), np.uint32(ends[transaction + 1])):
            writers[np.uint32(items[cell])]["bits"] |= bit


@hot_loop
def _scatter(
    rows: IdRows,
    start: int,
    stop: int,
    owners: Bytes,
    writers: Records,
    occurrences: Occurrences,
    ranked: IdRows,
    cells: int,
) -> int:
    """As `_set_bits`, and list the occurrences. `cells` counts the frequent ones so far.

    It is one loop over the cells, since one for each short row would end unforeseen. For `_link`,
    it notes where each transaction's ranks start, one place on.
    """
    (items, ends), transactions = rows, occurrences.transactions
    own_items, own_ends = items[ends[start] : ends[stop]], ranked.ends[start + 1 : stop + 1]
    for row in range(stop - start):
        owners[np.uint32(ends[np.uint32(start + row)] - ends[start])] = row
    owner, end = np.uint64(0), cells
    for cell in range(len(own_items)):
        writer, owner = writers[np.uint32(own_items[cell])], max(owner, np.uint64(owners[cell]))
        place, step = writer["place"], writer["step"]
        transactions[place], writer["place"] = start + int64(owner), place + step
        writer["bits"] |= bitsets.bit(int64(owner))
        own_ends[owner] = end = end + int(step)
    for row in range(stop - start):
        own_ends[row], cells = cells, max(cells, int(own_ends[row]))
    return cells


@hot_loop
def _link(
    occurrences: Occurrences,
    starts: Int32s,
    stops: Int32s,
    ranked: IdRows,
    alone: int,
    signatures: Int64s,
) -> None:
    """Sort some occurrences back into transactions. Each end moves up from its start."""
    ends = ranked.ends[1:]
    for rank in range(len(starts)):
        for place in range(np.uint32(starts[rank]), np.uint32(stops[rank])):
            transaction = np.uint32(occurrences.transactions[place])
            cell = ends[transaction]
            ranked.items[np.uint32(cell)], ends[transaction] = rank, cell + 1
            if rank < alone:
                signature = signatures[transaction]
                occurrences.rests[place], occurrences.signatures[place] = cell + 1, signature
                signatures[transaction] = signature | signature_bit(rank)
