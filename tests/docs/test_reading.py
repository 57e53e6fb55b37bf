"""Runs the examples in the pages about reading and querying results."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

from tests.support.commands import printed
from tests.support.jobs import eventually
from tests.support.manual import blocks
from tests.support.schema import check_record

BASKETS = [{"items": ["beer", "sausages"]}] * 20 + [{"items": ["beer", "chocolate"]}] * 10


def test_the_sample_record_fits_the_schema():
    (sample,) = blocks("records.md", "json")
    check_record(json.loads(sample))


def test_each_reader_prints_the_jobs_results(new_job, bootstrap, tmp_path):
    job = new_job()
    job.start()
    job.send(BASKETS)
    job.catch_up()
    outputs = [
        "None has 3 closed sets at slide 3",
        "None has 3 closed sets after CaughtUp",
        "slide 3 lists 5 frequent sets",
        "slide 1 added [['beer', 'sausages']]",
        "top sets: [('beer',), ('beer', 'sausages'), ('beer', 'chocolate')]",
    ]
    names = {"127.0.0.1:9092": bootstrap, '"baskets': f'"{job.name}', "transactions": job.input}
    examples = blocks("records.md", "python")
    with ExitStack() as running:
        for number, code in enumerate(examples):
            script = tmp_path / f"example{number}.py"
            script.write_text(re.sub("|".join(names), lambda name: names[name[0]], code))
            log = running.enter_context(script.with_suffix(".out").open("w"))
            command = [sys.executable, "-u", script, "worker", "--without-web"]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=log, stderr=log)
            running.enter_context(process)
            running.callback(process.kill)
        for log, output in zip(sorted(tmp_path.glob("*.out")), outputs, strict=True):
            eventually(lambda log=log, output=output: output in log.read_text())


def test_the_queries_run(new_job, tmp_path, monkeypatch, capsys):
    job = new_job()
    worker = job.start()
    job.send(BASKETS)
    job.catch_up()
    monkeypatch.chdir(tmp_path)
    commands, curl = blocks("query.md", "sh")
    for command in commands.replace("job.toml", job.path.name).splitlines():
        assert "beer" in printed(*shlex.split(command)[1:]) or "--save" in command

    exec(*blocks("query.md", "python"), {})
    assert "[[ 0 10 10]]" in capsys.readouterr().out

    (sample,) = map(json.loads, blocks("query.md", "json"))
    answer = json.loads(worker.get(re.search(r"/api/[^']+", curl)[0])[1])
    assert answer.keys() == sample.keys()
    assert answer["itemsets"][0].keys() == sample["itemsets"][0].keys()
