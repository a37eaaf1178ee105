"""The sparse product, row by row. Its backward pass is the same product with the transposed matrix."""

from typing import Any

from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel, operator
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, at, load, store, zeros


@Kernel
def sparse_product(
    block: int, blocks: int, x: Matrix, offsets: Indices, columns: Indices, values: Matrix, y: Matrix
) -> None:
    # Two vectors at a time: their sums do not wait for each other, and a row's loop is entered half as often.
    paired = x.columns // (2 * LANES) * 2 * LANES
    for row in share(offsets, y.rows, block, blocks):
        start, stop = offsets[row], offsets[row + 1]
        for column in range(0, paired, 2 * LANES):
            left, right = zeros(x), zeros(x)
            for entry in range(start, stop):
                source, value = columns[entry], at(values, 0, entry)
                left += value * load(x, source, column)
                right += value * load(x, source, column + LANES)
            store(y, row, column, left)
            store(y, row, column + LANES, right)
        for column in range(paired, x.columns, LANES):
            rest = zeros(x)
            for entry in range(start, stop):
                rest += at(values, 0, entry) * load(x, columns[entry], column)
            store(y, row, column, rest)


@operator
def fused_propagate(
    x: Tensor, offsets: Tensor, columns: Tensor, values: Tensor,
    offsets_t: Tensor | None, columns_t: Tensor | None, values_t: Tensor | None,
) -> Tensor:  # fmt: skip
    y = x.new_empty(offsets.shape[0] - 1, x.shape[1])
    sparse_product(x, offsets, columns, values, y)
    return y


def _backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
    matrix = ctx.saved_tensors
    return fused_propagate(d_y, *matrix[3:], *matrix[:3]), *[None] * 6


fused_propagate.register_autograd(
    _backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs[1:])
)
