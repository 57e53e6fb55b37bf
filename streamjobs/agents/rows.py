"""Keeps the topics of rows equal to the results.

A slide writes what it changed. That is enough only while the topic has had every slide, which an
entry in the state vouches for. Without one the topic is *filled*: every key's rows are written,
between the slides, and then the rows that no key has claimed are deleted.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka.admin import AdminClient

from streamjobs.config import JobConfig
from streamjobs.events import Key
from streamjobs.formats.row_codecs import RowCodec, avro_codec, connect_codec, id_in, json_codec
from streamjobs.formats.rows import ROW_KINDS, Edits, RowKind, edits
from streamjobs.kafka.topics import Partition, row_topics, topic_id
from streamjobs.kafka.transactions import Outgoing
from streamjobs.state.entries import StoredState, encode_versioned
from streamjobs.windowing.slides import KeyedSlide, Stamp
from streamjobs.windowing.windows import Windows

ENTRY = b"rows"
DELETIONS_A_STEP = 10_000


class RowTopic(NamedTuple):
    output: str
    name: str
    kind: RowKind
    codec: RowCodec
    signature: str  # when this changes, the topic has to be filled


def open_row_topics(config: JobConfig, admin: AdminClient) -> list[RowTopic]:
    """The topics must exist. For Avro, this registers their schemas."""
    opened = []
    for output, name in row_topics(config).items():
        codec = row_codec(config, output)
        most = config.output.suggestions if output == "recommendations" else ""
        signature = f"{topic_id(admin, name)} {codec.form} {most}"
        opened.append(RowTopic(output, name, ROW_KINDS[output], codec, signature))
    return opened


def row_codec(config: JobConfig, output: str) -> RowCodec:
    row = ROW_KINDS[output].row
    if config.output.rows_format != "avro":
        return (json_codec if config.output.rows_format == "json" else connect_codec)(row)
    from streamjobs.inputs.messages.registry import Subjects

    return avro_codec(row, partial(Subjects(config).register, row_topics(config)[output]))


class _Filling:
    def __init__(self, keys: Iterable[Key], live: set[bytes]) -> None:
        self.unwritten = set(keys)
        self.unclaimed = {id_in(key): key for key in live}

    def claim(self, records: Iterable[Outgoing]) -> list[bytes]:
        """The keys that these rows had in another format. A reader may take both for one row."""
        keys = [record.key or b"" for record in records]
        return [old for key in keys if (old := self.unclaimed.pop(id_in(key), key)) != key]


class RowKeeper:
    """The rows of one chunk partition, which go to the partition of the same number."""

    def __init__(
        self,
        topics: Iterable[RowTopic],
        number: int,
        windows: Windows,
        entries: Mapping[bytes, bytes],
        read_live_keys: Callable[[Partition], set[bytes]],
    ) -> None:
        self._topics, self._number, self._windows = list(topics), number, windows
        self._stored = StoredState(entries).get(ENTRY, dict[str, str]) or {}
        self._fillings = {
            topic.output: _Filling(
                windows.known_keys(), read_live_keys(Partition(topic.name, number))
            )
            for topic in self._topics
            if self._stored.get(topic.output) != topic.signature
        }

    def of_slides(self, slides: list[KeyedSlide]) -> list[Outgoing]:
        records: list[Outgoing] = []
        for topic in self._topics:
            filling = self._fillings.get(topic.output)
            for keyed in slides:
                if filling and keyed.key in filling.unwritten:
                    filling.unwritten.remove(keyed.key)
                    made = self._all(topic, keyed.key, keyed.slide.outputs)
                else:
                    made = edits(topic.output, keyed)
                records += self._records(topic, keyed, made)
        return records

    def fill(self) -> Iterator[list[Outgoing]]:
        """For when no slide is due. The caller may stop after any step."""
        for topic in self._topics:
            if filling := self._fillings.get(topic.output):
                while filling.unwritten:
                    if standing := self._windows.standing(filling.unwritten.pop()):
                        stamp, result = standing
                        made = self._all(topic, stamp.key, result.outputs)
                        yield self._records(topic, stamp, made)
                while stale := min(len(filling.unclaimed), DELETIONS_A_STEP):
                    keys = [filling.unclaimed.popitem()[1] for _ in range(stale)]
                    yield self._tombstones(topic, keys)
                del self._fillings[topic.output]

    def checkpoint(self) -> dict[bytes, bytes | None]:
        """The state entry, if it has changed. It must commit with every slide since the last."""
        filled = {t.output: t.signature for t in self._topics if t.output not in self._fillings}
        if filled == self._stored:
            return {}
        self._stored = filled
        return {ENTRY: encode_versioned(filled) if filled else None}

    def _all(self, topic: RowTopic, key: Key, outputs: Mapping[str, Any]) -> Edits:
        if topic.output == "alerts":
            return Edits([each.alert for each in self._windows.census.open_alerts.get(key, ())])
        return Edits(outputs.get(topic.output, ()))

    def _records(self, topic: RowTopic, stamp: Stamp, made: Edits) -> list[Outgoing]:
        name, number, kind = topic.name, self._number, topic.kind
        key, value = topic.codec.key, topic.codec.value
        records = self._tombstones(topic, [key(kind.id_of(stamp.key, e)) for e in made.deleted])
        rows = kind.rows(stamp, made.written)
        records += [Outgoing(name, key(row.id), value(row), number) for row in rows]
        if filling := self._fillings.get(topic.output):
            return self._tombstones(topic, filling.claim(records)) + records
        return records

    def _tombstones(self, topic: RowTopic, keys: Iterable[bytes]) -> list[Outgoing]:
        return [Outgoing(topic.name, key, None, self._number) for key in keys]
