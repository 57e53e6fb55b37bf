"""One job under a steady seeded stream, and the check that every slide came out exactly once."""

import random
import threading
import time
from collections import defaultdict
from functools import partial

from confluent_kafka.admin import NewPartitions, NewTopic

from streamjobs.cli import run
from streamjobs.kafka.clients import BrokerError
from streamjobs.windowing.chunks import decode_chunk
from tests.chaos import tripwire
from tests.support.baskets import batched, expected_slides
from tests.support.jobs import Job

KEYS = [f"store-{number}" for number in range(7)]
START_MS, STEP_MS, INTERVAL_MS = 1_600_000_000_000, 10, 1000
BATCH_SIZE, WINDOW_BATCHES = 23, 3
SESSION_TIMEOUT_S = 2


class Scenario(Job):
    """Every message has an item of its own, its serial number, by which it can be traced."""

    def __init__(self, folder, bootstrap, keyed, timed, seed):
        name = f"{'keyed' if keyed else 'global'}-{'time' if timed else 'count'}"
        (folder / name).mkdir()
        super().__init__(
            folder / name,
            bootstrap,
            name,
            kafka={"session.timeout.ms": SESSION_TIMEOUT_S * 1000},
            input={"key": "store" if keyed else None, "time": "at"},
            batch={"interval": f"{INTERVAL_MS}ms"} if timed else {"size": BATCH_SIZE},
            mining={"min_count": 2},
            time={"grace": "0s", "idle": "1h"},  # only the stream moves time
            state={"partitions": 3},
            output={"max_record_bytes": 1000},
        )
        self.keyed, self.timed = keyed, timed
        self.rng = random.Random(f"{seed} {name}")
        self.partitions = 2 if keyed or timed else 1
        self._baskets = random.Random(self.rng.random())
        self._sent = []  # (partition, message), by serial number; None for an unusable one
        self._stragglers_due, self._begun, self._undelivered = 0, set(), []
        self._feeding = threading.Lock()
        self._done = threading.Event()
        self._feeder = threading.Thread(target=self._feed, daemon=True)

    def begin(self):
        self.admin.create_topics([NewTopic(self.input, self.partitions)])[self.input].result()
        self._feeder.start()
        self.add_worker()
        self.add_worker()
        self.catch_up()

    def add_worker(self, environment=None):
        return self.start(environment, partial(_prepare_worker, self.folder))

    def send_stragglers(self):
        """The next messages are up to four intervals old, which is more than the window holds."""
        with self._feeding:
            self._stragglers_due = 30

    def add_partition(self):
        with self._feeding:  # or the new partition's first record would be late
            self.partitions += 1
            request = NewPartitions(self.input, self.partitions)
            self.admin.create_partitions([request])[self.input].result()
            while len(self._producer.list_topics(self.input, 60).topics[self.input].partitions) < (
                self.partitions
            ):
                pass
            time.sleep(1)  # a producer drops records if the next broker that it asks is behind

    def finish(self):
        """Stops the stream and the workers. Returns how many slides were checked."""
        self._done.set()
        self._feeder.join()
        closing_ms = START_MS + len(self._sent) * STEP_MS
        for partition in range(self.partitions if self.timed else 0):
            self.send([{"items": [], "store": KEYS[0], "at": closing_ms}], partition)
        self.send([])
        assert not self._undelivered, "the suite's own producer lost input"
        self.catch_up()
        for worker in self.workers:
            worker.stop()

        set_aside = [serial for serial, (_, sent) in enumerate(self._sent) if not sent]
        expected = self._time_slides(set_aside) if self.timed else self._count_slides()
        assert sorted(int(m.key()) for m in self.messages("dead-letters")) == sorted(set_aside)
        slides = self.slides()
        assert slides.keys() == expected.keys()
        for key, published in slides.items():
            assert published == expected[key], (self.name, key)
        return sum(map(len, slides.values()))

    def _feed(self):
        """Ends after a whole interval, so that each has every key."""
        while not self._done.wait(0.05) or len(self._sent) * STEP_MS % INTERVAL_MS:
            with self._feeding:
                for _ in range(10):
                    self._send_next()

    def _send_next(self):
        serial, rng = len(self._sent), self._baskets
        message = {
            "items": [f"#{serial}", *rng.sample("abcde", rng.randint(0, 4))],
            "store": KEYS[serial % len(KEYS)],
            "at": START_MS + serial * STEP_MS,
        }
        # Every key keeps some punctual messages in each interval, and every partition a first one.
        if self._stragglers_due and serial % 2 and len(self._begun) == self.partitions:
            message["at"] -= min(rng.randrange(4 * INTERVAL_MS), serial * STEP_MS)
            self._stragglers_due -= 1
        partition, usable = rng.randrange(self.partitions), serial % 97 != 96
        self._begun.update([partition] * usable)
        self._sent.append((partition, message if usable else None))
        options = {"key": b"%d" % serial, "on_delivery": self._note_delivery}
        self.send([message if usable else b"\xc1"], partition, flush=False, **options)

    def _note_delivery(self, error, _):
        if error:
            self._undelivered.append(error)

    def _key(self, message):
        return message["store"] if self.keyed else None

    def _time_slides(self, set_aside):
        """Each partition's times alone decide these. Adds the late messages to `set_aside`."""
        newest, arrived = defaultdict(int), defaultdict(lambda: defaultdict(list))
        for serial, (partition, message) in enumerate(self._sent):
            if message:
                own = (message["at"] - START_MS) // INTERVAL_MS
                newest[partition] = max(newest[partition], own)
                if own <= newest[partition] - WINDOW_BATCHES:
                    set_aside.append(serial)
                else:
                    arrived[self._key(message)][newest[partition]].append(
                        (own, message["items"][1:])
                    )
        slides = defaultdict(list)
        for key, by_arrival in arrived.items():
            batches = defaultdict(list)
            for end in range(max(by_arrival) + 1):
                for own, row in by_arrival[end]:
                    batches[own].append(row)
                window = [batches[own] for own in range(max(end + 1 - WINDOW_BATCHES, 0), end + 1)]
                slides[key].append(expected_slides(window, min_count=2)[-1])
        return slides

    def _count_slides(self):
        """Follows the chunk log, which must have each input once and in its partition's order."""
        chunks = (decode_chunk(message.value()) for message in self.messages("chunks"))
        serials = [int(row[0][1:]) for chunk in chunks for row in chunk.events.rows.tolist()]
        assert sorted(serials) == [serial for serial, (_, sent) in enumerate(self._sent) if sent]
        rows, newest = defaultdict(list), {}
        for serial in serials:
            partition, message = self._sent[serial]
            key = self._key(message)
            assert serial > newest.get((partition, key), -1)
            newest[partition, key] = serial
            rows[key].append(message["items"][1:])
        return {
            key: expected_slides(batched(own, BATCH_SIZE), min_count=2) for key, own in rows.items()
        }


def _prepare_worker(folder):
    """A worker that starts in an outage gives up. This stands in for whatever would restart it."""
    new_worker = run.Worker

    def patient_worker(*arguments, **options):
        while True:
            try:
                return new_worker(*arguments, **options)
            except BrokerError as error:
                if not str(error).startswith("cannot "):
                    raise

    run.Worker = patient_worker
    tripwire.install(folder)
