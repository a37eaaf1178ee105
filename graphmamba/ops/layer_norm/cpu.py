"""Layer normalisation that keeps nothing but its input for the backward pass."""

import math

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.kernel import Kernel, partial_sums
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import even_share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, load, store, total, within, zeros
from graphmamba.ops.layer_norm.reference import EPSILON


@register_jitable(forceinline=True)
def _mean_and_scale(x: Matrix, row: int) -> tuple[float, float]:
    sums, squares, share = zeros(x), zeros(x), 1 / x.columns
    for column in range(0, x.columns, LANES):
        sums += load(x, row, column)
    mean = total(sums) * share
    for column in range(0, x.columns, LANES):
        centred = within(x, column, load(x, row, column) - mean)
        squares += centred * centred
    return mean, 1 / math.sqrt(total(squares) * share + EPSILON)


@Kernel
def norm_forward(block: int, blocks: int, x: Matrix, weight: Matrix, bias: Matrix, y: Matrix) -> None:
    for row in even_share(x.rows, block, blocks):
        mean, scale = _mean_and_scale(x, row)
        for column in range(0, x.columns, LANES):
            standard = (load(x, row, column) - mean) * scale
            store(y, row, column, standard * load(weight, 0, column) + load(bias, 0, column))


@Kernel
def norm_backward(
    block: int, blocks: int, x: Matrix, weight: Matrix, d_y: Matrix, d_x: Matrix, d_parameters: Matrix
) -> None:
    share = 1 / x.columns
    for row in even_share(x.rows, block, blocks):
        mean, scale = _mean_and_scale(x, row)
        sums, products = zeros(x), zeros(x)
        for column in range(0, x.columns, LANES):
            standard, gradient = (load(x, row, column) - mean) * scale, load(d_y, row, column)
            add_to(d_parameters, 2 * block, column, gradient * standard)
            add_to(d_parameters, 2 * block + 1, column, gradient)
            gradient *= load(weight, 0, column)
            sums += gradient
            products += gradient * standard
        shift, tilt = total(sums) * share, total(products) * share * scale
        for column in range(0, x.columns, LANES):
            gradient = load(d_y, row, column) * load(weight, 0, column)
            store(d_x, row, column, (gradient - shift - (load(x, row, column) - mean) * tilt) * scale)


@operator
def fused_layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    y = x.new_empty(x.shape)
    norm_forward(x, weight, bias, y)
    return y


@backward_of(fused_layer_norm)
@operator
def fused_layer_norm_backward(x: Tensor, weight: Tensor, d_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    d_x, d_parameters = x.new_empty(x.shape), partial_sums(x, 2, x.shape[1])
    norm_backward(x, weight, d_y, d_x, d_parameters.flatten(0, 1))
    return d_x, d_parameters[:, 0].sum(0), d_parameters[:, 1].sum(0)
