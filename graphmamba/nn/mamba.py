"""The Mamba block."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.ops.backends import check_backend, working_dtype
from graphmamba.ops.conv import causal_conv, next_state
from graphmamba.ops.packing import Packing
from graphmamba.ops.scan import packed_scan
from graphmamba.ops.scan.inputs import ScanInputs

State = dict[str, Tensor]


class Scan(nn.Module):
    """The scan as a module, so that a hook can measure how far back it reads."""

    def forward(self, inputs: ScanInputs, backend: str) -> tuple[Tensor, Tensor | None]:
        return packed_scan(inputs, backend)


class Mamba(nn.Module):
    """Mamba's selective state space block (Gu and Dao, 2023), with the parameters of ``mamba_ssm.Mamba``.

    ``u, z = in_proj(x)``; ``u = SiLU(conv(u))``; ``y = out_proj(scan(u)·SiLU(z))``, where the scan's ``delta``,
    ``B`` and ``C`` are projections of ``u``.

    Shapes: input and output are ``[sequences, steps, d_model]``.

    Args:
        d_model: Channels of the input and the output.
        d_state: States per inner channel.
        d_conv: Width of the causal convolution.
        expand: Inner channels per channel.
        dt_rank: Rank of the projection to ``delta``; ``auto`` is ``ceil(d_model / 16)``.
        conv_bias: Whether the convolution has a bias.
        bias: Whether ``in_proj`` and ``out_proj`` have one.
        backend: As in ``selective_scan``.
    """

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: int = 2,
        *,
        dt_rank: int | str = "auto",
        conv_bias: bool = True,
        bias: bool = False,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        rank = math.ceil(d_model / 16) if dt_rank == "auto" else int(dt_rank)
        require_at_least(1, d_model=d_model, d_state=d_state, d_conv=d_conv, expand=expand, dt_rank=rank)
        inner = expand * d_model
        self.backend = check_backend(backend)
        self.in_proj = nn.Linear(d_model, 2 * inner, bias=bias)
        self.conv1d = nn.Conv1d(inner, inner, d_conv, groups=inner, bias=conv_bias)
        self.x_proj = nn.Linear(inner, rank + 2 * d_state, bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.A_log = nn.Parameter(torch.empty(inner, d_state))
        self.D = nn.Parameter(torch.empty(inner))
        self.out_proj = nn.Linear(inner, d_model, bias=bias)
        self._scan = Scan()
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for layer in (self.in_proj, self.conv1d, self.x_proj, self.dt_proj, self.out_proj):
            layer.reset_parameters()
        # State n decays at rate n, and step sizes start log-uniform in [1e-3, 0.1]. Together they spread
        # the memory from under one step to a thousand.
        self.A_log.copy_(torch.arange(1, self.A_log.shape[1] + 1).log())
        step = torch.empty_like(self.dt_proj.bias).uniform_(math.log(1e-3), math.log(0.1)).exp()
        self.dt_proj.bias.copy_(step.expm1().log())
        self.D.fill_(1)

    def forward(self, x: Tensor) -> Tensor:
        return self._dense(x, None, keep_state=False)[0]

    def scan(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        """Goes on from the state that an earlier call returned, or starts from None."""
        return self._dense(x, state, keep_state=True)

    def _dense(self, x: Tensor, state: State | None, keep_state: bool) -> tuple[Tensor, State]:
        if x.dim() != 3 or x.shape[2] != self.in_proj.in_features:
            raise ValueError(f"x must be [sequences, steps, {self.in_proj.in_features}], not {list(x.shape)}.")
        packing = Packing.equal(x.shape[0], x.shape[1], x.device)
        y, state = self.forward_packed(x.flatten(0, 1), packing, state or {}, keep_state)
        return y.view(x.shape), state

    def forward_packed(
        self,
        x: Tensor,
        packing: Packing,
        state: State,
        keep_state: bool,
        last_only: bool = False,
        reset: bool = False,
    ) -> tuple[Tensor, State]:
        """The block on ``[cells, d_model]``. With ``reset``, the scan forgets everything at every step."""
        (inner, states), width = self.A_log.shape, self.conv1d.kernel_size[0]
        for name, shape in (("conv", (width - 1, inner)), ("scan", (inner, states))):
            if name in state and state[name].shape != (packing.sequences, *shape):
                raise ValueError(f"The state does not come from this block on {packing.sequences} sequences.")

        # Two products, not one that is split: their gradients then need not be joined.
        weights = self.in_proj.weight.chunk(2)
        biases = (None, None) if self.in_proj.bias is None else self.in_proj.bias.chunk(2)
        before = F.linear(x, weights[0], biases[0])  # [cells, inner]
        z = F.linear(packing.last(x) if last_only else x, weights[1], biases[1])
        u = causal_conv(
            before,
            self.conv1d.weight[:, 0],
            self.conv1d.bias,
            packing.offsets,
            state.get("conv"),
            self.backend,
        )
        delta, B, C = self.x_proj(u).split([self.dt_proj.in_features, states, states], 1)

        scanned = Packing.equal(len(x), 1, x.device) if reset else packing
        inputs = ScanInputs(
            u,
            delta,
            -self.A_log.to(working_dtype(u)).exp(),
            B,
            C,
            scanned.offsets,
            scanned.steps,
            self.D,
            state.get("scan"),
            scanned.elapsed,
            gate=None if last_only else z,
            delta_weight=self.dt_proj.weight,
            delta_bias=self.dt_proj.bias,
            softplus=True,
            return_state=keep_state and not reset,
        )
        y, final = self._scan(inputs, self.backend)
        if last_only:
            y = packing.last(y) * F.silu(z)  # [sequences, inner]

        kept = {} if final is None else {"scan": final}
        if keep_state and width > 1:
            kept["conv"] = next_state(before, packing.offsets, state.get("conv"), width)
        return self.out_proj(y), kept
