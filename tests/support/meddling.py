"""Changes that tests make inside a worker process, through `Job.start(prepare=...)`."""

import resource
import time

from confluent_kafka import TopicPartition

from streamjobs.agents import worker
from streamjobs.agents.mine import Publisher
from streamjobs.kafka import clients, writer
from streamjobs.windowing.sliding import Sliding


def slow_slides(seconds):
    slide = Sliding.slide
    Sliding.slide = lambda *arguments: time.sleep(seconds) or slide(*arguments)


def hang_in_mine(mark):
    """The first step that has chunks never ends. It makes the file `mark`."""
    mine = Publisher.mine

    def hanging_mine(publisher, messages, offset):
        if messages:
            mark.touch()
            time.sleep(3600)
        return mine(publisher, messages, offset)

    Publisher.mine = hanging_mine
    worker.DRAIN_S = 1


def limit_descriptors(count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


def purge_often():
    worker.PURGE_INTERVAL_S = 0.3


def fail_commits_while(path):
    """Has the broker refuse every transaction's offsets for as long as the file exists."""

    class RefusedProducer(clients.Producer):
        def send_offsets_to_transaction(self, offsets, *arguments):
            if path.exists():
                offsets = [TopicPartition(at.topic, at.partition, 0, "x" * 5000) for at in offsets]
            super().send_offsets_to_transaction(offsets, *arguments)

    clients.Producer = RefusedProducer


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
