"""A block in the style of Mamba-2 (Dao and Gu, 2024), as an example of an update of your own.

In a clone: python -m graphmamba.train model.update=examples.mamba2.Mamba2 +model.update_options.heads=4
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

State = dict[str, Tensor]


class Mamba2(nn.Module):
    """``h[t] = exp(−rate·delta[t]·elapsed[t])·h[t-1] + delta[t]·u[t]⊗B[t]`` and ``y[t] = h[t]·C[t] + D·u[t]``.

    A head has one rate, so all its steps are one product with a ``[steps, steps]`` matrix, as in attention. That suits
    short histories. The state is a dict of the convolution's latest inputs and of ``h``.
    """

    def __init__(self, channels: int, heads: int = 2, d_state: int = 8, d_conv: int = 4) -> None:
        super().__init__()
        if channels % heads:
            raise ValueError(f"heads={heads} must divide the {channels} channels.")
        self.sizes, convolved = [channels, d_state, d_state], channels + 2 * d_state
        self.in_proj = nn.Linear(channels, channels + convolved + heads, bias=False)
        self.conv = nn.Conv1d(convolved, convolved, d_conv, groups=convolved)
        self.delta_bias = nn.Parameter(torch.logspace(-2, -1, heads).expm1().log())
        self.log_rate = nn.Parameter(torch.linspace(1, 8, heads).log())
        self.D = nn.Parameter(torch.ones(heads, 1))
        self.norm, self.out_proj = nn.RMSNorm(channels, eps=1e-5), nn.Linear(channels, channels, bias=False)

    def forward(self, x: Tensor, state: State | None, elapsed: Tensor) -> tuple[Tensor, State]:
        (sequences, steps, channels), heads = x.shape, len(self.D)
        z, mixed, delta = self.in_proj(x).split([channels, sum(self.sizes), heads], 2)
        state = state or {
            "conv": x.new_zeros(sequences, self.conv.kernel_size[0] - 1, sum(self.sizes)),
            "scan": x.new_zeros(sequences, heads, channels // heads, self.sizes[1]),
        }
        mixed = torch.cat([state["conv"], mixed], 1)
        u, B, C = F.silu(self.conv(mixed.mT).mT).split(self.sizes, 2)
        u, delta = u.unflatten(2, (heads, -1)), F.softplus(delta + self.delta_bias)

        # n: sequences, t and s: steps, h: heads, c: a head's channels, k: states.
        faded = (self.log_rate.exp() * delta * elapsed[:, :, None]).cumsum(1)  # [n, t, h]
        later = torch.ones(steps, steps, dtype=torch.bool, device=x.device).triu(1)[:, :, None]
        kept = (faded[:, None] - faded[:, :, None]).masked_fill(later, -torch.inf).exp()  # of step s at step t
        written, start = u * delta[..., None], (-faded).exp()
        y = torch.einsum("ntsh,nshc->nthc", kept * (C @ B.mT)[..., None], written)
        y = y + torch.einsum("ntk,nhck->nthc", C, state["scan"]) * start[..., None] + self.D * u
        h = torch.einsum("nshc,nsk->nhck", written * kept[:, -1, :, :, None], B)
        h = h + state["scan"] * start[:, -1, :, None, None]
        return self.out_proj(self.norm(y.flatten(2) * F.silu(z))), {"conv": mixed[:, steps:], "scan": h}
