"""The gated graph network: a GRU along depth."""

from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.network import Network, linear_head
from graphmamba.nn.block import State
from graphmamba.nn.cells import Inputs
from graphmamba.nn.features import Dropout
from graphmamba.nn.graph import Graph


class GGSNN(Network):
    """``h = GRU(Σ_j W·h_j, h)`` for ``num_layers`` rounds (Li et al., 2016), by PyG's ``GatedGraphConv``.

    A linear layer brings the input to its width, and a linear head reads it. The edges' weights are not read.

    Shapes: ``[nodes, in_channels]`` to ``[nodes, out_channels]``.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        num_layers: Rounds of messages.
        out_channels: Channels of the output; None leaves out the head.
        dropout: Dropout rate before and after the rounds.
        input_dropout: Dropout rate on the input.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 64,
        num_layers: int = 2,
        out_channels: int | None = None,
        *,
        dropout: float = 0.5,
        input_dropout: float = 0.5,
    ) -> None:
        from torch_geometric.nn import GatedGraphConv

        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers)
        self.encoder = nn.Sequential(Dropout(input_dropout), nn.Linear(in_channels, hidden_channels), Dropout(dropout))
        self.conv = GatedGraphConv(hidden_channels, num_layers)
        self.head = nn.Sequential(Dropout(dropout), linear_head(hidden_channels, out_channels))

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        graph = inputs.edges.between_nodes(inputs.x.shape[0])
        assert isinstance(graph, Graph)
        return self.head(self.conv(self.encoder(inputs.x), graph.edge_index)), {}
