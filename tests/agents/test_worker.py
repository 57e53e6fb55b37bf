"""One worker on Apache Kafka, as an operator sees it."""

import json

from tests.support.baskets import baskets, batched, expected_slides


def test_slides_equal_brute_force_across_a_restart_in_mid_batch(new_job):
    job, rows = new_job(), baskets(80)
    for part in (rows[:35], rows[35:]):
        job.send({"items": row} for row in part)
        worker = job.start()
        job.catch_up()
        worker.stop()
    assert job.slides() == {None: expected_slides(batched(rows))}
    events = [json.loads(line)["event"] for line in worker.log.splitlines()]
    assert (events[0], events[-1]) == ("started", "stopped")
