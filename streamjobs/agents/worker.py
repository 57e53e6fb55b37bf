"""One worker, from connecting to draining."""

import asyncio
from functools import partial
from typing import cast

import structlog
from faust.web.drivers.aiohttp import Web

from streamjobs import metrics
from streamjobs.agents.alertmanager import Poster
from streamjobs.agents.app import App, add_agents
from streamjobs.agents.ingest import Ingest
from streamjobs.agents.meter import expose
from streamjobs.agents.mine import Publisher, Window, stored_window
from streamjobs.config import JobConfig
from streamjobs.errors import SettingsError
from streamjobs.kafka import survey
from streamjobs.kafka.channel import StageChannel
from streamjobs.kafka.clients import BrokerError, connect, explained
from streamjobs.kafka.embedded import conjure_topics
from streamjobs.kafka.reader import Appetite
from streamjobs.kafka.stage import Stage
from streamjobs.kafka.topics import (
    CHUNKS,
    INGEST,
    MINE,
    Partition,
    delete_records,
    qualified,
    set_up_topics,
    written_topics,
)
from streamjobs.mining.miner import warm_up
from streamjobs.windowing.chunks import partition_of

INPUT_APPETITE = Appetite(max_messages=30_000, prefetch_mb=16, fetch_kb=256, linger_s=0.025)
CHUNK_APPETITE = Appetite(max_messages=10_000, prefetch_mb=2, fetch_kb=256, linger_s=0)
PURGE_INTERVAL_S = 300

log = structlog.get_logger(__name__)


class Worker:
    """Make and use it inside a running event loop. Making it blocks until the topics are set up.

    `embedded` is for `embedded_broker`, where topics can be neither checked nor created.
    """

    def __init__(self, config: JobConfig, *, embedded: bool = False) -> None:
        self.config = config
        self.admin = admin = connect(config)
        if embedded:
            conjure_topics(config, [*config.input.topics, *written_topics(config)])
        else:
            set_up_topics(admin, config)
        with explained("read the job's offsets"):
            self._surveyor = survey.Surveyor(config, admin)

        ingest = Ingest(config, admin, self._surveyor)
        self._ingest = Stage(
            INGEST, config, admin, config.input.topics, ingest.restore, INPUT_APPETITE
        )
        restore = partial(Publisher, config, admin)
        self._mine = Stage(
            MINE, config, admin, [qualified(config, CHUNKS)], restore, CHUNK_APPETITE
        )
        self._stages = (self._ingest, self._mine)
        expose(lambda: [task.meter for task in self._mine.tasks])

        self.app = App(config)
        self.http = cast(Web, self.app.web).web_app  # add routes before `start`
        self._channels = StageChannel(self.app, self._ingest), StageChannel(self.app, self._mine)
        self._windows_lock = asyncio.Lock()
        add_agents(self.app, *self._channels, self._windows_lock)
        self._used_chunks: dict[Partition, int] = {}
        if not embedded:
            self.app.timer(PURGE_INTERVAL_S)(self._purge_chunks)

    @property
    def healthy(self) -> bool:
        """Both agents keep turning, with Kafka or without."""
        return not any(stage.stalled for stage in self._stages)

    @property
    def ready(self) -> bool:
        """Kafka answers, and every partition that the groups gave this worker is restored."""
        return self._surveyor.connected and all(stage.restored for stage in self._stages)

    async def start(self) -> None:
        """Serves HTTP. The agents wait for `run`."""
        try:
            await self.app.start()
        except OSError as error:
            http = self.config.http
            raise SettingsError(
                f"cannot listen on {http.host}:{http.port} ({error.strerror}); "
                "change http.host or http.port"
            ) from None

    async def run(self, stop: asyncio.Event) -> None:
        """Works until `stop` is set, then drains. If an agent fails, drains and raises."""
        await asyncio.to_thread(warm_up)
        self.app.flow_control.resume()
        agents = [channel.finished for channel in self._channels]
        surveying = asyncio.create_task(self._survey_until(stop))
        posting = asyncio.create_task(self._post_alerts_until(stop))
        await asyncio.wait([*agents, surveying, posting], return_when=asyncio.FIRST_COMPLETED)
        stop.set()
        for channel in self._channels:
            channel.drain()
        endings = await asyncio.gather(*agents, surveying, posting, return_exceptions=True)
        await self.app.stop()
        for failure in filter(None, endings):
            raise failure

    async def keys(self) -> list[str | None]:
        """The keys of the windows that this worker owns."""
        async with self._windows_lock:
            return [key for task in self._mine.tasks for key in task.windows.keys()]  # noqa: SIM118

    async def window(self, key: str | None) -> Window | None:
        """A copy of a key's window at its last committed slide, whichever worker owns it."""
        number = partition_of(key, self.config.state.partitions)
        async with self._windows_lock:
            if claim := self._mine.claims.get(Partition(qualified(self.config, CHUNKS), number)):
                return await asyncio.to_thread(claim.task.copy_window, key)
        return await asyncio.to_thread(stored_window, self.config, self.admin, key)

    async def _survey_until(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            owned = [partition for stage in self._stages for partition in list(stage.claims)]
            await asyncio.to_thread(self._surveyor.refresh, owned)
            for stage in self._stages:
                metrics.LAG.labels(stage.name).set(stage.lag(self._surveyor.latest.ends))
            await asyncio.sleep(survey.INTERVAL_S)

    async def _post_alerts_until(self, stop: asyncio.Event) -> None:
        if alertmanager := self.config.alerts.alertmanager:
            poster = Poster(self.config.name, alertmanager)
            await poster.run(lambda: [task.outbox for task in self._mine.tasks], stop)
        await stop.wait()

    async def _purge_chunks(self) -> None:
        """Deletes the chunks that had been mined a round ago. Nothing else ever does."""
        used, claims = self._used_chunks, list(self._mine.claims.values())
        self._used_chunks = {claim.partition: claim.committed_offset for claim in claims}
        try:
            await asyncio.to_thread(delete_records, self.admin, used)
        except BrokerError as error:
            log.warning("used chunks are piling up", problem=str(error))
