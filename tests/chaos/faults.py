"""The faults. Each takes a running scenario, and leaves it with at least two workers."""

import os
import threading
import time
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from streamjobs.kafka.state import CURSOR
from tests.chaos import tripwire
from tests.chaos.scenario import SESSION_TIMEOUT_S
from tests.support.jobs import eventually

_one_broker_fault = threading.Lock()


def all_faults(cluster):
    """{name: fault}"""
    faults = {
        "kill -9": kill,
        "freeze": freeze,
        "a worker joins": join,
        "a worker leaves": leave,
        "a worker with other settings is refused": refused_start,
        "a producer flushes what it held back": lambda job: job.send_stragglers(),
        "restore after compaction": restore_after_compaction,
        "add an input partition": add_partition,
        "kill a leader broker": partial(kill_leader, cluster=cluster),
    }
    for stage in ("ingest", "mine"):
        for step in tripwire.STEPS:
            faults[f"kill -9 at {stage} {step}"] = partial(trip, stage, step, SIGKILL)
        for step in ("fenced", "begun", "offset-sent"):
            faults[f"freeze at {stage} {step}"] = partial(trip, stage, step, SIGSTOP)
    return faults


def kill(job):
    _replace(job, job.rng.choice(job.workers))


def freeze(job):
    worker = job.rng.choice(job.workers)
    os.kill(worker.pid, SIGSTOP)
    _thaw_once_replaced(job, worker)


def trip(stage, step, signal, job):
    if step == "fenced":  # only a takeover comes to this step
        _stop_all(job)
    tripwire.arm(job.folder, stage, step, signal)
    _top_up(job)
    pid = eventually(lambda: tripwire.victim(job.folder))
    (worker,) = [worker for worker in job.workers if worker.pid == pid]
    if signal == SIGSTOP:
        _thaw_once_replaced(job, worker)
    else:
        worker.process.join()
        _replace(job, worker)


def join(job):
    if len(job.workers) > 2:
        leave(job)
    eventually(job.add_worker().is_ready)


def leave(job):
    worker = job.rng.choice(job.workers)
    eventually(worker.is_ready)
    worker.stop()
    _replace(job, worker)


def refused_start(job):
    """Beside the running workers, or in their place."""
    if job.rng.random() < 0.5:
        _stop_all(job)
    worker = job.add_worker({"STREAMJOBS_INPUT__KEY": "at"})
    assert "input.key was" in worker.failure()
    job.workers.remove(worker)
    _top_up(job)


def add_partition(job):
    with _one_broker_fault:  # one that is catching up would deny the partition for seconds
        job.add_partition()


def restore_after_compaction(job):
    def oldest_cursors():
        cursors = [m for m in job.messages("state") if m.key().endswith(CURSOR)]
        return {m.partition(): m.offset() for m in reversed(cursors)}

    def set_state_topic(settings):
        change = AlterConfigOpType.SET
        entries = [ConfigEntry(*pair, incremental_operation=change) for pair in settings.items()]
        topic = ConfigResource("topic", f"{job.name}.state", incremental_configs=entries)
        job.admin.incremental_alter_configs([topic])[topic].result()

    with _one_broker_fault:
        before = eventually(oldest_cursors)
        eager = {"segment.ms": "500", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
        set_state_topic(eager)
        eventually(lambda: not oldest_cursors().items() & before.items())
        # Tombstones must outlast a restore, as they do with the topic's own settings.
        set_state_topic(
            {
                "segment.ms": "600000",
                "min.cleanable.dirty.ratio": "1",
                "delete.retention.ms": "3600000",
            }
        )
    for worker in list(job.workers):
        worker.kill()
        job.workers.remove(worker)
    _top_up(job)


def kill_leader(job, cluster):
    """The only broker restarts. One of three stays down until the job has caught up without it."""
    with _one_broker_fault:
        topic = f"{job.name}.{job.rng.choice(['chunks', 'state', 'closed'])}"
        node = job.admin.list_topics(topic, 60).topics[topic].partitions[0].leader
        cluster.kill(node)
        if len(cluster.ports) > 1:
            time.sleep(1)  # for input that only the survivors have
            job.catch_up()
        cluster.start(node)
        cluster.wait_until_up()
        eventually(lambda: _fully_replicated(job))


def _fully_replicated(job):
    topics = job.admin.list_topics(timeout=60).topics.values()
    partitions = [partition for topic in topics for partition in topic.partitions.values()]
    return all(p.leader >= 0 and len(p.isrs) == len(p.replicas) for p in partitions)


def _thaw_once_replaced(job, worker):
    time.sleep(SESSION_TIMEOUT_S)
    job.catch_up()
    os.kill(worker.pid, SIGCONT)
    eventually(worker.is_ready)


def _replace(job, worker):
    worker.kill()
    job.workers.remove(worker)
    _top_up(job)


def _stop_all(job):
    for worker in list(job.workers):
        eventually(worker.is_ready)
        worker.stop()
        job.workers.remove(worker)


def _top_up(job):
    while len(job.workers) < 2:
        job.add_worker()
