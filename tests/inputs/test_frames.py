import io
from contextlib import suppress

import numpy as np
import pandas
import polars
import pyarrow as pa
import pytest

from streamjobs import InputError, Miner, transactions

FRAMES = [pandas.DataFrame, polars.DataFrame, pa.table]
LONG = {"shop": [1, 2, 1, 1, 2], "till": [8, 8, 8, 9, 8], "sku": ["oat", "oat", "fig", "rye", None]}
ONE_HOT = {"oat": [True, True, False], "fig": [1, 0, None], "rye": [None, False, True]}
BASKETS = [["oat", "fig"], ["oat"], ["rye"]]
MATRIX = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("frame", FRAMES)
def test_every_layout_of_every_library_gives_the_same_batch(frame):
    assert transactions(frame(LONG), transaction=["shop", "till"], items="sku") == BASKETS
    assert transactions(frame(ONE_HOT)) == BASKETS
    assert transactions(frame(ONE_HOT | {"id": [5, 6, 7]}), transaction="id") == BASKETS
    assert transactions(frame(ONE_HOT | {"id": [5, 6, 7]}), items=list(ONE_HOT)) == BASKETS
    assert transactions(frame({"skus": BASKETS}), items="skus") == BASKETS
    wide = {"first": ["oat", "oat", "rye"], "second": ["fig", None, None]}
    assert transactions(frame(wide), items=["first", "second"]) == BASKETS


def test_integers_that_a_null_made_floats_are_integers_again():
    frame = pandas.DataFrame({"order": [1, 1, 2], "sku": [7, None, 8]})
    assert transactions(frame, transaction="order", items="sku") == [[7], [8]]


def test_a_matrix_is_one_hot():
    assert transactions(MATRIX) == [[0, 1], [0], [2]]
    assert transactions(MATRIX * 3, items=["oat", "fig", "rye"]) == BASKETS


class SparseMatrix:
    """As much of SciPy's as is used. Where SciPy is installed, Numba loads it at every start."""

    ndim, dtype, shape = MATRIX.ndim, MATRIX.dtype, MATRIX.shape

    def tocsr(self):
        return MATRIX


def test_a_sparse_matrix_is_one_hot_and_no_batch():
    matrices = [SparseMatrix()]
    with suppress(ImportError):
        from scipy import sparse

        matrices += [sparse.csr_matrix(MATRIX), sparse.csc_array(MATRIX), sparse.coo_array(MATRIX)]
    for matrix in matrices:
        assert transactions(matrix, items=np.array(["oat", "fig", "rye"])) == BASKETS
        with pytest.raises(InputError, match=r"streamjobs\.transactions"):
            Miner(batches=1, min_support=0).push(matrix)


@pytest.mark.parametrize(
    ("frame", "names", "complaint"),
    [
        (pandas.DataFrame(LONG), {}, "not one-hot.*transaction= and items="),
        (pandas.DataFrame(MATRIX * 2), {}, "frame > 0"),
        (pa.table(LONG), {"items": "item"}, "no column 'item'.*'sku'"),
        (pandas.DataFrame(LONG), {"transaction": "sku", "items": "till"}, "row 5 has a null"),
        (MATRIX, {"items": ["a"]}, "1 names for 3 columns"),
        (BASKETS, {}, "neither"),
    ],
)
def test_a_frame_that_cannot_be_read_for_sure_gets_a_reason(frame, names, complaint):
    with pytest.raises(InputError, match=complaint):
        transactions(frame, **names)


@pytest.mark.parametrize(
    "table", [*(frame(LONG) for frame in FRAMES), MATRIX, MATRIX > 0, MATRIX.astype(float)]
)
def test_push_refuses_a_table_and_names_the_call(table):
    with pytest.raises(InputError, match=r"streamjobs\.transactions\("):
        Miner(batches=1, min_support=0).push(table)


def test_the_padding_of_a_frame_is_no_item():
    padded = pandas.read_csv(io.StringIO("oat,fig\noat,\n"), header=None)
    for filled in (padded, padded.astype("string"), padded.fillna("")):
        for batch in (filled.values, filled.values.tolist()):
            found = Miner(batches=1, min_support=0).push(batch).closed
            assert {each.items: each.count for each in found} == {("oat",): 2, ("fig", "oat"): 1}
