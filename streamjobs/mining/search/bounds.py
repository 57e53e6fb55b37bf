"""What the budget allows an output, and the least floor at which it fits.

Each bound limits a sum over the sets that reach a floor. Such a sum only falls as the floor rises,
so the least floor that fits is the same however, and in whatever order, the sets were found.
"""

from typing import NamedTuple, Self

import numpy as np

from streamjobs.mining.native.jit import Floats, Int32s, Int64s, Records, inline, long_kernel
from streamjobs.mining.search.node_table import WHOLE, Nodes, sets_in
from streamjobs.mining.store.vocabulary import text_size

BYTES_BESIDE_TEXT = 8  # for each item of a set
BYTES_A_SET, FEWEST_BYTES = 512, 4 << 20
MOST_UNASKED_BYTES = 128 << 20  # without a `max_itemsets`, which keeps a worker within 2 GiB
# A short set takes a step for each item that it might grow by, which is about `min_length`.
STEPS_A_SET, FEWEST_STEPS, FEWEST_STEPS_EACH = 64, 1_600_000, 16


class Bounds(NamedTuple):
    """The most that one output may have."""

    sets: int
    size: int  # the sum of its sets' `items_bytes`
    short_sets: int  # that the search passes over on its way to `min_length`

    @classmethod
    def of(cls, budget: int, min_length: int) -> Self:
        """The bounds that follow from `max_itemsets`."""
        size = max(BYTES_A_SET * budget, FEWEST_BYTES)
        short_sets = max(STEPS_A_SET * budget, FEWEST_STEPS) // max(min_length, FEWEST_STEPS_EACH)
        return cls(budget, size, short_sets)


def least_floor(supports: Int64s, most: int, amounts: Floats | None = None) -> int:
    """The least support from which the amounts add up to at most `most`; 0 if they all do.

    Without `amounts`, each is 1.
    """
    if amounts is None:
        excess = len(supports) - most
        return int(np.partition(supports, excess - 1)[excess - 1]) + 1 if excess > 0 else 0
    if amounts.sum() <= most:
        return 0
    falling = np.argsort(-supports)
    return int(supports[falling[amounts[falling].cumsum().searchsorted(most, "right")]]) + 1


@inline
def items_bytes(entries: Records, items: Int32s, start: int, end: int) -> int:
    """What some items count toward the size of an output."""
    size = BYTES_BESIDE_TEXT * (end - start)
    for place in range(np.uint32(start), np.uint32(end)):
        size += text_size(entries[np.uint32(items[place])]["fingerprint"])
    return size


@long_kernel
def node_sizes(entries: Records, chosen: Nodes) -> Floats:
    """For each node, the size of all the sets that it stands for."""
    sizes, items = np.empty(len(chosen.rows)), chosen.table.items
    least, most = chosen.min_length, chosen.max_length
    for place, row in enumerate(chosen.rows):
        node = chosen.table.nodes[row]
        optional = 0 if least == WHOLE else node["optional"]
        fixed, start = node["length"] - optional, node["start"]
        sizes[place] = items_bytes(entries, items, start, start + fixed)
        if optional:
            sizes[place] *= sets_in(fixed, optional, least, most)
            # An optional item is in as many sets as the node would have with that item fixed.
            optional_size = items_bytes(entries, items, start + fixed, start + node["length"])
            sizes[place] += optional_size * sets_in(fixed + 1, optional - 1, least, most)
    return sizes
