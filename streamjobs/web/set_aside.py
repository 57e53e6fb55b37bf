"""The job's latest dead letters, by reason, whichever worker set them aside."""

from collections import Counter
from collections.abc import Iterable
from heapq import nlargest
from typing import NamedTuple

from confluent_kafka import Message
from msgspec import Struct

from streamjobs.inputs.messages.headers import headers_of
from streamjobs.kafka.dead_letters import CONNECT

MAX_LETTERS = 1000


class ReasonCount(Struct):
    reason: str
    count: int
    last_at: int
    detail: str  # of the last one


class _Letter(NamedTuple):
    at: int
    reason: str
    detail: str


class SetAside:
    """One thread adds. Any may read `reasons`, which has the latest first."""

    def __init__(self) -> None:
        self._letters: list[_Letter] = []
        self.reasons: list[ReasonCount] = []
        self.is_complete = True

    def add(self, messages: Iterable[Message], seen_at: int | None) -> None:
        """A letter has its message's time, which in a replay is old. `seen_at` replaces that."""
        if not (new := [_letter(message, seen_at) for message in messages]):
            return
        letters = [*reversed(new), *self._letters]
        self.is_complete &= len(letters) <= MAX_LETTERS
        self._letters = nlargest(MAX_LETTERS, letters, key=lambda letter: letter.at)
        counts = Counter(letter.reason for letter in self._letters)
        lasts = {letter.reason: letter for letter in reversed(self._letters)}
        self.reasons = [
            ReasonCount(reason, count, lasts[reason].at, lasts[reason].detail)
            for reason, count in counts.items()
        ]


def _letter(message: Message, seen_at: int | None) -> _Letter:
    headers = dict(headers_of(message))
    reason, detail = (
        (headers.get(f"{CONNECT}exception.{name}") or b"").decode(errors="replace")
        for name in ("class.name", "message")
    )
    return _Letter(seen_at or message.timestamp()[1], reason or "unknown", detail)
