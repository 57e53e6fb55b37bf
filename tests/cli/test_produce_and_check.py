import gzip
import json
import subprocess
import sys
import tomllib

import pytest
from confluent_kafka import Producer

from streamjobs.kafka.topics import partition_counts
from tests.support.commands import invoke
from tests.support.inputs import EXAMPLES
from tests.support.jobs import eventually

SAMPLES = EXAMPLES / "samples"


def example_input(name):
    table = tomllib.loads((EXAMPLES / f"{name}.toml").read_text())["input"]
    del table["topics"]
    return table


def test_produce_creates_a_missing_topic_but_not_for_an_unreadable_file(new_job, admin):
    job = new_job()
    job.configure(input={"topics": [topic := f"{job.name}-new"]})
    assert invoke("produce", job.path, SAMPLES / "absent.dat").exit_code == 1
    assert partition_counts(admin, [topic]) == {}
    ran = invoke("produce", job.path, SAMPLES / "baskets.dat", "--partitions", 3, "--rate", 1000)
    assert (ran.stdout, ran.stderr) == ("", "Produced 4 messages.\n")
    assert len(job.ends(topic)) == 3
    assert sum(job.ends(topic).values()) == 4


def test_produce_reads_gzip_from_standard_input(new_job):
    job = new_job()
    flags = ["--transaction", "transaction", "--items", "item"]
    command = [sys.executable, "-m", "streamjobs", "produce", job.path, "-", *flags]
    subprocess.run(
        command, input=gzip.compress((SAMPLES / "groceries.csv").read_bytes()), check=True
    )
    assert "3 usable" in (report := invoke("check", job.path).stdout)
    assert report.count("['rye bread', 'oat milk']") == 2


def test_produce_fails_when_the_broker_refuses_a_message(new_job, new_topic, tmp_path):
    job = new_job()
    job.configure(input={"topics": [new_topic("-tiny", config={"max.message.bytes": "70"})]})
    (path := tmp_path / "a.dat").write_text(" ".join(map(str, range(200))))
    ran = invoke("produce", job.path, path)
    assert ran.exit_code == 1
    assert "too large (0 were produced)" in ran.stderr


def test_produce_warns_of_orders_that_the_job_will_split(new_job):
    job = new_job(input=example_input("online-retail"), orders={"gap": "1m"})
    assert (
        "split 1 of the orders" in invoke("produce", job.path, SAMPLES / "online-retail.csv").stderr
    )


def test_debezium_events_are_mined_as_in_the_file(new_job):
    quick = {"orders": {"gap": "2s"}, "time": {"grace": "0s", "idle": "200ms"}}
    job = new_job(2, input=example_input("debezium"), batch={"size": 2}, **quick)
    invoke("produce", job.path, SAMPLES / "debezium.jsonl")
    later = {"op": "c", "after": {"order_id": 43, "sku": "jam"}, "source": {"ts_ms": 1748851209000}}
    job.send([None, json.dumps(later).encode()])  # only a later event closes the orders of history
    job.start()
    mined = invoke("mine", SAMPLES / "debezium.jsonl", "--config", job.path, "--output", "jsonl")
    job.catch_up()
    [published] = eventually(lambda: job.records("frequent"))
    itemsets = [each["items"] for each in published["itemsets"]]
    assert sorted(itemsets) == [["bread"], ["bread", "milk"], ["milk"], ["tea"]]
    assert published == json.loads(mined.stdout.splitlines()[0])
    assert job.messages("dead-letters") == []


def test_check_shows_transactions_and_rejections_and_creates_nothing(new_job, admin):
    job = new_job(input=example_input("nested-orders"))
    invoke("produce", job.path, SAMPLES / "nested-orders.jsonl")
    job.send([b'{"order": {"status": "paid"}}'])
    ran = invoke("check", job.path)
    assert ran.exit_code == 0
    assert "5 message(s): 3 usable, 1 filtered out, 1 for dead letters" in ran.stdout
    assert "2025-06-02T08:05:00.000+00:00 key 'porto' ['bread', 'milk']" in ran.stdout
    assert f"{job.input}-0 offset 4, missing_field" in ran.stdout
    assert f"{job.name}.frequent will be created" in ran.stdout
    assert partition_counts(admin, [f"{job.name}.frequent"]) == {}


def test_check_samples_the_newest_committed_messages_as_inert_text(new_job, bootstrap):
    job = new_job(input={"format": "json"})
    job.send([b'["old"]'] * 20 + [b'["\\u001b[2J"]'])
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": job.name})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(job.input, b'["aborted"]')
    producer.flush()
    producer.abort_transaction()
    report = invoke("check", job.path, "--sample", 2).stdout
    assert "2 message(s)" in report
    assert r"['\x1b[2J']" in report
    assert "aborted" not in report


def test_check_passes_on_an_empty_topic(new_job):
    ran = invoke("check", new_job().path)
    assert (ran.exit_code, "0 message(s)" in ran.stdout) == (0, True)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"format": "json"}, "input.format 'json'"),
        ({"items": "goods"}, "'goods' (input.items) is missing"),
        ({"filter": ["total"]}, "input.filter"),
        ({"time": "at", "timezone": "Mars"}, "input.timezone"),
        ({"buckets": {"n": [1]}}, "not among the attributes"),
        ({"format": "avro"}, "input.registry.url"),
    ],
)
def test_check_names_what_is_wrong_in_one_line(new_job, table, cause):
    job = new_job()
    job.send([{"items": ["a"]}])
    job.configure(input=table)
    ran = invoke("check", job.path)
    [line] = ran.stderr.splitlines()
    assert (ran.exit_code, cause in line) == (1, True)


def test_check_tries_the_registry(new_job, registry):
    job = new_job(input={"format": "avro", "registry": {"url": registry.url}})
    registry.failure = 401
    assert "HTTP status 401" in invoke("check", job.path).stderr
