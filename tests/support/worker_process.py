"""The inside of a test's worker process. Importing this loads everything that a worker needs."""

import faulthandler
import os
import signal
import sys

import streamjobs.cli.run  # noqa: F401
from streamjobs.cli import main
from streamjobs.windowing.warm_up import warm_up

warm_up()


def run(config_path, log_path, environment, prepare):
    os.environ.update(environment)
    os.dup2(os.open(log_path, os.O_WRONLY | os.O_APPEND), sys.stderr.fileno())
    faulthandler.register(signal.SIGUSR1)  # `kill -USR1` logs where each thread is
    if prepare:
        prepare()
    main(["run", str(config_path)])
