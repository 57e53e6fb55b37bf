import asyncio

from streamjobs.cli.run import start_worker
from streamjobs.config import load
from streamjobs.kafka.embedded import embedded_broker
from tests.support.baskets import baskets, batched, expected_slides
from tests.support.broker import free_ports
from tests.support.brute_force import as_dict
from tests.support.jobs import Job


def test_the_worker_runs_on_the_embedded_broker_and_lends_copies_of_its_window(tmp_path):
    rows = baskets(45)

    async def last_window(job):
        worker, stop = await start_worker(load(job.path), embedded=True), asyncio.Event()
        running = asyncio.create_task(worker.run(stop))
        job.send(rows)
        while not running.done():
            if (window := await worker.window(None)) and window.slide == 4:
                stop.set()
                await running
                return window
            await asyncio.sleep(0.1)
        return await running

    with embedded_broker() as address:
        job = Job(tmp_path, address, "shop", http={"port": free_ports(1)[0]})
        window = asyncio.run(last_window(job))
    assert as_dict(window.miner.closed) == expected_slides(batched(rows))[-1]["closed"]
