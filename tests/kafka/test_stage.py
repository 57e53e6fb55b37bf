"""A stage on Apache Kafka, turned by hand, with a task that copies its messages."""

import random
import subprocess
import threading
from contextlib import ExitStack, closing, suppress

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from streamjobs.config import load
from streamjobs.kafka import stage as stage_module
from streamjobs.kafka import writer
from streamjobs.kafka.fencing import ByGeneration, ByPartition
from streamjobs.kafka.limits import read_limits
from streamjobs.kafka.provisioning import check_topics, set_up_topics
from streamjobs.kafka.reader import Appetite
from streamjobs.kafka.stage import Delivery, Plan, Stage
from streamjobs.kafka.topics import INGEST, Partition
from streamjobs.kafka.transactions import Outcome, Outgoing
from tests.support.broker import classpath
from tests.support.jobs import eventually

SOON_DROPPED = {"session.timeout.ms": 1000, "max.poll.interval.ms": 1000}


class Copier:
    paused = busy = False
    backlog = 0

    def __init__(self, topic, committed):
        self.topic, self.start_offset = topic, committed and committed.offset

    def step(self, messages, offset):
        records = [Outgoing(self.topic, None, message.value(), 0) for message in messages]
        return Outcome(offset, records=records) if records else None


@pytest.fixture
def new_job(new_job):
    """Waits until the input has leaders, since no worker's start leaves time for that."""

    def has_leaders(job):
        with suppress(KeyError, KafkaException):
            return job.ends(job.input)
        return None

    def create(**settings):
        job = new_job(**settings)
        eventually(lambda: has_leaders(job))
        return job

    return create


@pytest.fixture
def new_stage(admin, monkeypatch):
    monkeypatch.setattr(stage_module, "BACKOFF_S", 0.1)

    def create(job, fencing=ByGeneration):
        set_up_topics(admin, config := load(job.path))
        plan = Plan(INGEST, [job.input], Appetite(1000, 1, 256, 0.05), fencing)
        limits, topic = read_limits(admin, config), f"{job.name}.closed"
        stage = Stage(plan, config, admin, limits, lambda _, committed: Copier(topic, committed))
        return stages.enter_context(closing(stage))

    with ExitStack() as stages:
        yield create


def work(stage, step=Copier.step):
    return stage.work(step, stage.poll())


def turn_until(condition, *stages):
    def turned():
        for stage in stages:
            stage.advance(Copier.step, stage.poll())
        return condition()

    eventually(turned)


def send(job, *values):
    """To the partitions in turn."""
    partitions = len(job.ends(job.input))
    for number, value in enumerate(values):
        job.send([value], number % partitions)


def done(job, *stages):
    return lambda: all(not s.hindrance and not s.lag(job.ends(job.input)) for s in stages)


def copies(job):
    return sorted(message.value() for message in job.messages("closed"))


@pytest.mark.parametrize(
    ("fencing", "successor_stays"),
    [(ByGeneration, True), (ByGeneration, False), (ByPartition, True)],
)
def test_an_owner_that_was_replaced_in_mid_step_commits_nothing_and_rejoins(
    new_job, new_stage, fencing, successor_stays
):
    job = new_job(partitions=2, kafka=SOON_DROPPED)
    send(job, b"a", b"b")
    zombie = new_stage(job, fencing)
    stale = eventually(lambda: work(zombie))
    job.configure(kafka={"max.poll.interval.ms": None})
    successor = new_stage(job, fencing)
    turn_until(lambda: len(successor.claims) == 2 and done(job, successor)(), successor)
    if not successor_stays:
        successor.close()
    zombie.commit(stale)
    assert "cannot commit" in zombie.hindrance
    successor.close()
    send(job, b"c", b"d")
    turn_until(lambda: len(zombie.claims) == 2 and done(job, zombie)(), zombie)
    assert copies(job) == [b"a", b"b", b"c", b"d"]


def test_a_dropped_writer_has_no_record_in_flight_when_its_producer_is_destroyed(new_job, admin):
    set_up_topics(admin, config := load(new_job().path))
    limits, reports = read_limits(admin, config), []
    zombie = writer.Writer(config, config.name, limits)
    zombie._producer.begin_transaction()
    writer.Writer(config, config.name, limits)
    for topic in limits:
        zombie._producer.produce(topic, b"", b"key", 0, lambda error, _: reports.append(error))
    del zombie
    assert len(reports) == len(limits) and all(reports)


def test_an_input_topic_that_the_broker_hears_of_a_moment_later_is_found(new_job, admin):
    job = new_job()
    job.configure(input={"topics": [topic := f"{job.name}-new"]})
    threading.Timer(0.3, admin.create_topics, [[NewTopic(topic, 2)]]).start()
    assert check_topics(admin, load(job.path))[topic] == 2


def test_partitions_move_between_working_members_with_no_loss_or_repeat(new_job, new_stage):
    job, values = new_job(partitions=4), [b"%02d" % number for number in range(24)]
    first, second = new_stage(job), new_stage(job)
    send(job, *values[:8])
    turn_until(done(job, first), first)
    send(job, *values[8:16])
    turn_until(lambda: len(second.claims) == 2 and done(job, first, second)(), first, second)
    send(job, *values[16:20])
    turn_until(done(job, first, second), first, second)
    first.close()
    send(job, *values[20:])
    turn_until(lambda: len(second.claims) == 4 and done(job, second)(), second)
    assert copies(job) == values


def test_a_partition_commits_while_another_is_still_at_work(new_job, new_stage):
    job, stepped = new_job(partitions=2), []
    stage = new_stage(job, ByPartition)
    turn_until(lambda: len(stage.claims) == 2, stage)

    def wait_for_the_first(task, messages, offset):
        if stepped:
            eventually(lambda: copies(job))
        stepped.append(task)
        return Outcome(offset, records=[Outgoing(task.topic, None, b"done", 0)])

    stage.advance(wait_for_the_first, [Delivery(claim, []) for claim in stage.claims.values()])
    assert copies(job) == [b"done", b"done"]


def test_a_step_that_ends_after_leaving_is_not_committed(new_job, new_stage):
    job = new_job()
    send(job, b"a")
    stage = new_stage(job, ByPartition)
    outcomes = eventually(lambda: work(stage))
    stage.leave()
    stage.commit(outcomes)
    assert not copies(job)


def test_lag_is_what_is_uncommitted_and_what_tasks_hold(new_job, new_stage):
    job = new_job()
    send(job, b"a", b"b", b"c")
    stage, seen = new_stage(job), []

    def commit_all_but_one(_, messages, offset):
        seen.extend(message.value() for message in messages)
        return Outcome(offset - 1) if messages else None

    eventually(lambda: stage.commit(work(stage, commit_all_but_one)) or len(seen) == 3)
    assert stage.lag(job.ends(job.input)) == 1
    stage.tasks[0].backlog = 12_000
    assert stage.lag(job.ends(job.input)) == 12_001
    send(job, b"d")
    eventually(lambda: stage.commit(work(stage, commit_all_but_one)) or len(seen) > 3)
    assert seen == [b"a", b"b", b"c", b"d"]


def test_between_ticks_only_tasks_with_something_to_do_are_stepped(new_job, new_stage, monkeypatch):
    monkeypatch.setattr(stage_module, "TICK_S", 3600)
    job = new_job(partitions=3)
    send(job, b"a", b"b", b"c")
    stage = new_stage(job)
    turn_until(done(job, stage), stage)
    eventually(lambda: not any(stage.poll() for _ in range(10)))  # each has reported its end
    job.send([b"a"], 1)
    assert [each.claim.partition.number for each in eventually(stage.poll)] == [1]
    stage.claims[Partition(job.input, 2)].task.busy = True
    assert [each.claim.partition.number for each in stage.poll()] == [2]


def test_a_slow_send_has_all_of_the_transaction_timeout_and_no_more(
    new_job, new_stage, bootstrap, monkeypatch
):
    monkeypatch.setattr(writer, "REQUEST_TIMEOUT_S", 0.5)
    monkeypatch.setattr(writer, "ABORT_TIMEOUT_S", 0.1)
    job = new_job(kafka={"transaction.timeout.ms": 600_000, "batch.size": 50_000})
    quota = ["--alter", "--add-config", "producer_byte_rate=100000", "--client", job.name]
    tool = [
        "java",
        "-cp",
        classpath(),
        "kafka.admin.ConfigCommand",
        "--bootstrap-server",
        bootstrap,
    ]
    subprocess.run([*tool, *quota], check=True, capture_output=True)
    bulk = [random.randbytes(50_000) for _ in range(26)]

    def inflate(task, messages, offset):
        records = [Outgoing(task.topic, None, value, 0) for value in bulk]
        return Outcome(offset, records=records) if messages else None

    def commit_bulk():
        send(job, b"a")
        with closing(new_stage(job)) as stage:
            stage.commit(eventually(lambda: work(stage, inflate)))
            return stage.hindrance

    assert commit_bulk() is None
    assert copies(job) == sorted(bulk)
    job.configure(kafka={"transaction.timeout.ms": 1200})
    assert "1,300,000 bytes were not sent within transaction.timeout.ms" in commit_bulk()
