from types import SimpleNamespace

import pytest

from streamjobs.kafka.clients import BrokerError, new_producer
from streamjobs.kafka.state import PIECE_BYTES, StateLog


@pytest.fixture
def config(bootstrap, job_name, new_topic):
    new_topic(".state", config={"cleanup.policy": "compact"})
    return SimpleNamespace(name=job_name, kafka_properties={"bootstrap.servers": bootstrap})


def store(config, records):
    producer = new_producer(config)
    for topic, key, value, *_ in records:
        producer.produce(topic, value, key)
    producer.flush()


def test_entries_of_any_size_grow_shrink_and_vanish_across_restores(config, admin):
    large, expected = bytes(range(256)) * (PIECE_BYTES // 100), {}
    steps = [{b"a": large, b"b": large, b"c": b""}, {b"a": b"small", b"b": None}, {b"b": b"back"}]
    for offset, changes in enumerate([*steps, {}]):
        state = StateLog(config, 0)
        assert state.read(admin) == expected
        assert state.chunk_offset == (offset - 1 if offset else None)
        store(config, state.write(changes, offset))
        expected = {name: v for name, v in (expected | changes).items() if v is not None}


def test_state_of_another_version_is_refused(config, admin):
    store(config, [(f"{config.name}.state", b"\x02\0\0\0\0cursor", b"1")])
    with pytest.raises(BrokerError, match="not version 1"):
        StateLog(config, 0).read(admin)
