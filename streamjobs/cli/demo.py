"""`streamjobs demo`: the real worker on an embedded broker, fed by a made-up shop."""

import asyncio
import socket
from collections.abc import Callable, Iterable
from itertools import islice

import click
import msgpack

from streamjobs.agents.worker import Worker
from streamjobs.cli import shop
from streamjobs.cli.run import start_worker, stop_on_signals
from streamjobs.cli.screen import Screen, print_records
from streamjobs.config import HttpConfig, JobConfig
from streamjobs.kafka.clients import new_producer
from streamjobs.kafka.embedded import embedded_broker
from streamjobs.logs import configure_logs

Show = Callable[[JobConfig, Callable[[], bool]], None]

TOPIC = "baskets"
SLIDE_CHECK_S = 0.03
WINDOW_BATCHES = 10
TABLE_ROWS = 10
JOB = {
    "name": "shop",
    "input": {"topics": [TOPIC]},
    "batch": {"size": shop.BATCH_SIZE},
    "window": {"weights": [age / 10 for age in range(WINDOW_BATCHES, 0, -1)]},
    "mining": {"min_support": 0.02, "min_length": 2, "emit": ["frequent", "closed", "alerts"]},
}


@click.command()
@click.option("--slides", type=click.IntRange(1), metavar="N", help="Stop after N slides.")
@click.option(
    "--output",
    type=click.Choice(["table", "jsonl"]),
    default="table",
    help="Live tables, or every record as a JSON line.",
)
@click.option(
    "--pace",
    type=click.FloatRange(0, 3600),
    default=1,
    metavar="SECONDS",
    help="The time between batches, once the window is full.",
)
@click.option("--seed", type=int, default=1, help="The same seed gives the same baskets.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=HttpConfig().port,
    help="The page's port, if it is free.",
)
def demo(slides: int | None, output: str, pace: float, seed: int, port: int) -> None:
    """Run the whole job on an embedded broker, until Ctrl-C. It needs no Kafka."""
    configure_logs("error")
    with embedded_broker() as address:
        places = {"kafka": {"bootstrap.servers": address}, "http": {"port": _free_port(port)}}
        config = JobConfig.model_validate(JOB | places)
        show = print_records if output == "jsonl" else _draw_tables
        asyncio.run(_run(config, show, islice(shop.batches(seed), slides), pace))


async def _run(
    config: JobConfig, show: Show, batches: Iterable[shop.ShopBatch], pace_s: float
) -> None:
    stop = stop_on_signals()
    worker = await start_worker(config, embedded=True)
    click.echo(f"Live page: http://{config.http.host}:{config.http.port}/", err=True)
    shopping = asyncio.create_task(_send(batches, worker, pace_s))
    # Not a task: a closed pipe makes Rich raise SystemExit, with which a task would end the loop.
    showing = asyncio.get_running_loop().run_in_executor(None, show, config, stop.is_set)
    for task in (shopping, showing):
        task.add_done_callback(lambda _: stop.set())
    try:
        await worker.run(stop)
    finally:
        stop.set()
        if not shopping.cancel():
            shopping.result()
        await showing


async def _send(batches: Iterable[shop.ShopBatch], worker: Worker, pace_s: float) -> None:
    """Waits for each slide, since the broker would drop baskets that ran far ahead.

    One partition fixes the order, so a seed always gives the same slides.
    """
    producer = new_producer(worker.config)
    for slide, batch in enumerate(batches, 1):
        await asyncio.sleep(pace_s if slide > WINDOW_BATCHES else 0)
        for basket in batch:
            producer.produce(TOPIC, msgpack.packb({"items": basket}), partition=0)
        producer.poll(0)
        while not (
            worker.ready and (window := await worker.window(None)) and window.slide == slide
        ):
            await asyncio.sleep(SLIDE_CHECK_S)


def _draw_tables(config: JobConfig, stopped: Callable[[], bool]) -> None:
    Screen(config, history=True, limit=TABLE_ROWS).follow(stopped)


def _free_port(wanted: int) -> int:
    """`wanted` or, if that is taken, one of the system's choice."""
    host = HttpConfig().host
    try:
        listener = socket.create_server((host, wanted))
    except OSError:
        listener = socket.create_server((host, 0))
    with listener:
        return int(listener.getsockname()[1])
