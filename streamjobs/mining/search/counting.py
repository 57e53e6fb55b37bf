"""Count given itemsets in each batch of a window."""

import numpy as np

from streamjobs.mining.native import bitsets
from streamjobs.mining.native.intrinsics import LANES, both, load_lanes, popcounts, total
from streamjobs.mining.native.jit import Int32s, Int64s, hot_loop, long_kernel
from streamjobs.mining.native.repeats import (
    Repeats,
    enter_word,
    new_repeats,
    terms_needed,
    transactions_in,
)
from streamjobs.mining.store.window_log import IdRows

_BLOCK = bitsets.VECTOR_BITS  # transactions at a time, so that an item's bitset is one vector


@long_kernel
def count_by_batch(
    log: IdRows, row_counts: Int64s, bounds: Int64s, sets: IdRows, ids: int
) -> Int64s:
    """Counts by batch and set. Batch b is the rows `bounds[b + 1]:bounds[b]`; id -1 is nowhere."""
    counts = np.zeros((len(bounds) - 1, len(sets.ends) - 1), np.int64)
    # Bitset 0 is every transaction, and takes the items of no interest; bitset 1 stays empty.
    place_of, places = np.zeros(ids + 1, np.int32), 2
    place_of[-1] = LANES
    for item in sets.items:
        if not place_of[item]:
            place_of[item] = places * LANES
            places += 1
    bits = bitsets.new_words(places * LANES)
    repeats = new_repeats(LANES, terms_needed(row_counts[bounds[-1] : bounds[0]]))
    for batch in range(len(bounds) - 1):
        for start in range(bounds[batch + 1], bounds[batch], _BLOCK):
            stop = min(start + _BLOCK, bounds[batch])
            for word in range(LANES if len(row_counts) else 0):
                enter_word(repeats, word, row_counts[start + 64 * word : stop][:64])
            _count_block(log, repeats, start, stop, sets, place_of, bits, counts[batch])
    return counts


@hot_loop
def _count_block(
    log: IdRows,
    repeats: Repeats,
    start: int,
    stop: int,
    sets: IdRows,
    place_of: Int32s,
    bits: Int64s,
    counts: Int64s,
) -> None:
    bitsets.clear(bits, 0, len(bits))
    for row in range(start, stop):
        bitsets.add(bits, 0, row - start)
        for item in log.items[log.ends[row] : log.ends[row + 1]]:
            bitsets.add(bits, place_of[item], row - start)
    for itemset in range(len(counts)):
        rows = load_lanes(bits, 0)
        for item in sets.items[sets.ends[itemset] : sets.ends[itemset + 1]]:
            rows = both(rows, load_lanes(bits, place_of[item]))
        is_counted = len(repeats.terms) > 0
        counts[itemset] += total(
            transactions_in(repeats, 0, rows) if is_counted else popcounts(rows)
        )
