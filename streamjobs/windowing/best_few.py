"""Each item's best suggestions, as one more output of a slide."""

from typing import TypeVar

from streamjobs.mining.miner import Miner
from streamjobs.mining.recommending.best_few import BEST_FEW
from streamjobs.mining.results import Result

Mined = TypeVar("Mined", bound=Result)


def with_best_few(result: Mined, miner: Miner, most: int) -> Mined:
    """`result` is that of the miner's window as it is now. With `most` 0, it stays as it is."""
    if not most or BEST_FEW in result.outputs:
        return result
    listed = miner.recommender().best_few(most) if result.window.transactions else []
    return type(result)(result.window, result.outputs | {BEST_FEW: listed})
