"""Changes that tests make inside a worker process, through `Job.start(prepare=...)`."""

import time

from streamjobs.agents import worker
from streamjobs.kafka import clients, writer
from streamjobs.windowing.key_window import KeyWindow


def slow_slides(seconds):
    slide = KeyWindow.slide
    KeyWindow.slide = lambda *arguments: time.sleep(seconds) or slide(*arguments)


def purge_often():
    worker.PURGE_INTERVAL_S = 0.3


def hang_the_first_commit():
    """As librdkafka sometimes does after a broker restart: with the records sent, for ever."""
    hangs = [True]

    class HangingProducer(clients.Producer):
        def send_offsets_to_transaction(self, *arguments):
            if hangs and hangs.pop():
                self.flush()
                time.sleep(3600)
            super().send_offsets_to_transaction(*arguments)

    clients.Producer = HangingProducer
    writer.REQUEST_TIMEOUT_S = 3
