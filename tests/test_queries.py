import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamjobs import Miner
from streamjobs.errors import LimitError, SettingsError
from streamjobs.queries import Query, answer, batch_counts
from tests.support.brute_force import as_dict, brute_force

ITEMS = ["Tea", "teapot", "jam", "milk", "eggs"]
streams = st.lists(
    st.lists(st.lists(st.sampled_from(ITEMS), max_size=4), min_size=1, max_size=6),
    min_size=1,
    max_size=7,
)
other_settings = st.fixed_dictionaries(
    {
        "weights": st.lists(st.sampled_from([0.1, 0.5, 1, 3]), min_size=1, max_size=5),
        "min_support": st.sampled_from([0, 0.1, 0.28, 0.5]),
    },
    optional={
        "min_count": st.integers(1, 3),
        "min_length": st.integers(1, 2),
        "top_k": st.integers(1, 5),
        "exclude": st.just(["milk"]),
        "require": st.just(["jam", "eggs"]),
    },
)


def miner_after(batches, **options):
    miner = Miner(weights=[5, 4, 3, 2, 1], min_support=0.4, **options)
    for batch in batches:
        miner.push(batch)
    return miner


@settings(deadline=None, derandomize=True)
@given(streams, other_settings, st.sampled_from(["frequent", "closed"]))
def test_a_query_equals_a_fresh_run_and_brute_force(batches, options, emit):
    found = answer(miner_after(batches), Query.of(options | {"emit": emit}))
    fresh = Miner(**options)
    *_, slide = [fresh.push(batch) for batch in batches]
    assert as_dict(found.itemsets) == as_dict(getattr(slide, emit))
    assert as_dict(found.itemsets) == brute_force(batches, **options)[emit][0]
    supports = [itemset.support for itemset in found.itemsets]
    assert supports == sorted(supports, reverse=True)


@settings(deadline=None, derandomize=True)
@given(streams, st.sampled_from(["TEA", "a", "zebra"]), st.sampled_from(["frequent", "closed"]))
def test_search_keeps_the_sets_with_a_matching_item(batches, text, emit):
    miner = miner_after(batches, min_length=2)
    query = {"min_support": 0.1, "emit": emit}
    every = as_dict(answer(miner, Query.of(query)).itemsets)
    expected = {x: value for x, value in every.items() if text.lower() in " ".join(x).lower()}
    assert as_dict(answer(miner, Query.of(query | {"search": text})).itemsets) == expected


@pytest.mark.parametrize(
    ("options", "counts", "sizes"),
    [
        ({"trend": 9}, [5, 4, 3, 2, 1], [6, 5, 4, 3, 2]),
        ({"trend": 2}, [12, 3], [15, 5]),
        ({"trend": 9, "weights": [1, 1]}, [5, 4], [6, 5]),
    ],
)
def test_a_trend_counts_by_span_of_batches_newest_first(options, counts, sizes):
    miner = miner_after([["tea"]] * n + [["jam"]] for n in range(1, 6))
    found = answer(miner, Query.of(options | {"min_support": 0, "limit": 1}))
    assert (found.total, found.itemsets[0].counts, found.sizes) == (2, counts, sizes)


@pytest.mark.parametrize("text", [" cafe\u0301 au", "CAFÉ  AU ", "au\u00a0lait"])
def test_search_overlooks_spaces_and_unicode_form(text):
    found = answer(miner_after([[["café au lait"], ["tea"]]]), Query.of({"search": text}))
    assert [itemset.items for itemset in found.itemsets] == [("café au lait",)]


@pytest.mark.parametrize("text", ["0.05", "0,05", "5%", " 5,0 % ", "1/20", "5e-2"])
def test_a_support_is_read_as_people_write_it(text):
    assert Query.of({"min_support": text}).min_support == 0.05


@pytest.mark.parametrize("text", ["2e", "5", "101%", "5%%", "1/0", "nan", "1e999999999", ""])
def test_any_other_support_gets_advice(text):
    with pytest.raises(SettingsError, match="min_support: write a share"):
        Query.of({"min_support": text})


def test_an_empty_window_has_empty_trends():
    assert answer(miner_after([]), Query(trend=5)).sizes == []


def test_any_itemset_can_be_counted():
    miner = miner_after([[["a", "b"], ["c"], ["c"]], [["a"], ["c"], ["c"], ["c"]]])
    assert batch_counts(miner, ["b", "a"]) == {
        "items": ["a", "b"],
        "counts": [0, 1],
        "sizes": [4, 3],
    }
    assert batch_counts(miner, ["a", "never seen"])["counts"] == [0, 0]


def test_a_query_past_its_work_limit_is_refused():
    miner = miner_after([[[i for i in range(12) if i != left_out] for left_out in range(12)]])
    with pytest.raises(LimitError):
        answer(miner, Query(min_support=0), max_work=100)


@pytest.mark.parametrize(
    "fields", [{"min_suport": 1}, {"min_support": "x"}, {"min_support": 5}, {"decay": 0.9999999}]
)
def test_a_bad_setting_is_named(fields):
    with pytest.raises(SettingsError, match=next(iter(fields))):
        answer(miner_after([]), Query.of(fields))
