"""Finding the records of a few groups of entries through the state topic's index."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator

from confluent_kafka import OFFSET_BEGINNING, Message

from streamjobs.kafka.scan import Scan
from streamjobs.kafka.state_index import OVERFULL, Run, hash_group
from streamjobs.kafka.state_records import CURSOR, FIRST_PIECE, CommitMark
from streamjobs.kafka.topics import Partition

NEAR_OFFSETS = 1000  # reading on through this many costs about as much as a seek
ATTEMPTS = 3


class Lookup:
    """One search of a partition that ended at `end` when it began. Blocks."""

    def __init__(self, scan: Scan, partition: Partition, end: int) -> None:
        self._scan, self._partition, self._end = scan, partition, end

    def messages(self, groups: Collection[bytes]) -> Iterator[list[Message]]:
        """In log order, all the records that decide the groups' entries, among some others.

        An indexed record may have been compacted away. Then a newer one follows it.
        """
        offsets, unindexed_from = self._locate({hash_group(group) for group in groups})
        yield list(self._pick(offsets))
        yield from self._read_from(unindexed_from)

    def _locate(self, hashes: set[int]) -> tuple[list[int], int]:
        """The indexed offsets, and where the index leaves off. With no index, that is the start."""
        for _ in range(ATTEMPTS):  # pages go when the owner has replaced them since its cursor
            if not (runs := self._recent_runs()):
                break
            wanted = {run.page_offset(each): run for run in runs for each in hashes}
            pages = {page.offset() or 0: page.value() or b"" for page in self._pick(wanted)}
            if OVERFULL in pages.values():
                break
            if len(pages) == len(wanted):
                found = (wanted[at].offsets_in(page, hashes) for at, page in pages.items())
                return [offset for offsets in found for offset in offsets], runs[-1].end
        return [], OFFSET_BEGINNING

    def _recent_runs(self) -> list[Run]:
        """The last cursor comes just before its commit marker, unless aborted records follow."""
        start, span = self._end, 2
        while start > 0:
            start, span = max(self._end - span, 0), span * 16
            for messages in self._read_from(start):
                for message in reversed(messages):
                    if message.key() == FIRST_PIECE + CURSOR:
                        runs = CommitMark.decode(message.value() or b"").runs
                        return [Run(run.end or message.offset() or 0, run.pages) for run in runs]
        return []

    def _pick(self, offsets: Iterable[int]) -> Iterator[Message]:
        """The messages at those of `offsets` that still have one."""
        wanted = deque(sorted(offsets))
        while wanted:
            for messages in self._read_from(wanted[0]):
                for message in messages:
                    offset = message.offset() or 0
                    while wanted and wanted[0] <= offset:
                        if wanted.popleft() == offset:
                            yield message
                if not wanted or wanted[0] > offset + NEAR_OFFSETS:
                    break
            else:
                return

    def _read_from(self, offset: int) -> Iterator[list[Message]]:
        # The cursor that was found may be newer than `end`, and so may what it points to.
        self._scan.start({self._partition: offset}, {self._partition: max(self._end, offset + 1)})
        return self._scan.rest()
