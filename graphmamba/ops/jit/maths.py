"""Functions of vectors. libm's do not vectorise, so float32 uses polynomials good to about 2e-7."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from graphmamba.ops.jit.vectors import INT32, LANES, broadcast, call_llvm, lane_numbers, multiply_add, suffix

LOG2_E = 1.4426950408889634
MAX_POWER = 125
INTEGERS = ir.VectorType(INT32, LANES)
# 2^f on [-1/2, 1/2], highest power first: a minimax fit that is exact at 0, so slow decays do not drift.
EXP2 = (1.326472e-3, 9.671512e-3, 5.5507336e-2, 2.4022242e-1, 6.93147e-1, 1.0)


def _polynomial(builder: Any, x: Any, coefficients: tuple[float, ...]) -> Any:
    value = x.type(coefficients[0])
    for coefficient in coefficients[1:]:
        value = multiply_add(builder, value, x, x.type(coefficient))
    return value


@intrinsic
def exp2_in_range(typing: Any, vector: Any) -> Any:
    """``2^x`` for ``-MAX_POWER ≤ x ≤ 128``. Outside that range the result is arbitrary."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        if x.type.element == ir.DoubleType():
            return call_llvm(builder, f"llvm.exp2.{suffix(x.type)}", x.type, x)
        integers = ir.VectorType(INT32, x.type.count)
        # Adding 1.5·2^23 rounds x to a whole number, and leaves that number in the lowest bits.
        rounder = x.type(12582912)
        rounded = builder.fadd(x, rounder)
        power = _polynomial(builder, builder.fsub(x, builder.fsub(rounded, rounder)), EXP2)
        exponent = builder.shl(builder.bitcast(rounded, integers), integers(23))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)

    return vector(vector), emit


@intrinsic
def _limited(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        if vector.dtype == types.float64:
            return x
        x = builder.select(builder.fcmp_ordered(">", x.type(-MAX_POWER), x), x.type(-MAX_POWER), x)
        # 2^128 comes out as infinity. A larger power would run over into the sign bit.
        return builder.select(builder.fcmp_ordered("<", x.type(128), x), x.type(128), x)

    return vector(vector), emit


@register_jitable(forceinline=True)
def exp2(x: Any) -> Any:
    """``2^x``. In float32 it stops at ``2^-MAX_POWER`` on the way down."""
    return exp2_in_range(_limited(x))


@intrinsic
def log1p(typing: Any, vector: Any) -> Any:
    """``log(1 + x)`` for ``0 ≤ x ≤ 1``, as the series of ``2·atanh(x / (2 + x))``."""
    terms = 17 if vector.dtype == types.float64 else 7

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x = arguments[0]
        s = builder.fdiv(x, builder.fadd(x, x.type(2)))
        series = tuple(2 / (2 * k + 1) for k in reversed(range(terms)))
        return builder.fmul(s, _polynomial(builder, builder.fmul(s, s), series))

    return vector(vector), emit


@register_jitable(forceinline=True)
def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp2(min(x * -LOG2_E, MAX_POWER)))


@register_jitable(forceinline=True)
def softplus_and_slope(x: Any) -> tuple[Any, Any]:
    small = exp2(max(x, 0 - x) * -LOG2_E)
    return max(x, 0) + log1p(small), max(small, x > 0) / (1 + small)


@register_jitable(forceinline=True)
def silu_slope(x: Any, sigmoid_x: Any) -> Any:
    return sigmoid_x * (1 + x * (1 - sigmoid_x))


@intrinsic
def uniform(typing: Any, like: Any, seed: Any, position: Any) -> Any:
    """Numbers in [0, 1), one for each of ``LANES`` positions: a hash of the seed and the position.

    There is no state, so threads need no streams and a backward pass can draw the same numbers again.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, key, first = arguments
        low, high = (broadcast(builder, builder.trunc(x, INT32)) for x in (key, builder.lshr(key, key.type(32))))
        bits = builder.add(builder.add(broadcast(builder, builder.trunc(first, INT32)), lane_numbers()), low)
        # Two xorshift-multiply rounds (Wellons's constants). Only the high bits are read, so no last shift.
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, INTEGERS(16))), INTEGERS(0x21F0AAAD))
        bits = builder.xor(bits, high)
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, INTEGERS(15))), INTEGERS(0x735A2D97))
        return builder.fmul(builder.sitofp(builder.lshr(bits, INTEGERS(8)), vector.type), vector.type(2.0**-24))

    return like(like, types.int64, types.int64), emit
