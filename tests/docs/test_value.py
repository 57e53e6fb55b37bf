"""Runs the commands of the page about values, and its job on a year of real orders."""

import csv
import io
import json
import tomllib
from functools import cache
from pathlib import Path

from benchmarks import datasets
from benchmarks.values import order_lines, top_pairs
from streamjobs import Subscriber, load, to_dataframe
from tests.support.commands import printed
from tests.support.inputs import EXAMPLES
from tests.support.jobs import eventually
from tests.support.manual import blocks, commands, words
from tests.support.needs import needs_data
from tests.support.schema import check_record

JOB = EXAMPLES / "revenue.toml"
RETAIL = Path(datasets.FOLDER or "", "online_retail.csv.gz")
retail_lines = cache(order_lines)


def test_the_commands_print_what_the_page_says(tmp_path, monkeypatch):
    (tmp_path / "config").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    pairs, saved, singles = (printed(*arguments) for arguments in commands("value.md"))
    assert words(pairs)[-3:] == words(saved)[-3:] == words(*blocks("value.md", "text"))
    assert [(row[0], row[-1]) for row in words(singles)[-2:]] == [
        ("wine", "77.00"),
        ("cheese", "22.50"),
    ]


def test_the_settings_on_the_page_are_the_examples():
    example, shown = tomllib.loads(JOB.read_text()), tomllib.loads(*blocks("value.md", "toml"))
    assert all(table.items() <= example[name].items() for name, table in shown.items())


def test_records_and_csv_rows_have_values():
    mine = "mine", EXAMPLES / "samples/revenue.csv", "--config", JOB, "--output"
    check_record(record := json.loads(printed(*mine, "jsonl").splitlines()[-1]))
    assert sorted(each["value"] for each in record["itemsets"]) == [8.6, 99.5]
    rows = csv.DictReader(io.StringIO(printed(*mine, "csv")))
    assert sorted(row["value"] for row in rows if row["slide"] == "2") == ["8.6", "99.5"]


@needs_data
def test_mine_finds_the_pairs_that_pandas_does():
    flags = "--transaction invoice --items item --batch-size 99999 --batches 1 --min-support 0.015"
    flags += " --min-length 2 --max-length 2 --top-k 20 --rank-by value --emit frequent"
    record = printed(
        "mine", RETAIL, *flags.split(), "--value=quantity * unit_price", "--output=jsonl"
    )
    found = {tuple(x["items"]): (x["count"], x["value"]) for x in json.loads(record)["itemsets"]}
    assert found == top_pairs(retail_lines(), 0.015)


@needs_data
def test_a_job_whose_worker_is_killed_finds_the_pairs_that_pandas_does(new_job):
    tables = tomllib.loads(JOB.read_text())
    del tables["name"], tables["kafka"], tables["input"]["topics"], tables["mining"]["exclude"]
    job = new_job()
    job.tables |= {"batch": {}, "window": {}}
    job.configure(time={"grace": "0s"}, **tables)
    lines = retail_lines().query("timestamp < '2011-01-06'").sort_values("timestamp", kind="stable")
    sent = lines[["invoice", "item", "timestamp", "quantity", "unit_price"]].to_dict("records")
    middle = next(
        n for n in range(20_000, len(sent)) if sent[n]["invoice"] == sent[n - 1]["invoice"]
    )
    for part in (sent[:middle], sent[middle:]):
        for worker in job.workers:
            worker.kill()
        job.start()
        job.send(part)
        job.catch_up()

    # The window's last day, 5 January, is still open.
    expected = top_pairs(lines.query("'2010-12-06' <= timestamp < '2011-01-05'"), 0.01)
    with Subscriber.of(load(job.path)) as subscriber:
        eventually(lambda: list(subscriber.drain()) and None in subscriber.frequent)
        frame = to_dataframe(subscriber.frequent[None].itemsets)
    assert (
        dict(zip(frame["items"], zip(frame["count"], frame.value, strict=True), strict=True))
        == expected
    )
