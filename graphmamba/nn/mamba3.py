"""The Mamba-3 block."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.nn.block import Block, State, published_step_bias, require_own_state
from graphmamba.nn.rotation import summed_angles
from graphmamba.ops.backends import check_backend, working_dtype
from graphmamba.ops.conv import lagged, next_state
from graphmamba.ops.packing import Packing
from graphmamba.ops.scan import packed_scan
from graphmamba.ops.scan.inputs import ScanInputs

LEAST_RATE = 1e-4


class Mamba3(Block):
    """Mamba-3 (Lahoti et al., 2026) with one input and output per state, and the parameters of ``mamba_ssm.Mamba3``.

    ``h[t] = a[t]·h[t-1] + a[t]·(1 − λ[t])·delta[t]·B[t-1]·u[t-1] + λ[t]·delta[t]·B[t]·u[t]``, the trapezoid rule, with
    ``a = exp(delta·A)``. ``A`` and ``λ`` depend on the input too. ``B`` and ``C`` get an RMS norm and a bias for each
    head, and half of the states turn. There is no convolution.

    Shapes: input and output are ``[sequences, steps, d_model]``.

    Args:
        d_model: Channels of the input and the output.
        d_state: States per inner channel.
        expand: Inner channels per channel.
        headdim: Inner channels per head; None is 16, or the largest divisor of 16 that fits.
        backend: As in ``selective_scan``.
    """

    def __init__(
        self, d_model: int, d_state: int = 16, expand: int = 2, *, headdim: int | None = None, backend: str = "auto"
    ) -> None:
        super().__init__()
        inner = expand * d_model
        self.headdim = math.gcd(inner, 16) if headdim is None else headdim
        require_at_least(1, d_model=d_model, d_state=d_state, expand=expand, headdim=self.headdim)
        if inner % self.headdim:
            raise SettingError(f"headdim={headdim} must divide the {inner} inner channels.")
        heads, self.backend = inner // self.headdim, check_backend(backend)
        self.widths = [inner, inner, d_state, d_state, heads, heads, heads, d_state // 4]
        self.in_proj = nn.Linear(d_model, sum(self.widths), bias=False)
        self.dt_bias, self.D = (nn.Parameter(torch.empty(heads)) for _ in range(2))
        self.B_bias, self.C_bias = (nn.Parameter(torch.empty(heads, 1, d_state)) for _ in range(2))
        self.B_norm, self.C_norm = (nn.RMSNorm(d_state, eps=1e-5) for _ in range(2))
        self.out_proj = nn.Linear(inner, d_model, bias=False)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for layer in (self.in_proj, self.B_norm, self.C_norm, self.out_proj):
            layer.reset_parameters()
        self.dt_bias.copy_(published_step_bias(self.dt_bias))
        for parameter in (self.D, self.B_bias, self.C_bias):
            parameter.fill_(1)

    def forward_packed(
        self, x: Tensor, packing: Packing, state: State, keep_state: bool, last_only: bool = False
    ) -> tuple[Tensor, State]:
        (heads, _, states), inner, pairs = self.B_bias.shape, self.widths[0], self.widths[-1]
        written = [self.headdim, states, 1]  # what a head keeps of its last step
        shapes = {"scan": (inner, states), "last": (1, heads * sum(written)), "angle": (heads, pairs)}
        require_own_state(state, packing.sequences, **shapes)
        projected = self.in_proj(x).to(working_dtype(x))
        z, u, B, C, delta, rate, share, speed = projected.split(self.widths, 1)
        u, delta, share = u.unflatten(1, (heads, -1)), F.softplus(delta + self.dt_bias), share.sigmoid()
        span = delta if packing.elapsed is None else delta * packing.elapsed[:, None]  # [cells, heads]
        fading = span * F.softplus(rate).clamp(min=LEAST_RATE)

        turns = (span[:, :, None] * (math.pi * speed.tanh())[:, None]).flatten(1)
        start = state["angle"].flatten(1) if "angle" in state else None
        angle, last_angle = (a.remainder(2 * math.pi).to(u.dtype) for a in summed_angles(turns, packing, start))
        B, C = (
            _turned(F.rms_norm(each, (states,), norm.weight.to(u.dtype), 1e-5)[:, None] + bias[:, 0], angle)
            for each, norm, bias in ((B, self.B_norm, self.B_bias), (C, self.C_norm, self.C_bias))
        )

        # The scan holds h without its present term. So a step enters it one step later, with both of its weights.
        present = (share * delta)[:, :, None]
        step = torch.cat([u, B, present], 2).flatten(1)
        before = lagged(step, packing.offsets, state.get("last")).unflatten(1, (heads, -1))
        u_before, B_before, weight = before.split(written, 2)
        weight = (weight + delta[:, :, None] - present) * (-fading).exp()[:, :, None]
        y, final = self._scan_heads(weight * u_before, fading, B_before, C, packing, state.get("scan"), keep_state)
        y = y + (present * (B * C).sum(2, keepdim=True) + self.D[:, None]) * u
        y = y.flatten(1) * F.silu(z)

        kept: State = {}
        if final is not None:
            last = next_state(step, packing.offsets, state.get("last"), 2)
            kept = {"scan": final, "last": last, "angle": last_angle.view(packing.sequences, heads, pairs)}
        return self.out_proj((packing.last(y) if last_only else y).to(x.dtype)), kept

    def _scan_heads(
        self, drive: Tensor, fading: Tensor, B: Tensor, C: Tensor, packing: Packing, h: Tensor | None, keep_state: bool
    ) -> tuple[Tensor, Tensor | None]:
        """``h = exp(−fading)·h + B·drive``, and ``C·h``. Each head has its own ``B`` and ``C``, so it is a sequence."""
        (cells, heads, width), ones = drive.shape, drive.new_ones(self.headdim, 1)
        starts = packing.offsets[:-1] + cells * torch.arange(heads, device=drive.device)[:, None]
        drive, fading, B, C = (each.transpose(0, 1).flatten(0, 1) for each in (drive, fading, B, C))
        inputs = ScanInputs(
            drive,
            drive.new_ones(len(drive), 1),
            -ones,
            B,
            C,
            F.pad(starts.flatten(), (0, 1), value=heads * cells),
            packing.steps,
            initial_state=None if h is None else h.unflatten(1, (heads, width)).transpose(0, 1).flatten(0, 1),
            elapsed=fading,
            delta_weight=ones,
            return_state=keep_state,
        )
        y, h = packed_scan(inputs, self.backend)
        y = y.view(heads, cells, width).transpose(0, 1)
        return y, None if h is None else h.unflatten(0, (heads, packing.sequences)).transpose(0, 1).flatten(1, 2)


def _turned(x: Tensor, angle: Tensor) -> Tensor:
    """Turns the first pairs of neighbouring states of ``[cells, heads, states]`` by ``[cells, heads·pairs]``."""
    angle = angle.view(*x.shape[:2], angle.shape[1] // x.shape[1])
    count, cos, sin = 2 * angle.shape[2], angle.cos(), angle.sin()
    even, odd = x[..., 0:count:2], x[..., 1:count:2]
    turned = torch.stack([even * cos - odd * sin, even * sin + odd * cos], 3).flatten(2)
    return torch.cat([turned, x[..., count:]], 2)
