"""History of a real backfill on Apache Kafka: the command, the HTTP API and the manual."""

import json
import re
import shlex
from datetime import UTC, datetime

from streamjobs.config import DAY
from tests.support.brute_force import brute_force
from tests.support.commands import invoke
from tests.support.manual import blocks
from tests.support.stores import sets_of

FIRST_MS = int(datetime(2024, 3, 4, 10, tzinfo=UTC).timestamp() * 1000)
GRILL, TEA = ["beer", "sausages"], ["\x1b[2Jjam", "tea"]
DAYS = [[GRILL] * 10, [GRILL] * 2 + [TEA] * 8, [GRILL] * 8 + [["beer"]] * 2]
TABLES = {
    "input": {"key": "store", "time": "at"},
    "batch": {"size": None, "interval": "1d"},
    "time": {"grace": "0s"},
}


def backfill(job, days):
    """The last events only close the day before them."""
    for day, batch in enumerate([*days, [["salt"]] * 3]):
        for store in ("north", "south"):
            job.send({"store": store, "items": row, "at": FIRST_MS + day * DAY} for row in batch)


def history(job, *flags, status=0):
    result = invoke("history", job.path, *flags)
    assert result.exit_code == status, result.output
    return result.output


def test_the_manuals_commands_and_the_api_tell_of_a_backfill(new_job):
    job = new_job(**TABLES, mining={"emit": ["frequent", "closed", "rules"]})
    backfill(job, DAYS)
    worker = job.start()
    job.catch_up()
    commands, curl = blocks("history.md", "sh")
    at, compared, over_time, rules = (
        history(job, *shlex.split(command)[3:]) for command in commands.splitlines()
    )
    assert "Slide 1 " in at and re.search(r"beer, sausages +10 +30 +100.00%", at)
    assert re.search(r"added +\\x1b\[2Jjam, tea +- +8 +- +26.67%", compared)
    assert re.search(r"updated +beer, sausages +10 +20 +100.00% +63.33%", compared)
    assert re.findall(r"(2024-03-0\d) 00:00:00 +\d +\d+ +(\d+)", over_time) == [
        ("2024-03-05", "10"),
        ("2024-03-06", "12"),
        ("2024-03-07", "20"),
    ]
    assert history(job, "--key=north", "--itemset=sausages ,beer") == over_time
    assert len(json.loads(rules)["rules"]) == 4
    assert "beer → sausages" in history(job, "--key=north", "--emit=rules", "--compare=2024-03-05")

    (sample,) = map(json.loads, blocks("history.md", "json"))
    assert json.loads(worker.get(re.search(r"/api/[^']+", curl)[0])[1]) == sample
    for emit, (expected, _) in brute_force(DAYS[:2], [3, 2, 1], 0.2).items():
        text = worker.get(f"/api/history?key=south&at=2024-03-06&emit={emit}")[1]
        assert sets_of(json.loads(text)["itemsets"]) == expected
        flags = "--key=south", "--at=2024-03-06", f"--emit={emit}", "--output=jsonl"
        assert history(job, *flags).strip() == text

    for question, status, complaint in [
        ("", 400, "give a key"),
        ("key=nowhere", 404, "no slide of the key 'nowhere'"),
        ("key=north&at=2024-03-01", 404, "up to 2024-03-01T00:00"),
        ("key=north&at=tuesday", 400, "at: write a time"),
        ("key=north&item=a&compare=2024-03-06", 400, "no itemset"),
        ("key=north&since=2024-03-06", 400, "needs an itemset"),
        ("key=north&limit=1000000", 422, "limit is at most"),
        ("key=north&when=now", 400, "unknown key when"),
    ]:
        answered, text = worker.get(f"/api/history?{question}")
        assert answered == status and complaint in text, question
    job.configure(mining={"emit": ["closed"]})
    assert "needs rules in the job's" in history(job, "--key=north", "--emit=rules", status=1)
