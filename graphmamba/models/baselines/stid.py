"""STID: an MLP with node and time embeddings in place of a graph."""

import torch
from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.network import Network, linear_head
from graphmamba.nn.block import State
from graphmamba.nn.cells import Inputs
from graphmamba.nn.features import Dropout
from graphmamba.nn.mlp import ResidualMLP


class STID(Network):
    """Residual MLPs on an embedding of the window beside those of the node and the time (Shao et al., 2022).

    ``h = [Linear(window), embeddings]``, then ``h = h + MLP(h)`` in each layer. The edges are not read.

    Shapes: ``[nodes, window, in_channels]`` to ``[nodes, 1, out_channels]``, for the last step.

    Args:
        in_channels: Channels of the input, the embeddings included.
        hidden_channels: Channels of the window's embedding.
        num_layers: Number of MLPs.
        out_channels: Channels of the output; None leaves out the head.
        window: Steps of the input.
        embedding_channels: How many of the input's last channels are the embeddings of the node and the time.
        dropout: Dropout rate within each MLP.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 32,
        num_layers: int = 3,
        out_channels: int | None = None,
        *,
        window: int,
        embedding_channels: int = 0,
        dropout: float = 0.15,
    ) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers)
        self.signals, width = in_channels - embedding_channels, hidden_channels + embedding_channels
        self.encoder = nn.Linear(window * self.signals, hidden_channels)
        self.blocks = nn.Sequential(*(ResidualMLP(width, Dropout(dropout)) for _ in range(num_layers)))
        self.head = linear_head(width, out_channels)

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        x, _ = inputs.with_steps()
        h = torch.cat([self.encoder(x[:, :, : self.signals].flatten(1)), x[:, -1, self.signals :]], 1)
        return self.head(self.blocks(h))[:, None], {}
