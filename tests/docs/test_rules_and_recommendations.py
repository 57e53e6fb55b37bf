"""Runs the commands of the pages about rules and about recommendations."""

import csv
import io
import json
import re
import tomllib
from collections import defaultdict
from math import inf

import pytest

from benchmarks.recommendations import hit_rates
from tests.support.commands import invoke, printed
from tests.support.inputs import EXAMPLES
from tests.support.manual import blocks, commands, words
from tests.support.needs import needs_data

SAMPLE = EXAMPLES / "samples/breakfast.csv"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "config").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)


def rounded(text):
    return json.loads(text, parse_float=lambda number: round(float(number), 3))


@pytest.mark.parametrize("page", ["rules.md", "recommendations.md"])
def test_a_file_gives_the_table_on_the_page(page):
    shown = words(*blocks(page, "text"))
    assert words(printed(*commands(page)[0]))[-len(shown) :] == shown


def test_the_saved_rules_are_asked_again_and_written_as_csv():
    mine, query, _ = commands("rules.md")
    rows = list(csv.DictReader(io.StringIO(printed(*mine, "--output=csv"))))
    by_sides = {(row["antecedent"], row["consequent"]): row for row in rows}
    longer = by_sides['["cream"]', '["jam","scones"]']
    assert (len(rows), float(longer["leverage"]), float(longer["conviction"])) == (10, 0.1875, inf)
    assert words(printed(*query))[-1] == ["scones", "tea", "2", "66.7%", "1.33", "0.0625", "1.50"]


def test_a_job_gives_the_answers_on_the_pages_and_so_does_its_file(new_job):
    tables = tomllib.loads(*blocks("recommendations.md", "toml"))
    job, orders = (
        new_job(**tables, batch={"size": 2}, window={"weights": [1] * 4}),
        defaultdict(list),
    )
    for order, store, item in list(csv.reader(SAMPLE.read_text().splitlines()))[1:]:
        orders[order, store].append(item)
    worker = job.start()
    job.send({"store": store, "items": items} for (_, store), items in orders.items())
    job.catch_up()
    for page in ("rules.md", "recommendations.md"):
        path = re.search(r"/api/[^']+", "".join(blocks(page, "sh")))[0]
        assert rounded(worker.get(path)[1]) == (shown := rounded(*blocks(page, "json")))

    mine, _, query = commands("recommendations.md")
    query[1] = job.path
    assert rounded(printed(*query, "--output=jsonl")) == shown
    keyed = "--key=store", "--overall", "--recommend=tea", "--limit=2", "--output=jsonl"
    overall, north, south = map(rounded, printed(*mine[:6], *keyed).splitlines())
    assert (overall["key"], north["key"], south) == (None, "north", shown)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["query", "any.window", "--recommend=a", "--top-k=3"], "takes no --top-k"),
        (["mine", SAMPLE, "--recommend=a", "--output=csv"], "a table or JSON lines"),
        (["mine", SAMPLE, "--emit=rules,closed", "--output=csv"], "or only rules"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(arguments, cause):
    result = invoke(*arguments)
    assert result.exit_code and cause in result.stderr


@needs_data
@pytest.mark.parametrize(("data", "every"), [("online_retail", 25), ("groceries", 1)])
def test_suggestions_hit_more_often_than_the_usual_methods(data, every):
    for _, (own, *peers), _ in hit_rates(data, every).values():
        assert own >= (1.05 if data == "online_retail" else 1) * max(peers)
