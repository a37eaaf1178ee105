"""The gated SiLU in one pass. A thread takes whole runs, so no two add to the same gradient."""

from torch import Tensor

from graphmamba.ops.jit.kernel import Indices, Kernel, require_offsets
from graphmamba.ops.jit.maths import sigmoid, silu_slope
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.jit.threads import share
from graphmamba.ops.jit.vectors import LANES, Matrix, load, store, zeros


@Kernel
def gate_forward(block: int, blocks: int, x: Matrix, shift: Matrix, gate: Matrix, offsets: Indices, y: Matrix) -> None:
    for run in share(offsets, shift.rows, block, blocks):
        for row in range(offsets[run], offsets[run + 1]):
            for column in range(0, x.columns, LANES):
                value = load(x, row, column) + load(shift, run, column)
                store(y, row, column, value * sigmoid(value) * (load(gate, run, column) + 1))


@Kernel
def gate_backward(
    block: int, blocks: int, x: Matrix, shift: Matrix, gate: Matrix, offsets: Indices, d_y: Matrix,
    d_x: Matrix, d_shift: Matrix, d_gate: Matrix,
) -> None:  # fmt: skip
    for run in share(offsets, shift.rows, block, blocks):
        for column in range(0, x.columns, LANES):
            by_shift, by_gate = zeros(x), zeros(x)
            for row in range(offsets[run], offsets[run + 1]):
                value, incoming = load(x, row, column) + load(shift, run, column), load(d_y, row, column)
                opened = sigmoid(value)
                gradient = incoming * (load(gate, run, column) + 1) * silu_slope(value, opened)
                store(d_x, row, column, gradient)
                by_shift, by_gate = by_shift + gradient, by_gate + incoming * (value * opened)
            store(d_shift, run, column, by_shift)
            store(d_gate, run, column, by_gate)


@operator
def fused_gate(x: Tensor, shift: Tensor, gate: Tensor, offsets: Tensor) -> Tensor:
    require_offsets(offsets, x)
    y = x.new_empty(x.shape)
    gate_forward(x, shift, gate, offsets, y)
    return y


@backward_of(fused_gate)
@operator
def fused_gate_backward(
    x: Tensor, shift: Tensor, gate: Tensor, offsets: Tensor, d_y: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    d_x, d_shift, d_gate = (each.new_empty(each.shape) for each in (x, shift, gate))
    gate_backward(x, shift, gate, offsets, d_y, d_x, d_shift, d_gate)
    return d_x, d_shift, d_gate
