"""Every item's best suggestions, without scores, for many windows at once."""

from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.native.jit import Int32s, Int64s, kernel
from streamjobs.mining.packing import pack_rows
from streamjobs.mining.recommending.votes import Offer, elect, enrol
from streamjobs.mining.store.vocabulary import Vocabulary
from streamjobs.mining.store.window_log import IdRows

BEST_FEW = "recommendations"  # as an output of a slide

_decode_texts = msgspec.msgpack.Decoder(list[str]).decode


class BestFew(msgspec.Struct, gc=False):
    """It has no scores, since nearly all of those change at every slide."""

    item: str
    items: tuple[str, ...]  # the best first


def texts_of(vocabulary: Vocabulary, ids: Int32s) -> list[str]:
    data, ends = pack_rows(vocabulary, IdRows(ids, np.array([0, len(ids)], np.int32)))
    return _decode_texts(data[: ends[1]].data)


def as_best_few(items: list[str], suggested: list[str], ends: list[int]) -> list[BestFew]:
    """Each item has a run of the suggestions. One with an empty run is left out."""
    best, runs = tuple(suggested), zip(items, pairwise(ends), strict=True)
    return [BestFew(item, best[start:stop]) for item, (start, stop) in runs if start < stop]


def best_few_of_windows(
    vocabulary: Vocabulary,
    rows: IdRows,
    weights: Int64s,
    counts: Int64s,
    kept: NDArray[np.bool_],
    row_bounds: Int64s,
    id_bounds: Int64s,
    most: int,
) -> list[list[BestFew]]:
    """Each window has a run of the rows, and a run of the ids that no other uses."""
    chosen = _elect_in_each(vocabulary, rows, weights, counts, kept, row_bounds, id_bounds, most)
    texts = np.array(texts_of(vocabulary, np.arange(len(chosen), dtype=np.int32)), object)
    ids = np.flatnonzero(chosen[:, 0] >= 0)
    ends = [0, *np.count_nonzero(chosen[ids] >= 0, axis=1).cumsum().tolist()]
    listed = as_best_few(texts[ids].tolist(), texts[chosen[chosen >= 0]].tolist(), ends)
    return [listed[start:stop] for start, stop in pairwise(ids.searchsorted(id_bounds).tolist())]


@kernel
def _elect_in_each(
    vocabulary: Vocabulary,
    rows: IdRows,
    weights: Int64s,
    counts: Int64s,
    kept: NDArray[np.bool_],
    row_bounds: Int64s,
    id_bounds: Int64s,
    most: int,
) -> Int32s:
    """By id, its suggestions, and then -1."""
    chosen = np.full((len(vocabulary.entries), most), -1, np.int32)
    items = np.empty_like(rows.items)  # with ids from 0 in each window
    for window in range(len(row_bounds) - 1):
        start, stop = row_bounds[window], row_bounds[window + 1]
        first, end = id_bounds[window], id_bounds[window + 1]
        for cell in range(rows.ends[start], rows.ends[stop]):
            items[cell] = rows.items[cell] - first
        own = Vocabulary(vocabulary.entries[first:end], *vocabulary[1:])
        own_rows, own_kept = IdRows(items, rows.ends[start : stop + 1]), kept[first:end]
        voters, sold = enrol(own, own_rows, weights[start:stop], counts[start:stop], own_kept)
        if len(sold):
            carts = IdRows(sold, np.arange(len(sold) + 1).astype(np.int32))
            found, ends = elect(own, voters, Offer(own_kept, sold), carts, min(most, len(sold)))
            for cart in range(len(sold)):
                for place in range(ends[cart + 1] - ends[cart]):
                    chosen[first + sold[cart], place] = first + found[ends[cart] + place]["item"]
    return chosen
