"""Asking one window with other settings. The command line and the HTTP API share this."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from msgspec import Struct
from pydantic import Field, ValidationError

from streamjobs.config import JobConfig, Table, describe
from streamjobs.errors import LimitError, SettingsError
from streamjobs.mining.miner import Miner

MAX_WORK = 5_000_000_000  # in the unit of `Miner.query`; some seconds of one core
MAX_COUNTS = 10_000_000  # itemsets × batches, in one answer's trends

_PRESENTATION = {"emit", "limit", "search", "trend"}


class Query(Table):
    """What to return, and the settings to use in place of the window's own."""

    emit: Literal["frequent", "closed"] | None = None
    limit: Annotated[int, Field(ge=1)] | None = None
    search: str = ""  # keeps the sets with an item that contains this, in any letter case
    trend: Annotated[int, Field(ge=0)] = 0  # counts by batch, summed into at most this many spans

    weights: list[float] | None = None
    batches: int | None = None
    # Working out a slower decay's weights would take longer than the work limit allows.
    decay: Annotated[float, Field(le=0.9999)] | None = None
    half_life: Annotated[float, Field(le=5000)] | None = None
    cutoff: float | None = None
    tiers: list[tuple[int, float]] | None = None
    landmark: bool | None = None

    min_support: float | None = None
    min_count: int | None = None
    max_itemsets: int | None = None
    top_k: int | None = None
    min_length: int | None = None
    max_length: int | None = None
    require: list[str] | None = None
    exclude: list[str] | None = None
    maximal: bool | None = None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise SettingsError("; ".join(map(describe, error.errors()))) from None


class Found(Struct, omit_defaults=True, gc=False):
    items: Sequence[str]
    count: int
    support: float
    counts: list[int] | None = None  # newest first


class Answer(Struct, omit_defaults=True):
    emit: str
    window: dict[str, Any]
    threshold: float
    truncated: bool
    total: int  # before `limit`
    itemsets: list[Found]  # the highest support first
    sizes: list[int] | None = None  # the transactions behind each of `counts`


def window_key(config: JobConfig, key: str | None) -> str | None:
    """`key`, once it is seen to fit the job."""
    if key is None and config.input.key is not None:
        raise SettingsError(f"give a key: this job has a window for each {config.input.key}")
    if key is not None and config.input.key is None:
        raise SettingsError("give no key: this job has one global window")
    return key


def no_window(key: str | None) -> str:
    return (
        "the job has no slide yet" if key is None else f"the job has no window for the key {key!r}"
    )


def answer(miner: Miner, query: Query, max_work: int = MAX_WORK) -> Answer:
    emit = query.emit or ("frequent" if "frequent" in miner.criteria.emit else "closed")
    options = query.model_dump(exclude=_PRESENTATION, exclude_none=True) | {"max_work": max_work}
    if query.search:
        options["require"] = _matching_items(miner, query.search, options)
    result = miner.query(emit=[emit], **options)
    itemsets = getattr(result, emit)
    shown = [Found(*itemset) for itemset in itemsets.top(query.limit or len(itemsets))]
    window = result.window
    sizes = _add_trends(miner, shown, window.batches, query.trend) if query.trend else None
    return Answer(
        emit, window._asdict(), itemsets.threshold, itemsets.truncated, len(itemsets), shown, sizes
    )


def batch_counts(miner: Miner, items: Sequence[str]) -> dict[str, Any]:
    """How often any itemset, frequent or not, occurs in each batch, the newest first."""
    if not items:
        raise SettingsError("name at least one item to count")
    counts = miner.counts([items])[0].tolist()
    return {"items": sorted(set(items)), "counts": counts, "sizes": miner.batch_sizes.tolist()}


def _matching_items(miner: Miner, text: str, options: Mapping[str, Any]) -> list[str]:
    """Only a frequent item can be in a frequent set, so those are the ones to look through."""
    singles = {"min_length": 1, "max_length": 1, "require": (), "top_k": None, "maximal": False}
    frequent = miner.query(emit=["frequent"], **{**options, **singles}).frequent
    matches = [item for (item,), *_ in frequent if text.casefold() in item.casefold()]
    return matches or [text]  # which matches no set, where an empty list would match all


def _add_trends(miner: Miner, itemsets: list[Found], batches: int, spans: int) -> list[int]:
    """Gives each set its counts, and returns the sizes of the same spans of batches."""
    sizes = miner.batch_sizes
    if len(itemsets) * len(sizes) > MAX_COUNTS:
        raise LimitError(f"these trends need over {MAX_COUNTS:,} counts; lower limit")
    by_batch = np.vstack([sizes, miner.counts([itemset.items for itemset in itemsets])])
    starts = np.arange(0, batches, -(-batches // spans) or 1)
    span_sizes, *by_span = np.add.reduceat(by_batch[:, :batches], starts, axis=1).tolist()
    for itemset, counts in zip(itemsets, by_span, strict=True):
        itemset.counts = counts
    return list(span_sizes)
