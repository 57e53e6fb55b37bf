import msgpack

from streamjobs.config import load
from streamjobs.kafka.clients import new_producer
from streamjobs.web import latest
from tests.support.jobs import eventually
from tests.support.records import closed_topic


def test_only_the_newest_keys_and_those_in_view_are_held(new_job, new_topic, monkeypatch):
    monkeypatch.setattr(latest, "MAX_KEYS", 5)
    config, topic = load(new_job().path), new_topic(".closed")
    producer = new_producer(config)
    for key in range(100):
        for part in closed_topic([{("a",): 1, ("b",): 2}], key=str(key)):
            producer.produce(topic, msgpack.packb(part))
    producer.flush()
    following = latest.Latest(config)
    assert following.changes("7") == []
    following.follow()
    try:
        eventually(lambda: following.caught_up)
        assert following.keys() == ["7", "96", "97", "98", "99"]
        assert [part.added[0].items for part in following.changes("7")] == [("a",), ("b",)]
    finally:
        following.stop()
