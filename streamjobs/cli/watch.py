"""`streamjobs watch`."""

import time
from contextlib import suppress
from pathlib import Path

import click

from streamjobs.cli.screen import Screen, print_records
from streamjobs.config import JobConfig, load
from streamjobs.formats.results import Key
from streamjobs.kafka.clients import connect
from streamjobs.kafka.feed import FETCH_TIMEOUT_S
from streamjobs.kafka.topics import partition_counts, qualified
from streamjobs.queries import window_key


@click.command()
@click.argument("job", type=click.Path(path_type=Path))
@click.option(
    "--output",
    type=click.Choice(["table", "jsonl"]),
    default="table",
    help="Each slide as tables, or every record as a JSON line.",
)
@click.option(
    "--from-beginning/--from-now",
    "history",
    default=None,
    help="Whether to show all that the topics retain. JSON lines do by default; tables do not.",
)
@click.option("--key", help="Show only this key's window.")
@click.option("--limit", type=click.IntRange(1), default=12, help="Rows in a table.")
@click.option("--once", is_flag=True, help="Exit on catching up, instead of following.")
def watch(job: Path, output: str, history: bool | None, key: Key, limit: int, once: bool) -> None:
    """Follow the output topics of JOB, until Ctrl-C."""
    config = load(job)
    if key is not None:
        window_key(config, key)
    with suppress(KeyboardInterrupt):
        if not once:
            _wait_for_topics(config)
        if output == "jsonl":
            print_records(config, lambda: once, key=key, history=history is not False)
        else:
            Screen(config, key=key, history=bool(history), limit=limit).follow(lambda: once)


def _wait_for_topics(config: JobConfig) -> None:
    admin = connect(config)
    topics = {qualified(config, output) for output in config.mining.emit}
    if missing := topics - partition_counts(admin, topics).keys():
        click.echo(f"Waiting for `streamjobs run` to create the topic {min(missing)}.", err=True)
        while missing - partition_counts(admin, missing).keys():
            time.sleep(FETCH_TIMEOUT_S)
