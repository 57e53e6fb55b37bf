"""Processor instructions that Numba has no name for. LLVM lowers them for any processor.

Loads and stores are bounds-checked only with `NUMBA_BOUNDSCHECK=1`. Words are little-endian.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from streamjobs.mining.native import interpreted

LANES = interpreted.LANES
LONG_LOOP = 500_000  # steps, which take a few milliseconds

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


register_model(_VectorType)(lambda owner, kind: models.PrimitiveModel(owner, kind, _VECTOR))
_word, _vector = types.int64, _VectorType("vector")


def _unary(returns: Any, takes: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def typer(_: Any, value: Any) -> Any:
        return returns(takes), lambda _, builder, __, args: emit(builder, *args)

    return intrinsic(typer)


def _lanewise(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(_: Any, left: Any, right: Any) -> Any:
        return _vector(_vector, _vector), lambda _, builder, __, args: emit(builder, *args)

    return intrinsic(typer)


def _llvm(name: str, returns: Any) -> Callable[[Any, Any], Any]:
    def emit(builder: Any, vector: Any) -> Any:
        declared = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(returns, [_VECTOR]), f"llvm.{name}.v{LANES}i64"
        )
        return builder.call(declared, [vector])

    return emit


def _repeat(builder: Any, word: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), word, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _has_bits(builder: Any, vector: Any) -> Any:
    lanes = builder.bitcast(builder.icmp_unsigned("!=", vector, _VECTOR(None)), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", lanes, lanes.type(0))


def _memory(kind: Any, lowered: Any, bits: int) -> tuple[Any, Any]:
    """`load(array, at)` and `store(array, at, value)` for values wider than the elements."""

    def address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, at = context.make_array(signature.args[0])(context, builder, args[0]), args[1]
        if context.enable_boundscheck:
            elements = bits // signature.args[0].dtype.bitwidth
            for index in (at, builder.add(at, _WORD(elements - 1))):
                cgutils.do_boundscheck(context, builder, index, array.nitems)
        return builder.bitcast(builder.gep(array.data, [at]), lowered.as_pointer())

    def emit_load(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(address(context, builder, *call), typ=lowered, align=1)

    def emit_store(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature, args), align=1)

    def load(_: Any, array: Any, at: Any) -> Any:
        return kind(array, _word), emit_load

    def store(_: Any, array: Any, at: Any, value: Any) -> Any:
        return types.void(array, _word, kind), emit_store

    return intrinsic(load), intrinsic(store)


def _fetch_add(_: Any, array: Any, at: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = context.make_array(signature.args[0])(context, builder, args[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, args[1], words.nitems)
        return builder.atomic_rmw("add", builder.gep(words.data, [args[1]]), args[2], "monotonic")

    return _word(array, _word, _word), emit


def _touch(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        held = context.make_array(signature.args[0])(context, builder, args[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, args[1], held.nitems)
        byte = builder.bitcast(builder.gep(held.data, [args[1]]), cgutils.voidptr_t)
        # LLVM would turn adding 0 into a load, which gets no page.
        builder.cmpxchg(byte, ir.IntType(8)(0), ir.IntType(8)(0), "monotonic")

    return types.void(array, _word), emit


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        emit_prefetch(builder, builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t))

    return types.void(array, _word), emit


def emit_prefetch(builder: Any, pointer: Any) -> None:
    """For an intrinsic's code: the hint that these bytes will soon be read."""
    to_read, into_every_cache, as_data = map(ir.IntType(32), (0, 3, 1))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, to_read, into_every_cache, as_data)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _release_gil(_: Any, steps: Any) -> Any:
    def emit(context: Any, builder: Any, __: Any, args: Any) -> Any:
        state = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
        if not context.enable_boundscheck:  # an IndexError cannot be raised without the GIL
            with builder.if_then(builder.icmp_signed(">", args[0], _WORD(LONG_LOOP))):
                is_held = _call(builder, "PyGILState_Check", ir.IntType(32))
                with builder.if_then(cgutils.as_bool_bit(builder, is_held)):
                    builder.store(_call(builder, "PyEval_SaveThread", cgutils.voidptr_t), state)
        return builder.load(state)

    return types.voidptr(_word), emit


def _restore_gil(_: Any, state: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        with builder.if_then(cgutils.is_not_null(builder, args[0])):
            _call(builder, "PyEval_RestoreThread", ir.VoidType(), args[0])

    return types.void(types.voidptr), emit


# `state = release_gil(steps)`, a loop that cannot raise, `restore_gil(state)`: other threads run
# meanwhile if the loop is long. A short one keeps the GIL, which is slow to get back.
release_gil, restore_gil = intrinsic(_release_gil), intrinsic(_restore_gil)
# `fetch_add(words, at, amount)` adds to a word that threads share, and returns what it was.
fetch_add = intrinsic(_fetch_add)
touch = intrinsic(_touch)  # has the system provide the page of `array[at]`, and changes nothing
prefetch = intrinsic(_prefetch)  # a hint that `array[at]` will soon be read
load_word, store_word = _memory(_word, _WORD, 64)
popcount = _unary(_word, _word, lambda builder, word: builder.ctpop(word))
lowest_bit = _unary(_word, _word, lambda builder, word: builder.cttz(word, cgutils.false_bit))
leading_zeros = _unary(_word, _word, lambda builder, word: builder.ctlz(word, cgutils.false_bit))
swap_bytes = _unary(_word, _word, lambda builder, word: builder.bswap(word))
float_bits = _unary(_word, types.float64, lambda builder, number: builder.bitcast(number, _WORD))

load_lanes, store_lanes = _memory(_vector, _VECTOR, 64 * LANES)
repeated = _unary(_vector, _word, _repeat)
has_bits = _unary(types.boolean, _vector, _has_bits)
popcounts = _unary(_vector, _vector, _llvm("ctpop", _VECTOR))
total = _unary(_word, _vector, _llvm("vector.reduce.add", _WORD))
plus = _lanewise(lambda builder, left, right: builder.add(left, right))
times = _lanewise(lambda builder, left, right: builder.mul(left, right))
both = _lanewise(lambda builder, left, right: builder.and_(left, right))
either = _lanewise(lambda builder, left, right: builder.or_(left, right))
differing = _lanewise(lambda builder, left, right: builder.xor(left, right))
shifted_up = _lanewise(lambda builder, left, right: builder.shl(left, right))
shifted_down = _lanewise(lambda builder, left, right: builder.lshr(left, right))
without = _lanewise(lambda builder, left, right: builder.and_(left, builder.not_(right)))

if config.DISABLE_JIT:
    globals().update(interpreted.INTRINSICS)
