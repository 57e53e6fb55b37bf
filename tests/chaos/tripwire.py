"""Makes a worker kill or freeze itself at a chosen step of a commit. Runs inside the worker.

The suite arms a file with a stage, a step and a signal. The first worker to come to that step
renames the file to its own process id, and sends itself the signal.
"""

import os
import threading
from contextlib import suppress

from streamjobs.kafka import writer

STEPS = ("fenced", "begun", "half-written", "written", "offset-sent", "committing", "committed")


def install(folder):
    new_producer = writer.new_producer

    def new_wired_producer(config, fixed):
        stage = fixed["transactional.id"].removeprefix(f"{config.name}.").partition(".")[0]
        return WiredProducer(new_producer(config, fixed), folder, stage)

    writer.new_producer = new_wired_producer


def arm(folder, stage, step, signal):
    (folder / "arming").write_text(str(int(signal)))
    (folder / "arming").rename(folder / f"armed-{stage}-{step}")


def victim(folder):
    """The process id of the worker that has tripped, once."""
    for path in folder.glob("tripped-*"):
        pid = int(path.name.removeprefix("tripped-"))
        path.rename(folder / "spent")
        return pid
    return None


class WiredProducer:
    """The real producer, with the wire between its calls."""

    def __init__(self, producer, folder, stage):
        self._producer, self._folder, self._stage = producer, folder, stage
        self._written = 0

    def init_transactions(self, timeout_s):
        self._producer.init_transactions(timeout_s)
        self._reach("fenced")

    def begin_transaction(self):
        self._producer.begin_transaction()
        self._written = 0
        self._reach("begun")

    def produce(self, *record, **options):
        self._producer.produce(*record, **options)
        self._written += 1
        if self._written == 1:
            self._reach("half-written")

    def send_offsets_to_transaction(self, *arguments):
        self._reach("written")
        self._producer.send_offsets_to_transaction(*arguments)
        self._reach("offset-sent")

    def commit_transaction(self, timeout_s):
        self._reach("committing", delay_s=0.001)
        self._producer.commit_transaction(timeout_s)
        self._reach("committed")

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def _reach(self, step, delay_s=0):
        wire = self._folder / f"armed-{self._stage}-{step}"
        with suppress(FileNotFoundError):
            signal = int(wire.read_text())
            self._producer.flush(5)  # the worst case: the broker has all that was written so far
            wire.rename(self._folder / f"tripped-{os.getpid()}")
            if delay_s:
                threading.Timer(delay_s, os.kill, (os.getpid(), signal)).start()
            else:
                os.kill(os.getpid(), signal)
