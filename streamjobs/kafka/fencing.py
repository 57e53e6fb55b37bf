"""Two ways to make sure that only a partition's owner commits for it.

In both, each partition has a transactional id, and a takeover begins by taking that id. So it
never waits for what a dead owner left open.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from streamjobs.kafka.membership import Membership
from streamjobs.kafka.topics import Partition
from streamjobs.kafka.transactions import Outcome
from streamjobs.kafka.writer import Writer

NewWriter = Callable[[Partition], Writer]  # under that partition's id


class Fencing(Protocol):
    """Methods block. Those for partitions of different transactions may run side by side."""

    def __init__(self, new_writer: NewWriter, member: Membership) -> None: ...

    def is_fenced(self, partition: Partition) -> bool: ...

    def fence(self, partition: Partition) -> None: ...

    def transactions(self, owned: Collection[Partition]) -> list[list[Partition]]:
        """Which partitions commit together, and so start again together after a failure."""

    def commit(self, outcomes: Mapping[Partition, Outcome]) -> None: ...

    def forget(self, partition: Partition) -> None:
        """Makes the partition's next takeover fence it again."""


class ByPartition:
    """A producer and a transaction for each partition, fenced by its id alone.

    The group has no say, so a rebalance during a long step does not void its commit.
    """

    def __init__(self, new_writer: NewWriter, member: Membership) -> None:
        self._new_writer, self._member = new_writer, member
        self._writers: dict[Partition, Writer] = {}

    def is_fenced(self, partition: Partition) -> bool:
        return partition in self._writers

    def fence(self, partition: Partition) -> None:
        self._writers[partition] = self._new_writer(partition)

    def transactions(self, owned: Collection[Partition]) -> list[list[Partition]]:
        return [[partition] for partition in owned]

    def commit(self, outcomes: Mapping[Partition, Outcome]) -> None:
        (partition,) = outcomes
        self._writers[partition].commit(outcomes, self._member.no_generation)

    def forget(self, partition: Partition) -> None:
        self._writers.pop(partition, None)


class ByGeneration:
    """One producer and one transaction for all of a worker's partitions, fenced by the group.

    Kafka refuses offsets from a generation that has passed, and a new owner's look at the offsets
    waits for a transaction whose offsets were accepted before. The producer borrows the id of one
    owned partition: whoever is given that one next aborts what this worker leaves open.
    """

    def __init__(self, new_writer: NewWriter, member: Membership) -> None:
        self._new_writer, self._member = new_writer, member
        self._fenced: set[Partition] = set()
        self._lender: Partition | None = None
        self._writer: Writer | None = None

    def is_fenced(self, partition: Partition) -> bool:
        return partition in self._fenced

    def fence(self, partition: Partition) -> None:
        self._new_writer(partition)
        self._fenced.add(partition)

    def transactions(self, owned: Collection[Partition]) -> list[list[Partition]]:
        return [list(owned)]

    def commit(self, outcomes: Mapping[Partition, Outcome]) -> None:
        if self._writer is None:
            self._lender = min(outcomes)
            self._writer = self._new_writer(self._lender)
        self._writer.commit(outcomes, self._member.generation())

    def forget(self, partition: Partition) -> None:
        self._fenced.discard(partition)
        if partition == self._lender:
            self._lender = self._writer = None
