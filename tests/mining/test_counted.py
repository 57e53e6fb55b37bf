"""A row with a count stands for so many transactions."""

import gzip
import io
import random
import tracemalloc
from decimal import Decimal

import msgspec
import numpy as np
import pytest

from streamjobs import Miner
from streamjobs.errors import InputError, LimitError
from tests.support.brute_force import as_dict
from tests.support.streams import shop

BILLION = 10**9


def test_counts_far_past_32_bits_reach_every_output():
    miner = Miner(weights=[2, 1], min_support=0.1, emit=["frequent", "closed", "rules"])
    miner.push([["a", "b"], ["a"], ["c"]], counts=[5 * BILLION, 15 * BILLION, 1])
    slide = miner.push([["a", "b"]], counts=[BILLION])
    assert slide.window == (2, 21 * BILLION + 1, 22 * BILLION + 1)
    assert sorted(slide.changes.updated) == [
        (("a",), 21 * BILLION, 22 * BILLION),
        (("a", "b"), 6 * BILLION, 7 * BILLION),
    ]
    assert [rule[:5] for rule in slide.rules] == [(("b",), ("a",), 6 * BILLION, 7 * BILLION, 1)]
    assert miner.counts([["a"], ["c"]]).tolist() == [[BILLION, 20 * BILLION], [0, 1]]
    assert miner.batch_sizes.tolist() == [BILLION, 20 * BILLION + 1]


@pytest.mark.parametrize("most", [BILLION, 10**14])
def test_memory_does_not_grow_with_the_counts_even_if_all_differ(most):
    def peak(counts):
        tracemalloc.start()
        Miner(batches=1, min_support=0.01).push(rows, counts)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    rows = shop(20_000)
    different = np.array(random.Random(0).sample(range(most), len(rows)))
    peak(different)
    assert peak(different) < 2 * peak(None)


@pytest.mark.parametrize(
    "counts", [(2, 0, 1), [2.0, np.int8(0), Decimal(1)], np.array([2, 0, 1], "f4"), iter([2, 0, 1])]
)
def test_a_count_is_any_whole_number_and_0_is_skipped(counts):
    slide = Miner(batches=1, min_support=0).push([["a"], ["b"], ["c"]], counts)
    assert as_dict(slide.closed) == {("a",): (2, 2), ("c",): (1, 1)}


@pytest.mark.parametrize(
    ("counts", "error", "cause"),
    [
        *[
            ([1, count], InputError, "transaction 2: a count must be a whole number")
            for count in (-1, 0.5, float("nan"), float("inf"), "2", None, True, [1])
        ],
        ([1], InputError, "1 counts for 2 transactions"),
        (2, InputError, "takes a list"),
        ([1, 10**30], LimitError, "overflow"),
        ([1, 2**61], LimitError, "overflow"),
    ],
)
@pytest.mark.parametrize("call", ["push", "amend", "resume"])
def test_unusable_counts_are_refused_and_change_nothing(counts, error, cause, call):
    miner, batch = Miner(batches=5, min_support=0), [["b"], ["c"]]
    miner.push([["a"]], [2**61])
    arguments = {
        "push": (batch, counts),
        "amend": (1, batch, counts),
        "resume": ([batch, batch], [None, counts]),
    }
    with pytest.raises(error, match=cause):
        getattr(miner, call)(*arguments[call])
    slide = miner.mine()
    assert (slide.window.batches, slide.closed) == (1, [(("a",), 2**61, 2**61)])


def test_a_long_array_of_counts_is_checked_as_a_list_is():
    miner, batch = Miner(batches=1, min_support=0), [[n % 2] for n in range(200)]
    assert miner.push(batch, np.array([0, 9, 200, 9] * 100, "u1")[::2]).closed == [
        (("1",), 20_000, 20_000)
    ]
    with pytest.raises(InputError, match="transaction 1: a count"):
        miner.push(batch, np.arange(200) - 1)
    with pytest.raises(LimitError, match="overflow"):
        miner.push(batch, np.full(200, 2**63, "u8"))


def test_a_weighted_total_past_64_bits_is_refused_also_when_an_empty_batch_brings_it():
    miner = Miner(weights=[1, 8], min_support=0)
    miner.push([["a"]], [2**61])
    with pytest.raises(LimitError, match="overflow"):
        miner.add_empty(1)
    assert miner.batch_sizes.tolist() == [2**61]


@pytest.mark.parametrize(("counts", "version"), [(None, 1), ([1, 1], 1), ([1, 2**60 + 1], 2)])
def test_a_saved_window_has_the_oldest_version_that_holds_it(counts, version):
    miner, file = Miner(batches=2, min_support=0), io.BytesIO()
    miner.resume([[["a"]], [["a"], ["b"]]], [None, counts])
    miner.save(file)
    assert msgspec.msgpack.decode(gzip.decompress(file.getvalue()))["streamjobs_window"] == version
    assert as_dict(Miner.load(io.BytesIO(file.getvalue())).closed) == as_dict(miner.closed)
