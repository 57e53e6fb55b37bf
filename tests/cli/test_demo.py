import json
import re
import socket
import subprocess
import sys
from itertools import islice

from streamjobs import Miner
from streamjobs.cli import demo, shop
from tests.support.brute_force import as_dict
from tests.support.schema import check_record
from tests.support.stores import sets_of


def run_demo(*arguments):
    command = [sys.executable, "-m", "streamjobs", "demo", "--pace", "0", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=True)


def test_it_prints_the_records_of_the_seeded_stream_even_if_its_port_is_busy():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        ran = run_demo("--slides", 25, "--output", "jsonl", "--port", port)
    assert "Live page: http://127.0.0.1:" in ran.stderr
    assert f":{port}/" not in ran.stderr

    records = [json.loads(line) for line in ran.stdout.splitlines()]
    for record in records:
        check_record(record)
    miner = Miner(**demo.JOB["window"], **demo.JOB["mining"])
    assert [sets_of(r["itemsets"]) for r in records if r["type"] == "frequent"] == [
        as_dict(miner.push(batch).frequent) for batch in islice(shop.batches(seed=1), 25)
    ]
    assert [r["slide"] for r in records if r["type"] == "closed"] == list(range(1, 26))
    alerts = [(r["state"], tuple(r["items"])) for r in records if r["type"] == "alert"]
    assert alerts == [("firing", shop.POWER_CUT), ("resolved", shop.POWER_CUT)]


def test_it_shows_top_sets_and_changes_for_each_slide_and_the_planted_alert():
    shown = run_demo("--slides", 16, "--port", 0).stdout
    assert shown.count("Slide ") == shown.count(" added, ") == 16
    assert "basil, parmesan, pasta, tomatoes" in shown
    assert re.search("firing +batteries, candles, torch", shown)
