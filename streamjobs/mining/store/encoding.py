"""A batch of any kind as one MessagePack array, by the quickest reader that takes it."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from streamjobs.mining.native.jit import Bytes, Int64s
from streamjobs.mining.store.arrays import encode_array
from streamjobs.mining.store.not_frames import refuse_frame
from streamjobs.mining.store.row_checks import BAD_ITEM, FAULTS, NOT_A_LIST, RowError
from streamjobs.mining.store.text_lists import encode_text_lists
from streamjobs.mining.store.tidying import tidy

_MANY_ROWS = 32  # msgspec is quicker for fewer


def encode_batch(batch: Any) -> tuple[Bytes, Int64s, bool]:
    """The bytes, their rows' offsets, and whether the rows are known to be good and tidy.

    If they are not, `find_rows` is yet to write the offsets.
    """
    if type(batch) is not list:
        refuse_frame(batch)
        return _unchecked(*arrays) if (arrays := encode_array(batch)) else encode_batch(list(batch))
    if len(batch) >= _MANY_ROWS:
        if lists := encode_text_lists(batch):
            return lists
        if arrays := encode_array(batch):
            return _unchecked(*arrays)
    encoded = bytearray()
    try:
        _encode_into(batch, encoded)
    except OverflowError:  # MessagePack's integers end at 64 bits
        return encode_batch([_with_integers_as_text(row) for row in batch])
    except (TypeError, ValueError, RecursionError) as error:
        raise RowError(f"{FAULTS[BAD_ITEM]} ({error})") from None
    return _unchecked(np.frombuffer(encoded, np.uint8), len(batch))


def _unchecked(data: Bytes, rows: int) -> tuple[Bytes, Int64s, bool]:
    return data, np.empty(rows + 1, np.int64), False


def as_builtin(value: object) -> object:
    """NumPy's values, and any iterable, in a form that msgspec encodes."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Iterable):
        return list(value)
    if type(value).__name__ in ("NAType", "NaTType"):  # the nulls of pandas
        return None
    raise TypeError(f"found a {type(value).__name__}")


_encode_into = msgspec.msgpack.Encoder(enc_hook=as_builtin).encode_into


def _with_integers_as_text(row: Any) -> Any:
    if isinstance(row, str | bytes | dict) or not isinstance(row, Iterable):
        raise RowError(FAULTS[NOT_A_LIST])
    items = [str(item) if type(item) is int else tidy(item) for item in row]
    if not all(isinstance(item, str | np.integer | None) for item in items):
        raise RowError(FAULTS[BAD_ITEM])
    return items
