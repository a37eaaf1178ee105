"""SiLU of a sum, whose terms share one gradient."""

from typing import Any

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.kernel import Kernel, partial_sums
from graphmamba.ops.jit.maths import sigmoid, silu_slope
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import even_share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, load, store


@register_jitable(forceinline=True)
def _sum(x: Matrix, other: Matrix, bias: Matrix, row: int, column: int) -> Any:
    value = load(x, row, column) + load(bias, 0, column)
    return value + load(other, row, column) if other.columns else value


@Kernel
def silu_forward(block: int, blocks: int, x: Matrix, other: Matrix, bias: Matrix, y: Matrix) -> None:
    for row in even_share(x.rows, block, blocks):
        for column in range(0, x.columns, LANES):
            value = _sum(x, other, bias, row, column)
            store(y, row, column, value * sigmoid(value))


@Kernel
def silu_backward(
    block: int, blocks: int, x: Matrix, other: Matrix, bias: Matrix, d_y: Matrix, d_x: Matrix, d_bias: Matrix
) -> None:
    for row in even_share(x.rows, block, blocks):
        for column in range(0, x.columns, LANES):
            value = _sum(x, other, bias, row, column)
            gradient = load(d_y, row, column) * silu_slope(value, sigmoid(value))
            store(d_x, row, column, gradient)
            add_to(d_bias, block, column, gradient)


@operator
def fused_silu(x: Tensor, other: Tensor | None, bias: Tensor) -> Tensor:
    y = x.new_empty(x.shape)
    silu_forward(x, other, bias, y)
    return y


@operator
def fused_silu_backward(x: Tensor, other: Tensor | None, bias: Tensor, d_y: Tensor) -> tuple[Tensor, Tensor]:
    d_x, d_bias = x.new_empty(x.shape), partial_sums(x, 1, x.shape[1])[:, 0]
    silu_backward(x, other, bias, d_y, d_x, d_bias)
    return d_x, d_bias.sum(0)


@backward_of(fused_silu)
def _backward(x: Tensor, other: Tensor | None, bias: Tensor, d_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    d_x, d_bias = fused_silu_backward(x, other, bias, d_y)
    return d_x, d_x, d_bias  # an operator may not return one tensor twice
