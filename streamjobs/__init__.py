"""Exact frequent and closed itemsets over weighted sliding windows of Kafka streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamjobs.formats.export import to_dataframe
    from streamjobs.kafka.subscriber import Subscriber
    from streamjobs.mining.itemset import Itemset
    from streamjobs.mining.miner import Miner
    from streamjobs.mining.results import Itemsets, Result, Slide

__all__ = ["Itemset", "Itemsets", "Miner", "Result", "Slide", "Subscriber", "to_dataframe"]

# Imported on first use, so that each loads only its own dependencies.
_MODULES = {
    "Itemset": "mining.itemset",
    "Itemsets": "mining.results",
    "Miner": "mining.miner",
    "Result": "mining.results",
    "Slide": "mining.results",
    "Subscriber": "kafka.subscriber",
    "to_dataframe": "formats.export",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
