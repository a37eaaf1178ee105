"""The sparse product, row by row. Its backward pass is the same product with the transposed matrix."""

from typing import Any

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, at, load, load_whole, store, zeros


@register_jitable(forceinline=True)
def row_product(x: Matrix, offsets: Indices, columns: Indices, values: Matrix, row: int, column: int) -> Any:
    """Two neighbouring vectors of a row of the product. Their sums do not wait for each other."""
    left, right = zeros(x), zeros(x)
    if column + 2 * LANES <= x.columns:
        for entry in range(offsets[row], offsets[row + 1]):
            source, value = columns[entry], at(values, 0, entry)
            left += value * load_whole(x, source, column)
            right += value * load_whole(x, source, column + LANES)
    else:
        for entry in range(offsets[row], offsets[row + 1]):
            source, value = columns[entry], at(values, 0, entry)
            left += value * load(x, source, column)
            if column + LANES < x.columns:
                right += value * load(x, source, column + LANES)
    return left, right


@Kernel
def sparse_product(
    block: int, blocks: int, x: Matrix, offsets: Indices, columns: Indices, values: Matrix, y: Matrix
) -> None:
    for row in share(offsets, y.rows, block, blocks):
        for column in range(0, x.columns, 2 * LANES):
            left, right = row_product(x, offsets, columns, values, row, column)
            store(y, row, column, left)
            if column + LANES < x.columns:
                store(y, row, column + LANES, right)


@operator
def fused_propagate(
    x: Tensor, values: Tensor, offsets: Tensor, columns: Tensor,
    values_t: Tensor | None, offsets_t: Tensor | None, columns_t: Tensor | None,
) -> Tensor:  # fmt: skip
    y = x.new_empty(offsets.shape[0] - 1, x.shape[1])
    sparse_product(x, offsets, columns, values, y)
    return y


@backward_of(fused_propagate)
def _backward(
    values: Tensor, offsets: Tensor, columns: Tensor,
    values_t: Tensor, offsets_t: Tensor, columns_t: Tensor, d_y: Tensor,
) -> Tensor:  # fmt: skip
    return fused_propagate(d_y, values_t, offsets_t, columns_t, values, offsets, columns)
