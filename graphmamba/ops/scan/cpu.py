"""The fused CPU scan as a differentiable torch operator."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.ops.jit.kernel import partial_sums, require_offsets, scratch
from graphmamba.ops.jit.operators import backward_of, operator
from graphmamba.ops.scan import cpu_backward, cpu_forward
from graphmamba.ops.scan.cpu_shares import Shares
from graphmamba.ops.scan.cpu_steps import CHUNK
from graphmamba.ops.scan.inputs import ScanInputs


def scan(x: ScanInputs) -> tuple[Tensor, Tensor | None]:
    channels, states = x.state_shape
    if states % 2:
        y, final = scan(_with_idle_state(x))
        return y, None if final is None else final[..., :-1]
    # The kernels keep channels last. A state that they returned is in that order already, and is not copied.
    initial = None if x.initial_state is None else x.initial_state.mT.reshape(-1, channels)
    weight = None if x.delta_weight is None else x.delta_weight.T
    tensors = (x.u, x.delta, x.A.T, x.B, x.C, x.D, initial, x.elapsed, x.gate, weight, x.delta_bias)
    checkpoint = torch.is_grad_enabled() and (x.steps is None or x.steps > CHUNK)
    y, final, _ = fused_scan(*tensors, x.offsets, x.rule, x.return_state, checkpoint)
    return y, final.view(len(x.offsets) - 1, states, channels).mT if x.return_state else None


def _with_idle_state(x: ScanInputs) -> ScanInputs:
    """The kernels take states in pairs."""
    A = F.pad(x.A, (0, 1)) if x.A.shape == x.state_shape else x.A
    initial = None if x.initial_state is None else F.pad(x.initial_state, (0, 1))
    return x._replace(A=A, B=F.pad(x.B, (0, 1)), C=F.pad(x.C, (0, 1)), initial_state=initial)


@operator
def fused_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, initial: Tensor | None,
    elapsed: Tensor | None, gate: Tensor | None, weight: Tensor | None, bias: Tensor | None,
    offsets: Tensor, rule: int, return_state: bool, checkpoint: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    channels, states, sequences = u.shape[1], B.shape[1], offsets.shape[0] - 1
    require_offsets(offsets, u)
    y = u.new_empty(u.shape)
    final = u.new_empty(sequences * states, channels if return_state else 0)
    checkpoints = u.new_zeros((u.shape[0] // CHUNK + 1) * states, channels if checkpoint else 0)
    shares = Shares.of(offsets, channels)
    cpu_forward.scan_forward(
        u, delta, A, B, C, D, initial, elapsed, gate, weight, bias, offsets, shares.cuts, shares.count, rule,
        y, final, checkpoints, scratch(u, cpu_forward.scratch_vectors(channels, states)),
    )  # fmt: skip
    return y, final, checkpoints


@operator
def fused_scan_backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, initial: Tensor | None,
    elapsed: Tensor | None, gate: Tensor | None, weight: Tensor | None, bias: Tensor | None,
    offsets: Tensor, checkpoints: Tensor, rule: int, d_y: Tensor, d_final: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    (cells, channels), states, rank = u.shape, B.shape[1], 0 if weight is None else weight.shape[0]
    d_u, d_delta, d_initial, d_gate = (
        u.new_empty(0 if x is None else x.shape) for x in (u, None if rank else delta, initial, gate)
    )
    shares, width = Shares.of(offsets, channels), 2 * states + rank + (elapsed is not None)
    d_rows, d_joined = u.new_empty(cells, width), u.new_zeros(sum(map(len, shares.joined)), width)
    d_parameters = partial_sums(u, A.shape[0] + rank + 2, channels)
    cpu_backward.scan_backward(
        u, delta, A, B, C, D, initial, elapsed, gate, weight, bias, offsets, shares.cuts, shares.count, rule,
        checkpoints, d_y, d_final, d_u, d_delta, d_initial, d_gate, d_rows, d_joined,
        d_parameters.flatten(0, 1), scratch(u, cpu_backward.scratch_vectors(channels, states, width)),
    )  # fmt: skip
    first = 0
    for rows in shares.joined:
        d_rows[rows.start : rows.stop] += d_joined[first : first + len(rows)]
        first += len(rows)
    return d_u, d_delta, d_initial, d_gate, d_rows, d_parameters.sum(0)


@backward_of(fused_scan, outputs=("y", "final", "checkpoints"))
def _backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, initial: Tensor | None,
    elapsed: Tensor | None, gate: Tensor | None, weight: Tensor | None, bias: Tensor | None,
    offsets: Tensor, checkpoints: Tensor, rule: int, d_y: Tensor | None, d_final: Tensor | None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """Cuts the gradients out of the two matrices that the kernel sums into, as an operator may not."""
    d_y = torch.zeros_like(u) if d_y is None else d_y
    d_u, d_delta, d_initial, d_gate, d_rows, d_parameters = fused_scan_backward(
        u, delta, A, B, C, D, initial, elapsed, gate, weight, bias, offsets, checkpoints, rule, d_y, d_final
    )
    rates, states = A.shape[0], B.shape[1]
    d_A, d_weight, d_D, d_bias = d_parameters[:rates], d_parameters[rates:-2], d_parameters[-2], d_parameters[-1]
    d_B, d_C, d_elapsed = d_rows[:, :states], d_rows[:, states : 2 * states], d_rows[:, -1]
    if rank := d_weight.shape[0]:
        d_delta = d_rows[:, 2 * states : 2 * states + rank]
    return d_u, d_delta, d_A, d_B, d_C, d_D, d_initial, d_elapsed, d_gate, d_weight, d_bias
