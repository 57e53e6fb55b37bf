"""A job that the first release really ran goes on under this code."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path

import pytest

from streamjobs.config import load
from streamjobs.history.questions import HistoryQuery, ask
from tests.support.baskets import baskets
from tests.support.broker import BUILD, free_ports
from tests.support.brute_force import as_dict
from tests.support.jobs import eventually
from tests.support.stores import sets_of

RELEASE = "c610063"
NO_MINING = "from streamjobs.agents.mine import Publisher; Publisher.mine = lambda *_: None"
START_MS = 1_600_000_000_000


@pytest.fixture(scope="session")
def release():
    """The command line of the release's `streamjobs`, as a function of code to run first."""
    if not (folder := BUILD / f"release-{RELEASE}").exists():  # kept, so that it compiles only once
        _unpack_release(folder)
    start = f"import sys; sys.path.insert(0, {str(folder)!r}); from streamjobs.cli import main"
    return lambda first="pass": [sys.executable, "-c", f"{start}; {first}; main()"]


def _unpack_release(folder):
    archive = ["git", "-C", Path(__file__).parents[2], "archive", RELEASE, "streamjobs"]
    if (packed := subprocess.run(archive, capture_output=True)).returncode:
        pytest.skip("the release's commit is not in this checkout")
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as unfinished:
        with tarfile.open(fileobj=BytesIO(packed.stdout)) as files:
            files.extractall(Path(unfinished, folder.name), filter="data")
        with suppress(OSError):  # another test process was first
            Path(unfinished, folder.name).rename(folder)


@contextmanager
def running(command, job):
    environment = os.environ | {"STREAMJOBS_HTTP__PORT": str(free_ports(1)[0])}
    with subprocess.Popen(
        [*command, "run", job.path], env=environment, stderr=subprocess.PIPE
    ) as worker:
        try:
            yield worker
        finally:
            worker.terminate()


def order_lines():
    """Two stores' orders, whose lines interleave. For a while `x` is in most of them."""
    lines = []
    for order, basket in enumerate(baskets(800)):
        items = basket + ["x"] * (300 <= order < 460 and order % 10 > 0)
        for place, item in enumerate(items):
            at = START_MS + 1000 * order + 700 * place
            lines.append({"id": order, "store": "ns"[order % 2], "sku": item, "at": at})
    return sorted(lines, key=lambda line: line["at"])


def comparable(records, kind):
    def sorted_lists(record):
        released = ((n, v) for n, v in record.items() if n != "total")
        return {n: sorted(v, key=str) if isinstance(v, list) else v for n, v in released}

    own = [sorted_lists(record) for record in records if record["type"] == kind]
    return sorted(own, key=lambda record: record["key"])


def check_history(job, frequent):
    """From the changes alone, which the release wrote up to its last slide."""
    at, sets = str(frequent["window"]["end"]), sets_of(frequent["itemsets"])
    query = HistoryQuery(key=frequent["key"], at=at, emit="closed")
    found = ask(load(job.path), job.admin, query)
    closed = {
        items: figures
        for items, figures in sets.items()
        if not any(set(items) < set(other) and sets[other] == figures for other in sets)
    }
    assert (found["slide"], as_dict(found["itemsets"])) == (frequent["slide"], closed)


@pytest.mark.parametrize("batch", [{"size": 25}, {"size": None, "interval": "50s"}])
def test_unmined_chunks_open_orders_and_firing_alerts_go_on(new_job, release, tmp_path, batch):
    job, lines = new_job(batch=batch, orders={"gap": "3s"}), order_lines()
    job.configure(
        input={"format": "json", "key": "store", "transaction": "id", "items": "sku", "time": "at"},
        window={"weights": [6, 5, 4, 3, 2, 1]},
        mining={"emit": ["frequent", "closed", "alerts"]},
        alerts={"watch": [{"items": ["x"], "min_support": 0.2}]},
        output={"format": "json"},
    )
    messages = [json.dumps(line).encode() for line in lines]
    mined, ingested = (
        sum(line["at"] < START_MS + ms for line in lines) for ms in (372_000, 480_500)
    )

    job.send(messages[:mined])
    with running(release(), job):
        job.catch_up(200)
    assert {(each["kind"], each["state"]) for each in job.records("alerts")} == {
        ("rise", "firing"),
        ("watch", "firing"),
    }
    job.send(messages[mined:ingested])
    with running(release(NO_MINING), job):
        job.await_commits(job.input, "ingest")
    slides_before = len(job.records("frequent"))

    job.send(messages[ingested:])
    worker = job.start()
    job.catch_up()
    worker.stop()

    (file := tmp_path / "lines.jsonl").write_bytes(b"\n".join(messages))
    mine = [*release(), "mine", file, "--config", job.path, "--output", "jsonl"]
    undisturbed = list(map(json.loads, subprocess.check_output(mine).splitlines()))
    published = [*job.records("frequent"), *job.records("closed")]
    last = {record["key"]: record["slide"] for record in job.records("frequent")}
    assert slides_before == 14 and min(last.values()) >= 15
    expected = [record for record in undisturbed if record["slide"] <= last[record["key"]]]
    for kind in ("frequent", "closed"):
        assert comparable(published, kind) == comparable(expected, kind)
    for record in (
        each for each in expected if each["type"] == "frequent" and each["slide"] % 3 == 0
    ):
        check_history(job, record)
    for key in last:
        story = [
            each for each in job.records("alerts") if each["key"] == key and each["items"] == ["x"]
        ]
        for kind in ("rise", "watch"):
            assert [each["state"] for each in story if each["kind"] == kind] == [
                "firing",
                "resolved",
            ]

    before = job.ends(f"{job.name}.state"), job.ends(f"{job.name}.closed")
    with running(release(), job) as old:
        eventually(lambda: old.poll() is not None)
        assert old.returncode == 1 and b"version 1" in old.stderr.read()
    assert (job.ends(f"{job.name}.state"), job.ends(f"{job.name}.closed")) == before
