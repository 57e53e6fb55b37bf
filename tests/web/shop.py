"""Input and output for the job that the page's tests share."""

import msgpack

from streamjobs.config import load
from streamjobs.kafka import positions
from streamjobs.kafka.clients import new_producer
from streamjobs.web import lookout
from tests.support.records import alert

TOKEN = "sésame-ключ"
WATCHED = ["fire", "smoke"]
MARKUP = ["<img src=x onerror=document.title='ran'>", "<script>", "w" * 300]


def hurry():
    """Has a worker look more often, and give Kafka up sooner."""
    lookout.ROUND_S, positions.CONNECTED_S = 0.2, 3


def send(job, store, *baskets_and_times):
    job.send({"store": store, "items": items} for items, n in baskets_and_times for _ in range(n))


def publish(job, output, records, **options):
    """Puts records in an output topic, as another worker of the job would."""
    producer = new_producer(load(job.path))
    for record in records:
        key = job.name if record["key"] is None else record["key"]
        producer.produce(f"{job.name}.{output}", msgpack.packb(record), key, **options)
    assert producer.flush(120) == 0


def alert_of(key, items, state="firing", **fields):
    return alert(items, state) | {"key": key} | fields
