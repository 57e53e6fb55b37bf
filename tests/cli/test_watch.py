import json
import re
import signal
import subprocess
import sys

import pytest

from tests.support.commands import printed
from tests.support.jobs import eventually
from tests.support.schema import check_record
from tests.support.stores import Stores


def watch(job, *arguments):
    return printed("watch", job.path, "--once", *arguments)


def in_order(records):
    return sorted(records, key=lambda r: (r["type"], r["key"], r["slide"], r["part"]))


def test_json_lines_are_every_record_and_each_fits_the_schema(new_job):
    job = new_job(
        input={"key": "store"},
        mining={"min_support": 0, "emit": ["frequent", "closed", "rules"]},
        output={"max_record_bytes": 1000, "snapshot_interval": "1s"},
    )
    worker = job.start()
    Stores(job, items="abcdefg").send(slides=2)
    job.catch_up()
    eventually(lambda: "snapshot" in {record["type"] for record in job.records("closed")})
    worker.stop()

    printed = [json.loads(line) for line in watch(job, "--output", "jsonl").splitlines()]
    assert in_order(printed) == in_order(
        [record for output in ("frequent", "closed", "rules") for record in job.records(output)]
    )
    assert max(record["parts"] for record in printed) > 1
    for record in printed:
        check_record(record)
    of_east = watch(job, "--output", "jsonl", "--key", "east").splitlines()
    assert len(of_east) == sum(record["key"] == "east" for record in printed)
    assert watch(job, "--output", "jsonl", "--from-now") == ""


@pytest.mark.parametrize("emit", ["closed", "frequent"])
def test_tables_show_the_present_or_every_slide_with_items_as_text(new_job, emit):
    job = new_job(mining={"emit": [emit, "rules"]})
    job.start()
    job.send([["[red]tea", "jam\x1b[2J"]] * 30)
    job.catch_up()
    present = watch(job)
    assert "[red]tea, jam\\x1b[2J" in present
    assert {"frequent": "3 frequent sets with", "closed": "1 closed set with"}[emit] in present
    assert re.findall(r"Slide (\d) ·", present) == ["3"]
    assert "Slide 3: 2 rules" in present
    assert re.findall(r"Slide (\d) ·", watch(job, "--from-beginning")) == ["1", "2", "3"]


def test_it_waits_for_the_job_follows_it_and_ends_cleanly_on_ctrl_c(new_job):
    job = new_job()
    command = [sys.executable, "-m", "streamjobs", "watch", job.path, "--output", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watching:
        try:
            assert b"Waiting" in watching.stderr.readline()
            job.start()
            job.send([["tea"]] * 10)
            assert json.loads(watching.stdout.readline())["slide"] == 1
            watching.send_signal(signal.SIGINT)
            assert watching.wait(60) == 0
        finally:
            watching.kill()
