"""The causal convolution fused with its SiLU. Weights come as ``[width, channels]``."""

from typing import Any

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel, operator, partial_sums, require_rows
from graphmamba.ops.jit.maths import sigmoid, silu_slope
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, load, store, zeros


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
    for sequence in share(offsets, sequences, block, blocks):
        start = offsets[sequence]
        for row in range(start, offsets[sequence + 1]):
            for column in range(0, x.columns, LANES):
                total = _convolve(x, weight, bias, state, sequence, start, row, column)
                store(y, row, column, total * sigmoid(total))


@Kernel
def conv_backward(
    block: int, blocks: int,
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, offsets: Indices, sequences: int,
    d_y: Matrix, d_x: Matrix, d_state: Matrix, d_parameters: Matrix,
) -> None:  # fmt: skip
    """``d_parameters`` has, per block, the rows of ``weight`` and then ``bias``."""
    memory = weight.rows - 1
    own = block * (memory + 2)
    for sequence in share(offsets, sequences, block, blocks):
        start, stop = offsets[sequence], offsets[sequence + 1]
        # d_x first holds the gradient before the SiLU. A row reads only later rows, so it is replaced in order.
        for row in range(start, stop):
            for column in range(0, x.columns, LANES):
                total = _convolve(x, weight, bias, state, sequence, start, row, column)
                d_total = load(d_y, row, column) * silu_slope(total, sigmoid(total))
                store(d_x, row, column, d_total)
                store(
                    d_parameters,
                    own + memory + 1,
                    column,
                    load(d_parameters, own + memory + 1, column) + d_total,
                )

        for row in range(start - memory if state.columns else start, stop):
            slot = (sequence + 1) * memory + row - start
            for column in range(0, x.columns, LANES):
                value = load(x, row, column) if row >= start else load(state, slot, column)
                d_value = zeros(x)
                for lag in range(max(0, start - row), min(memory + 1, stop - row)):
                    d_total, k = load(d_x, row + lag, column), memory - lag
                    d_value += d_total * load(weight, k, column)
                    add_to(d_parameters, own + k, column, d_total * value)
                if row >= start:
                    store(d_x, row, column, d_value)
                else:
                    store(d_state, slot, column, d_value)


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
    d_x, d_state = x.new_empty(x.shape), x.new_empty(0 if state is None else state.shape)
    d_parameters = partial_sums(x, weight.shape[0] + 1, x.shape[1])
    conv_backward(x, weight, bias, state, offsets, offsets.shape[0] - 1, d_y, d_x, d_state, d_parameters.flatten(0, 1))
    return d_x, d_parameters.sum(0), d_state


def _backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
    d_x, d_parameters, d_state = fused_conv_backward(*ctx.saved_tensors, d_y)
    return d_x, d_parameters[:-1], d_parameters[-1], d_state if ctx.needs_input_grad[3] else None, None


fused_conv.register_autograd(_backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
