"""Kernels that skip Numba's checks still cannot be handed a wrong array silently."""

import numba
import numpy as np
import pytest

from streamjobs.mining.native.intrinsics import load_word
from streamjobs.mining.native.jit import direct
from streamjobs.mining.store.rows import Rows

DATA, OFFSETS = np.frombuffer(bytearray(b"\x91\xa1a\x90"), np.uint8), np.array([0, 3, 4])


def test_rows_take_plain_arrays():
    assert Rows(DATA, OFFSETS).tolist() == [["a"], []]


@pytest.mark.parametrize(
    ("data", "offsets", "error"),
    [
        (DATA.tobytes(), OFFSETS, TypeError),
        (np.frombuffer(DATA.tobytes(), np.uint8), OFFSETS, TypeError),
        (DATA.view(np.int8), OFFSETS, TypeError),
        (DATA, OFFSETS.astype(np.int32), TypeError),
        (DATA, OFFSETS.astype(float), TypeError),
        (DATA, OFFSETS[::2], TypeError),
        (DATA, OFFSETS[np.newaxis], TypeError),
        (DATA, OFFSETS + 1, ValueError),
        (DATA, OFFSETS[:0], ValueError),
    ],
)
def test_rows_refuse_arrays_that_kernels_would_misread(data, offsets, error):
    with pytest.raises(error, match="Rows"):
        Rows(data, offsets)


def test_with_bounds_checks_a_direct_call_checks_its_types(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    second = direct(numba.njit(lambda values: values[1]))
    assert second(OFFSETS) == 3
    with pytest.raises(TypeError, match="was compiled for"):
        second(OFFSETS[::2])


def test_with_bounds_checks_a_wide_load_checks_its_last_byte():
    load, data = (
        numba.njit(lambda data, at: load_word(data, at), boundscheck=True),
        np.zeros(9, "u1"),
    )
    assert load(data, 1) == 0
    with pytest.raises(IndexError):
        load(data, 2)
