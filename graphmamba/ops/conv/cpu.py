"""The causal convolution fused with its SiLU. Weights come as ``[width, channels]``.

Threads share the rows evenly, wherever the sequences start. A thread takes one tile of channels through ``RUN`` rows
at a time, in scratch space, where a tap that would reach into another sequence reads a vector of zeros.
"""

from typing import Any

from numba.extending import register_jitable
from torch import Tensor

from graphmamba.ops.jit.hints import column_at, prefetch
from graphmamba.ops.jit.kernel import Indices, Kernel, partial_sums, require_offsets, scratch
from graphmamba.ops.jit.maths import sigmoid, silu_slope
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import even_share, segment_of
from graphmamba.ops.jit.vectors import LANES, Matrix, add_to, at, in_pairs, load, put, store, vectors_at, zeros

RUN = 48


def causal_conv(x: Tensor, weight: Tensor, bias: Tensor, offsets: Tensor, state: Tensor | None) -> Tensor:
    return fused_conv(x, weight.T, bias, None if state is None else state.flatten(0, 1), offsets)


@register_jitable(forceinline=True)
def _room(memory: int) -> int:
    """The size of each part of the scratch space. The parts are the rows' ages, the inputs, and two of sums."""
    return 2 * (RUN // 2 + memory + 1)


@register_jitable(forceinline=True)
def _note_ages(scratch: Matrix, block: int, offsets: Indices, sequence: int, first: int, steps: int) -> None:
    """A row's age is the number of its sequence's rows before it. ``sequence`` holds the row ``first``."""
    for t in range(steps):
        while offsets[sequence + 1] <= first + t:
            sequence += 1
        put(scratch, block, t, first + t - offsets[sequence])


@register_jitable(forceinline=True)
def _convolve(
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, offsets: Indices, sequence: int,
    scratch: Matrix, block: int, first: int, steps: int, column: int,
) -> Any:  # fmt: skip
    """Returns the sums of ``steps`` rows. It leaves zeros as input 0, and row ``first`` as input ``weight.rows``."""
    width = weight.rows
    inputs, sums = vectors_at(scratch, block, _room(width - 1)), vectors_at(scratch, block, 2 * _room(width - 1))
    inputs[0], shift, own = zeros(x), load(bias, 0, column), load(weight, width - 1, column)
    for t in range(max(1 - width, -first), 0):
        inputs[width + t] = load(x, first + t, column)
    for t in range(steps):
        value = inputs[width + t] = load(x, first + t, column)
        sums[t] = shift + own * value
    for lag in range(1, width):
        tap = load(weight, width - 1 - lag, column)
        for t in range(steps):
            sums[t] += tap * inputs[(width + t - lag) * (at(scratch, block, t) >= lag)]
    for t in range(steps if state.columns else 0):
        while offsets[sequence + 1] <= first + t:
            sequence += 1
        age = first + t - offsets[sequence]
        for k in range(width - 1 - age):
            sums[t] += load(weight, k, column) * load(state, sequence * (width - 1) + age + k, column)
    return sums


@Kernel
def conv_forward(
    block: int, blocks: int,
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, offsets: Indices, sequences: int,
    y: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    rows = even_share(x.rows, block, blocks)
    for first in range(rows.start, rows.stop, RUN):
        steps, sequence = min(RUN, rows.stop - first), segment_of(offsets, sequences, first)
        _note_ages(scratch, block, offsets, sequence, first, steps)
        for column in range(0, x.columns, LANES):
            sums = _convolve(x, weight, bias, state, offsets, sequence, scratch, block, first, steps, column)
            ahead, across = (first, column + LANES) if column + LANES < x.columns else (first + RUN, 0)
            soon = column_at(x, ahead, across), column_at(y, ahead, across)
            for i in range((steps + 1) // 2):
                for t in (2 * i, 2 * i + 1):
                    prefetch(soon[0], t)
                    prefetch(soon[1], t)
                total = in_pairs(sums)[i]
                in_pairs(sums)[i] = total * sigmoid(total)
            for t in range(steps):
                store(y, first + t, column, sums[t])


@Kernel
def conv_backward(
    block: int, blocks: int,
    x: Matrix, weight: Matrix, bias: Matrix, state: Matrix, offsets: Indices, sequences: int,
    d_y: Matrix, d_x: Matrix, d_state: Matrix, d_parameters: Matrix, scratch: Matrix,
) -> None:  # fmt: skip
    """``d_parameters`` has, per block, the rows of ``weight`` and then ``bias``. ``d_state`` starts as zeros.

    A run writes the gradients of its own rows, and of the states of the sequences that start in them. So it also goes
    through the few outputs after its last row.
    """
    memory, rows, zero = weight.rows - 1, even_share(x.rows, block, blocks), zeros(x)
    own, room = block * (memory + 2), _room(memory)
    inputs, d_inputs = vectors_at(scratch, block, room + memory + 1), vectors_at(scratch, block, 3 * room)
    for first in range(rows.start, rows.stop, RUN):
        steps, sequence = min(RUN, rows.stop - first), segment_of(offsets, sequences, first)
        outputs = min(steps + memory, x.rows - first)
        _note_ages(scratch, block, offsets, sequence, first, outputs)
        for column in range(0, x.columns, LANES):
            d_sums = _convolve(x, weight, bias, state, offsets, sequence, scratch, block, first, outputs, column)
            ahead, across = (first, column + LANES) if column + LANES < x.columns else (first + RUN, 0)
            soon = column_at(x, ahead, across), column_at(d_y, ahead, across), column_at(d_x, first, column)
            for i in range((outputs + 1) // 2):
                for t in (2 * i, 2 * i + 1):
                    prefetch(soon[0], t)
                    prefetch(soon[1], t)
                    prefetch(soon[2], t)
                total = in_pairs(d_sums)[i]
                in_pairs(d_sums)[i] = silu_slope(total, sigmoid(total))
            for t in range(steps, outputs):
                d_sums[t] *= load(d_y, first + t, column)
            d_sums[room - 1], tap, d_tap, d_bias = zero, load(weight, memory, column), zero, zero
            for t in range(steps):
                d_sum = d_sums[t] = d_sums[t] * load(d_y, first + t, column)
                d_inputs[t], d_tap, d_bias = d_sum * tap, d_tap + d_sum * inputs[t], d_bias + d_sum
            add_to(d_parameters, own + memory, column, d_tap)
            add_to(d_parameters, own + memory + 1, column, d_bias)
            for lag in range(1, memory + 1):
                tap, d_tap = load(weight, memory - lag, column), zero
                for t in range(min(steps, outputs - lag)):
                    d_sum = d_sums[t + lag if at(scratch, block, t + lag) >= lag else room - 1]
                    d_inputs[t], d_tap = d_inputs[t] + d_sum * tap, d_tap + d_sum * inputs[t]
                add_to(d_parameters, own + memory - lag, column, d_tap)
            for t in range(steps):
                store(d_x, first + t, column, d_inputs[t])

            reader = sequence
            for t in range(outputs if state.columns else 0):
                while offsets[reader + 1] <= first + t:
                    reader += 1
                age = first + t - offsets[reader]
                for k in range(memory - age if 0 <= t - age < steps else 0):
                    row = reader * memory + age + k
                    add_to(d_state, row, column, d_sums[t] * load(weight, k, column))
                    add_to(d_parameters, own + k, column, d_sums[t] * load(state, row, column))


@operator
def fused_conv(x: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None, offsets: Tensor) -> Tensor:
    require_offsets(offsets, x)
    y = x.new_empty(x.shape)
    conv_forward(x, weight, bias, state, offsets, offsets.shape[0] - 1, y, scratch(x, 3 * _room(len(weight) - 1)))
    return y


@operator
def fused_conv_backward(
    x: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None, offsets: Tensor, d_y: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    d_x, d_state = x.new_empty(x.shape), x.new_zeros(0 if state is None else state.shape)
    d_parameters = partial_sums(x, weight.shape[0] + 1, x.shape[1])
    conv_backward(
        x, weight, bias, state, offsets, offsets.shape[0] - 1,
        d_y, d_x, d_state, d_parameters.flatten(0, 1), scratch(x, 4 * _room(len(weight) - 1)),
    )  # fmt: skip
    return d_x, d_parameters.sum(0), d_state


@backward_of(fused_conv)
def _backward(x: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None, offsets: Tensor, d_y: Tensor) -> Any:
    d_x, d_parameters, d_state = fused_conv_backward(x, weight, bias, state, offsets, d_y)
    return d_x, d_parameters[:-1], d_parameters[-1], d_state
