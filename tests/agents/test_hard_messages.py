"""No single message ends a worker."""

import random
import time

import msgpack
from confluent_kafka import Producer

from streamjobs.config import DAY, MINUTE
from tests.support.baskets import baskets, batched, expected_slides
from tests.support.wire import send_with_raw_headers

ODD_HEADERS = [(b"trace", b"7"), (b"\xff\xfe", b"odd"), (b"store", b"north")]


def letters_by_offset(job):
    letters = job.messages("dead-letters")
    return {int(dict(each.headers())["__connect.errors.offset"]): each for each in letters}


def test_a_header_name_that_is_not_utf8_disturbs_neither_other_headers_nor_a_registry(
    new_job, bootstrap, registry
):
    avro = {"format": "avro", "items": "lines[].sku", "registry": {"url": registry.url}}
    job, rows = new_job(input=avro | {"key": "$header.store"}), baskets(10)
    encode = registry.orders("avro", job.input, coupons=False)
    orders = [encode({"lines": [{"sku": item} for item in row]}) for row in rows]
    for value in [b"\xc1", *orders]:
        send_with_raw_headers(bootstrap, job.input, value, ODD_HEADERS)
    job.start()
    job.catch_up()
    assert job.slides() == {"north": expected_slides(batched(rows))}
    (letter,) = job.messages("dead-letters")
    assert letter.headers()[:2] == [("trace", b"7"), ("store", b"north")]


def test_what_is_too_large_for_the_jobs_topics_is_set_aside_cut_and_marked(
    new_job, new_topic, bootstrap
):
    job, rows, rng = new_job(), baskets(10), random.Random(1)
    new_topic(".dead-letters", config={"max.message.bytes": "100000", "cleanup.policy": "compact"})
    bad = b"\xc1" + rng.randbytes(700_000).hex().encode()
    huge_basket = msgpack.packb([rng.randbytes(2000).hex() for _ in range(350)])
    small = [b"\xc1" + rng.randbytes(30_000) for _ in range(10)]  # too large only as one batch
    gzipping = {"compression.type": "gzip", "message.max.bytes": 10**7, "batch.num.messages": 1}
    producer = Producer({"bootstrap.servers": bootstrap, **gzipping})
    producer.produce(job.input, bad, b"k", headers={"trace": "7"})
    producer.produce(job.input, huge_basket)
    producer.produce(job.input, b"\xc1", rng.randbytes(200_000), headers={"big": bad[:200_000]})
    producer.flush()
    job.send([*small, *rows])
    job.start()
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}

    letters = letters_by_offset(job)
    headers = [dict(letters[offset].headers()) for offset in range(len(letters))]
    assert len(letters[0].value()) > 90_000 and bad.startswith(letters[0].value())
    assert (letters[0].key(), headers[0]["trace"]) == (b"k", b"7")
    assert headers[0]["__streamjobs.truncated"] == b"%d" % len(bad)
    assert headers[1]["__connect.errors.exception.class.name"] == b"too_large"
    assert "big" not in headers[2] and "__streamjobs.truncated" in headers[2]
    assert [letters[offset].value() for offset in range(3, 13)] == small
    assert "__streamjobs.truncated" not in headers[3]


def test_a_dead_letter_keeps_its_time_unless_that_would_expire_it_or_be_refused(new_job, new_topic):
    job, now_ms = new_job(), time.time_ns() // 10**6
    new_topic(".dead-letters", config={"message.timestamp.after.max.ms": "1000"})
    times_ms = [now_ms - DAY, now_ms - 30 * DAY, now_ms + 30 * MINUTE]
    for time_ms in times_ms:
        job.send([b"\xc1"], timestamp=time_ms)
    job.start()
    job.catch_up()
    letters = [letter for _, letter in sorted(letters_by_offset(job).items())]
    assert [int(dict(each.headers())["__streamjobs.timestamp"]) for each in letters] == times_ms
    kept, *restamped = (letter.timestamp()[1] for letter in letters)
    assert kept == times_ms[0]
    assert all(now_ms <= time_ms <= time.time() * 1000 for time_ms in restamped)
