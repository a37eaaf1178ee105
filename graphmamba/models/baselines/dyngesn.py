"""A graph echo state network for series."""

import torch
from torch import Tensor

from graphmamba.errors import SettingError, require_at_least
from graphmamba.models.baselines.gesn import reservoir
from graphmamba.models.network import Network
from graphmamba.models.ridge import Ridge
from graphmamba.nn.cells import Inputs
from graphmamba.nn.mamba import State
from graphmamba.ops.propagate import propagate


class DynGESN(Network):
    """``h[t] = (1 − leak)·h[t−1] + leak·tanh(x[t]·W_in + Ā·h[t−1]·W)`` (Tortorella and Micheli, 2021).

    The weights are random and fixed. ``Ā`` averages over neighbours, so its spectral radius is 1 and that of
    ``W`` alone sets the memory. A ridge regression reads the last state and the last input.
    """

    input_weight: Tensor
    weight: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden_channels: int = 128,
        leak: float = 0.7,
        spectral_radius: float = 0.9,
        input_scale: float = 0.5,
    ) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels)
        if not 0 < leak <= 1:
            raise SettingError(f"leak must be above 0 and at most 1, not {leak}.")
        self.register_buffer("weight", reservoir(hidden_channels, spectral_radius))
        self.register_buffer("input_weight", torch.empty(in_channels, hidden_channels).uniform_(-1, 1) * input_scale)
        self.leak = leak
        self.head = Ridge(hidden_channels + in_channels, out_channels)

    def features(self, inputs: Inputs) -> Tensor:
        x, _ = inputs.with_steps()
        h = x.new_zeros(len(x), len(self.weight))
        for x_t, graph in zip(x.unbind(1), inputs.edges.at_each_step(*x.shape[:2]), strict=True):
            h = h.lerp((x_t @ self.input_weight + propagate(graph.matrix("mean"), h) @ self.weight).tanh(), self.leak)
        return torch.cat([h, x[:, -1]], 1)[:, None]

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        return self.head(self.features(inputs)), {}
