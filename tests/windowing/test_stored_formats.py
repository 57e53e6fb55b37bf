"""What a release stored must open, whole, in every later one. Never regenerate version-1.json."""

import json
from pathlib import Path

from streamjobs.windowing.chunks import decode_chunk
from tests.support.windowing import Event, Worker, chunk, job

STORED = Path(__file__).with_name("version-1.json")
JOB = job(
    input={"key": "store", "transaction": "order"},
    orders={"gap": "100ms"},
    window={"weights": [0.7, 0.3]},
    mining={"min_support": 0.3, "emit": ["frequent", "closed", "alerts"]},
    alerts={"warm_up": 1, "watch": [{"items": ["a"], "min_support": 0.3}]},
)


def lines(start, stop):
    """Order lines for two stores, two lines an order."""
    return [Event("abac"[n % 4], 40 * n, "xy"[n // 2 % 2], str(n // 2)) for n in range(start, stop)]


# The watermark leaves a window, an open batch, an open order and held lines in the state.
BEFORE, AFTER = chunk(*lines(0, 30), watermark=950), chunk(*lines(30, 50), watermark=5000)


def test_version_1_state_and_chunks_carry_on_as_an_undisturbed_job_does():
    stored, undisturbed, upgraded = json.loads(STORED.read_text()), Worker(JOB), Worker(JOB)
    assert any(record["type"] == "alert" for record in undisturbed.feed(BEFORE))
    upgraded.stored = {
        name.encode(): bytes.fromhex(value) for name, value in stored["state"].items()
    }
    upgraded._start(JOB)

    def by_key(records):
        return sorted(records, key=lambda record: record["key"])

    expected = by_key(undisturbed.feed(AFTER))
    assert expected
    assert by_key(upgraded.feed(decode_chunk(bytes.fromhex(stored["chunk"])))) == expected
