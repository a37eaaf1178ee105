"""A graph echo state network for static graphs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.errors import require_at_least
from graphmamba.models.network import Network
from graphmamba.models.ridge import Ridge
from graphmamba.nn.cells import Inputs
from graphmamba.nn.mamba import State
from graphmamba.nn.receptive_field import leading, rounds_of
from graphmamba.ops.propagate import propagate

Labelled = tuple[Tensor, Tensor]


def reservoir(channels: int, spectral_radius: float) -> Tensor:
    weight = torch.empty(channels, channels).uniform_(-1, 1)
    return weight * spectral_radius / torch.linalg.eigvals(weight).abs().max()


class GESN(Network):
    """``h = tanh(x·W_in + Â·h·W)`` for ``num_layers`` rounds from ``tanh(x·W_in)`` (Gallicchio and Micheli, 2010).

    The weights are random and fixed. The spectral radius of ``Â`` is 1, so that of ``W`` alone sets the reach. A
    ridge regression onto the classes reads the last state.
    """

    takes_sparse = True
    input_weight: Tensor
    weight: Tensor

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        hidden_channels: int = 512,
        num_layers: int = 10,
        spectral_radius: float = 2.0,
        input_scale: float = 0.1,
    ) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers)
        self.register_buffer("weight", reservoir(hidden_channels, spectral_radius))
        self.register_buffer("input_weight", torch.empty(in_channels, hidden_channels).uniform_(-1, 1) * input_scale)
        self.head = Ridge(hidden_channels, out_channels)
        self.reach = self.rounds = num_layers

    def features(self, inputs: Inputs) -> Tensor:
        x, rounds = inputs.x, rounds_of(inputs.edges.between_nodes(inputs.x.shape[0]))
        drive = x @ self.input_weight if isinstance(x, Tensor) else propagate(x, self.input_weight)
        h = drive.tanh()
        for _ in range(self.rounds):
            spread = propagate(next(rounds).matrix("symmetric"), h)
            h = leading(drive, len(spread)).addmm(spread, self.weight).tanh()
        return h

    def fit(self, train: Labelled, val: Labelled) -> None:
        """Takes features and classes. The output is then scaled to be the logits that fit ``val`` best."""
        self.head.fit(*([(h, F.one_hot(y, self.head.weight.shape[1]))] for h, y in (train, val)))
        scores = self.head(val[0])
        self.head.weight *= min(torch.logspace(0, 3, 31), key=lambda x: float(F.cross_entropy(x * scores, val[1])))

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        return self.head(self.features(inputs)), {}
