import json

import pytest

from streamjobs import Miner
from tests.support.broker import free_ports
from tests.support.commands import invoke
from tests.support.stores import Stores, sets_of


def query(*arguments, **environment):
    return invoke("query", *arguments, env=environment)


def answers(*arguments, **environment):
    result = query(*arguments, "--output", "jsonl", **environment)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def saved(tmp_path):
    miner = Miner(weights=[2, 1], min_support=0.5)
    miner.push([["[red]tea", "jam\x1b[2J"], ["milk"]])
    miner.push([["milk"], ["milk"], ["[red]tea"]])
    miner.save(tmp_path / "saved.window")
    return tmp_path / "saved.window"


def test_a_job_gives_one_answer_by_its_config_its_address_and_its_saved_window(new_job, tmp_path):
    job = new_job(input={"key": "store"}, http={"token": "sésame-ключ"})
    worker, stores = job.start(), Stores(job)
    stores.send(slides=4)
    job.catch_up()
    address, file = f"http://127.0.0.1:{worker.port}", tmp_path / "east.window"
    assert "STREAMJOBS_HTTP__TOKEN" in query(address, "--key", "east").stderr
    assert "give a key" in query(job.path).stderr
    assert "nowhere" in query(job.path, "--key", "nowhere").stderr
    assert query(job.path, "--key", "east", "--save", file).exit_code == 0

    settings = ["--min-support", 0.1, "--weights", "1,4", "--emit", "frequent,closed"]
    for source in ([job.path, "--key", "east"], [address, "--key", "east"], [file]):
        found = answers(*source, *settings, STREAMJOBS_HTTP__TOKEN="sésame-ключ")
        assert [sets_of(each["itemsets"]) for each in found] == [
            stores.expected("east", output, weights=[1, 4], min_support=0.1)
            for output in ("frequent", "closed")
        ]
    worker.stop()
    assert answers(job.path, "--key", "east")[0]["slide"] == 4


def test_counts_are_by_batch_newest_first(saved):
    found = answers(saved, "--counts", "milk", "--counts", "milk,[red]tea")
    assert [each["counts"] for each in found] == [[2, 1], [0, 0]]
    assert "66.67%" in query(saved, "--counts", "milk").stdout


def test_weights_without_a_batch_are_pointed_out(saved):
    assert "Only 2 of the weights" in query(saved, "--weights", "3,2,1").stderr
    assert not query(saved, "--weights", "3,2").stderr


def test_a_table_shows_items_as_text(saved):
    assert "[red]tea, jam\\x1b[2J" in query(saved, "--min-support", 0).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["SAVED", "--min-support", "much"], "min_support"),
        (["SAVED", "--emit", "alerts"], "emit"),
        (["SAVED", "--key", "north"], "give no key"),
        (["SAVED", "--counts", "milk", "--weights", "1"], "--weights"),
        (["SAVED", "--save", "no-such-folder/x.window"], "No such file"),
        (["no-such.window"], "No such file"),
        ([__file__], "not a usable saved window"),
        (["CLOSED PORT"], "cannot reach"),
    ],
)
def test_a_mistake_gives_one_line(saved, arguments, cause):
    places = {"SAVED": saved, "CLOSED PORT": f"http://127.0.0.1:{free_ports(1)[0]}"}
    result = query(*(places.get(argument, argument) for argument in arguments))
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, cause in line) == (1, True), line
