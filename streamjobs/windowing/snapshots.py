"""Rounds of snapshots, which go through every key without holding the slides up."""

from collections.abc import Iterator

from streamjobs.config import JobConfig
from streamjobs.events import Key
from streamjobs.state.entries import StateWriter, StoredState
from streamjobs.state.key_log import KeyLog
from streamjobs.state.key_store import KeyStore
from streamjobs.windowing.crowd import KEYS_A_STEP
from streamjobs.windowing.slides import KeyedSnapshot
from streamjobs.windowing.sliding import Sliding

ENTRY = b"snapshots"


class SnapshotRounds:
    def __init__(
        self,
        config: JobConfig,
        stored: StoredState,
        writer: StateWriter,
        logs: KeyStore,
        sliding: Sliding,
    ) -> None:
        self._interval_ms = config.output.snapshot_interval_ms
        self._writer, self._logs, self._sliding = writer, logs, sliding
        self._stored_ms = self._began_ms = stored.get(ENTRY, int)  # of the last round
        self._unseen: list[Key] = []
        self._alone: list[Key] = []

    def steps(self, now_ms: int) -> Iterator[list[KeyedSnapshot]]:
        """The caller may stop after any step. The next call goes on from there."""
        if self._began_ms is None:  # a key's first slide needs no snapshot
            self._began_ms = now_ms
        if now_ms >= self._began_ms + self._interval_ms and not (self._unseen or self._alone):
            self._began_ms, self._unseen = now_ms, list(self._logs)
        while self._unseen or self._alone:
            if not self._alone:
                yield self._small_ones()
            elif log := self._log(key := self._alone.pop()):
                yield [self._sliding.snapshot(key, log)]
        if self._stored_ms != self._began_ms:  # only now, so that a takeover repeats a cut round
            self._stored_ms = self._began_ms
            self._writer.put(ENTRY, self._began_ms)

    def _small_ones(self) -> list[KeyedSnapshot]:
        small = []
        for key in self._unseen[-KEYS_A_STEP:]:
            if (log := self._log(key)) and log.cuts and self._sliding.suits_a_crowd(key, log):
                small.append((key, log))
            elif log:
                self._alone.append(key)
        del self._unseen[-KEYS_A_STEP:]
        snapshots = self._sliding.snapshot_crowd(small) if small else []
        self._alone += [key for (key, _), made in zip(small, snapshots, strict=True) if not made]
        return list(filter(None, snapshots))

    def _log(self, key: Key) -> KeyLog | None:
        """If the key gets snapshots: an empty one does not, but the global window always does."""
        log = self._logs.read(key)
        return log if log and log.cursor.slide and (log.cuts or key is None) else None
