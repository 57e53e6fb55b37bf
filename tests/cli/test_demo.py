import json
import re
import socket
import subprocess
import sys
from itertools import islice, takewhile
from subprocess import PIPE

from streamjobs import Miner
from streamjobs.cli import demo, shop
from tests.support.brute_force import as_dict
from tests.support.schema import check_record
from tests.support.stores import sets_of

DEMO = [sys.executable, "-m", "streamjobs", "demo", "--pace", "0"]


def test_it_prints_the_records_of_the_seeded_stream_even_if_its_port_is_busy():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        options = ["--slides", "25", "--output", "jsonl", "--port", str(port)]
        ran = subprocess.run([*DEMO, *options], capture_output=True, text=True, check=True)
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


def test_it_shows_each_slide_and_the_planted_alert_until_its_reader_leaves():
    with subprocess.Popen([*DEMO, "--port", "0"], stdout=PIPE, stderr=PIPE, text=True) as running:
        try:
            shown = "".join(takewhile(lambda line: "Slide 20 " not in line, running.stdout))
            running.stdout.close()
            running.wait(60)
        finally:
            running.kill()
        assert "Traceback" not in running.stderr.read()
    assert shown.count("Slide ") == shown.count(" added, ") == 19
    assert "basil, parmesan, pasta, tomatoes" in shown
    assert re.search("firing +batteries, candles, torch", shown)
