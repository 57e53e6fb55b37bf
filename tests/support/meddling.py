"""Changes that tests make inside a worker process, through `Job.start(prepare=...)`."""

import time

from streamjobs.agents import worker
from streamjobs.pipeline.window import KeyWindow


def slow_slides(seconds):
    slide = KeyWindow.slide
    KeyWindow.slide = lambda *arguments: time.sleep(seconds) or slide(*arguments)


def purge_often():
    worker.PURGE_INTERVAL_S = 0.3
