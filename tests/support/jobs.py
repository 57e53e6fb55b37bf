"""A job on a real broker: its config file, its worker processes, its input and its output."""

import json
import multiprocessing
import os
import re
import time
import urllib.error
import urllib.request
from collections import Counter, defaultdict
from contextlib import closing
from itertools import count
from pathlib import Path

import msgpack
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from prometheus_client.parser import text_string_to_metric_families

from streamjobs.kafka.clients import BrokerError
from streamjobs.kafka.topics import Partition, group_offsets, log_offsets, partition_counts
from tests.support.broker import free_ports

# Workers are forked from a process that has done the imports, which takes seconds off each start.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["tests.support.worker_process"])


def eventually(condition, timeout_s=90):
    """Waits for a true result and returns it."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not true: {condition.__qualname__}"
        time.sleep(0.05)
    return result


def delete_topics(admin, prefix):
    if topics := [t for t in admin.list_topics(timeout=30).topics if t.startswith(prefix)]:
        for deletion in admin.delete_topics(topics).values():
            deletion.exception()


class WorkerProcess:
    """`streamjobs run` in a process of its own."""

    def __init__(self, config_path, log_path, environment, prepare, processes):
        (self.port,) = free_ports(1)
        self._log_path = log_path
        self.meant_to_fail = False
        log_path.touch()
        environment = {"STREAMJOBS_HTTP__PORT": str(self.port), **environment}
        arguments = config_path, log_path, environment, prepare
        self.process = processes.Process(target=_run, args=arguments, daemon=True)
        self.process.start()
        self.pid = self.process.pid

    @property
    def log(self):
        return self._log_path.read_text()

    def get(self, path):
        """(status, text). The status is None while nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=20) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def get_json(self, path):
        status, text = self.get(path)
        assert status == 200, text
        return json.loads(text)

    def is_ready(self):
        assert self.process.is_alive(), self.log
        return self.get("/readyz")[0] == 200

    def metric(self, name, **labels):
        """The sum of the samples of `streamjobs_<name>` that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"streamjobs_{name}" and labels.items() <= sample.labels.items()
        )

    def status_mb(self, field):
        """Linux only."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) / 1024

    def peak_mb(self):
        return self.status_mb("VmHWM")

    def cpu_seconds(self):
        return float(
            re.search(r"^process_cpu_seconds_total (.*)", self.get("/metrics")[1], re.M)[1]
        )

    def failure(self):
        """Waits for it to stop by itself, and returns the one line that says why."""
        self.process.join(90)
        assert self.process.exitcode == 1, self.log
        self.meant_to_fail = True
        (line,) = [line for line in self.log.splitlines() if not line.startswith("{")]
        return line

    def stop(self):
        self.process.terminate()
        self.process.join(90)
        assert self.process.exitcode == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.join()


def _run(*arguments):
    from tests.support.worker_process import run

    run(*arguments)


class Job:
    """Keyword arguments are tables of its config, laid over a small default. Use it in a `with`."""

    def __init__(self, folder, bootstrap, name, **tables):
        self.name, self.input, self.folder = name, f"{name}-input", folder
        self.path = folder / f"{name}.toml"
        self.workers = []
        self._client = {"bootstrap.servers": bootstrap, "log_level": 0}
        self.admin = AdminClient(self._client)
        self._producer = Producer({**self._client, "enable.idempotence": True})
        self._serials = count()
        self.tables = {
            "kafka": {"bootstrap.servers": bootstrap, "session.timeout.ms": 6000},
            "input": {"topics": [self.input]},
            "mining": {"min_support": 0.2},
        }
        self.tables["kafka"]["heartbeat.interval.ms"] = 200
        self.configure(**{"batch": {"size": 10}, "window": {"weights": [3, 2, 1]}, **tables})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def configure(self, **tables):
        """A value of None removes its key."""
        lines = [f'name = "{self.name}"']
        for name, table in tables.items():
            self.tables[name] = self.tables.get(name, {}) | table
        for name, table in self.tables.items():
            lines += [
                f"[{name}]",
                *(f'"{k}" = {_toml(v)}' for k, v in table.items() if v is not None),
            ]
        self.path.write_text("\n".join(lines))

    def start(self, environment=None, prepare=None, processes=PROCESSES):
        """`prepare`, a function that can be pickled, runs in the worker before the command."""
        log_path = self.folder / f"{self.name}-{next(self._serials)}.log"
        self.workers.append(
            WorkerProcess(self.path, log_path, environment or {}, prepare, processes)
        )
        return self.workers[-1]

    def send(self, values, partition=0, flush=True, topic=None, **options):
        """Bytes and None go as they are, anything else as MessagePack."""
        for value in values:
            encoded = value if isinstance(value, bytes | None) else msgpack.packb(value)
            self._producer.produce(topic or self.input, encoded, partition=partition, **options)
            self._producer.poll(0)
        if flush:
            assert self._producer.flush(120) == 0

    def catch_up(self, timeout_s=90):
        """Waits until all that was sent before the call is ingested, mined and committed."""
        for topic, stage in ((self.input, "ingest"), (f"{self.name}.chunks", "mine")):
            self.await_commits(topic, stage, timeout_s)

    def ends(self, topic):
        numbers = range(partition_counts(self.admin, [topic])[topic])
        return log_offsets(self.admin, [Partition(topic, n) for n in numbers], OffsetSpec.latest())

    def messages(self, suffix):
        """What a `read_committed` subscriber sees of `<name>.<suffix>` now."""
        topic = f"{self.name}.{suffix}"
        unread = {p.number for p, end in self.ends(topic).items() if end}
        reading = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 5}
        messages = []
        with closing(Consumer(self._client | reading | {"enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in unread])
            while unread:
                for message in consumer.consume(1000, 0.01):
                    if message.error():
                        unread.discard(message.partition())
                    else:
                        messages.append(message)
        return messages

    def set_aside(self):
        """How many dead letters there are for each reason."""
        headers = (dict(message.headers()) for message in self.messages("dead-letters"))
        return Counter(each["__connect.errors.exception.class.name"].decode() for each in headers)

    def records(self, suffix):
        loads = (
            json.loads if self.tables.get("output", {}).get("format") == "json" else msgpack.unpackb
        )
        return [loads(message.value()) for message in self.messages(suffix)]

    def slides(self):
        """{key: [{"frequent": sets, "closed": sets}]}, with sets as {items: (count, support)}.

        Checks on the way that slides count from 1, and that changes and snapshots agree.
        """
        slides = defaultdict(list)
        for result in _joined(self.records("frequent")):
            slides[result["key"]].append({"frequent": _sets(result["itemsets"])})
            assert result["slide"] == len(slides[result["key"]])
        closed, numbers = defaultdict(dict), defaultdict(int)
        for result in _joined(self.records("closed")):
            key = result["key"]
            if result["type"] == "snapshot":
                assert (result["slide"], _sets(result["itemsets"])) == (numbers[key], closed[key])
                continue
            added, updated, removed = (_sets(result[k]) for k in ("added", "updated", "removed"))
            assert removed.items() <= closed[key].items() and not added.keys() & closed[key].keys()
            closed[key] = (
                {x: v for x, v in closed[key].items() if x not in removed} | added | updated
            )
            numbers[key] += 1
            assert result["slide"] == numbers[key]
            slides[key][numbers[key] - 1]["closed"] = closed[key]
        return dict(slides)

    def committed(self, topic, stage):
        with self._observer(stage) as observer:
            return {p: at.offset for p, at in group_offsets(observer, self.ends(topic)).items()}

    def _observer(self, stage):
        observing = {"group.id": f"{self.name}.{stage}", "isolation.level": "read_uncommitted"}
        return closing(Consumer(self._client | observing))

    def await_commits(self, topic, stage, timeout_s=90):
        ends = {}

        def has_committed_to_the_end():
            for worker in self.workers:
                assert worker.meant_to_fail or worker.process.exitcode in (None, 0, -9), worker.log
            try:
                ends.update(ends or self.ends(topic))
                offsets = {p: at.offset for p, at in group_offsets(observer, ends).items()}
            except (KafkaException, BrokerError, KeyError):
                return False  # the broker is away, or the topic is not there yet
            return all(offsets.get(partition, 0) >= end for partition, end in ends.items())

        with self._observer(stage) as observer:
            eventually(has_committed_to_the_end, timeout_s)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{k}" = {_toml(v)}' for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _joined(records):
    """Whole results, from parts that must come in order."""
    pending = defaultdict(list)
    for record in records:
        parts = pending[record["key"]]
        assert record["part"] == len(parts)
        parts.append(record)
        if len(parts) == record["parts"]:
            lists = [name for name, value in record.items() if isinstance(value, list)]
            yield record | {name: [s for part in parts for s in part[name]] for name in lists}
            parts.clear()
    assert not any(pending.values())


def _sets(itemsets):
    sets = {tuple(s["items"]): (s["count"], s["support"]) for s in itemsets}
    assert len(sets) == len(itemsets)
    return sets
