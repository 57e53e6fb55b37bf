"""Every kind of batch that has a reader of its own gives the rows that msgspec would."""

import subprocess
import sys
from decimal import Decimal
from enum import StrEnum

import msgspec
import numba
import numpy as np
import pandas
import pyarrow as pa
import pytest

from streamjobs import InputError, Miner
from streamjobs.mining.store import encoding, text_lists
from streamjobs.mining.store.rows import Rows

TEXTS = ["a", "b", "é", "seven_7", "eight_88", "日本語", "x" * 31, "y" * 32, "z" * 300, None]
NUMBERS = [0, 1, 127, -1, -33, -128, None]
WIDE = [128, 65_535, 65_536, 2**32, 2**63 - 1, -(2**63), None]
ELEMENTS = [
    (TEXTS, pa.string()),
    (TEXTS, pa.large_string()),
    (TEXTS, pa.string_view()),
    (TEXTS, pa.dictionary(pa.int8(), pa.string())),
    (NUMBERS, pa.int8()),
    (NUMBERS, pa.dictionary(pa.int32(), pa.int64())),
    (WIDE, pa.int64()),
    ([0, 2**63, 2**64 - 1], pa.uint64()),
    ([None], pa.null()),
]


@pytest.fixture
def without_msgspec(monkeypatch):
    monkeypatch.setattr(encoding, "_encode_into", None)


@pytest.mark.parametrize(("choices", "kind"), ELEMENTS, ids=[str(kind) for _, kind in ELEMENTS])
@pytest.mark.parametrize("lists", [pa.list_, pa.large_list, pa.list_view])
def test_arrow_lists_whole_sliced_and_chunked(rng, choices, kind, lists, without_msgspec):
    batch = [rng.choices(choices, k=rng.choice([0, 1, 3, 17])) for _ in range(40)]
    whole = pa.array(batch, lists(kind))
    chunks = [whole[5:9], whole[:0], pa.array(batch[9:], lists(kind))[1:]]
    for array in (whole, whole[3:20], whole[:0], pa.chunked_array(chunks)):
        assert Rows.of(array).tolist() == array.to_pylist()


def test_other_columns_that_arrow_holds(without_msgspec):
    batch = [["a", "b"], ["b", "c"]]
    series = pandas.Series(batch, dtype=pandas.ArrowDtype(pa.list_(pa.string())))
    for column in (series, pa.array(batch, pa.list_(pa.string(), 2))):
        assert Rows.of(column).tolist() == batch
    assert Rows.of(pa.array([[], []])).tolist() == [[], []]
    assert len(Rows.of(pa.array([]))) == 0


def test_a_pandas_column_of_python_lists_is_still_read():
    assert Rows.of(pandas.Series([["a", 1], {"b"}])).tolist() == [["a", 1], ["b"]]


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i4", "i8", "u8"])
def test_integer_arrays(dtype, without_msgspec):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    table = np.array([[least, 2, 3], [4, most, 0]] * 40, dtype)
    for array in (table, table.T, table[::2, 1:], table[:0], table[:, :0]):
        assert Rows.of(array).tolist() == array.tolist()
    ragged = [row[: number % 4] for number, row in enumerate(table)]
    assert Rows.of(ragged).tolist() == [row.tolist() for row in ragged]


def test_an_integer_is_the_item_that_its_text_is(rng):
    numbers = {
        sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)
    }
    numbers |= {*range(1100), *rng.sample(range(10**7), 3000)}
    miner = Miner(batches=3, min_support=0)
    miner.add([[str(number)] for number in numbers])
    miner.add([[number] for number in numbers])
    frequent = miner.push(np.array([*numbers])[:, np.newaxis]).frequent
    assert set(frequent) == {((str(number),), 3, 3) for number in numbers}


def test_arrays_are_mined_as_lists_are():
    batch, values = [[1, 2], [2, 3]], [[1.5, None], [Decimal("0.25"), 4]]
    expected = Miner(batches=1, min_support=0).push(batch, [2, 1], values).frequent.top(9)
    as_text = pa.array(batch).cast(pa.list_(pa.string()))
    for array in (np.array(batch), pa.array(batch), as_text):
        worth = pa.array([[1.5, None], [0.25, 4]]).cast(pa.list_(pa.decimal128(9, 2)))
        slide = Miner(batches=1, min_support=0).push(array, pa.array([2, 1]), worth)
        assert slide.frequent.top(9) == expected


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pa.array(["a", "b"]), "a list of items for each transaction, not string"),
        (pa.array([["a"], None]), "transaction 2: it is null"),
        (pa.array([[1.5]]), "text, an integer or null, not double"),
        (pa.array([[["a"]]]), "text, an integer or null, not list"),
        (pa.array([[b"\xff"]]).view(pa.list_(pa.string())), "damaged"),
        (pa.array([["a"], ["b" * 4097]]), "transaction 2: an item may have at most"),
        (np.arange(10_001)[np.newaxis], "transaction 1: a transaction may have at most"),
    ],
)
def test_unusable_arrays_are_refused_by_their_cause(array, message):
    with pytest.raises(InputError, match=message):
        Miner(batches=1, min_support=0).push(array)


@pytest.mark.parametrize("values", [[["1"]], [[float("nan")]], [[1, 2]], [None]])
def test_unusable_arrow_values_are_refused(values):
    with pytest.raises(InputError, match="value"):
        Miner(batches=1, min_support=0).push([["a"]], values=pa.array(values))


def test_an_array_of_numpys_loads_no_arrow():
    code = """
import sys, numpy, streamjobs
miner = streamjobs.Miner(batches=1, min_support=1)
miner.push(numpy.array([[2, 3]]))
assert "pyarrow" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_the_untidy_rows_of_an_array_become_objects(monkeypatch):
    seen, entries = [], Rows.entries
    monkeypatch.setattr(Rows, "entries", lambda rows: seen.append(len(rows)) or entries(rows))
    rows = Rows.of(pa.array([["a"], ["b ", ""], ["é"], ["\tc"], [" d "]]))
    assert seen == [2]
    assert rows.tolist() == [["a"], ["b", None], ["é"], ["c"], ["d"]]


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="only compiled code can call the C API")
@pytest.mark.parametrize("seed", range(5))
def test_lists_of_strings_however_the_buffer_fills(rng, seed, monkeypatch, without_msgspec):
    monkeypatch.setattr(text_lists, "_FIRST_BYTES", rng.randint(32, 200))
    choices = [*TEXTS[:-1], np.str_("of numpy"), StrEnum("Kind", "member").member]
    batch = [rng.choices(choices, k=rng.choice([0, 0, 1, 3, 17, 300])) for _ in range(99)]
    assert Rows.of(batch).tolist() == batch


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="only compiled code reads objects in place")
def test_this_interpreters_lists_are_read_in_place():
    assert text_lists.encode_text_lists([["tea", "a b"], []])[2] is True


@pytest.mark.parametrize("item", ["", " ", " a", "a\t", "long enough\n", "e\u0301", "\u00a0a"])
@pytest.mark.parametrize("place", [0, 50, 99])
def test_one_untidy_item_among_lists_of_strings(item, place, monkeypatch):
    monkeypatch.setattr(text_lists, "_FIRST_BYTES", 64)
    batch = [["a", item] if row == place else ["a"] for row in range(100)]
    assert Rows.of(batch).tolist() == [Rows.of([row]).tolist()[0] for row in batch]
    assert item not in Rows.of(batch).tolist()[place]


def test_lists_of_strings_on_an_interpreter_with_another_layout(monkeypatch):
    monkeypatch.setattr(text_lists.objects, "ARE_READABLE", False)
    assert Rows.of([["a", "b "]] * 100).tolist() == [["a", "b"]] * 100


@pytest.mark.parametrize("row", [[1], [None], ("a",), {"a"}, np.array([2])])
def test_one_row_of_another_kind_among_lists_of_strings(row):
    batch = [["a"]] * 99 + [row]
    assert bytes(Rows.of(batch)).endswith(msgspec.msgpack.encode(Rows.of([row]).tolist()[0]))
    assert len(Rows.of(batch)) == 100


@pytest.mark.parametrize("row", ["ab", None, [1.5], ["\ud800"], ["a"] * 10_001, ["b" * 4097]])
def test_one_unusable_row_among_lists_of_strings(row):
    with pytest.raises(InputError):
        Rows.of([["a"]] * 99 + [row])
