import json

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamjobs.errors import InputError
from streamjobs.formats.results import Changes, Frequent, Itemset, decode
from streamjobs.formats.views import Gap, Views
from tests.support.records import alert, closed_topic, counts_of, record


def apply(views, records):
    return [event for each in records for event in views.apply(decode(msgpack.packb(each)))]


closed_sets = st.dictionaries(st.sampled_from("abcde").map(tuple), st.integers(1, 3))


@given(st.lists(closed_sets, min_size=1, max_size=10), st.data())
def test_a_view_is_right_or_absent_whatever_records_are_lost(slides, data):
    records = closed_topic(slides, snapshot_every=3)
    lost = data.draw(st.sets(st.integers(0, len(records) - 1)))
    views = Views()
    for index, each in enumerate(records):
        if index not in lost:
            apply(views, [each])
            if view := views.closed.get(None):
                assert counts_of(view) == slides[view.slide - 1]


@given(st.lists(closed_sets, min_size=3, max_size=10), st.data())
def test_joining_before_the_last_snapshot_gives_the_last_slide(slides, data):
    records = closed_topic(slides, snapshot_every=3)
    snapshots = [i for i, r in enumerate(records) if r["type"] == "snapshot" and r["part"] == 0]
    views = Views()
    apply(views, records[data.draw(st.integers(0, snapshots[-1])) :])
    assert views.closed[None].slide == len(slides)
    assert counts_of(views.closed[None]) == slides[-1]
    assert not views.waiting


def test_parts_come_out_as_one_record():
    (whole,) = apply(Views(), closed_topic([{("a",): 1, ("b",): 2, ("c",): 3}]))
    assert whole.parts == 3
    assert whole.added == [Itemset(("a",), 1, 1), Itemset(("b",), 2, 2), Itemset(("c",), 3, 3)]


def test_a_missed_slide_is_told_once_and_a_snapshot_mends_it():
    records = closed_topic([{("a",): n} for n in range(1, 6)], snapshot_every=4)
    events = apply(Views(), [each for each in records if each["slide"] != 2])
    assert [type(event).__name__ for event in events] == ["Changes", "Gap", "Snapshot", "Changes"]
    assert events[1] == Gap(None, last_slide=1, next_slide=3)


def test_a_gap_in_one_key_leaves_the_others_alone():
    views = Views()
    north, south = (closed_topic([{("a",): 1}, {("a",): 2}], key=key) for key in "ns")
    apply(views, [north[0], south[1], north[1]])
    assert list(views.closed) == ["n"]
    assert list(views.waiting) == ["s"]


def test_a_job_that_starts_over_is_a_gap_and_replaces_the_view():
    views = Views()
    apply(views, closed_topic([{("a",): 1}, {("a",): 2}]))
    gap, first = apply(views, closed_topic([{("b",): 1}]))
    assert (gap, type(first)) == (Gap(None, 2, 1), Changes)
    assert counts_of(views.closed[None]) == {("b",): 1}


def emptied(each):
    return each | {"window": each["window"] | {"transactions": 0}}


def changes(slide, key="north", added="", removed="", **fields):
    lists = {
        name: [{"items": [item], "count": 1, "support": 1.0} for item in items]
        for name, items in {"added": added, "updated": "", "removed": removed}.items()
    }
    return record("closed", slide, key, **lists) | fields


@pytest.mark.parametrize(("slide", "fields"), [(3, {"from_empty": True}), (1, {})])
def test_an_emptied_key_is_dropped_and_returns_with_no_gap(slide, fields):
    views = Views()
    events = apply(views, [changes(1, added="a"), emptied(changes(2, removed="a"))])
    assert [event.slide for event in events] == [1, 2] and not views.closed
    (event,) = apply(views, [changes(slide, added="b", **fields)])
    assert type(event) is Changes and counts_of(views.closed["north"]) == {("b",): 1}


def test_an_emptied_key_waits_for_no_snapshot():
    views = Views()
    events = apply(views, [changes(4, added="a"), emptied(changes(5, removed="a"))])
    assert [type(event) for event in events] == [Gap, Changes]
    assert not views.waiting and not views.closed


def test_a_missed_emptying_is_a_gap_that_the_return_mends():
    views = Views()
    events = apply(views, [changes(1, added="a"), changes(3, added="b", from_empty=True)])
    assert events[1] == Gap("north", 1, 3)
    assert counts_of(views.closed["north"]) == {("b",): 1}


def test_the_global_window_stays_when_it_is_empty():
    views = Views()
    apply(views, [changes(1, None, added="a"), emptied(changes(2, None, removed="a"))])
    apply(views, [emptied(record("frequent", 2, itemsets=[]))])
    assert views.closed[None].slide == views.frequent[None].slide == 2


def test_each_topic_drops_an_emptied_key_at_its_own_pace():
    views = Views()
    restated = [record("frequent", 2, "north", itemsets=[]), record("rules", 2, "north", rules=[])]
    ended = [emptied(each | {"slide": 3}) for each in restated]
    events = apply(views, [changes(1, added="a"), *restated, *ended, changes(2, added="b")])
    assert not views.frequent and not views.rules and views.closed["north"].slide == 2
    assert len(events) == 6


def test_a_missed_frequent_slide_is_a_gap():
    events = apply(Views(), [record("frequent", slide, itemsets=[]) for slide in (4, 5, 7)])
    assert [type(event) for event in events] == [Frequent, Frequent, Gap, Frequent]


def test_an_alert_is_held_from_firing_until_resolved():
    views = Views()
    apply(views, [alert(["a"], "firing"), alert(["b"], "firing"), alert(["a"], "resolved")])
    assert [each.items for each in views.alerts[None].values()] == [("b",)]


def test_json_and_msgpack_decode_alike():
    (each,) = closed_topic([{("é",): 1}])
    assert decode(json.dumps(each).encode()) == decode(msgpack.packb(each))


def test_an_unknown_type_is_skipped_and_an_unknown_field_ignored():
    assert decode(b'{"version": 2, "type": "forecast"}') is None
    assert decode(msgpack.packb(record("frequent", 1, itemsets=[], new=1))).slide == 1


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"hello", "not a streamjobs record"),
        (b'{"version": 1, "type": "closed"}', "missing required field"),
        (b'{"version": 2, "type": "closed"}', "version 2"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(value, cause):
    with pytest.raises(InputError, match=cause):
        decode(value)
