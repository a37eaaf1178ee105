"""STID: an MLP with node and time embeddings in place of a graph."""

import torch
from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.network import Network
from graphmamba.nn.cells import Inputs
from graphmamba.nn.features import Dropout
from graphmamba.nn.mamba import State
from graphmamba.nn.mlp import ResidualMLP


class STID(Network):
    """Residual MLPs on an embedding of the window beside those of the node and the time (Shao et al., 2022).

    The latter two are the last ``embedding_channels`` of the input.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        window: int,
        embedding_channels: int,
        hidden_channels: int = 32,
        num_layers: int = 3,
        dropout: float = 0.15,
    ) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers)
        self.signals, width = in_channels - embedding_channels, hidden_channels + embedding_channels
        self.encoder = nn.Linear(window * self.signals, hidden_channels)
        self.blocks = nn.Sequential(*(ResidualMLP(width, Dropout(dropout)) for _ in range(num_layers)))
        self.head = nn.Linear(width, out_channels)

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        x, _ = inputs.with_steps()
        h = torch.cat([self.encoder(x[:, :, : self.signals].flatten(1)), x[:, -1, self.signals :]], 1)
        return self.head(self.blocks(h))[:, None], {}
