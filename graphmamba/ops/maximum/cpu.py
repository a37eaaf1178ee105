"""The neighbourhood maximum without a tensor per edge. The backward pass finds the winners again."""

import math

from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, at, load, store, zeros


@Kernel
def maximum_forward(
    block: int, blocks: int, x: Matrix, offsets: Indices, columns: Indices, values: Matrix, y: Matrix
) -> None:
    for row in share(offsets, y.rows, block, blocks):
        for column in range(0, x.columns, LANES):
            best, invalid = zeros(x) - math.inf, zeros(x)
            for entry in range(offsets[row], offsets[row + 1]):
                message = at(values, 0, entry) * load(x, columns[entry], column)
                best = max(best, message)
                invalid += min(max(message, 0), 0)  # zero or NaN, which a comparison alone would hide
            store(y, row, column, best + invalid)


@Kernel
def share_among_ties(
    block: int, blocks: int,
    x: Matrix, offsets: Indices, columns: Indices, values: Matrix, y: Matrix, d_y: Matrix, d_winner: Matrix,
) -> None:  # fmt: skip
    for row in share(offsets, y.rows, block, blocks):
        for column in range(0, x.columns, LANES):
            best, ties = load(y, row, column), zeros(x)
            for entry in range(offsets[row], offsets[row + 1]):
                ties += at(values, 0, entry) * load(x, columns[entry], column) == best
            store(d_winner, row, column, load(d_y, row, column) / ties)


@Kernel
def maximum_backward(
    block: int, blocks: int,
    x: Matrix, offsets: Indices, rows: Indices, values: Matrix, y: Matrix, d_winner: Matrix, d_x: Matrix,
) -> None:  # fmt: skip
    for source in share(offsets, x.rows, block, blocks):
        for column in range(0, x.columns, LANES):
            own, gradient = load(x, source, column), zeros(x)
            for entry in range(offsets[source], offsets[source + 1]):
                row, value = rows[entry], at(values, 0, entry)
                gradient += (value * own == load(y, row, column)) * value * load(d_winner, row, column)
            store(d_x, source, column, gradient)


@operator
def fused_maximum(
    x: Tensor, values: Tensor, offsets: Tensor, columns: Tensor,
    values_t: Tensor | None, offsets_t: Tensor | None, columns_t: Tensor | None,
) -> Tensor:  # fmt: skip
    y = x.new_empty(offsets.shape[0] - 1, x.shape[1])
    maximum_forward(x, offsets, columns, values, y)
    return y


@backward_of(fused_maximum)
@operator
def fused_maximum_backward(
    x: Tensor, values: Tensor, offsets: Tensor, columns: Tensor,
    values_t: Tensor, offsets_t: Tensor, columns_t: Tensor, y: Tensor, d_y: Tensor,
) -> Tensor:  # fmt: skip
    d_winner, d_x = y.new_empty(y.shape), x.new_empty(x.shape)
    share_among_ties(x, offsets, columns, values, y, d_y, d_winner)
    maximum_backward(x, offsets_t, columns_t, values_t, y, d_winner, d_x)
    return d_x
