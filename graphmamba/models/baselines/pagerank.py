"""Two networks that mix their first layer into every later one, as personalised PageRank does. On PyG's layers."""

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.network import LayerOutput, Network, linear_head
from graphmamba.nn.block import State
from graphmamba.nn.cells import Inputs
from graphmamba.nn.features import Dropout, linear
from graphmamba.nn.graph import Graph
from graphmamba.nn.residuals import checked_alpha


class _PageRank(Network):
    """``h_0 = ReLU(Linear(x))``, and the normalised edges that both networks spread it over."""

    takes_sparse = True

    def __init__(self, inputs: int, channels: int, outputs: int | None, dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.input_dropout, self.dropout = Dropout(input_dropout), Dropout(dropout)
        self.encoder, self.head = nn.Linear(inputs, channels), linear_head(channels, outputs)

    def _start(self, inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        graph = inputs.edges.between_nodes(inputs.x.shape[0])
        assert isinstance(graph, Graph)
        edge_index = torch.stack([graph.pattern.columns, graph.pattern.rows])
        return linear(self.input_dropout(inputs.x), self.encoder).relu(), edge_index, graph.matrix("symmetric").values


class APPNP(_PageRank):
    """An MLP gives ``z_0``; each layer is ``z = (1 − alpha)·Â·z + alpha·z_0`` (Gasteiger et al., 2019).

    Shapes: ``[nodes, in_channels]`` to ``[nodes, out_channels]``.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of the MLP's hidden layer.
        num_layers: Rounds of propagation.
        out_channels: Channels of the output; None leaves out the head.
        alpha: The share of the encoded input, ``z_0``, in each round.
        dropout: Dropout rate on the MLP's hidden layer.
        input_dropout: Dropout rate on the input.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 64,
        num_layers: int = 10,
        out_channels: int | None = None,
        *,
        alpha: float = 0.1,
        dropout: float = 0.5,
        input_dropout: float = 0.5,
    ) -> None:
        import torch_geometric.nn as pyg

        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers)
        super().__init__(in_channels, hidden_channels, out_channels, dropout, input_dropout)
        self.spread = pyg.APPNP(num_layers, checked_alpha(alpha), normalize=False)

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        h, *edges = self._start(inputs)
        return self.spread(self.head(self.dropout(h)), *edges), {}


class GCNII(_PageRank):
    """``h = ReLU(((1 − alpha)·Â·h + alpha·h_0)·((1 − β)·I + β·W))`` (Chen et al., 2020).

    Shapes: ``[nodes, in_channels]`` to ``[nodes, out_channels]``.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        num_layers: Number of layers.
        out_channels: Channels of the output; None leaves out the head.
        alpha: The share of the encoded input, ``h_0``, in each layer.
        theta: Sets how far each layer's weights count: ``β = log(1 + theta / layer)``.
        dropout: Dropout rate before each layer, and before the head.
        input_dropout: Dropout rate on the input.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 64,
        num_layers: int = 16,
        out_channels: int | None = None,
        *,
        alpha: float = 0.1,
        theta: PositiveFloat = 0.5,
        dropout: float = 0.5,
        input_dropout: float = 0.5,
    ) -> None:
        from torch_geometric.nn import GCN2Conv

        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers)
        super().__init__(in_channels, hidden_channels, out_channels, dropout, input_dropout)
        self.convs = nn.ModuleList(
            GCN2Conv(hidden_channels, checked_alpha(alpha), theta, layer + 1, normalize=False)
            for layer in range(num_layers)
        )
        self.layer_output = LayerOutput()

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        first, *edges = self._start(inputs)
        h = first
        for conv in self.convs:
            h = self.layer_output(conv(self.dropout(h), first, *edges).relu())
        return self.head(self.dropout(h)), {}
