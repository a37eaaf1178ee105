"""The blend in one pass over memory, each way."""

from torch import Tensor

from graphmamba.ops.jit.kernel import Kernel
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import even_share
from graphmamba.ops.jit.vectors import LANES, Matrix, at, load, put, store, total, zeros


@Kernel
def blend_forward(block: int, blocks: int, first: Matrix, update: Matrix, amount: Matrix, y: Matrix) -> None:
    for row in even_share(y.rows, block, blocks):
        p = at(amount, 0, row)
        for column in range(0, y.columns, LANES):
            start = load(first, row, column)
            store(y, row, column, start + p * (load(update, row, column) - start))


@Kernel
def blend_backward(
    block: int, blocks: int,
    first: Matrix, update: Matrix, amount: Matrix, d_y: Matrix, d_first: Matrix, d_update: Matrix, d_amount: Matrix,
) -> None:  # fmt: skip
    for row in even_share(d_y.rows, block, blocks):
        p, products = at(amount, 0, row), zeros(first)
        for column in range(0, d_y.columns, LANES):
            gradient = load(d_y, row, column)
            products += gradient * (load(update, row, column) - load(first, row, column))
            store(d_update, row, column, p * gradient)
            store(d_first, row, column, gradient - p * gradient)
        put(d_amount, 0, row, total(products))


@operator
def fused_blend(first: Tensor, update: Tensor, amount: Tensor) -> Tensor:
    y = first.new_empty(amount.shape[0], first.shape[1])
    blend_forward(first, update, amount, y)
    return y


@backward_of(fused_blend)
@operator
def fused_blend_backward(first: Tensor, update: Tensor, amount: Tensor, d_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    d_first, d_update, d_amount = (first.new_empty(like.shape) for like in (first, update, amount))
    d_first[amount.shape[0] :] = 0
    d_update[amount.shape[0] :] = 0
    blend_backward(first, update, amount, d_y, d_first, d_update, d_amount)
    return d_first, d_update, d_amount
