"""Decoded input, in columns: what messages and files become, and what windows are fed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamjobs.mining.rows import Rows


@dataclass(frozen=True, slots=True)
class Events:
    """Parallel columns, one entry for each transaction or order line."""

    rows: Rows
    times_ms: NDArray[np.int64] | None = None  # None: the source has no times
    keys: list[str] | None = None  # None: one global window
    orders: list[str] | None = None  # the order that each line belongs to; None: whole transactions

    def __len__(self) -> int:
        return len(self.rows)
