"""`--recommend`, for `mine` and `query`."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import click
import msgspec

from streamjobs.cli import options, printable
from streamjobs.cli.repeated_flags import ADDING_UP
from streamjobs.errors import InputError
from streamjobs.events import Key
from streamjobs.mining.miner import Miner
from streamjobs.mining.recommending.advice import Advice
from streamjobs.mining.recommending.recommender import DEFAULT_SUGGESTIONS, Recommender
from streamjobs.queries import no_window

# A key's window and its slide, which a saved window lacks; or None if there is no such window.
Opener = Callable[[Key], tuple[Miner, int | None] | None]

recommend_option = click.option(
    "--recommend",
    "cart",
    metavar="A,B",
    type=options.commas,
    **ADDING_UP,
    help=f"Instead of itemsets, suggest items for this cart: {DEFAULT_SUGGESTIONS}, or --limit.",
)


def show_suggestions(
    open_window: Opener,
    keys: Iterable[Key],
    cart: list[str],
    limit: int | None,
    as_json: bool,
    settings: Mapping[str, Any],
) -> None:
    """For each key. `settings` replace those of the windows."""
    from rich.console import Console  # which a command that only has the option may not need

    from streamjobs.cli.tables import slide_title

    @cache
    def overall() -> Recommender | None:
        window = open_window(None)
        return window and window[0].recommender(**settings)

    console = Console()
    for key in keys:
        miner, slide = open_window(key) or (None, None)
        own = miner.recommender(**settings) if miner else None
        advice = Advice(own, cart, limit or DEFAULT_SUGGESTIONS)
        if key is not None and advice.needs_top_up:
            advice.top_up(overall())
        if not advice.has_window:
            raise InputError(no_window(key))
        if as_json:
            click.echo(msgspec.json.encode({"key": key, "slide": slide} | advice.fields()))
            continue
        if miner and slide:
            console.print(slide_title(key, slide, miner.window.transactions, None, None))
        console.print(_suggestion_table(advice))


def _suggestion_table(advice: Advice) -> Any:
    from rich.text import Text

    from streamjobs.cli.tables import plain_table

    cart = ", ".join(advice.cart)
    table = plain_table(f"For {cart or 'an empty cart'}", ["item", "why"], ["score", "count"])
    for item, score, count in advice.suggestions:
        why = "bought with it" if count else "best seller"
        why += ", overall" * (item in advice.from_overall)
        table.add_row(Text(printable(item)), why, f"{score:.3g}", f"{count:,}")
    return table
