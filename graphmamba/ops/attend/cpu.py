"""Attention without a tensor per edge: weights are recomputed from each softmax's log-sum."""

import math

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.attend.reference import SLOPE
from graphmamba.ops.jit.kernel import Indices, Kernel
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, at, load, put, store, total, zeros


@register_jitable(forceinline=True)
def _score(source: Matrix, target: Matrix, j: int, i: int, group: int) -> tuple[float, float]:
    """The LeakyReLU of an edge's two terms, and its slope there."""
    raw = at(source, j, group) + at(target, i, group)
    slope = 1.0 if raw > 0 else SLOPE
    return raw * slope, slope


@register_jitable(forceinline=True)
def _up_to(x: Matrix, columns: int) -> Matrix:
    """``x`` cut at a group's end, so that loads and stores stop there."""
    return Matrix(x.data, x.rows, columns, x.stride)


@register_jitable(forceinline=True)
def _dot(a: Matrix, i: int, b: Matrix, j: int, first: int, width: int) -> float:
    products = zeros(a)
    for column in range(first, first + width, LANES):
        products += load(_up_to(a, first + width), i, column) * load(_up_to(b, first + width), j, column)
    return total(products)


@register_jitable(forceinline=True)
def _add_scaled(a: Matrix, i: int, scale: float, b: Matrix, j: int, first: int, width: int) -> None:
    a, b = _up_to(a, first + width), _up_to(b, first + width)
    for column in range(first, first + width, LANES):
        add_to(a, i, column, scale * load(b, j, column))


@Kernel
def attend_forward(
    block: int, blocks: int,
    x: Matrix, source: Matrix, target: Matrix, offsets: Indices, columns: Indices, bias: Matrix,
    y: Matrix, log_sums: Matrix,
) -> None:  # fmt: skip
    width = x.columns // source.columns
    for i in share(offsets, y.rows, block, blocks):
        entries = range(offsets[i], offsets[i + 1])
        for group in range(source.columns):
            top, mass, first = -math.inf, 0.0, group * width
            for entry in entries:
                top = max(top, _score(source, target, columns[entry], i, group)[0] + at(bias, 0, entry))
            own = _up_to(y, first + width)
            for column in range(first, first + width, LANES):
                store(own, i, column, zeros(x))
            for entry in entries:
                j = columns[entry]
                weight = math.exp(_score(source, target, j, i, group)[0] + at(bias, 0, entry) - top)
                mass += weight
                _add_scaled(y, i, weight, x, j, first, width)
            for column in range(first, first + width, LANES):
                store(own, i, column, load(own, i, column) * (1 / mass))
            put(log_sums, i, group, top + math.log(mass))


@Kernel
def attend_backward_targets(
    block: int, blocks: int,
    x: Matrix, source: Matrix, target: Matrix, offsets: Indices, columns: Indices, bias: Matrix,
    y: Matrix, log_sums: Matrix, d_y: Matrix, means: Matrix, d_target: Matrix, d_bias: Matrix,
) -> None:  # fmt: skip
    width = x.columns // source.columns
    for i in share(offsets, y.rows, block, blocks):
        for group in range(source.columns):
            mean, gradient = _dot(d_y, i, y, i, group * width, width), 0.0
            for entry in range(offsets[i], offsets[i + 1]):
                score, slope = _score(source, target, columns[entry], i, group)
                weight = math.exp(score + at(bias, 0, entry) - at(log_sums, i, group))
                d_score = weight * (_dot(d_y, i, x, columns[entry], group * width, width) - mean)
                gradient += d_score * slope
                put(d_bias, 0, entry, at(d_bias, 0, entry) + d_score)
            put(means, i, group, mean)
            put(d_target, i, group, gradient)


@Kernel
def attend_backward_sources(
    block: int, blocks: int,
    x: Matrix, source: Matrix, target: Matrix, offsets: Indices, rows: Indices, bias: Matrix,
    log_sums: Matrix, d_y: Matrix, means: Matrix, d_x: Matrix, d_source: Matrix,
) -> None:  # fmt: skip
    width = x.columns // source.columns
    for j in share(offsets, x.rows, block, blocks):
        for group in range(source.columns):
            gradient = 0.0
            for entry in range(offsets[j], offsets[j + 1]):
                i = rows[entry]
                score, slope = _score(source, target, j, i, group)
                weight = math.exp(score + at(bias, 0, entry) - at(log_sums, i, group))
                gradient += weight * slope * (_dot(d_y, i, x, j, group * width, width) - at(means, i, group))
                _add_scaled(d_x, j, weight, d_y, i, group * width, width)
            put(d_source, j, group, gradient)


@operator
def fused_attend(
    x: Tensor, source: Tensor, target: Tensor, bias: Tensor, offsets: Tensor, columns: Tensor,
    bias_t: Tensor | None, offsets_t: Tensor | None, columns_t: Tensor | None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    y, log_sums = x.new_empty(target.shape[0], x.shape[1]), x.new_empty(target.shape)
    attend_forward(x, source, target, offsets, columns, bias, y, log_sums)
    return y, log_sums


@backward_of(fused_attend, outputs=("y", "log_sums"))
@operator
def fused_attend_backward(
    x: Tensor, source: Tensor, target: Tensor, bias: Tensor, offsets: Tensor, columns: Tensor,
    bias_t: Tensor, offsets_t: Tensor, columns_t: Tensor, y: Tensor, log_sums: Tensor, d_y: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    d_x, d_bias = x.new_zeros(x.shape), x.new_zeros(bias.shape)
    means, d_source, d_target = (x.new_empty(like.shape) for like in (target, source, target))
    attend_backward_targets(x, source, target, offsets, columns, bias, y, log_sums, d_y, means, d_target, d_bias)
    attend_backward_sources(x, source, target, offsets_t, columns_t, bias_t, log_sums, d_y, means, d_x, d_source)
    return d_x, d_source, d_target, d_bias
