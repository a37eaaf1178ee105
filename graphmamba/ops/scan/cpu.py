"""The fused CPU scan as a differentiable torch operator."""

from typing import Any

import torch
from torch import Tensor

from graphmamba.ops.jit.kernel import operator, partial_sums, require_rows, scratch
from graphmamba.ops.scan import cpu_kernels as kernels
from graphmamba.ops.scan.cpu_kernels import CHUNK
from graphmamba.ops.scan.inputs import ScanInputs


def scan(x: ScanInputs) -> tuple[Tensor, Tensor | None]:
    channels, states = x.A.shape
    # The kernels keep channels last. A state that they returned is in that order already, and is not copied.
    initial = None if x.initial_state is None else x.initial_state.mT.reshape(-1, channels)
    weight = None if x.delta_weight is None else x.delta_weight.T
    tensors = (x.u, x.delta, x.A.T, x.B, x.C, x.D, initial, x.elapsed, x.gate, weight, x.delta_bias)
    checkpoint = torch.is_grad_enabled() and (x.steps is None or x.steps > CHUNK)
    y, final, _ = fused_scan(*tensors, x.offsets, x.softplus, x.return_state, checkpoint)
    return y, final.view(len(x.offsets) - 1, states, channels).mT if x.return_state else None


@operator
def fused_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, initial: Tensor | None,
    elapsed: Tensor | None, gate: Tensor | None, weight: Tensor | None, bias: Tensor | None,
    offsets: Tensor, softplus: bool, return_state: bool, checkpoint: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    (states, channels), sequences = A.shape, offsets.shape[0] - 1
    require_rows(offsets, u)
    y = u.new_empty(u.shape)
    final = u.new_empty(sequences * states, channels if return_state else 0)
    checkpoints = u.new_zeros((u.shape[0] // CHUNK + 1) * states, channels if checkpoint else 0)
    kernels.scan_forward(
        u, delta, A, B, C, D, initial, elapsed, gate, weight, bias, offsets, sequences, softplus,
        y, final, checkpoints, scratch(u, kernels.forward_scratch(channels, states)),
    )  # fmt: skip
    return y, final, checkpoints


@operator
def fused_scan_backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, initial: Tensor | None,
    elapsed: Tensor | None, gate: Tensor | None, weight: Tensor | None, bias: Tensor | None,
    offsets: Tensor, softplus: bool, checkpoints: Tensor, d_y: Tensor, d_final: Tensor | None,
) -> list[Tensor]:  # fmt: skip
    (states, channels), rank = A.shape, 0 if weight is None else weight.shape[0]
    gradients = [u.new_empty(0 if x is None else x.shape) for x in (u, delta, B, C, initial, elapsed, gate)]
    d_parameters = partial_sums(u, states + rank + 2, channels)
    kernels.scan_backward(
        u, delta, A, B, C, D, initial, elapsed, gate, weight, bias, offsets, offsets.shape[0] - 1, softplus,
        checkpoints, d_y, d_final, *gradients,
        d_parameters.flatten(0, 1), scratch(u, kernels.backward_scratch(channels, states, rank)),
    )  # fmt: skip
    return [*gradients, d_parameters.sum(0)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(*inputs[:12], output[2])
    ctx.softplus = inputs[12]
    ctx.mark_non_differentiable(output[2])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, d_y: Tensor | None, d_final: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    *tensors, offsets, checkpoints = ctx.saved_tensors
    d_y = torch.zeros_like(tensors[0]) if d_y is None else d_y
    d_u, d_delta, d_B, d_C, d_initial, d_elapsed, d_gate, d_parameters = fused_scan_backward(
        *tensors, offsets, ctx.softplus, checkpoints, d_y, d_final
    )
    states = tensors[2].shape[0]
    d_A, d_weight, d_D, d_bias = d_parameters[:states], d_parameters[states:-2], d_parameters[-2], d_parameters[-1]
    gradients = (d_u, d_delta, d_A, d_B, d_C, d_D, d_initial, d_elapsed, d_gate, d_weight, d_bias)
    return *(None if x is None else d_x for x, d_x in zip(tensors, gradients, strict=True)), *[None] * 4


fused_scan.register_autograd(_backward, setup_context=_save)
