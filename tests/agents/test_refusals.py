"""What stops a worker, with one line that names the cause; and `reset`, which clears the way."""

import socket

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from streamjobs.kafka.topics import partition_counts
from tests.support.baskets import baskets, batched, expected_slides
from tests.support.broker import free_ports
from tests.support.commands import invoke
from tests.support.jobs import eventually


@pytest.fixture
def stopped_job(new_job):
    job = new_job()
    job.send(baskets(25))
    worker = job.start()
    job.catch_up()
    worker.stop()
    return job


def refusal(job):
    """What a worker stops with, once `check` has been seen to say the same."""
    checked, failure = invoke("check", job.path), job.start().failure()
    assert checked.exit_code == 1 and checked.stderr.splitlines()[-1] == failure
    return failure


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"input": {"topics": ["no-such-topic"]}}, "no-such-topic does not exist"),
        ({"kafka": {"isolation.level": "read_uncommitted"}}, "isolation.level"),
        ({"kafka": {"topic.acks": 1}}, "acks"),
        ({"kafka": {"group.instance.id": "worker-0"}}, "group.instance.id"),
        ({"kafka": {"no.such.property": 1}}, "no.such.property"),
    ],
)
def test_a_bad_setting_is_named(new_job, tables, cause):
    assert cause in refusal(new_job(**tables))


def test_check_finds_a_transaction_timeout_that_the_broker_refuses(new_job):
    job = new_job(kafka={"transaction.timeout.ms": 10**8})
    checked = invoke("check", job.path)
    assert checked.exit_code == 1 and "transaction" in checked.stderr.lower()


def test_an_unreachable_broker_is_named(new_job):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        failure = new_job(kafka={"bootstrap.servers": address}).start().failure()
    assert address in failure and "refused" in failure


def test_a_busy_port_is_named(new_job):
    (port,) = free_ports(1)
    with socket.create_server(("127.0.0.1", port)):
        assert "http.port" in new_job().start({"STREAMJOBS_HTTP__PORT": str(port)}).failure()


def test_a_wrong_format_stops_the_job_and_loses_nothing(new_job):
    job, rows = new_job(input={"format": "json"}), baskets(200)
    job.send(rows)
    assert "input.format" in job.start().failure()
    assert not job.messages("dead-letters")
    job.configure(input={"format": "msgpack"})
    job.start()
    job.catch_up()
    assert job.slides() == {None: expected_slides(batched(rows))}


def test_a_state_topic_that_can_expire_is_refused(new_job, new_topic):
    job = new_job()
    new_topic(".state", partitions=4)
    assert "cleanup.policy" in refusal(job)


@pytest.mark.parametrize("suffix", [".chunks", ".closed"])
def test_a_topic_with_too_little_room_is_refused_by_check_too(new_job, new_topic, suffix):
    job = new_job()
    topic = new_topic(suffix, 4, {"max.message.bytes": "500000", "retention.ms": "-1"})
    assert f"{topic} has max.message.bytes=500000" in refusal(job)


def test_lost_state_is_refused_whether_its_topic_is_gone_or_empty(stopped_job, admin):
    state = f"{stopped_job.name}.state"
    admin.delete_topics([state])[state].result()
    eventually(lambda: not partition_counts(admin, [state]))
    assert f"{state} is missing" in refusal(stopped_job)
    admin.create_topics([NewTopic(state, 4, config={"cleanup.policy": "compact"})])[state].result()
    assert f"missing from {state}-0" in refusal(stopped_job)


def test_input_or_offsets_that_fell_out_of_retention_are_refused(stopped_job, admin):
    stopped_job.send(baskets(10))
    for deletion in admin.delete_records([TopicPartition(stopped_job.input, 0, 30)]).values():
        deletion.result()
    assert "retention" in refusal(stopped_job)

    group = f"{stopped_job.name}.ingest"
    admin.delete_consumer_groups([group])[group].result()
    assert f"{group} has no offsets" in refusal(stopped_job)


def test_reset_asks_first_spares_a_running_job_and_starts_it_over(stopped_job):
    def reset(answer):
        return invoke("reset", stopped_job.path, input=answer)

    assert reset("n").exit_code == 1 and len(stopped_job.slides()[None]) == 2
    worker = stopped_job.start()
    eventually(worker.is_ready)
    assert "stop every worker" in reset("y").output
    worker.stop()
    assert reset("y").exit_code == 0
    stopped_job.configure(batch={"size": 5})
    stopped_job.start()
    stopped_job.catch_up()
    assert stopped_job.slides() == {None: expected_slides(batched(baskets(25), 5))}
