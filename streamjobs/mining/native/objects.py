"""Python's lists and strings, as a kernel reads them by address.

A call into the interpreter for each string would take longer than all else that is done with it.
So lists and ASCII strings are read in place, if they are laid out as expected. The kernel must hold
the GIL and run no Python, so that no object can change or go meanwhile.
"""

import ctypes
import sys
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from streamjobs.mining.native.intrinsics import emit_prefetch
from streamjobs.mining.native.jit import inline

# Where the fields of CPython's objects are, in bytes.
_TYPE_AT, _LENGTH_AT, _ITEMS_AT, _STATE_AT = 8, 16, 24, 32
_TEXT_AT = 48 if sys.version_info < (3, 12) else 40
_COMPACT_ASCII = 0x60  # bits of a string's state

_address = types.intp
# The address of a string's UTF-8, and its size at the second address; 0 and an error for no string.
as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", _address(_address, _address))
clear_error = types.ExternalFunction("PyErr_Clear", types.void())


def _layout_is_known() -> bool:
    def word(sample: object, at: int) -> int:
        return ctypes.c_ssize_t.from_address(id(sample) + at).value

    if sys.implementation.name != "cpython" or object.__basicsize__ != _LENGTH_AT:
        return False
    row = ["ascii text", "caf\N{LATIN SMALL LETTER E WITH ACUTE}"]
    return (
        [word(each, _TYPE_AT) for each in (row, *row)] == [id(list), id(str), id(str)]
        and [word(each, _LENGTH_AT) for each in (row, *row)] == [2, 10, 4]
        and [word(text, _STATE_AT) & _COMPACT_ASCII == _COMPACT_ASCII for text in row] == [1, 0]
        and ctypes.string_at(id(row[0]) + _TEXT_AT, 10) == b"ascii text"
        and ctypes.c_ssize_t.from_address(word(row, _ITEMS_AT)).value == id(row[0])
    )


ARE_READABLE = not config.DISABLE_JIT and _layout_is_known()


def _load(bits: int) -> Any:
    def typer(_: Any, address: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            kind = ir.IntType(bits)
            value = builder.load(builder.inttoptr(args[0], kind.as_pointer()), typ=kind, align=1)
            return builder.zext(value, ir.IntType(64))

        return types.int64(_address), emit

    return intrinsic(typer)


word_at, byte_at = _load(64), _load(8)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch_at(_: Any, address: Any) -> Any:
    """A hint that these bytes will soon be read. Any address will do."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        emit_prefetch(builder, builder.inttoptr(args[0], cgutils.voidptr_t))

    return types.void(_address), emit


@inline
def prefetch_list(anything: int) -> None:
    """The fields that are read, which may lie in two cache lines."""
    prefetch_at(anything + _TYPE_AT)
    prefetch_at(anything + _ITEMS_AT)


@inline
def prefetch_string(anything: int) -> None:
    """Likewise."""
    prefetch_at(anything + _TYPE_AT)
    prefetch_at(anything + _TEXT_AT + 8)


@inline
def type_of(anything: int) -> int:
    """The `id` of an object's type."""
    return int(word_at(anything + _TYPE_AT))


@inline
def length_of(list_or_string: int) -> int:
    """As `len`."""
    return int(word_at(list_or_string + _LENGTH_AT))


@inline
def items_of(a_list: int) -> int:
    """Where the addresses of a list's items lie, a word for each."""
    return int(word_at(a_list + _ITEMS_AT))


@inline
def ascii_of(string: int) -> int:
    """Where a string's text is, on a word's boundary; 0 unless it is ASCII."""
    is_ascii = byte_at(string + _STATE_AT) & _COMPACT_ASCII == _COMPACT_ASCII
    return string + _TEXT_AT if is_ascii else 0
