"""What a `Miner` accepts, refuses and promises at the edges."""

import gc
import gzip
import io
import os
import shutil
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from pathlib import Path

import fim
import msgspec
import numpy as np
import pytest

import streamjobs
from streamjobs import Itemset, Miner
from streamjobs.errors import InputError, LimitError, SettingsError
from streamjobs.mining.search import matrix
from streamjobs.mining.store.rows import MAX_ITEM_BYTES, MAX_ITEMS, Rows
from tests.support.brute_force import as_dict
from tests.support.streams import shop


def mined(batch, **options):
    return Miner(**{"batches": 1, "min_support": 0} | options).push(batch)


def test_a_set_exactly_on_the_threshold_is_frequent():
    assert 0.28 * 25 > 7
    slide = mined([["a"]] * 7 + [[]] * 18, min_support=0.28)
    assert (slide.frequent, slide.frequent.threshold) == ([Itemset(("a",), 7, 7.0)], 7.0)


@pytest.mark.parametrize(
    "number", [0, 7, -1, -32, -33, 200, -200, 70_000, 2**63, -(2**63), 2**64 - 1, 10**30]
)
def test_an_integer_is_its_decimal_text(number):
    assert mined([[number, str(number), None], [str(number)]]).closed == [((str(number),), 2, 2.0)]


def test_items_are_sorted_as_python_sorts_text():
    items = ["\0", "Z", "a", "a\0", "abcdefg", "abcdefgh", "abcdefgi", "é", "😀", "x" * 4096]
    assert mined([items[::-1]], emit=["closed"]).closed[0].items == tuple(sorted(items))


@pytest.mark.parametrize(
    "batch",
    [
        [{"1", "2"}, frozenset({1, 2})],
        np.array([[1, 2], [2, 1]]),
        [np.array(["1", "2"]), [np.str_("1"), np.int8(2)]],
        (iter(row) for row in [(1, 2), range(1, 3)]),
    ],
)
def test_rows_may_be_sets_arrays_or_iterators(batch):
    assert mined(batch).closed == [(("1", "2"), 2, 2.0)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("milk", "must be a list"),
        ({"a": 1}, "must be a list"),
        (None, "must be a list"),
        *[([item], "must be text") for item in (1.5, True, b"a", ["a"], {"a": 1}, object())],
        (["\ud800"], "must be text"),
        ([10**30, 1.5], "must be text"),
        (list(range(MAX_ITEMS + 1)), "at most 10,000 items"),
        (["x" * (MAX_ITEM_BYTES + 1)], "at most 4,096 bytes"),
    ],
)
def test_a_refused_batch_names_the_cause_and_changes_nothing(row, cause):
    miner = Miner(batches=2, min_support=0)
    miner.push([["a"]])
    with pytest.raises(InputError, match=cause):
        miner.push([["b"], row])
    assert miner.push([["a"]]).closed == [(("a",), 2, 2.0)]
    kept, reasons = Rows.sift([["b"], row, ["c"]])
    assert (kept.tolist(), list(reasons)) == ([["b"], ["c"]], [1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "the window needs one of"),
        ({"batches": 2, "weights": [1]}, "give one of them"),
        ({"batches": 0}, "batches must be a whole number"),
        ({"weights": []}, "from 1 to"),
        ({"weights": [1, 4e-10]}, "positive at 9 decimal places"),
        ({"weights": [float("nan")]}, "must be a number"),
        ({"weights": [1e10]}, "overflow"),
        ({"decay": 1}, "between 0 and 1"),
        ({"half_life": 1e9}, "raise cutoff"),
        ({"tiers": [(0, 1)]}, "at least 1"),
        ({"batches": 1, "reset_every": 3}, "needs landmark"),
        ({"batches": 1, "min_support": 5}, "min_count takes"),
        ({"batches": 1, "emit": "closed"}, "takes a list"),
        ({"batches": 1, "emit": ["open"]}, "emit takes some of"),
        ({"batches": 1, "exclude": [1], "require": ["1"]}, "in both"),
        ({"batches": 1, "suport": 1}, "unknown option 'suport'"),
    ],
)
def test_bad_options_are_refused_by_name(options, cause):
    with pytest.raises(SettingsError, match=cause):
        Miner(**{"min_support": 0.1} | options)


def test_a_decay_ends_before_its_weight_rounds_to_zero():
    schedule = Miner(decay=Decimal("0.1"), cutoff=0, min_support=0).model.schedule
    assert schedule.weights.tolist() == [10**power for power in range(9, -1, -1)]


def test_a_total_past_64_bits_is_refused_and_the_window_kept():
    miner = Miner(weights=[5e9, 1e-9], min_support=0)
    miner.push([["a"]])
    with pytest.raises(LimitError, match="overflow"):
        miner.push([["a"], ["b"]])
    assert miner.push([]).closed == [(("a",), 1, 1e-9)]


def test_an_output_that_was_not_asked_for_says_so():
    with pytest.raises(SettingsError, match="add 'closed' to emit"):
        _ = mined([["a"]], emit=["frequent"]).changes


def test_itemsets_are_a_sequence():
    frequent = mined(shop(200), min_support=0.05).frequent
    listed = list(frequent)
    assert [frequent[0], frequent[-1], list(frequent[9:2:-2])] == [
        listed[0],
        listed[-1],
        listed[9:2:-2],
    ]
    assert [s.support for s in frequent.top(5)] == sorted(frequent.supports, reverse=True)[:5]
    with pytest.raises(IndexError):
        frequent[len(listed)]


def test_a_basket_of_200_items_is_one_closed_set():
    slide = mined([range(200)])
    assert [len(itemset.items) for itemset in slide.closed] == [200]
    assert (len(slide.frequent), slide.frequent.truncated, slide.frequent.threshold) == (0, True, 2)


def test_2_to_the_200_closed_sets_are_cut_to_the_budget():
    slide = mined([set(range(200)) - {gap} for gap in range(200)], max_itemsets=30_000)
    for itemsets in (slide.frequent, slide.closed):
        assert (len(itemsets), itemsets.truncated, itemsets.threshold) == (200 + 19_900, True, 198)


def test_a_query_stops_at_its_work_limit():
    miner = Miner(batches=1, min_support=0.5)
    miner.push(shop(2000))
    with pytest.raises(LimitError, match="work limit"):
        miner.query(min_support=0.001, max_work=10_000)


@pytest.mark.parametrize(
    ("output", "target"), [("frequent", "s"), ("closed", "c"), ("closed", "m")]
)
def test_a_large_window_equals_pyfim(output, target):
    batches = [shop(4000, seed) for seed in range(4)]
    miner = Miner(weights=[3, 2, 1], min_support=0.001, maximal=target == "m")
    for batch in batches:
        slide = miner.push(batch)
    rows = [row for weight, batch in enumerate(batches) for row in batch * weight]
    expected = fim.fpgrowth(rows, target=target, supp=-24)
    assert {s.items: s.support for s in getattr(slide, output)} == {
        tuple(sorted(items)): support for items, support in expected
    }


@pytest.mark.parametrize("min_support", [0, 0.01])
def test_single_transactions_do_not_mine_the_window_again(min_support, monkeypatch):
    rows = shop(3000)
    miner = Miner(batches=1000, min_support=min_support, max_length=4)
    for row in rows[:1100]:
        miner.push([row])
    expected = mined(rows[-1000:], min_support=min_support, max_length=4)
    monkeypatch.delattr(matrix, "build")
    for row in rows[1100:]:
        slide = miner.push([row])
    assert as_dict(slide.closed) == as_dict(expected.closed)
    assert as_dict(slide.frequent) == as_dict(expected.frequent)


def test_a_long_window_mines_only_its_newest_stretch(monkeypatch):
    options = {"weights": range(60, 0, -1), "min_support": 0.01, "exclude": ["2"]}
    batches = [[[*row, f"week {seed // 9}"] for row in shop(1500, seed % 7)] for seed in range(80)]
    miner, build, rows_mined = Miner(**options), matrix.build, []
    miner.resume(batches[:60])
    miner.push(batches[60])
    monkeypatch.setattr(matrix, "build", lambda *a: rows_mined.append(len(a[2])) or build(*a))
    for batch in batches[61:]:
        slide = miner.push(batch)
    assert max(rows_mined) <= 5 * 1500
    expected = Miner(**options).resume(batches)
    assert as_dict(slide.frequent) == as_dict(expected.frequent)
    assert as_dict(slide.closed) == as_dict(expected.closed)


@pytest.mark.parametrize("model", [{"batches": 50}, {"weights": [2, 1]}])
def test_ever_new_items_leave_memory_flat(model):
    def held_after(slides):
        for number in slides:
            miner.push([[f"order {number:200}", number + 1, "shop"]])
        gc.collect()  # empties the interpreter's free lists
        return tracemalloc.get_traced_memory()[0]

    miner = Miner(**model, min_support=0)
    held_after(range(100))
    tracemalloc.start()
    early, late = held_after(range(100, 1000)), held_after(range(1000, 5000))
    tracemalloc.stop()
    assert late < early + 100_000  # the names alone take 800,000 bytes


def test_a_landmark_window_starts_over_on_schedule():
    miner = Miner(landmark=True, batches=1, reset_every=3, min_support=0)
    assert [miner.push([["a"]]).closed[0].count for _ in range(7)] == [1, 2, 3, 1, 2, 3, 1]


def test_a_landmark_window_stops_whole_at_its_memory_limit():
    miner, pushed = Miner(landmark=True, max_memory_mb=1, min_support=1), 0
    with pytest.raises(LimitError, match="max_memory_mb = 1"):
        while pushed < 1000:
            miner.push([["a", "b"]] * 1000)
            pushed += 1
    assert miner.query().closed == [(("a", "b"), 1000 * pushed, 1000 * pushed)]


def test_a_copy_goes_its_own_way():
    miner = Miner(batches=2, min_support=0)
    miner.push([["a"]])
    twin = miner.copy()
    miner.push([["b"]])
    assert twin.push([["c"]]).changes == ([(("c",), 1, 1.0)], [], [])
    assert as_dict(miner.query().closed).keys() == {("a",), ("b",)}


def test_a_saved_window_carries_on_as_the_miner_does(tmp_path):
    miner = Miner(weights=np.array([0.5, 0.3, 0.2]), min_support=Decimal("0.02"), exclude={"1"})
    for seed in range(4):
        miner.push(shop(100, seed))
    miner.save(tmp_path / "shop.window")
    loaded = Miner.load(tmp_path / "shop.window")
    changes, expected = (each.push(shop(100, 9)).changes for each in (loaded, miner))
    assert list(map(as_dict, changes)) == list(map(as_dict, expected))


def saved_file(**fields):
    body = {
        "streamjobs_window": 1,
        "window": {"batches": 2},
        "mining": {"min_support": 0.5},
        "batch_sizes": [1, 1],
        "transactions": b"\x91\xa1a\x92\xa1a\xa1b",
    }
    return io.BytesIO(gzip.compress(msgspec.msgpack.encode(body | fields)))


def test_version_1_of_the_saved_window_opens():
    assert as_dict(Miner.load(saved_file()).closed) == {("a",): (2, 2), ("a", "b"): (1, 1)}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (io.BytesIO(b"a b c\n"), "Not a gzipped file"),
        (io.BytesIO(saved_file().read()[:30]), "ended before"),
        (saved_file(streamjobs_window=3), "version 3"),
        (saved_file(batch_sizes=[5]), "do not add up"),
        (saved_file(transactions=b"\x93\xa5a"), "ends inside"),
        (saved_file(transactions=b"\x91\xa1\xff\x90"), "utf-8"),
    ],
)
def test_a_damaged_saved_window_is_refused(file, cause):
    with pytest.raises(InputError, match=cause):
        Miner.load(file)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_miner_imports_neither_faust_nor_kafka():
    loaded = python("import sys; from streamjobs import Miner; print(*sys.modules)").stdout.split()
    assert "numba" in loaded
    assert not {"faust", "confluent_kafka", "aiokafka"} & set(loaded)


def test_only_a_cold_compile_says_what_it_is_doing(tmp_path):
    code = "from streamjobs.mining.store.rows import Rows; Rows.of([])"
    cold, warm = (python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert "Compiling" in cold.stderr
    assert (warm.returncode, warm.stderr) == (0, "")


@pytest.mark.parametrize("subroutines", ["mining/native/bitsets.py", "alerts/codes.py"])
def test_no_machine_code_outlives_a_change_to_a_subroutine(tmp_path, subroutines):
    package = shutil.copytree(Path(streamjobs.__file__).parent, tmp_path / "streamjobs")
    code = "from streamjobs.mining.native.jit import cache_folder; print(cache_folder())"
    copy_first = {"PYTHONPATH": str(tmp_path), "PYTHONSAFEPATH": "1"}
    before = python(code, **copy_first).stdout
    with (package / subroutines).open("a") as source:
        source.write("CHANGED = True\n")
    assert python(code, **copy_first).stdout not in (before, "")


def test_an_empty_transaction_shares_no_item_with_its_neighbour(monkeypatch):
    build = matrix.build
    monkeypatch.setattr(matrix, "build", lambda *args: build(*args[:-1], 3))
    names = [f"{number:02}" for number in range(60)]
    slide = mined([names] * 9 + [[], names], emit=["closed"])
    assert slide.closed == [(tuple(names), 10, 10)]
