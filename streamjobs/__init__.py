"""Exact frequent and closed itemsets over weighted sliding windows of Kafka streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamjobs.kafka.subscriber import Subscriber

__all__ = ["Subscriber"]

# Imported on first use, so that each loads only its own dependencies.
_MODULES = {"Subscriber": "kafka.subscriber"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
