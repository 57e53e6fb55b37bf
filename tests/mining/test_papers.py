"""The worked examples of the two papers."""

import pytest

from streamjobs import Miner


def batch(text):
    return [list(word) for word in text.split()]


def by_name(itemsets, field):
    return {"".join(itemset.items): getattr(itemset, field) for itemset in itemsets}


def test_the_weighted_window_at_its_first_two_times():
    miner = Miner(weights=[0.5, 0.3, 0.2], min_support=0.2)
    for text in ("bce abc cde", "ace bc ce abe", "abc ce cde"):
        slide = miner.push(batch(text))
    assert (slide.window, slide.frequent.threshold) == ((3, 10, 3.3), 0.66)
    assert by_name(slide.frequent, "support") == {
        **{"a": 1.3, "b": 1.5, "c": 3.0, "d": 0.7, "e": 2.3},
        **{"ab": 1.0, "ac": 1.0, "bc": 1.2, "cd": 0.7, "ce": 2.0, "de": 0.7},
        **{"abc": 0.7, "cde": 0.7},
    }
    assert miner.counts(batch("a ce be")).tolist() == [[1, 2, 1], [2, 2, 2], [0, 1, 1]]

    slide = miner.push(batch("abcd bcd de abce bce"))
    assert by_name(slide.changes.added, "support") == {
        **{"d": 1.8, "ae": 0.9, "be": 1.2, "cd": 1.3, "bcd": 1.0, "bce": 1.0}
    }
    assert by_name(slide.changes.removed, "support") == {"cde": 0.7}


@pytest.mark.parametrize(
    ("transactions", "constructive_set"),
    [
        ("abc bcd abc bc", {"bcd": 1, "abc": 2, "bc": 4}),
        ("abc bcd abc bc bcd", {"abc": 1, "bcd": 2, "bc": 4}),
        ("abc bcd abc bc bcd abc bc", {"bcd": 1, "abc": 1, "bc": 4}),
        # IncPatSet as printed would also leave ac with its old count of 2.
        ("b ac acd abc", {"b": 2, "ac": 3, "abc": 1, "acd": 1}),
    ],
)
def test_the_constructive_set_of_a_window_of_four(transactions, constructive_set):
    miner = Miner(batches=4, min_support=0, emit=["closed"])
    for row in batch(transactions):
        slide = miner.push([row])
    assert by_name(slide.closed, "count") == constructive_set
