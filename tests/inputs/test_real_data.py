"""Public data sets, as they are published, against pandas and pyfim."""

import json
import tomllib
from collections import defaultdict
from functools import cache
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner

from benchmarks import datasets
from benchmarks.pandas_pyfim import daily_batches, slides
from streamjobs.cli import main
from tests.support.inputs import EXAMPLES
from tests.support.jobs import eventually

pytestmark = pytest.mark.skipif(not datasets.FOLDER, reason="STREAMJOBS_DATA is not set")


def groceries(path):
    lines = pandas.read_csv(path, dtype=str)
    rows = lines.item.str.strip().groupby(lines.transaction, sort=False).agg(tuple).tolist()
    return slides([rows[at : at + 1000] for at in range(0, len(rows), 1000)], [3, 2, 1], 1)


def online_retail(path):
    return slides(daily_batches(path), [1] * 30, 2, least_support=40)


def intrusion_alerts(path):
    hours = defaultdict(list)
    for alert in pandas.read_csv(path).itertuples():
        items = f"short={alert.short}", f"host={alert.host}", f"ip={alert.ip}"
        hours[alert.time // 3600].append(items)
    return slides([hours[hour] for hour in range(min(hours), max(hours) + 1)], [1] * 6, 5)


CASES = {
    "groceries": ("groceries.csv.gz", groceries),
    "online-retail": ("online_retail.csv.gz", online_retail),
    "intrusion-alerts": ("ait_ads_russellmitchell.csv.gz", intrusion_alerts),
}


def data_file(example):
    return str(Path(datasets.FOLDER) / CASES[example][0])


@cache
def expected(example):
    """For each slide, the frequent and the closed sets as {items: support}."""
    return list(CASES[example][1](data_file(example)))


def supports(records):
    """In the form of `expected`."""
    frequent, changes = defaultdict(dict), defaultdict(list)
    for record in records:
        if record["type"] == "frequent":
            frequent[record["slide"]] |= _by_items(record["itemsets"])
        elif record["type"] == "closed":
            changes[record["slide"]].append(record)
    results, closed = [], {}
    for number in range(1, len(changes) + 1):
        for part in changes[number]:
            closed |= _by_items(part["added"] + part["updated"])
            for items in _by_items(part["removed"]):
                del closed[items]
        results.append([frequent[number], dict(closed)])
    return results


def _by_items(itemsets):
    return {tuple(each["items"]): each["support"] for each in itemsets}


def assert_same(results, wanted):
    """Names the slides that differ; pytest's own diff of this much data takes minutes."""
    pairs = enumerate(zip(results, wanted, strict=True), 1)
    assert [number for number, (slide, want) in pairs if slide != want] == []


@pytest.mark.parametrize("example", CASES)
def test_mine_equals_an_independent_computation(example):
    job = str(EXAMPLES / f"{example}.toml")
    ran = CliRunner().invoke(main, ["mine", data_file(example), "--config", job, "--output=jsonl"])
    assert ran.exit_code == 0, ran.stderr
    assert_same(supports(map(json.loads, ran.stdout.splitlines())), expected(example))


@pytest.mark.parametrize(
    ("example", "partitions"), [("groceries", 1), ("online-retail", 3), ("intrusion-alerts", 2)]
)
def test_the_worker_equals_an_independent_computation(example, partitions, new_job):
    tables = tomllib.loads((EXAMPLES / f"{example}.toml").read_text())
    del tables["name"], tables["kafka"], tables["input"]["topics"]
    job = new_job(partitions)
    job.tables |= {"batch": {}, "window": {}}
    job.configure(time={"grace": "0s", "idle": "1s"}, **tables)
    ran = CliRunner().invoke(main, ["produce", str(job.path), data_file(example)])
    assert ran.exit_code == 0, ran.stderr

    job.start()
    job.catch_up()
    complete = expected(example)[:-1]  # a topic has no end, so its last batch stays open
    eventually(lambda: job.workers[0].metric("slides_total") >= len(complete))
    job.workers[0].stop()
    assert_same(
        supports(job.records("frequent") + job.records("closed"))[: len(complete)], complete
    )
    assert job.messages("dead-letters") == []
