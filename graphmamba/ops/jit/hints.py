"""Hints to the compiler and to the CPU's cache. None of them changes a result."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphmamba.ops.jit.vectors import INT32, call_llvm

Column = tuple[int, int]
"""An address in a matrix, and the bytes from there to the next row."""


@intrinsic
def never_inline(typing: Any) -> Any:
    """Keeps the calling function apart from its callers, so that its loops have all registers to themselves."""
    return types.void(), lambda context, builder, *_: builder.function.attributes.add("noinline")


@intrinsic
def column_at(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The ``Column`` from a place on, which may lie past the matrix's end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, _, _, stride = cgutils.unpack_tuple(builder, arguments[0])
        size = stride.type(matrix[0].dtype.bitwidth // 8)
        offset = builder.mul(builder.add(builder.mul(arguments[1], stride), arguments[2]), size)
        parts = builder.add(builder.ptrtoint(data, stride.type), offset), builder.mul(stride, size)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.int64, 2)(matrix, types.int64, types.int64), emit


@intrinsic
def prefetch(typing: Any, column: Any, row: Any) -> Any:
    """Asks for a row of a ``Column`` to be cached."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start, stride = cgutils.unpack_tuple(builder, arguments[0])
        place = builder.inttoptr(builder.add(start, builder.mul(arguments[1], stride)), ir.IntType(8).as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), place, INT32(0), INT32(2), INT32(1))

    return types.void(column, types.int64), emit


@intrinsic
def pick(typing: Any, items: Any, index: Any) -> Any:
    """``items[min(index, len(items) - 1)]`` of a tuple. numba's own indexing jumps, which a CPU predicts badly."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *earlier, chosen = cgutils.unpack_tuple(builder, arguments[0])
        for place, item in enumerate(earlier):
            chosen = builder.select(builder.icmp_signed("==", arguments[1], arguments[1].type(place)), item, chosen)
        return chosen

    return items.dtype(items, types.int64), emit
