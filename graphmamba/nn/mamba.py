"""The Mamba block."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.nn.block import Block, Scan, State, checked_memory, convolved, published_step_bias, require_own_state
from graphmamba.nn.rotation import Rotation
from graphmamba.ops.backends import check_backend, working_dtype
from graphmamba.ops.packing import Packing
from graphmamba.ops.rotate import rotated, rotated_rows
from graphmamba.ops.scan.inputs import ScanInputs


class Constant(nn.Module):
    """Takes the place of the projection to ``delta``, ``B`` and ``C`` where they do not depend on the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.empty(channels))

    def reset_parameters(self) -> None:
        nn.init.normal_(self.value, std=0.5)

    def forward(self, u: Tensor) -> Tensor:
        return self.value.expand(len(u), -1)


class Mamba(Block):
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
        memory: The shortest and the longest time scale, in steps, that the states start with. A state's time scale
            is the number of steps in which it decays to ``1/e``. None starts as ``mamba_ssm`` does.
        rotate: Whether pairs of states turn as well as decay, which lets them hold a delay or a cycle.
        shared_decay: Whether all states of a channel decay alike, as in Mamba-2. That saves most of the scan's
            exponentials, and leaves it to the channels to cover the time scales.
        running_mean: Whether the block starts as a normalised running mean of its input, so that its memory is in use
            from the first step of training. ``B`` and ``C`` get a bias of 1, as in Mamba-3, and ``out_proj`` reads an
            RMS norm, as in Mamba-2. The convolution starts as the identity, and ``D`` at 0.
        selective: False makes ``delta``, ``B`` and ``C`` learned constants: the control for selection.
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
        memory: Sequence[float] | None = None,
        rotate: bool = False,
        shared_decay: bool = False,
        running_mean: bool = False,
        selective: bool = True,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        rank = math.ceil(d_model / 16) if dt_rank == "auto" else int(dt_rank)
        require_at_least(1, d_model=d_model, d_state=d_state, d_conv=d_conv, expand=expand, dt_rank=rank)
        if rotate and d_state % 2:
            raise SettingError(f"rotate turns states in pairs, so d_state must be even, not {d_state}.")
        inner, projected = expand * d_model, rank + 2 * d_state
        self.backend, self.memory, self.d_state = check_backend(backend), checked_memory(memory), d_state
        self.in_proj = nn.Linear(d_model, 2 * inner, bias=bias)
        self.conv1d = nn.Conv1d(inner, inner, d_conv, groups=inner, bias=conv_bias)
        self.x_proj = nn.Linear(inner, projected, bias=False) if selective else Constant(projected)
        self.bc_bias = nn.Parameter(torch.empty(2, d_state)) if running_mean else None
        self.dt_proj = nn.Linear(rank, inner)
        rates = 1 if shared_decay else d_state // 2 if rotate else d_state  # a pair that turns decays as one
        self.A_log = nn.Parameter(torch.empty(inner, rates))
        self.shared_decay = shared_decay
        self.D = nn.Parameter(torch.empty(inner))
        self.out_proj = nn.Linear(inner, d_model, bias=bias)
        self.rotation = Rotation(inner, d_state, selective) if rotate else None
        self._scan = Scan()
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for layer in (self.in_proj, self.conv1d, self.x_proj, self.dt_proj, self.out_proj):
            layer.reset_parameters()
        if self.rotation is not None:
            self.rotation.reset_parameters()
        inner, rates = self.A_log.shape
        if self.memory is None:
            # State n decays at rate n, and step sizes start log-uniform in [1e-3, 0.1]. Together they spread
            # the memory from under one step to a thousand. With a shared decay, the channels take those rates.
            rate = torch.linspace(1, self.d_state, inner)[:, None] if self.shared_decay else torch.arange(1, rates + 1)
            self.A_log.copy_(rate.log())
            self.dt_proj.bias.copy_(published_step_bias(self.dt_proj.bias))
        else:
            # A time scale is 1 / (step size · rate). The channels' step sizes cover most of the range, because a
            # state with a high rate holds little.
            shortest, longest = map(math.log, self.memory)
            by_rate = min(math.log(rates), (longest - shortest) / 2)
            self.A_log.copy_(torch.linspace(0, by_rate, rates))
            self.dt_proj.bias.copy_(torch.linspace(-longest, -shortest - by_rate, inner).exp().expm1().log())
        self.D.fill_(1)
        if self.bc_bias is not None:
            for parameter in (self.D, *self.conv1d.parameters()):
                parameter.zero_()
            self.conv1d.weight[:, :, -1] = 1
            self.bc_bias.fill_(1)

    def undecayed(self) -> list[nn.Parameter]:
        return [*super().undecayed(), self.dt_proj.bias]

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
        A_log = self.A_log if self.rotation is None or self.shared_decay else self.A_log.repeat(1, 2)
        inner, states, width = len(A_log), self.d_state, self.conv1d.kernel_size[0]
        require_own_state(state, packing.sequences, conv=(width - 1, inner), scan=(inner, states))

        # Two products, not one that is split: their gradients then need not be joined.
        weights = self.in_proj.weight.chunk(2)
        biases = (None, None) if self.in_proj.bias is None else self.in_proj.bias.chunk(2)
        before = F.linear(x, weights[0], biases[0])  # [cells, inner]
        z = F.linear(packing.last(x) if last_only else x, weights[1], biases[1])
        u, recent = convolved(self.conv1d, before, packing, state, keep_state, self.backend)
        delta, B, C = self.x_proj(u).split([self.dt_proj.in_features, states, states], 1)
        if self.bc_bias is not None:
            B, C = B + self.bc_bias[0], C + self.bc_bias[1]

        scanned = Packing.equal(len(x), 1, x.device) if reset else packing
        if self.rotation is not None:
            angles, last_angle = self.rotation(u, scanned)
            B, C = rotated_rows(B, C, -angles, self.backend)
        inputs = ScanInputs(
            u,
            delta,
            -A_log.to(working_dtype(u)).exp(),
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
        if self.bc_bias is not None:
            y = F.rms_norm(y, (inner,), eps=1e-5)

        if final is not None and self.rotation is not None:
            (final,) = rotated(last_angle[:, None], final)  # so that the next call can count its angles from 0
        kept = {} if final is None else {"scan": final}
        return self.out_proj(y), kept | recent
