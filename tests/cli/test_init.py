import json
import random
import tomllib
from datetime import datetime, timedelta

import msgspec
import pytest
from confluent_kafka import Producer

from streamjobs import load
from tests.support.commands import invoke

STOCK = [f"sku{number}" for number in range(60)]


def shopping(count):
    rng = random.Random(1)
    return [set(rng.choices(STOCK, range(60, 0, -1), k=rng.randint(1, 6))) for _ in range(count)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: invoke(*line.split(), catch_exceptions=False)


def written(result, tmp_path):
    assert result.exit_code == 0, result.output
    load(tmp_path / "job.toml")
    return tomllib.loads((tmp_path / "job.toml").read_text())


def sets_in_last_slide(run, file):
    result = run(f"mine {file} --config job.toml --output jsonl --emit frequent")
    return len(json.loads(result.stdout.splitlines()[-1])["itemsets"])


def test_order_lines_get_their_fields_local_days_and_a_readable_threshold(run, tmp_path):
    with (tmp_path / "till.csv").open("w") as file:
        file.write("Date,Time,Receipt,Product,Price\n")
        for order, basket in enumerate(shopping(4000)):
            for line, item in enumerate(basket):
                at = datetime(2025, 3, 1) + timedelta(minutes=15 * order + line)
                file.write(f"{at:%Y-%m-%d,%H:%M},{order},{item},1.5\n")
    result = run("init --from till.csv --timezone Europe/Oslo")
    job = written(result, tmp_path)
    fields = {"transaction": "Receipt", "items": "Product", "time": ["Date", "Time"]}
    assert job["input"].items() >= fields.items()
    assert (job["batch"], job["orders"]) == ({"interval": "1d", "align": "local"}, {"gap": "5m"})
    assert "mining.min_support = " in result.stdout and " combinations in a " in result.stdout
    assert 25 <= sets_in_last_slide(run, "till.csv") <= 100


def test_baskets_without_times_get_batches_by_size(run, tmp_path):
    (tmp_path / "a.dat").write_text("".join(" ".join(each) + "\n" for each in shopping(3000)))
    job = written(run("init --from a.dat"), tmp_path)
    assert (job["batch"], job["window"]) == ({"size": 300}, {"batches": 10})
    assert 50 <= sets_in_last_slide(run, "a.dat") <= 100
    assert "File exists" in run("init --from a.dat").stderr


def test_a_fitted_job_alerts_on_a_rise_within_one_batch(run, tmp_path):
    baskets = shopping(3300)
    baskets[-14:] = [basket | {"candles", "torch"} for basket in baskets[-14:]]
    (tmp_path / "a.dat").write_text("".join(" ".join(each) + "\n" for each in baskets))
    written(run("init --from a.dat"), tmp_path)
    result = run("mine a.dat --config job.toml --emit alerts --output jsonl")
    assert [json.loads(line)["items"] for line in result.stdout.splitlines()] == [
        ["candles", "torch"]
    ]


def test_odd_names_and_a_single_record_still_make_a_job(run, tmp_path):
    (tmp_path / "é.jsonl").write_text(json.dumps({"a b": "u", "c.d": "v", "é": 7}))
    job = written(run('init --from é.jsonl --buckets é=1,2 --attributes é,"c.d"'), tmp_path)
    assert job["input"]["buckets"] == {"é": [1, 2]}
    (tmp_path / "job.toml").unlink()
    assert len(written(run("init --from é.jsonl"), tmp_path)["input"]["attributes"]) == 3


@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_a_topic_gets_a_job_that_passes_check(run, tmp_path, bootstrap, new_topic, format):
    topic, producer = new_topic(partitions=2), Producer({"bootstrap.servers": bootstrap})
    assert "does not exist" in run(f"init --from-topic {topic}-x --broker {bootstrap}").stderr
    assert "no messages" in run(f"init --from-topic {topic} --broker {bootstrap}").stderr
    producer.produce(topic, b"\xc1")
    for number, basket in enumerate(shopping(1000)):
        order = {"ts": 1_750_000_000 + number, "lines": [{"n": 1, "sku": sku} for sku in basket]}
        producer.produce(topic, getattr(msgspec, format).encode(order))
    producer.flush()
    result = run(f"init --from-topic {topic} --broker {bootstrap}")
    job = written(result, tmp_path)
    assert job["input"] == {
        "topics": [topic],
        "format": format,
        "items": "lines[].sku",
        "time": "ts",
    }
    assert (
        job["batch"] == {"interval": "1m", "align": "local"}
        and "1 of 1,001 messages" in result.stderr
    )
    producer.produce(topic, getattr(msgspec, format).encode(order | {"lines": [{"sku": "SKU1"}]}))
    producer.flush()
    checked = run("check job.toml")
    assert checked.exit_code == 0 and "'SKU1' and 'sku1'" in checked.stdout
