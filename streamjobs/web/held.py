"""Copies of windows that were queried lately, so that a paused page can go on asking its own."""

import asyncio
from collections import OrderedDict
from typing import NamedTuple

from streamjobs.agents.mine import CommittedWindow
from streamjobs.formats.results import Key

MAX_WINDOWS, MAX_BYTES = 4, 32 << 20


class _Held(NamedTuple):
    window: CommittedWindow
    size: int
    expiry: asyncio.TimerHandle


class HeldWindows:
    """The few that were added last, each for `seconds`. For the event loop alone."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._windows: OrderedDict[tuple[Key, int], _Held] = OrderedDict()

    def add(self, key: Key, window: CommittedWindow) -> None:
        name, size = (key, window.slide), window.miner.held_bytes
        self._drop(name)
        if size > MAX_BYTES:
            return
        expiry = asyncio.get_running_loop().call_later(self._seconds, self._drop, name)
        self._windows[name] = _Held(window, size, expiry)
        held = self._windows.values()
        while len(held) > MAX_WINDOWS or sum(each.size for each in held) > MAX_BYTES:
            self._drop(next(iter(self._windows)))

    def get(self, key: Key, slide: int) -> CommittedWindow | None:
        held = self._windows.get((key, slide))
        return held.window if held else None

    def _drop(self, name: tuple[Key, int]) -> None:
        if held := self._windows.pop(name, None):
            held.expiry.cancel()
