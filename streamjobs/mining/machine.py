"""Processor instructions that Numba has no name for. LLVM lowers them for any processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8  # 64-bit words in a vector; every bitset is a whole number of vectors

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANES)


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), emit


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.bswap(args[0])


@intrinsic
def load_word(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes from `data[at]`, little-endian. Not bounds-checked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, data, *args, _WORD), typ=_WORD, align=1)

    return types.int64(data, types.int64), emit


@intrinsic
def store_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    """Overwrite the eight bytes from `data[at]`. Not bounds-checked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, data, *args[:2], _WORD), align=1)

    return types.void(data, types.int64, types.int64), emit


@intrinsic
def overlap(_: Any, first: Any, second: Any, weights: Any) -> Any:
    """Σ popcount(first & second) over the words, and the same sum with each word's weight.

    Mining spends its time here, on bitsets too short for the loops that LLVM vectorises itself.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def call(name: str, returns: Any, vector: Any) -> Any:
            declared = ir.FunctionType(returns, [_VECTOR])
            name = f"llvm.{name}.v{LANES}i64"
            return builder.call(
                cgutils.get_or_insert_function(builder.module, declared, name), [vector]
            )

        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(2)]
        words = context.make_array(weights)(context, builder, args[2]).nitems
        with cgutils.for_range_slice(builder, _WORD(0), words, _WORD(LANES)) as (word, _):
            ones, others, factors = (
                builder.load(
                    _address(context, builder, kind, array, word, _VECTOR), typ=_VECTOR, align=8
                )
                for kind, array in zip(signature.args, args, strict=True)
            )
            counts = call("ctpop", _VECTOR, builder.and_(ones, others))
            for total, term in zip(sums, (counts, builder.mul(counts, factors)), strict=True):
                builder.store(builder.add(builder.load(total), term), total)
        totals = [call("vector.reduce.add", _WORD, builder.load(total)) for total in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.int64, 2)(first, second, weights), emit


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, of: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [index]), of.as_pointer())
