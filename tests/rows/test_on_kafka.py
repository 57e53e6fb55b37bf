"""Rows from a real worker on Apache Kafka."""

import json
import re
from hashlib import sha256

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from streamjobs import Subscriber
from streamjobs.config import load
from streamjobs.kafka.limits import TopicLimits, intended_limits, max_transaction_bytes
from streamjobs.kafka.topics import partition_counts, topic_settings
from tests.support import tables
from tests.support.commands import invoke
from tests.support.jobs import eventually
from tests.support.manual import blocks
from tests.support.stores import Stores
from tests.support.windowing import job as small_job


def await_tables(job, outputs, decode=tables.unwrapped):
    def is_current(output):
        list(subscriber.drain())
        table = tables.table_of(job.messages(f"{output}.rows"), decode)
        return table and tables.contents(table.values()) == tables.viewed(subscriber, output)

    with Subscriber.of(load(job.path)) as subscriber:
        eventually(lambda: all(map(is_current, outputs)))


def run(job, **output):
    job.configure(output=output)
    eventually((worker := job.start()).is_ready)
    job.catch_up()
    return worker


def test_rows_are_filled_for_quiet_keys_and_again_after_a_pause_a_new_format_or_a_new_topic(
    new_job, registry
):
    job = new_job(input={"key": "store"}, state={"partitions": 2}, mining={"emit": ["closed"]})
    (stores := Stores(job)).send(2)
    run(job).stop()
    worker = run(job, rows=["closed", "rules"])  # the second is not in `emit`
    await_tables(job, ["closed", "rules"])
    assert topic_settings(job.admin, f"{job.name}.rules.rows")["cleanup.policy"] == "compact"
    worker.stop()

    stores.send(2)
    run(job, rows=None).stop()
    worker = run(job, rows=["closed", "rules"], rows_format="avro", registry={"url": registry.url})
    read_avro = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))

    def decode(data):
        return tables.unwrapped(data) if data.startswith(b"{") else read_avro(data, None)

    await_tables(job, ["closed", "rules"], decode)
    compacted = {message.key(): message.value() for message in job.messages("closed.rows")}
    assert {key[0] for key, value in compacted.items() if value} == {0}
    worker.stop()

    for deletion in job.admin.delete_topics([f"{job.name}.rules.rows"]).values():
        deletion.result()
    eventually(lambda: not partition_counts(job.admin, [f"{job.name}.rules.rows"]))
    worker = run(job)
    await_tables(job, ["rules"], decode)
    worker.stop()

    assert "rules.rows has 2 partition(s)" in invoke("check", job.path).output
    job.configure(output={"rows": None})
    said = invoke("reset", job.path, "--yes").output
    assert f"Empty any table that {job.name}.closed.rows fed" in said
    eventually(lambda: not partition_counts(job.admin, [f"{job.name}.closed.rows"]))


def test_the_manuals_message_is_what_a_job_writes(new_job):
    fields = {"key": "store", "time": "at", "items": "lines[].sku", "value": "lines[].price"}
    job = new_job(input=fields, output={"rows": ["closed"]})
    lines = [{"sku": "milk", "price": 1}, {"sku": "tea", "price": 0.5}]
    job.send([{"store": "north", "lines": lines, "at": "2024-03-05T09:00Z"}] * 10)
    run(job)
    (message,) = job.messages("closed.rows")
    key, value = map(json.loads, blocks("rows.md", "json"))
    assert (json.loads(message.key()), json.loads(message.value())) == (key, value)
    assert key["payload"]["id"] == sha256(b'["north",["milk","tea"]]').hexdigest()[:32]


@pytest.mark.parametrize(
    ("partitions", "settings", "complaint"),
    [(4, {}, "cleanup.policy=delete"), (1, {"cleanup.policy": "compact"}, "state.partitions")],
)
def test_check_refuses_a_topic_that_cannot_hold_rows(
    new_job, new_topic, partitions, settings, complaint
):
    job = new_job(output={"rows": ["closed"]})
    new_topic(".closed.rows", partitions, settings)
    result = invoke("check", job.path)
    assert result.exit_code == 1 and re.search(rf"closed\.rows .*{complaint}", result.output)


def test_only_a_small_topic_of_rows_lowers_the_limit_on_a_transaction():
    plain, config = small_job(), small_job(output={"rows": ["closed"]})
    usual, limits = max_transaction_bytes(plain, intended_limits(plain)), intended_limits(config)
    assert max_transaction_bytes(config, limits) == usual
    assert (
        max_transaction_bytes(config, limits | {"test.closed.rows": TopicLimits.of({})}) < usual / 4
    )


def test_a_file_is_mined_as_if_the_job_had_no_rows(tmp_path):
    (path := tmp_path / "job.toml").write_text(
        'batch.size = 1\nwindow.batches = 1\nmining.min_support = 1\noutput.rows = ["rules"]'
    )
    assert "rules" not in load(path, offline=True).mining.emit
