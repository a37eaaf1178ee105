"""Rotates ``B`` and ``C`` in one pass. Their rows are too short for vectors, and for torch's own loops."""

from typing import Any

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.kernel import Kernel
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import even_share
from graphmamba.ops.jit.vectors import Matrix, at, put


@register_jitable(forceinline=True)
def _rotate(source: Matrix, target: Matrix, row: int, n: int, partner: int, cos: Any, sin: Any) -> tuple[Any, Any]:
    x, y = at(source, row, n), at(source, row, partner)
    x, y = x * cos - y * sin, x * sin + y * cos
    put(target, row, n, x)
    put(target, row, partner, y)
    return x, y


@Kernel
def rotate_forward(
    block: int, blocks: int, cos: Matrix, sin: Matrix, B: Matrix, C: Matrix, new_B: Matrix, new_C: Matrix
) -> None:
    for row in even_share(B.rows, block, blocks):
        step = row % cos.rows
        for n in range(cos.columns):
            partner, c, s = n + cos.columns, at(cos, step, n), at(sin, step, n)
            _rotate(B, new_B, row, n, partner, c, s)
            _rotate(C, new_C, row, n, partner, c, s)


@Kernel
def rotate_backward(
    block: int, blocks: int, cos: Matrix, sin: Matrix, B: Matrix, C: Matrix, d_new_B: Matrix, d_new_C: Matrix,
    d_angle: Matrix, d_B: Matrix, d_C: Matrix,
) -> None:  # fmt: skip
    """A vector's gradient is turned back. The angle's is the cross product of the vector with that."""
    for row in even_share(B.rows, block, blocks):
        step = row % cos.rows
        for n in range(cos.columns):
            partner, c, s = n + cos.columns, at(cos, step, n), -at(sin, step, n)
            d_x, d_y = _rotate(d_new_B, d_B, row, n, partner, c, s)
            from_B = at(B, row, n) * d_y - at(B, row, partner) * d_x
            d_x, d_y = _rotate(d_new_C, d_C, row, n, partner, c, s)
            put(d_angle, row, n, from_B + at(C, row, n) * d_y - at(C, row, partner) * d_x)


@operator
def fused_rotate(angle: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    new_B, new_C = B.new_empty(B.shape), C.new_empty(C.shape)
    rotate_forward(angle.cos(), angle.sin(), B, C, new_B, new_C)
    return new_B, new_C


@backward_of(fused_rotate, outputs=("new_B", "new_C"))
@operator
def fused_rotate_backward(
    angle: Tensor, B: Tensor, C: Tensor, d_new_B: Tensor, d_new_C: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    d_angle, d_B, d_C = B.new_empty(B.shape[0], angle.shape[1]), B.new_empty(B.shape), C.new_empty(C.shape)
    rotate_backward(angle.cos(), angle.sin(), B, C, d_new_B, d_new_C, d_angle, d_B, d_C)
    return d_angle.view(B.shape[0] // max(angle.shape[0], 1), *angle.shape).sum(0), d_B, d_C
