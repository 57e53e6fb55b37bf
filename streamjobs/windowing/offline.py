"""A file run through the same windows as a stream."""

from collections.abc import Iterable, Iterator
from itertools import chain

from streamjobs.config import JobConfig
from streamjobs.events import Events
from streamjobs.windowing.chunks import Chunk
from streamjobs.windowing.key_window import KeyedSlide
from streamjobs.windowing.windows import Windows


def replay(config: JobConfig, source: Iterable[Events]) -> Iterator[KeyedSlide]:
    """The slides of events that come in time order."""
    pieces = filter(None, source)
    first = next(pieces, None)
    if first is None:
        return
    if first.orders is None:  # the reader has joined any order lines, so none is to wait for
        whole = config.input.model_copy(update={"transaction": None})
        config = config.model_copy(update={"input": whole})
    windows = Windows(config)
    for events in chain([first], pieces):
        newest_ms = None if events.times_ms is None else int(events.times_ms[-1])
        windows.feed([Chunk(events, watermark_ms=newest_ms)])
        yield from windows.slides()
        windows.checkpoint()  # nobody will restore it, but until now it is held in memory
    windows.finish()
    yield from windows.slides()
