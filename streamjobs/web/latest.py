"""What the job last published for each key, whichever worker published it."""

import time
from collections import OrderedDict, deque
from contextlib import closing
from itertools import islice
from threading import Thread

import structlog

from streamjobs.config import MINUTE, JobConfig
from streamjobs.errors import StreamjobsError
from streamjobs.formats.parts import Parts
from streamjobs.formats.results import Alert, Changes, Header, Key, decode, parse
from streamjobs.formats.views import Views
from streamjobs.kafka.feed import FETCH_TIMEOUT_S, Feed

LOOKBACK_MS = MINUTE
LINGER_S = 30
STOP_WAIT_S = 2
# Past these, the keys that have gone longest without a record are forgotten, but not those in view.
MAX_KEYS, MAX_BYTES = 10_000, 64 << 20
KEYS_IN_VIEW = 16

log = structlog.get_logger()


class Latest:
    """Follows the output only while someone is looking, and decodes only what they look at.

    A `Subscriber` would build every closed set of every key, at the expense of the stream.
    """

    def __init__(self, config: JobConfig) -> None:
        self._config = config
        self._wanted_until = 0.0
        self._thread: Thread | None = None
        self._in_view: deque[Key] = deque(maxlen=KEYS_IN_VIEW)
        self._forget()

    def keys(self) -> list[Key]:
        return list(self._changes)

    def changes(self, key: Key) -> list[Changes]:
        """The parts of the key's last slide."""
        if key not in self._in_view:
            self._in_view.append(key)
        return [parse(part, Changes) for part in self._changes.get(key, [])]

    def alerts(self, key: Key) -> list[Alert]:
        return list(self._views.alerts.get(key, {}).values())

    def follow(self) -> None:
        """Starts following, or goes on for `LINGER_S` more."""
        self._wanted_until = time.monotonic() + LINGER_S
        if not (self._thread and self._thread.is_alive()):
            self._thread = Thread(target=self._read, name="latest", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        self._wanted_until = 0.0
        if self._thread:
            self._thread.join(STOP_WAIT_S)

    def _read(self) -> None:
        emit = self._config.mining.emit
        per_slide = "closed" if "closed" in emit else emit[0]  # any output names the keys
        outputs = {per_slide, "alerts"} & set(emit)
        try:
            with closing(Feed(self._config, outputs, LOOKBACK_MS)) as feed:
                while time.monotonic() < self._wanted_until:
                    for value in feed.fetch(FETCH_TIMEOUT_S):
                        self._note(value)
                    self.caught_up = feed.caught_up
        except StreamjobsError as error:
            log.warning("the page cannot follow the output", reason=str(error))
        finally:
            self._forget()

    def _note(self, value: bytes) -> None:
        header = parse(value, Header)
        changes = self._changes.get(header.key, [])
        if header.type == "alert" and (alert := decode(value)):
            self._views.apply(alert)
        elif header.type == "closed" and (parts := self._parts.add(header.type, header, value)):
            self._bytes += sum(map(len, parts)) - sum(map(len, changes))
            changes = parts
        self._changes[header.key] = changes
        self._changes.move_to_end(header.key)
        self._trim()

    def _trim(self) -> None:
        changes = self._changes
        while len(changes) > MAX_KEYS or self._bytes > MAX_BYTES:
            spared = {*self._in_view, next(reversed(changes))}
            if not (oldest := list(islice((key for key in changes if key not in spared), 1))):
                return
            self._bytes -= sum(map(len, changes.pop(oldest[0])))

    def _forget(self) -> None:
        self.caught_up = False
        self._views = Views()
        self._changes: OrderedDict[Key, list[bytes]] = OrderedDict()
        self._bytes = 0
        self._parts = Parts[bytes]()
