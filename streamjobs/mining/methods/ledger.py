"""Slide a long window by counting only the new batch.

A set that is frequent in the window is nearly frequent in some stretch of it (the partition
argument of Savasere et al., 1995). So the window is cut into stretches, each mined once at a
lowered bar, and the ledger keeps the per-batch counts of every set found. Any other set stays
under each stretch's bar, which bounds its support. The newest, unfinished stretch is mined just
deeply enough to keep that bound under the threshold, so the result is always exact.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamjobs.mining.native.jit import Int32s, Int64s, Records, hot_loop, kernel, long_kernel
from streamjobs.mining.problem import Problem
from streamjobs.mining.results import Itemsets
from streamjobs.mining.search import matrix, passes
from streamjobs.mining.search.bounds import items_bytes
from streamjobs.mining.search.comparison import find, index_rows, slots_for
from streamjobs.mining.search.counting import count_by_batch
from streamjobs.mining.search.depth_first import Goal
from streamjobs.mining.search.expansion import as_id_rows, expand
from streamjobs.mining.search.node_table import (
    CLOSED,
    NO_INDICES,
    NODE,
    OPEN,
    Nodes,
    NodeTable,
    copy_items,
    item_key,
    select,
)
from streamjobs.mining.search.passes import Effort, SearchTask
from streamjobs.mining.store.window_log import IdRows, WindowLog

BAR = 0.7  # of the threshold
STRETCHES = 12  # at least, in a window
SURE_COUNT = 100  # at the threshold; a longer stretch would not lessen the noise by much
_SPARE_SHARE = 16  # the counts have room for one more batch in so many


class Stretch(NamedTuple):
    """A run of batches that was mined as one."""

    batches: int
    bar: int  # every set with this count in the stretch is in the ledger


class Overflow(Exception):
    """The ledger cannot bound the other sets within its size; the window must be mined afresh."""


class Ledger:
    """The per-batch counts of a window's nearly frequent sets. It must see every slide."""

    _counts: Records
    _roomy: Records
    _spare: int

    def __init__(self, window: WindowLog) -> None:
        self._window, self._vocabulary = window, window.vocabulary
        self._effort = Effort()
        self._stretches: list[Stretch] = []  # newest first
        self._appended = window.appended - len(window.batch_sizes)
        self._unfinished = 0  # batches
        self._set_counts(np.empty((0, 0), np.int32))
        self._hold(NodeTable(np.empty(0, NODE), NO_INDICES))

    def slide(self, problem: Problem, capacity: int) -> dict[str, Itemsets]:
        """The window's frequent and closed sets. Raises `Overflow` past `capacity` sets."""
        if not (problem.total and capacity):
            raise Overflow
        self._limits = problem.bounds._replace(sets=min(capacity, problem.bounds.short_sets))
        window, weights = self._window, problem.schedule.by_age(problem.size.batches)
        self._shaping = problem.shaping()
        self._bounds = window.batch_bounds()
        if window.vocabulary is not self._vocabulary:  # a freed id may now be an excluded item's
            self._vocabulary = window.vocabulary
            self._keep(self._counts.any(axis=0))
        self._count_changed_batches(len(weights))
        self._finish_stretches(problem.floor / problem.total)

        slack = problem.floor - self._bound(weights)
        if slack <= 0:
            raise Overflow
        if self._unfinished:
            bar = -(-slack // int(weights[: self._unfinished].max()))
            self._admit([self._mine(0, self._unfinished, bar)])

        self._check_size()  # the budget may have fallen
        goal = problem.goal(("frequent", "closed"))
        ids = len(window.vocabulary.entries)
        table, *rows = _weigh(self._sets, self._slots, self._counts, weights, goal, ids)
        reading = problem.plain_reading
        return {
            name: Itemsets(len(chosen), Nodes(table, chosen), reading)
            for name, chosen in zip(("frequent", "closed"), rows, strict=True)
        }

    def _count_changed_batches(self, batches: int) -> None:
        """Count the new and the amended batches. An amended stretch is unfinished again."""
        new = min(self._window.appended - self._appended, batches)
        changed = max(new, min(self._window.changed_batches, batches))
        self._appended = self._window.appended
        self._unfinished += new
        while self._unfinished < changed and self._stretches:
            self._unfinished += self._stretches.pop(0).batches
        self._unfinished = min(max(self._unfinished, changed), batches)
        counted = self._count(self._sets, changed)
        is_roomy = 0 <= self._spare - new <= len(self._roomy) - batches
        if is_roomy and self._roomy.dtype == counted.dtype:
            self._spare -= new
        else:
            self._spare = batches // _SPARE_SHARE
            self._roomy = np.empty((self._spare + batches, counted.shape[1]), counted.dtype)
            self._roomy[self._spare + changed :] = self._counts[changed - new : batches - new]
        self._counts = self._roomy[self._spare : self._spare + batches]
        self._counts[:changed] = counted

    def _finish_stretches(self, ratio: float) -> None:
        enough = min(len(self._window) / STRETCHES, SURE_COUNT / ratio)
        found = []
        for newest in reversed(range(self._unfinished)):
            rows = self._bounds[newest] - self._bounds[self._unfinished]
            if rows >= enough:
                transactions = sum(islice(self._window.batch_sizes, newest, self._unfinished))
                bar = int(BAR * ratio * transactions) + 1
                found.append(self._mine(newest, self._unfinished, bar))
                self._stretches.insert(0, Stretch(self._unfinished - newest, bar))
                self._unfinished = newest
        if found:
            self._admit(found)
            self._drop_faded()

    def _bound(self, weights: Int64s) -> int:
        """The most support that the finished stretches can give a set outside the ledger."""
        starts, bars = self._starts_and_bars()
        heaviest = np.maximum.reduceat(weights, starts)
        return sum(map(int.__mul__, heaviest.tolist(), (bars - 1).tolist()))

    def _starts_and_bars(self) -> tuple[Int64s, Int64s]:
        """Of the stretches that are still in the window; the others are forgotten."""
        lengths, bars = np.array(self._stretches, np.int64).reshape(-1, 2).T
        starts = self._unfinished + lengths.cumsum() - lengths
        present = int(starts.searchsorted(len(self._counts)))
        del self._stretches[present:]
        return starts[:present], bars[:present]

    def _mine(self, newest: int, past_oldest: int, bar: int) -> NodeTable:
        """The sets with at least this count in a run of batches."""
        log, vocabulary = self._window.rows, self._window.vocabulary
        start, stop = self._bounds[past_oldest], self._bounds[newest]
        ends = log.ends[start : stop + 1]
        ones = np.ones(len(ends) - 1, np.int64)
        goal = Goal(frequent_floor=bar)
        rows, counts = IdRows(log.items, ends), self._window.counts_of(start, stop)

        def matrix_at(floor: int) -> matrix.Matrix:
            cost = matrix.SHARED_WORD_COST
            return matrix.build(vocabulary, rows, ones, counts, self._shaping, floor, cost)

        task = SearchTask(matrix_at, vocabulary.entries, goal, self._limits)
        frequent, _, self._effort = passes.mine(task, self._effort)
        if frequent.truncated:
            raise Overflow
        return expand(select(frequent.nodes), goal.min_length, goal.max_length)

    def _admit(self, found: list[NodeTable]) -> None:
        """Enter the sets that are new, and count them in the whole window."""
        known = len(self._sets.nodes)
        for sets in found:
            novel = _missing(self._sets, self._slots, sets, len(self._window.vocabulary.entries))
            if len(novel):
                self._hold(_joined(self._sets, _only(sets, novel)))
            self._check_size()
        if len(self._sets.nodes) > known:
            entered = _only(self._sets, np.arange(known, len(self._sets.nodes)))
            self._set_counts(np.hstack([self._counts, self._count(entered, len(self._counts))]))

    def _check_size(self) -> None:
        """Every output is a part of the ledger, and so within its bounds if the ledger is."""
        if len(self._sets.nodes) > self._limits.sets or self._size > self._limits.size:
            raise Overflow

    def _drop_faded(self) -> None:
        starts, bars = self._starts_and_bars()
        reach_a_bar = np.add.reduceat(self._counts, starts) >= bars[:, np.newaxis]
        self._keep(reach_a_bar.any(axis=0))

    def _keep(self, is_kept: ArrayLike) -> None:
        kept = np.flatnonzero(is_kept)
        self._set_counts(self._counts.take(kept, axis=1))
        self._hold(_only(self._sets, kept))

    def _set_counts(self, counts: Records) -> None:
        """By batch, newest first, and set. They lie in `_roomy`, after `_spare` free rows."""
        self._counts, self._roomy, self._spare = counts, counts, 0

    def _hold(self, sets: NodeTable) -> None:
        self._sets, self._slots = sets, _slots(sets)
        self._size = _size(self._vocabulary.entries, sets)

    def _count(self, sets: NodeTable, batches: int) -> Records:
        window = self._window
        bounds, ids = self._bounds[: batches + 1], len(window.vocabulary.entries)
        counts = count_by_batch(window.rows, window.counts, bounds, as_id_rows(sets), ids)
        # Half the bytes, where they will do: every slide reads all of them.
        return counts.astype(np.int32) if window.transactions < 2**31 else counts


def _only(sets: NodeTable, rows: Int32s | Int64s) -> NodeTable:
    return select(Nodes(sets, rows.astype(np.int32)))


def _joined(first: NodeTable, second: NodeTable) -> NodeTable:
    nodes = np.concatenate([first.nodes, second.nodes])
    nodes["start"][len(first.nodes) :] += len(first.items)
    return NodeTable(nodes, np.concatenate([first.items, second.items]))


@kernel
def _size(entries: Records, sets: NodeTable) -> int:
    return items_bytes(entries, sets.items, 0, len(sets.items))


@kernel
def _slots(sets: NodeTable) -> Int32s:
    slots = np.zeros(slots_for(len(sets.nodes)), np.int32)
    index_rows(slots, sets, np.arange(len(sets.nodes), dtype=np.int32))
    return slots


@kernel
def _missing(held: NodeTable, slots: Int32s, sets: NodeTable, ids: int) -> Int32s:
    marks, rows, missing = np.zeros(ids + 1, np.int32), np.empty(len(sets.nodes) + 1, np.int32), 0
    for row, node in enumerate(sets.nodes):
        rows[missing] = row
        missing += slots[find(slots, held, sets, node, marks)] == 0
    return rows[:missing]


@long_kernel
def _weigh(
    sets: NodeTable, slots: Int32s, counts: Records, weights: Int64s, goal: Goal, ids: int
) -> tuple[NodeTable, Int32s, Int32s]:
    """The sets with their counts and supports, and the rows of the frequent and the closed ones."""
    size = len(sets.nodes)
    table = NodeTable(sets.nodes.copy(), sets.items)
    totals, supports = np.zeros(size, counts.dtype), np.zeros(size, np.int64)
    for batch, weight in enumerate(weights):
        for row in range(size):
            totals[row] += counts[batch, row]
            supports[row] += weight * counts[batch, row]
    frequent, found = np.empty(size + 1, np.int32), 0
    for row, node in enumerate(table.nodes):
        node["count"], node["support"], node["kind"] = totals[row], supports[row], CLOSED
        frequent[found] = row
        found += (
            supports[row] >= goal.frequent_floor
            and totals[row] >= goal.min_count
            and node["length"] >= goal.min_length
        )
    subset = NodeTable(np.zeros(1, NODE), np.empty(ids, np.int32))
    _mark_open(table, slots, frequent[:found], subset, np.zeros(ids + 1, np.int32))
    closed, kept = np.empty(found + 1, np.int32), 0
    for row in frequent[:found]:
        closed[kept] = row
        kept += table.nodes[row]["kind"] == CLOSED
    return table, frequent[:found], closed[:kept]


@hot_loop
def _mark_open(
    table: NodeTable, slots: Int32s, rows: Int32s, subset: NodeTable, marks: Int32s
) -> None:
    """A set is not closed if it has the count of a frequent set that is one item longer."""
    shorter = subset.nodes[0]
    for row in rows:
        node = table.nodes[row]
        last = shorter["length"] = copy_items(table, node, subset.items, 0) - 1
        for place in range(last, -1, -1):
            subset.items[place], subset.items[last] = subset.items[last], subset.items[place]
            shorter["key"] = np.uint32(node["key"] - item_key(subset.items[last]))
            held = slots[find(slots, table, subset, shorter, marks)] - 1
            if held >= 0 and table.nodes[held]["count"] == node["count"]:
                table.nodes[held]["kind"] = OPEN
