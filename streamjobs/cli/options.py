"""Flags that stand for keys of a job's config, and override them."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from streamjobs import config
from streamjobs.cli.repeated_flags import ADDING_UP
from streamjobs.errors import SettingsError

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]


def commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def _tiers(text: str) -> list[list[str]]:
    tiers = [tier.split(":") for tier in commas(text)]
    if any(len(tier) != 2 for tier in tiers):
        raise click.BadParameter("give batches:weight for each tier, as in 6:1,18:0.25")
    return tiers


def _setting(key: str, metavar: str | None, help: str, flag: str = "", **more: Any) -> Decorator:
    """The flag for `table.key`; a switch if it has no `metavar`."""
    table, name = key.split(".")
    flag = flag or f"--{name.replace('_', '-')}"
    if metavar is None:
        more |= {"is_flag": True, "default": None}
    elif "type" in more:  # a list
        more |= ADDING_UP
    return click.option(flag, f"{table}__{name}", metavar=metavar, help=help, **more)


def _together(*options: Decorator) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


batch_options = _together(
    _setting("batch.size", "N", "Close a batch at N transactions.", "--batch-size"),
    _setting("batch.interval", "TIME", "Close batches by event time: 10s, 1d.", "--batch-interval"),
    _setting("batch.align", "utc|local", "Whose midnight begins a day.", "--batch-align"),
)
window_options = _together(
    _setting("window.weights", "W,W", "A weight for each batch, newest first.", type=commas),
    _setting("window.batches", "N", "Keep N batches of equal weight."),
    _setting("window.decay", "FACTOR", "Multiply a batch's weight by this at each slide."),
    _setting("window.half_life", "BATCHES", "Halve a batch's weight in this many slides."),
    _setting("window.cutoff", "WEIGHT", "End a decaying window below this weight."),
    _setting("window.tiers", "N:W,N:W", "Runs of N batches at weight W.", type=_tiers),
    _setting("window.landmark", None, "Keep everything since the start or the last reset."),
    _setting("window.reset_every", "N", "Reset a landmark window after N batches."),
    _setting("window.reset_interval", "TIME", "Reset it at each multiple of this event time."),
    _setting("window.max_memory_mb", "MB", "The most that a landmark window may hold."),
)
mining_options = _together(
    _setting("mining.min_support", "SHARE", "The least share of the window's weight: 0.05, 5%."),
    _setting("mining.min_count", "N", "The least number of transactions."),
    _setting("mining.emit", "A,B", "The outputs: frequent, closed, rules, alerts.", type=commas),
    _setting("mining.max_itemsets", "N", "Raise the threshold rather than report more sets."),
    _setting("mining.top_k", "K", "Report only the K sets of highest support."),
    _setting("mining.rank_by", "MEASURE", "What --top-k and tables go by: support or value."),
    _setting("mining.min_length", "N", "The fewest items in a set."),
    _setting("mining.max_length", "N", "The most items in a set."),
    _setting("mining.exclude", "A,B", "Items to leave out.", type=commas),
    _setting("mining.require", "A,B", "Items of which a set must have one.", type=commas),
    _setting("mining.maximal", None, "Keep only closed sets with no frequent superset."),
    _setting("mining.min_confidence", "SHARE", "The least confidence of a rule, 0 to 1."),
    _setting("mining.min_lift", "FACTOR", "The least lift of a rule."),
    _setting("mining.consequents", "A,B", "The only items that a rule may lead to.", type=commas),
    _setting("mining.max_consequent_length", "N", "The most items that a rule leads to."),
    _setting("mining.rules_per_antecedent", "K", "Keep each antecedent's K most confident rules."),
)


def load_offline(
    path: Path | None,
    flags: Mapping[str, Any],
    input_table: dict[str, Any],
    defaults: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda settings: {},
) -> config.JobConfig:
    """The job at `path`, if any, overridden by the flags above and by those of the file."""
    tables = {"input": input_table}
    for name, value in flags.items():
        if value is not None:
            table, key = name.split("__")
            tables.setdefault(table, {})[key] = value
    try:
        return config.load(path, tables, offline=True, defaults=defaults)
    except SettingsError as error:
        raise (error if path else SettingsError(_in_flags(str(error)))) from None


def _in_flags(message: str) -> str:
    """Someone who gave no config file knows `mining.min_support` as `--min-support`."""
    params = click.get_current_context().command.params
    flags = {str(param.name).replace("__", "."): param.opts[0] for param in params}
    return re.sub(r"([a-z]+\.[a-z_]+)(\.\d+)*", lambda key: flags.get(key[1], key[0]), message)
