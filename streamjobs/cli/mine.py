"""`streamjobs mine`: the worker's batching and mining, on a file."""

import sys
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from streamjobs.alerts.backtest import Backtest
from streamjobs.cli import options, printable
from streamjobs.cli.files import InputFile, file_options, progress_bar, say_how_it_was_read
from streamjobs.cli.first_look import FirstLook
from streamjobs.cli.last_slide import LastSlideJob
from streamjobs.cli.suggestions import recommend_option, show_suggestions
from streamjobs.config import JobConfig
from streamjobs.errors import InputError, SettingsError
from streamjobs.events import Events
from streamjobs.formats.export import CsvExport, RuleCsvExport
from streamjobs.formats.records import RecordEncoder
from streamjobs.inputs.files.ordering import StreamOrder
from streamjobs.inputs.files.plan import FilePlan
from streamjobs.inputs.files.reading import planned_events
from streamjobs.inputs.lookalikes import DistinctItems
from streamjobs.mining.miner import Miner
from streamjobs.windowing.offline import OfflineJob
from streamjobs.windowing.slides import REFUSALS, KeyedSlide, Refusal

Latest = dict[str | None, KeyedSlide]

ROWS = 20


@click.command()
@file_options
@click.option("--config", "job", type=Path, metavar="JOB.toml", help="Flags override this job.")
@options.batch_options
@options.window_options
@options.mining_options
@click.option(
    "--output",
    type=click.Choice(["table", "jsonl", "csv"]),
    default="table",
    help="The last slide as a table, every record as a JSON line, or every set or rule in CSV.",
)
@click.option("--limit", "given_limit", type=click.IntRange(1), help=f"Rows in a table: {ROWS}.")
@recommend_option
@click.option("--every-slide", is_flag=True, help="Show the tables of every slide.")
@click.option(
    "--save",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Write the last window to this file, for `streamjobs query`.",
)
@click.option(
    "--alerts-a-day",
    type=click.FloatRange(0, 1e9),
    default=1,
    metavar="N",
    help="With --emit alerts, the summary names the setting that would give so many.",
)
@click.option("--save-key", metavar="KEY", help="With --key, whose window to save.")
def mine(
    file: InputFile,
    job: Path | None,
    output: str,
    given_limit: int | None,
    cart: list[str] | None,
    every_slide: bool,
    save: Path | None,
    save_key: str | None,
    alerts_a_day: float,
    **flags: Any,
) -> None:
    """Batch and mine FILE as a worker would a topic. Give - for standard input.

    With no batch and no window, the file is one batch. With no threshold, the result is its
    strongest combinations.

    \b
    streamjobs mine orders.csv
    streamjobs mine baskets.dat --batch-size 1000 --batches 10 --min-support 0.01
    """
    limit = given_limit or ROWS
    look = FirstLook(limit, is_table=output == "table")
    config = look.completed(options.load_offline(job, flags, file.overrides, look.defaults))
    saves_overall = config.input.overall and save_key is None
    if save and (config.input.key is None) != (save_key is None) and not saves_overall:
        raise SettingsError(
            "--save writes one window: give --save-key if, and only if, --key is set"
        )
    emit = {*config.mining.emit}
    if output == "csv" and emit & {"rules", "alerts"} and emit != {"rules"}:
        raise SettingsError("CSV holds only itemsets, or only rules: for more, use --output jsonl")
    if cart is not None and (every_slide or output == "csv"):
        raise SettingsError("--recommend asks the last window, and writes a table or JSON lines")
    only_the_last = cart is not None or (output == "table" and not every_slide)
    latest: Latest = {}
    backtest = Backtest(config) if "alerts" in config.mining.emit else None
    refusals = Counter[Refusal]()
    skips = only_the_last and not look.is_one_batch
    job_type = LastSlideJob if skips and LastSlideJob.suits(config) else OfflineJob
    offline = job_type(config, lambda each: refusals.update({each.reason: len(each.events)}))
    # With an [orders] table, orders close by time as in a worker; without, by their id alone.
    by_id = "orders" not in config.model_fields_set or not config.input.time
    by_id |= not config.input.transaction  # which the file may yet turn out to need
    plan, items = FilePlan(config.input, file.options), DistinctItems()
    # A bar and results on the same terminal would overwrite each other.
    with progress_bar("Mining", only_the_last or not sys.stdout.isatty()) as progress:
        sift = partial(offline.without_strays, now_ms=time.time_ns() // 10**6)
        order = StreamOrder(progress, by_id, sift if config.uses_time else None)
        events = planned_events(file.path, plan, order)
        slides = _noting_latest(
            offline.slides(_counting(events, items)), latest, every_key=only_the_last
        )
        if backtest:
            slides = _backtesting(slides, backtest, offline)
        if cart is not None:
            deque(slides, maxlen=0)
        elif output == "jsonl":
            _write_records(slides, config)
        elif output == "csv":
            _write_rows(slides, config)
        else:
            from streamjobs.cli.slide_tables import show_tables, showing_alerts

            slides = showing_alerts(slides, config)
            show_tables((keyed for keyed in slides if every_slide), config, limit)
    for reason, records in refusals.items():
        click.echo(f"Set aside {records:,} record(s), each because {REFUSALS[reason]}.", err=True)
    if not latest:
        raise InputError(f"{file.path}: no transaction passed the filter")
    window = offline.window if isinstance(offline, LastSlideJob) else offline.windows.window
    if save:
        _save(window(save_key), save_key, save)
    say_how_it_was_read(file.path, plan, items)
    if cart is not None:
        keys = (key for key in sorted(latest, key=str) if latest[key].slide.window.transactions)
        show_suggestions(window, keys, cart, given_limit, output == "jsonl", {})
        return
    if only_the_last:
        show_tables((latest[key] for key in sorted(latest, key=str)), config, limit)
    for line in backtest.summary(alerts_a_day) if backtest else ():
        click.echo(printable(line), err=True)
    if look.has_no_threshold:
        click.echo("These are the strongest combinations. For more, give --min-support.", err=True)


def _counting(pieces: Iterable[Events], items: DistinctItems) -> Iterator[Events]:
    for events in pieces:
        items.add(events.rows, events.keys)
        yield events


def _noting_latest(
    slides: Iterable[KeyedSlide], latest: Latest, every_key: bool
) -> Iterator[KeyedSlide]:
    for keyed in slides:
        latest[keyed.key if every_key else None] = keyed
        yield keyed


def _backtesting(
    slides: Iterable[KeyedSlide], backtest: Backtest, offline: OfflineJob
) -> Iterator[KeyedSlide]:
    for keyed in slides:
        courses = offline.windows.courses(keyed.key)
        backtest.note(keyed.key, (keyed.start_ms, keyed.end_ms), keyed.alerts, courses)
        yield keyed


def _write_records(slides: Iterable[KeyedSlide], config: JobConfig) -> None:
    as_json = config.output.model_copy(update={"format": "json"})
    encoder = RecordEncoder(config.model_copy(update={"output": as_json}))
    for keyed in slides:
        sys.stdout.buffer.writelines(record.value + b"\n" for record in encoder.slide(keyed))


def _write_rows(slides: Iterable[KeyedSlide], config: JobConfig) -> None:
    leading = "key", "slide", "start", "end", "type"
    if "rules" in config.mining.emit:
        rule_export = RuleCsvExport(sys.stdout.buffer, leading[:-1])
        for keyed in slides:
            stamp = keyed.key, keyed.number, keyed.start_ms, keyed.end_ms
            rule_export.write(keyed.slide.rules, *stamp)
        return
    export = CsvExport(sys.stdout.buffer, leading, has_values=bool(config.input.value))
    for keyed in slides:
        stamp = keyed.key, keyed.number, keyed.start_ms, keyed.end_ms
        for output in filter(config.mining.emit.__contains__, ("frequent", "closed")):
            export.write(getattr(keyed.slide, output), *stamp, output)


def _save(window: tuple[Miner, int] | None, key: str | None, path: Path) -> None:
    if window is None:
        raise InputError(f"--save-key: no transaction has the key {key!r} in its last window")
    try:
        window[0].save(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
