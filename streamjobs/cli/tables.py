"""What the commands draw on a terminal. Users' text is shown as it is, never as markup."""

from collections.abc import Iterable, Sequence
from heapq import nsmallest

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from streamjobs.cli import printable
from streamjobs.formats.export import Itemset


def strongest(itemsets: Iterable[Itemset], limit: int) -> list[Itemset]:
    return nsmallest(limit, itemsets, key=lambda each: (-each.support, each.items))


def slide_title(
    key: str | None, slide: int, transactions: int, start_ms: int | None, end_ms: int | None
) -> Text:
    parts = [] if key is None else [f"Key {printable(key)}"]
    parts += [f"Slide {slide:,}", f"{transactions:,} transactions"]
    if start_ms is not None and end_ms is not None:
        parts.append(f"{_utc(start_ms)} to {_utc(end_ms)} UTC")
    return Text(" · ".join(parts), style="bold")


def itemsets_heading(total: int, kind: str, threshold: float, truncated: bool) -> str:
    raised = ", raised by max_itemsets" if truncated else ""
    return f"{total:,} {kind} sets with support of {_decimal(threshold)} or more{raised}"


def itemset_table(itemsets: Iterable[Itemset], weight: float, title: str = "") -> Table:
    """The sets in the order given. `weight` is the window's, for their share of it."""
    table = plain_table(title, ["items"], ["count", "support", "ratio"])
    for itemset in itemsets:
        table.add_row(*_cells(itemset), f"{itemset.support / weight:.2%}")
    return table


def changes_table(
    added: Sequence[Itemset],
    updated: Sequence[Itemset],
    removed: Sequence[Itemset],
    limit: int,
    title: str = "",
) -> Table:
    """Up to `limit` of the strongest changes, shared among the three kinds."""
    kinds = [("added", added, "green"), ("removed", removed, "red"), ("updated", updated, "dim")]
    totals = ", ".join(f"{len(itemsets):,} {kind}" for kind, itemsets, _ in kinds)
    table = plain_table(
        title or f"Closed sets: {totals}", ["change", "items"], ["count", "support"]
    )
    for place, (kind, itemsets, style) in enumerate(kinds):
        share = -(-(limit - table.row_count) // (len(kinds) - place))
        for itemset in strongest(itemsets, share):
            table.add_row(kind, *_cells(itemset), style=style)
    return table


def plain_table(title: str, texts: Sequence[str], numbers: Sequence[str]) -> Table:
    heading = Text(printable(title))
    table = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title))
    for name in texts:
        table.add_column(name, overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _cells(itemset: Itemset) -> tuple[Text, str, str]:
    items = Text(printable(", ".join(itemset.items)))
    return items, f"{itemset.count:,}", _decimal(itemset.support)


def _decimal(number: float) -> str:
    return f"{round(number, 9):,.12g}"


def _utc(time_ms: int) -> str:
    return str(np.datetime64(time_ms // 1000, "s")).replace("T", " ")
