"""Dropout that stores no mask: the backward pass is the same operator with the same seed."""

from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.maths import uniform
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import even_share
from graphmamba.ops.jit.vectors import LANES, Matrix, load, store

LEVELS = 1 << 24  # that uniform() draws from


@Kernel
def drop(block: int, blocks: int, x: Matrix, seed: Indices, dropped_levels: int, y: Matrix) -> None:
    threshold, scale, key = (dropped_levels - 0.5) / LEVELS, LEVELS / (LEVELS - dropped_levels), seed[0]
    for tile in even_share((x.columns + LANES - 1) // LANES, block, blocks):
        value = load(x, 0, tile * LANES)
        store(y, 0, tile * LANES, value * ((uniform(value, key, tile * LANES) > threshold) * scale))


@operator
def fused_dropout(x: Tensor, seed: Tensor, rate: float) -> Tensor:
    y = x.new_empty(x.shape)
    drop(x.reshape(-1), seed, int(rate * LEVELS), y.view(-1))
    return y


@backward_of(fused_dropout)
def _backward(seed: Tensor, rate: float, d_y: Tensor) -> Tensor:
    return fused_dropout(d_y, seed, rate)
