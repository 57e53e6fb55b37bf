"""Weeks of a key's rows, arranged for counting: each distinct row once, with its slots.

rows      [ a b ][ a c ] ...        a set is matched against these alone
entries   [ · · · · · ][ · · ] ...  for each row, the slots that it was in, and its sums there
"""

import numpy as np

from streamjobs.alerts.sets import having, tally_entries
from streamjobs.alerts.table import COUNT, CountedTable
from streamjobs.events import Mask
from streamjobs.mining.native.jit import Floats, Int64s


class Archive:
    def __init__(self, table: CountedTable, slots: Int64s, sums: Floats) -> None:
        """There is a slot and some sums for each row of the table. The first sum is its count."""
        rows, owners = table.distinct()
        self._rows, order = rows, np.argsort(owners, kind="stable")
        self._starts = np.append(0, np.bincount(owners).cumsum())
        self.slots, self._sums = slots[order].astype(np.int16), sums[order].astype(np.float32)

    def table(self, kept: Mask) -> CountedTable:
        """The rows of these entries, merged."""
        counts = np.add.reduceat(self._sums[:, COUNT] * kept, self._starts[:-1], dtype=np.float64)
        return self._rows._replace(sums=counts.reshape(-1, 1)).where(counts > 0)

    def tally(self, sets: Int64s, without: Int64s, size: int, columns: int = 1) -> Floats:
        """The first sums by column, set and slot, of the rows that have none of `without`."""
        starts, ends = self._starts[:-1], self._starts[1:]
        runs = np.stack([starts, np.where(having(self._rows, without), starts, ends)])
        return tally_entries(self._rows, sets, runs, self.slots, self._sums, size, columns)
