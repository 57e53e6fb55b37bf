"""Values through chunks, orders, late events, checkpoints and changed settings."""

from dataclasses import replace
from random import Random

import msgspec
import numpy as np
import pytest

from streamjobs.formats.records import RecordEncoder
from streamjobs.formats.results import decode
from streamjobs.formats.views import Views
from streamjobs.mining.store.line_values import with_values
from streamjobs.state import key_store
from streamjobs.windowing.chunks import Chunk, decode_chunk, encode_chunk
from streamjobs.windowing.merging import merged, merging_intervals
from streamjobs.windowing.windows import Windows
from tests.support.brute_force import as_dict, brute_force_values
from tests.support.schema import check_record
from tests.support.windowing import Event, events_of, job

KEYS = "stuvwxyz!"  # enough to be mined together


def priced(lines):
    """`lines` are pairs of an event and the values of its items."""
    events = events_of([event for event, _ in lines])
    values = np.array([value for _, own in lines for value in own], float)
    return replace(events, rows=with_values(events.rows, values))


class Followed:
    """A worker with a dict for its state topic, and a subscriber."""

    def __init__(self, config):
        self.stored, self.views = {}, Views()
        self.config, self.windows = config, Windows(config)

    def feed(self, events, watermark=None):
        self.windows.feed(list(map(decode_chunk, encode_chunk(Chunk(events, "", watermark)))))
        return self.publish()

    def publish(self):
        encode = RecordEncoder(self.config).slide
        values = [record.value for keyed in self.windows.slides() for record in encode(keyed)]
        for value in values:
            self.views.apply(decode(value))
        return values

    def restart(self, config=None):
        self.stored = {n: v for n, v in (self.stored | self.windows.checkpoint()).items() if v}
        self.config = config or self.config
        self.windows = Windows(self.config, self.stored)

    def sets(self, key=None):
        frequent, closed = self.views.frequent[key], self.views.closed[key]
        return {"frequent": as_dict(frequent.itemsets), "closed": as_dict(closed.itemsets.values())}


@pytest.mark.parametrize("seed", range(8))
def test_orders_that_straggle_over_restarts_equal_brute_force(seed, monkeypatch):
    monkeypatch.setattr(key_store, "SEGMENT_BYTES", 200)
    rng, weights = Random(seed), [0.5, 0.3, 0.2]
    mining = {"min_support": 0.1} | [{}, {"rank_by": "value", "top_k": 3}][seed % 2]
    followed = Followed(
        job(
            input={"key": "key", "transaction": "id", "value": "price"},
            batch={"interval": "100ms"},
            window={"weights": weights},
            orders={"gap": "10ms"},
            mining=mining,
            output={"format": rng.choice(["json", "msgpack"])},
        )
    )
    lines, orders = [], {}
    for order in range(120):
        key, interval = KEYS[order % len(KEYS)], order // 24
        start = 100 * interval + rng.randrange(60)
        delay = rng.choice([0, 0, 0, 100 * rng.randint(0, 4 - interval)])
        own = [(rng.choice("abcd"), rng.randint(-300, 999) / 100) for _ in range(rng.randint(1, 5))]
        orders.setdefault((key, interval), []).append(list(zip(*own, strict=True)))
        for at, (item, value) in enumerate(own, start):
            lines.append((Event(item, at, key, str(order), arrival=at + delay), [value]))
    lines.sort(key=lambda line: line[0].arrival)
    while lines:
        sent, lines = lines[: (count := rng.randint(1, 30))], lines[count:]
        followed.feed(priced(sent), sent[-1][0].arrival)
        rng.choice([followed.restart, followed.publish])()
    followed.windows.finish()
    followed.publish()
    for key in KEYS:
        held = [orders[key, interval] for interval in (2, 3, 4)]
        batches, values = ([[order[side] for order in batch] for batch in held] for side in (0, 1))
        assert followed.sets(key) == brute_force_values(batches, values, weights, **mining)


def test_changed_settings_show_at_once():
    def settings(value=None, **mining):
        tables = {"batch": {"size": 1}, "mining": {"min_support": 0} | mining}
        return job(input={"value": value}, **tables)

    followed = Followed(settings())
    followed.feed(events_of([Event("a")]))

    def closed_after(config):
        followed.restart(config)
        for value in followed.publish():
            check_record(msgspec.msgpack.decode(value))
        return followed.sets()["closed"]

    assert closed_after(settings("price")) == {("a",): (1, 1, 0)}
    followed.feed(priced([(Event("b"), [2.5])]))
    assert closed_after(settings("net")) == {("a",): (1, 1, 0), ("b",): (1, 1, 2.5)}
    assert closed_after(settings("net", top_k=1, rank_by="value")) == {("b",): (1, 1, 2.5)}
    assert closed_after(settings()) == {("a",): (1, 1), ("b",): (1, 1)}


def test_equal_baskets_are_merged_only_if_their_values_are_equal_too():
    config = job(input={"value": "price"}, batch={"interval": "10ms"})
    events = priced([(Event("ab"), [0.1, n % 3]) for n in range(300)])
    followed = Followed(config)
    followed.feed(fewer := merged(events, merging_intervals(config)), 10)
    assert (len(fewer), followed.sets()["closed"]) == (3, {("a", "b"): (300, 300, 330)})


def test_the_dead_letter_of_a_late_event_has_its_values():
    config = job(input={"value": "price"}, batch={"interval": "10ms"})
    followed = Followed(config)
    followed.feed(priced([(Event("a", 100), [1]), (Event("ab", 5, arrival=100), [2, -3.5])]), 200)
    ((reason, late),) = followed.windows.take_refused()
    ((_, letter),) = RecordEncoder(config).events(late)
    expected = {"items": ["a", "b"], "time": 5, "count": 1, "values": [2, -3.5]}
    assert (reason, msgspec.msgpack.decode(letter)) == ("late", expected)


def test_alerts_see_the_same_items_with_values_or_without():
    def alerts(value):
        tables = {"batch": {"size": 50}, "window": {"batches": 12}}
        mining = {"min_support": 0.1, "emit": ["alerts"]}
        lines = [(Event("ab" if n < 600 else "cd"), [n, 1]) for n in range(700)]
        events = priced(lines) if value else events_of([event for event, _ in lines])
        return Followed(job(input={"value": value}, mining=mining, **tables)).feed(events)

    assert alerts("price") == alerts(None) != []


def test_ranking_by_value_needs_values_and_values_need_items():
    with pytest.raises(ValueError, match=r"rank_by value needs input\.value"):
        job(mining={"min_support": 0, "rank_by": "value"})
    with pytest.raises(ValueError, match="so it needs items"):
        job(input={"attributes": ["route"], "value": "bytes"})
