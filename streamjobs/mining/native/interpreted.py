"""The intrinsics in plain Python, for `NUMBA_DISABLE_JIT=1`. A vector is an array of words."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

LANES = 8  # 64-bit words in a vector

Words = NDArray[np.int64]

_adding = threading.Lock()


def _unsigned(word: int) -> int:
    return int(word) % 2**64


def _signed(word: int) -> np.int64:
    return np.int64((int(word) + 2**63) % 2**64 - 2**63)


def _words_at(array: NDArray[Any], at: int, words: int) -> Words:
    start = int(at) * array.itemsize
    if not 0 <= start <= array.nbytes - 8 * words:
        raise IndexError("a load or a store is out of bounds")
    return array.view(np.uint8)[start : start + 8 * words].view(np.int64)


def _fetch_add(words: Words, at: int, amount: int) -> int:
    with _adding:
        words[at] += amount
        return int(words[at] - amount)


INTRINSICS: dict[str, Any] = {
    "fetch_add": _fetch_add,
    "touch": lambda array, at: None,
    "prefetch": lambda array, at: None,
    "load_word": lambda array, at: _words_at(array, at, 1)[0],
    "store_word": lambda array, at, word: _words_at(array, at, 1).fill(_signed(word)),
    "popcount": lambda word: _unsigned(word).bit_count(),
    "lowest_bit": lambda word: (int(word) & -int(word) or 2**64).bit_length() - 1,
    "leading_zeros": lambda word: 64 - _unsigned(word).bit_length(),
    "swap_bytes": lambda word: _signed(word).byteswap(),
    "float_bits": lambda number: np.float64(number).view(np.int64),
    "load_lanes": lambda array, at: _words_at(array, at, LANES).copy(),
    "store_lanes": lambda array, at, vector: np.copyto(_words_at(array, at, LANES), vector),
    "repeated": lambda word: np.full(LANES, word, np.int64),
    "has_bits": lambda vector: bool(vector.any()),
    "popcounts": lambda vector: np.bitwise_count(vector.view(np.uint64)).astype(np.int64),
    "total": lambda vector: vector.sum(),
    "plus": np.add,
    "times": np.multiply,
    "both": np.bitwise_and,
    "either": np.bitwise_or,
    "differing": np.bitwise_xor,
    "shifted_up": np.left_shift,
    "shifted_down": lambda left, right: (left.view("u8") >> right.view("u8")).view(np.int64),
    "without": lambda left, right: left & ~right,
    "release_gil": lambda steps: None,
    "restore_gil": lambda state: None,
}
