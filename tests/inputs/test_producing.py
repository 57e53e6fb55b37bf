"""What `produce` sends means to the job what the file means to `mine`."""

import random
import re

import msgspec
import pytest

from streamjobs.config import load
from streamjobs.errors import InputError, SettingsError
from streamjobs.events import Events
from streamjobs.inputs.files import blocks, ordering
from streamjobs.inputs.files.blocks import FileOptions
from streamjobs.inputs.files.ordering import assembled
from streamjobs.inputs.files.reading import read_events
from streamjobs.inputs.messages.decoder import MessageDecoder
from streamjobs.inputs.producing import Replay
from tests.inputs.test_files import as_parquet
from tests.support.inputs import EXAMPLES, as_received, baskets

BREAD_AND_MILK = {"bread", "milk"}
EXPECTED = {
    "revenue": [
        {"bread", "milk"},
        {"bread", "milk", "cheese", "wine"},
        {"bread", "milk"},
        {"cheese", "wine"},
    ],
    "baskets": [BREAD_AND_MILK, {"bread", "butter", "milk"}, {"tea"}, {"bread", "butter"}],
    "nested-orders": [BREAD_AND_MILK, {"tea"}, BREAD_AND_MILK],
    "requests": [
        {"route=/cart", "status=200", "latency_ms<100", "client.version=4.1"},
        *[{"route=/pay", "status=500", "latency_ms>=500", "client.version=4.2"}] * 2,
        {"route=/cart", "status=200", "latency_ms=100..500"},
    ],
    "debezium": [{"tea"}, BREAD_AND_MILK],
    "avro": [BREAD_AND_MILK, {"bread", "milk", "coupon=JUNE"}],
    "protobuf": [BREAD_AND_MILK, {"bread", "milk", "coupon=JUNE"}],
    "groceries": [{"rye bread", "oat milk"}, {"green tea"}, {"rye bread", "oat milk"}],
    "online-retail": [{"007", "NA"}, {"7", "007"}],
    "intrusion-alerts": [
        *[{"short=failed-login", "host=web", "ip=192.0.2.7"}] * 2,
        {"short=port-scan", "host=mail", "ip=192.0.2.9"},
    ],
}


def job(name="baskets", **input_table):
    return load(EXAMPLES / f"{name}.toml", {"input": input_table})


def sent(config, path, **overrides):
    reading = config.input.model_copy(update=overrides)
    replay = Replay(config, config.input.topics[0])
    return list(replay.messages(path, reading, FileOptions(), lambda share: None))


def received(config, outgoing):
    events, _, rejected = MessageDecoder(config.input).decode(as_received(outgoing))
    assert rejected == []
    return events


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_an_example_finds_the_same_in_its_sample_and_in_the_replay_of_it(example, registry):
    config = job(example.stem)
    if config.input.registry:
        config = job(example.stem, registry={"url": registry.url})
        registry.orders(config.input.format, config.input.topics[0], True)({"lines": []})
    sample = EXAMPLES / re.search(r"# Sample: (\S+)", example.read_text())[1]

    from_file = Events.concat(list(read_events(sample, config.input)))
    from_kafka = received(config, sent(config, sample))
    if config.input.time:
        assert from_kafka.times_ms.tolist() == sorted(from_kafka.times_ms)
    if from_kafka.orders:
        from_kafka = assembled(from_kafka)
    assert baskets(from_file) == baskets(from_kafka) == EXPECTED[example.stem]
    assert from_file.keys == from_kafka.keys
    if config.input.time:
        assert from_file.times_ms.tolist() == from_kafka.times_ms.tolist()


def test_records_go_whole_even_if_the_filter_drops_them():
    outgoing = sent(job("online-retail"), EXAMPLES / "samples/online-retail.csv")
    documents = [msgspec.msgpack.decode(each.value) for each in outgoing]
    assert [each["quantity"] for each in documents] == ["6", "1200", "12", "-1", "2"]


def test_a_file_that_is_sorted_on_disk_is_replayed_alike(tmp_path, monkeypatch):
    rng = random.Random(1)
    (path := tmp_path / "a.csv").write_text(
        "invoice,item,timestamp\nC1,first,9\n"
        + "".join(
            f"{rng.choice('ABC')}{rng.randrange(40)},{n},{100 * rng.randrange(9)}\n"
            for n in range(400)
        )
    )

    def replayed():
        config = load(EXAMPLES / "online-retail.toml", {"orders": {"max_duration": "800s"}})
        replay = Replay(config, config.input.topics[0])
        messages = replay.messages(path, config.input, FileOptions(), lambda share: None)
        return list(messages), replay.slow_orders

    messages, slow_orders = replayed()
    assert len({each.value for each in messages}) == 401 and 0 < slow_orders < 80
    monkeypatch.setattr(ordering, "MAX_HELD_EVENTS", 100)
    monkeypatch.setattr(blocks, "BLOCK_CHARS", 200)
    assert replayed() == (messages, slow_orders)


def test_baskets_are_put_where_the_path_expects_them():
    config = job(items="order.lines[].sku", format="json")
    first = sent(config, EXAMPLES / "samples/baskets.dat")[0]
    assert first.value == b'{"order":{"lines":[{"sku":"bread"},{"sku":"milk"}]}}'


def test_nested_parquet_is_replayed(tmp_path):
    (path := tmp_path / "a.parquet").write_bytes(as_parquet(Lines=[[{"sku": "007"}]], n=[1]))
    config = job(items="lines[].sku")
    assert baskets(received(config, sent(config, path))) == [{"007"}]


@pytest.mark.parametrize("key", ["$key", "$key.store", "$topic", "$header.x.store"])
def test_a_column_named_as_a_part_of_the_kafka_record_goes_there(tmp_path, key):
    (path := tmp_path / "a.csv").write_text(f"{key},items\nsouth,a\nnorth,b\n")
    config = job(key=key, item_separator=" ", topics=["north", "south"])
    assert received(config, sent(config, path)).keys == ["south", "north"]


def test_integer_keys_are_sent_as_java_writes_them(tmp_path):
    (path := tmp_path / "a.csv").write_text("$key,items\n200,a\n-1,b\n")
    config = job(key="$key", key_format="integer", item_separator=" ")
    assert received(config, sent(config, path)).keys == ["200", "-1"]


def test_a_file_of_another_shape_is_sent_as_finished_transactions():
    config = job(key="$key", time="at")
    columns = {"transaction": "invoice", "items": "item", "key": "invoice", "time": "timestamp"}
    events = received(config, sent(config, EXAMPLES / "samples/online-retail.csv", **columns))
    assert baskets(events) == [{"007", "NA"}, {"7", "007"}, {"007"}]
    assert events.keys == ["1001", "1002", "C1003"]
    assert events.times_ms.tolist() == [1749807060000, 1749898800000, 1749902400000]


def test_another_shape_is_refused_for_a_job_that_needs_the_raw_fields():
    with pytest.raises(SettingsError, match=r"input\.attributes"):
        sent(job("requests"), EXAMPLES / "samples/requests.csv", time="when")


def test_a_registry_format_needs_a_schema_that_the_records_fit(registry):
    config = job("avro", registry={"url": registry.url})
    sample = EXAMPLES / "samples/registry-orders.jsonl"
    with pytest.raises(SettingsError, match="orders-avro-value"):
        sent(config, sample)
    registry.avro("orders-avro", [{"name": "id", "type": "int"}])({"id": 1})
    with pytest.raises(InputError, match="does not fit the schema"):
        sent(config, sample)
