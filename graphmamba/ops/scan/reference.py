"""The selective scan in plain torch: one step of all sequences at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.ops.scan.inputs import ScanInputs


def scan(x: ScanInputs) -> tuple[Tensor, Tensor | None]:
    delta = x.step_sizes()
    span = delta if x.elapsed is None else delta * x.elapsed[:, None]

    # With the longest sequences first, those still running at a step are a prefix.
    lengths, order = x.offsets.diff().sort(descending=True, stable=True)
    step = torch.arange(len(x.u), device=x.u.device) - x.offsets[:-1].repeat_interleave(x.offsets.diff())
    running = [int(count) for count in step.bincount().cpu()]  # under torch.func, torch 2.8 has no tolist()
    starts = x.offsets[order]
    rows = torch.cat([starts[:0], *(starts[:count] + t for t, count in enumerate(running))])

    h = x.u.new_zeros(len(lengths), *x.state_shape) if x.initial_state is None else x.initial_state[order]
    outputs, ended = [x.u[:0]], []
    by_step = (tensor[rows].split(running) for tensor in (span, x.input_weights(delta) * x.u, x.B, x.C))
    for count, span_t, drive_t, B_t, C_t in zip(running, *by_step, strict=False):
        ended.append(h[count:].clone())
        h = torch.exp(span_t[:, :, None] * x.A) * h[:count] + drive_t[:, :, None] * B_t[:, None, :]
        outputs.append((h * C_t[:, None, :]).sum(-1))

    y = torch.cat(outputs)[rows.argsort()]
    if x.D is not None:
        y = y + x.D * x.u
    if x.gate is not None:
        y = y * F.silu(x.gate)
    return y, torch.cat([h, *reversed(ended)])[order.argsort()] if x.return_state else None
