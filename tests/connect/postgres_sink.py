"""The manual's steps from rows to PostgreSQL, with real parts. `make connect` runs it."""

import re
import signal
import time
import tomllib
from functools import partial
from random import Random

from streamjobs import Subscriber
from streamjobs.config import load
from tests.chaos import tripwire
from tests.connect import servers
from tests.support import tables
from tests.support.jobs import eventually
from tests.support.manual import blocks
from tests.support.stores import Stores

OUTPUTS = ["closed", "rules", "frequent", "alerts"]
UNINDEXABLE = Random(0).randbytes(2000).hex()  # too long for PostgreSQL, even compressed
HARD_ITEMS = [UNINDEXABLE, "nul\0", "'; DROP TABLE x; --", '"\\', "é😀"]


def test_the_tables_equal_the_subscribers_views_after_a_worker_is_killed_in_a_commit(
    new_job, bootstrap, database, tmp_path
):
    (manual,) = map(tomllib.loads, blocks("rows.md", "toml"))
    assert set(manual["output"]["rows"]) < set(OUTPUTS)
    watches = [{"items": [item], "min_support": 0.45} for item in ("tea", "jam", "milk")]
    job = new_job(
        input={"key": "store", "overall": True},
        output={"rows": [*OUTPUTS, "recommendations"]},
        alerts={"rises": False, "drops": False, "warm_up": 1, "watch": watches},
    )
    stores = Stores(job, ["tea", "jam", "milk", "bread", "eggs"])

    def stored(output):
        rows = database.rows(f'SELECT * FROM "{job.name}_{output}_rows"')
        return rows and tables.contents(rows)

    def are_equal():
        list(subscriber.drain())
        for output in OUTPUTS:
            viewed = tables.viewed(subscriber, output).items()
            shown = {(key and key.replace("\0", "\ufffd"), *rest): v for (key, *rest), v in viewed}
            if not shown or stored(output) != shown:
                return False
        return True

    worker = job.start(prepare=partial(tripwire.install, tmp_path))
    job.send([{"store": "nul\0" + UNINDEXABLE, "items": HARD_ITEMS}] * 10)
    stores.send(3)
    job.catch_up()
    with (
        servers.connect(tmp_path, bootstrap, job.name, database),
        Subscriber.of(load(job.path)) as subscriber,
    ):
        eventually(are_equal, 240)
        early = stored("closed")

        tripwire.arm(tmp_path, "mine", "offset-sent", signal.SIGKILL)
        stores.send(10)
        assert eventually(lambda: tripwire.victim(tmp_path)) == worker.pid
        time.sleep(3)  # for a sink that reads uncommitted rows to show it
        assert stored("closed") == early

        job.start()
        stores.send(10)
        job.catch_up()
        eventually(are_equal)

    assert early.keys() - stored("closed").keys(), "no row was ever deleted"
    north = {items: v[:2] for (key, items), v in stored("closed").items() if key == "north"}
    assert north == stores.expected("north", "closed")
    assert any(key is None for key, _ in stored("closed"))
    queries = "".join(block for block in blocks("rows.md", "sql") if block.startswith("SELECT"))
    for query in queries.split(";")[:-1]:
        assert database.rows(re.sub(r"baskets(\w+)", rf'"{job.name}\1"', query)), query
    ages = f"SELECT now() AT TIME ZONE 'UTC' - max(time) AS age FROM \"{job.name}_closed_rows\""
    assert database.rows(ages)[0]["age"].startswith("00:")
