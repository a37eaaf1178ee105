"""The Mamba-2 block."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.nn.block import Block, Scan, State, convolved, published_step_bias, require_own_state
from graphmamba.ops.backends import check_backend, working_dtype
from graphmamba.ops.packing import Packing
from graphmamba.ops.scan.inputs import ScanInputs


class Mamba2(Block):
    """Mamba-2 (Dao and Gu, 2024), with the parameters of ``mamba_ssm.Mamba2`` for one group.

    ``z, u, B, C, delta = in_proj(x)``; ``u, B, C = SiLU(conv(u, B, C))``; ``y = out_proj(RMSNorm(scan(u)·SiLU(z)))``.
    The channels of a head share one step size and one decay.

    Shapes: input and output are ``[sequences, steps, d_model]``.

    Args:
        d_model: Channels of the input and the output.
        d_state: States per inner channel.
        d_conv: Width of the causal convolution.
        expand: Inner channels per channel.
        headdim: Inner channels per head; None is 8, or the largest divisor of 8 that fits. The paper's 64 would leave
            a narrow block one head.
        backend: As in ``selective_scan``.
    """

    starts_large = True

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: int = 2,
        *,
        headdim: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        inner = expand * d_model
        self.headdim = math.gcd(inner, 8) if headdim is None else headdim
        require_at_least(1, d_model=d_model, d_state=d_state, d_conv=d_conv, expand=expand, headdim=self.headdim)
        if inner % self.headdim:
            raise SettingError(f"headdim={headdim} must divide the {inner} inner channels.")
        heads, mixed_channels = inner // self.headdim, inner + 2 * d_state
        self.backend, self.d_state = check_backend(backend), d_state
        self.in_proj = nn.Linear(d_model, inner + mixed_channels + heads, bias=False)
        self.conv1d = nn.Conv1d(mixed_channels, mixed_channels, d_conv, groups=mixed_channels)
        self.dt_bias, self.A_log, self.D = (nn.Parameter(torch.empty(heads)) for _ in range(3))
        self.norm = nn.RMSNorm(inner, eps=1e-5)
        self.out_proj = nn.Linear(inner, d_model, bias=False)
        self._scan = Scan()
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for layer in (self.in_proj, self.conv1d, self.norm, self.out_proj):
            layer.reset_parameters()
        self.dt_bias.copy_(published_step_bias(self.dt_bias))
        self.A_log.uniform_(1, 16).log_()
        self.D.fill_(1)

    def forward_packed(
        self, x: Tensor, packing: Packing, state: State, keep_state: bool, last_only: bool = False
    ) -> tuple[Tensor, State]:
        inner, states, (mixed_channels, _, width) = self.out_proj.in_features, self.d_state, self.conv1d.weight.shape
        require_own_state(state, packing.sequences, conv=(width - 1, mixed_channels), scan=(inner, states))
        z, before, delta = (F.linear(x, w) for w in self.in_proj.weight.split([inner, mixed_channels, len(self.D)]))
        mixed, recent = convolved(self.conv1d, before, packing, state, keep_state, self.backend)
        u, B, C = mixed.split([inner, states, states], 1)

        # Each head's numbers are repeated for its channels, the step sizes within the kernel.
        A_log, D, bias, spread = (
            each.to(working_dtype(u)).repeat_interleave(self.headdim, 0)
            for each in (self.A_log[:, None], self.D, self.dt_bias, torch.eye(len(self.D), device=x.device))
        )
        inputs = ScanInputs(
            u,
            delta,
            -A_log.exp(),
            B,
            C,
            packing.offsets,
            packing.steps,
            D,
            state.get("scan"),
            packing.elapsed,
            gate=z,
            delta_weight=spread,
            delta_bias=bias,
            softplus=True,
            return_state=keep_state,
        )
        y, final = self._scan(inputs, self.backend)
        kept = {} if final is None else {"scan": final}
        y = packing.last(y) if last_only else y
        return self.out_proj(self.norm(y.to(self.norm.weight.dtype))), kept | recent
