"""History from the records of random jobs, held to brute force."""

from collections import Counter
from itertools import chain
from random import Random
from typing import NamedTuple

import msgpack
import pytest

from streamjobs.errors import LimitError
from streamjobs.formats.records import RecordEncoder
from streamjobs.history import trail
from streamjobs.history.past import NotRetained
from streamjobs.history.questions import UNLIMITED, HistoryQuery, answer
from streamjobs.history.trail import Allowance, Trail
from streamjobs.inputs.fields.times import iso_time
from streamjobs.windowing.windows import Windows
from tests.support.random_jobs import (
    BATCHES,
    NOW,
    START,
    UNTIL,
    ingested,
    random_sources,
    random_tables,
)
from tests.support.slow_job import expected_records
from tests.support.streams import shop
from tests.support.windowing import Event, chunk, job


class Stored(NamedTuple):
    at: int
    kafka_key: bytes
    data: bytes

    def offset(self):
        return self.at

    def key(self):
        return self.kafka_key

    def value(self):
        return self.data

    def timestamp(self):
        return 1, NOW

    def __len__(self):
        return len(self.data)


class Topic:
    """One partition of an output, with gaps in its offsets as commits leave them."""

    def __init__(self, config, output, chunks, snapshots=lambda: 0, is_of_the_release=False):
        self.config, self.output, self.messages = config, output, []
        windows, encoder, now_ms = Windows(config), RecordEncoder(config), 0
        for each in [*chunks, None]:
            windows.finish() if each is None else windows.feed([each])
            records = [record for keyed in windows.slides() for record in encoder.slide(keyed)]
            for _ in range(snapshots()):
                windows.tick(now_ms := now_ms + config.output.snapshot_interval_ms)
                records += chain(*map(encoder.snapshot, chain(*windows.snapshots())))
            start = self.messages[-1].at + 2 if self.messages else 0
            for at, record in enumerate((r for r in records if r.output == output), start):
                value = _as_released(record.value) if is_of_the_release else record.value
                self.messages.append(Stored(at, record.key, value))
        self.log = range(self.messages[-1].at + 2 if self.messages else 0)

    def ask(self, key=None, allowance=UNLIMITED, **fields):
        def read(offsets):
            return (message for message in self.messages if message.at in offsets)

        fields |= {n: iso_time(fields[n]) for n in fields.keys() & {"at", "compare", "since"}}
        self.trail = Trail(self.config, key, read, self.log, allowance)
        return answer(self.config, self.trail, HistoryQuery(key=key, emit=self.output, **fields))


def _as_released(value):
    record = msgpack.unpackb(value)
    return msgpack.packb({n: v for n, v in record.items() if n not in ("total", "from_empty")})


def lettered(itemsets):
    return {"".join(each.items): (each.count, each.support) for each in itemsets}


def true_slides(records, idle_ms):
    """(time, {output: sets}) for each slide of one key."""
    closed, slides = {}, []
    for frequent, changes in zip(records[::2], records[1::2], strict=True):
        closed = {x: v for x, v in closed.items() if x not in changes["removed"]}
        closed |= changes["added"] | changes["updated"]
        time = frequent["window"]["end"] or slides[-1][0] + idle_ms
        slides.append((time, {"frequent": frequent["itemsets"], "closed": closed}))
    return slides


@pytest.mark.parametrize("batch", BATCHES)
def test_each_question_gets_the_answer_of_brute_force(batch, monkeypatch):
    monkeypatch.setattr(trail, "HELD_BYTES", 2000)
    monkeypatch.setattr(trail, "SNAPSHOTS_READ", 2)
    asked = Counter()
    for seed in range(25):
        rng = Random(seed)
        config = job(**random_tables(rng, batch))
        parted = config.output.model_copy(update={"max_record_bytes": rng.choice([260, 9000])})
        config = config.model_copy(update={"output": parted})
        output = rng.choice(["frequent", "closed", "closed"])
        log, arrivals = ingested(rng, config, random_sources(rng, config))
        snapshots = rng.choice([lambda: 0, lambda rng=rng: rng.choice([0, 0, 1, 5])])
        topic = Topic(config, output, log, snapshots, is_of_the_release=rng.random() < 0.3)
        for key, records in expected_records(arrivals, config, UNTIL).items():
            if not (slides := true_slides(records, config.state.key_idle_ms)):
                continue
            times = [time for time, _ in slides]
            assert lettered(topic.ask(key)["itemsets"]) == slides[-1][1][output]

            items, limit = rng.choice(["a", "b", "ab", "cd", "abc", "z"]), rng.choice([1, 3, 999])
            found = topic.ask(key, items=list(items), limit=limit)
            assert [(s.time, s.count and (s.count, s.support)) for s in found["slides"]] == [
                (time, sets["frequent"].get(items)) for time, sets in slides[-limit:]
            ], seed
            assert found["has_earlier"] == (limit < len(slides))
            asked["slides"] += sum(bool(each.count) for each in found["slides"])
            if times != sorted(times):
                continue

            with pytest.raises(NotRetained):
                topic.ask(key, at=times[0] - 1)
            moments = sorted(rng.choice(times) + rng.choice([0, 0, 1, 7]) for _ in range(2))
            numbers = [sum(time <= moment for time in times) for moment in moments]
            old, new = (slides[number - 1][1][output] for number in numbers)
            found = topic.ask(key, at=moments[0])
            assert (found["slide"], lettered(found["itemsets"])) == (numbers[0], old), seed
            found = topic.ask(key, at=moments[seed % 2], compare=moments[1 - seed % 2])
            assert lettered(found["added"]) == {x: new[x] for x in new.keys() - old.keys()}
            assert lettered(found["removed"]) == {x: old[x] for x in old.keys() - new.keys()}
            moved = [x for x in old.keys() & new.keys() if old[x] != new[x]]
            for side, sets in (("before", old), ("after", new)):
                listed = lettered(pair[side] for pair in found["updated"])
                assert listed == {x: sets[x] for x in moved}
            asked.update(found["totals"])
    assert min(asked.values()) > 10, asked


@pytest.fixture(scope="module")
def backfill():
    """A closed topic of 1,000 slides with no snapshot, and then 300 snapshots of the last."""
    config = job(batch={"size": 5}, window={"batches": 4}, mining={"min_support": 0.2})
    rows = ("".join(chr(97 + int(item) % 26) for item in row) for row in shop(5000))
    events = [Event(row, START + 1000 * n) for n, row in enumerate(rows)]
    return Topic(config, "closed", [chunk(*events)], iter([0, 301]).__next__)


@pytest.mark.parametrize("question", [{"at": START + 3_000_000}, {"items": ["b"], "limit": 5}])
def test_an_answer_reads_little_of_a_long_topic(backfill, question):
    found = backfill.ask(**question)
    assert (found.get("slide") or found["slides"][0].slide) == (600 if "at" in question else 996)
    assert backfill.trail.messages_read < len(backfill.messages) / 10


def test_past_its_allowance_a_result_is_refused_and_a_sets_history_is_cut(backfill, monkeypatch):
    monkeypatch.setattr(trail, "SPAN_MESSAGES", 50)
    with pytest.raises(LimitError, match="over 5 messages"):
        backfill.ask(allowance=Allowance(5, 10**9), at=START + 3_000_000)
    whole = backfill.ask(items=["b"])
    cut = backfill.ask(allowance=Allowance(800, 10**9), items=["b"])
    assert cut["has_earlier"] and not whole["has_earlier"] and 20 < len(cut["slides"]) < 800
    assert cut["slides"] == whole["slides"][-len(cut["slides"]) :]
    since = backfill.ask(items=["b"], since=START + 4_000_000)["slides"]
    assert since == whole["slides"][800:]


def test_changes_whose_start_has_left_retention_give_no_wrong_answer():
    config = job(batch={"size": 1}, window={"landmark": True}, mining={"min_support": 0})
    topic = Topic(config, "closed", [chunk(*(Event(row, START) for row in "abbb"))])
    topic.log = topic.log[1:]
    with pytest.raises(NotRetained, match="led to slide 4"):
        topic.ask()
    with pytest.raises(NotRetained):
        topic.ask(items=["a"])
    assert [each.count for each in topic.ask(items=["b"])["slides"]] == [1, 2, 3]


def test_an_event_of_next_year_misleads_no_search():
    times = [NOW * 2 if n == 50 else START + 1000 * n for n in range(100)]
    config = job(batch={"size": 1}, window={"batches": 2})
    topic = Topic(config, "frequent", [chunk(*(Event("a", time) for time in times))])
    assert [topic.ask(at=times[n])["slide"] for n in (10, 80)] == [11, 81]


@pytest.mark.parametrize("narrowing", [{"maximal": True}, {"min_length": 2}, {"require": ["b"]}])
def test_a_count_is_not_guessed_from_closed_sets_that_the_settings_narrow(narrowing):
    config = job(batch={"size": 3}, mining={"min_support": 0.5} | narrowing)
    topic = Topic(config, "closed", [chunk(*(Event(row, START) for row in ["ab", "ab", "a"]))])
    counts = [topic.ask(items=list(items))["slides"][0].count for items in ("a", "ab")]
    assert counts == [None, 2]
