"""A file of which only the last slide is wanted, so that the others need not be mined."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from streamjobs.config import JobConfig
from streamjobs.events import Events, Key
from streamjobs.mining.miner import Miner
from streamjobs.windowing.offline import OfflineJob
from streamjobs.windowing.slides import KeyedSlide, Refused


class LastSlideJob(OfflineJob):
    """The window slides with a threshold that nothing meets, and is mined where it stops."""

    def __init__(self, config: JobConfig, on_refusal: Callable[[Refused], None]) -> None:
        self._criteria = config.mining
        unmet = replace(config.mining, min_count=2**40)
        super().__init__(config.model_copy(update={"mining": unmet}), on_refusal)

    @staticmethod
    def suits(config: JobConfig) -> bool:
        """In other jobs, what a step finds decides on alerts, or on whether it is a slide."""
        is_regular = config.publishes_every_interval(None) or not config.batch.period_ms
        return is_regular and not config.input.key and "alerts" not in config.mining.emit

    def slides(self, source: Iterable[Events]) -> Iterator[KeyedSlide]:
        for last in deque(super().slides(source), maxlen=1):
            if window := self.window(None):
                last.slide = window[0].mine()
            yield last

    def window(self, key: Key) -> tuple[Miner, int] | None:
        """As that of `windows`, with the job's real threshold."""
        if window := self.windows.window(key):
            window[0].reconfigure(window[0].model, self._criteria)
        return window
