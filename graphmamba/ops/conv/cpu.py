"""The causal convolution fused with its SiLU. Weights come as ``[width, channels]``.

Threads share the rows evenly, wherever the sequences start.
"""

from typing import Any

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel, operator, partial_sums, require_rows, scratch
from graphmamba.ops.jit.maths import sigmoid, silu_slope
from graphmamba.ops.jit.threads import even_share, segment_of
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, in_pairs, load, store, vectors_at


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor, state: Tensor | None) -> Tensor:
    return fused_conv(x, weight.T, bias, None if state is None else state.flatten(0, 1), offsets)


@register_jitable(forceinline=True)
def _convolve(
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, sequence: int, start: int, row: int, column: int
) -> Any:
    memory = weight.rows - 1
    total = load(bias, 0, column)
    for lag in range(min(memory, row - start) + 1):
        total += load(weight, memory - lag, column) * load(x, row - lag, column)
    if state.columns:
        for k in range(memory - (row - start)):
            total += load(weight, k, column) * load(state, sequence * memory + row - start + k, column)
    return total


@Kernel
def conv_forward(
    block: int, blocks: int,
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, offsets: Indices, sequences: int, y: Matrix,
) -> None:  # fmt: skip
    rows = even_share(x.rows, block, blocks)
    sequence = segment_of(offsets, sequences, rows.start)
    for row in rows:
        while offsets[sequence + 1] <= row:
            sequence += 1
        start = offsets[sequence]
        for column in range(0, x.columns, LANES):
            total = _convolve(x, weight, bias, state, sequence, start, row, column)
            store(y, row, column, total * sigmoid(total))


@Kernel
def conv_backward(
    block: int, blocks: int,
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, offsets: Indices, sequences: int,
    d_y: Matrix, d_x: Matrix, d_state: Matrix, d_parameters: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    """``d_parameters`` has, per block, the rows of ``weight`` and then ``bias``. ``d_state`` starts as zeros.

    Each output passes its gradient back to the rows that it read. A block writes only its own rows, and the states
    of the sequences that start in them, so it also goes through the few outputs after its last row.
    """
    memory, rows = weight.rows - 1, even_share(x.rows, block, blocks)
    own, sequence = block * (memory + 2), segment_of(offsets, sequences, rows.start)
    d_total, tiles = vectors_at(scratch, block, 0), (x.columns + LANES - 1) // LANES
    for row in range(rows.start, min(rows.stop + memory, x.rows)):
        while offsets[sequence + 1] <= row:
            sequence += 1
        start = offsets[sequence]
        for tile in range(tiles):
            d_total[tile] = _convolve(x, weight, bias, state, sequence, start, row, tile * LANES)
        for i in range((tiles + 1) // 2):
            total = in_pairs(d_total)[i]
            in_pairs(d_total)[i] = silu_slope(total, sigmoid(total))
        for tile in range(tiles):
            column = tile * LANES
            d_total[tile] *= load(d_y, row, column)
            if row < rows.stop:
                store(d_x, row, column, d_total[tile] * load(weight, memory, column))
                add_to(d_parameters, own + memory, column, d_total[tile] * load(x, row, column))
                add_to(d_parameters, own + memory + 1, column, d_total[tile])
        for lag in range(1, (memory if state.columns else min(memory, row - start)) + 1):
            if not rows.start <= max(row - lag, start) < rows.stop:
                continue
            source, d_source, at = x, d_x, row - lag
            if at < start:
                source, d_source, at = state, d_state, (sequence + 1) * memory + at - start
            for tile in range(tiles):
                column = tile * LANES
                add_to(d_source, at, column, d_total[tile] * load(weight, memory - lag, column))
                add_to(d_parameters, own + memory - lag, column, d_total[tile] * load(source, at, column))


@operator
def fused_conv(x: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None, offsets: Tensor) -> Tensor:
    require_rows(offsets, x)
    y = x.new_empty(x.shape)
    conv_forward(x, weight, bias, state, offsets, offsets.shape[0] - 1, y)
    return y


@operator
def fused_conv_backward(
    x: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None, offsets: Tensor, d_y: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    d_x, d_state = x.new_empty(x.shape), x.new_zeros(0 if state is None else state.shape)
    d_parameters = partial_sums(x, weight.shape[0] + 1, x.shape[1])
    conv_backward(
        x, weight, bias, state, offsets, offsets.shape[0] - 1,
        d_y, d_x, d_state, d_parameters.flatten(0, 1), scratch(x, x.shape[1] // LANES + 2),
    )  # fmt: skip
    return d_x, d_parameters.sum(0), d_state


def _backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
    d_x, d_parameters, d_state = fused_conv_backward(*ctx.saved_tensors, d_y)
    return d_x, d_parameters[:-1], d_parameters[-1], d_state if ctx.needs_input_grad[3] else None, None


fused_conv.register_autograd(_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
