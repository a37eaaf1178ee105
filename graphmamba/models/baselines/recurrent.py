"""PyG Temporal's own recurrent layers, each with a ReLU and a linear head at every step."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.baselines.temporal_package import import_temporal
from graphmamba.models.network import SHARED, Network, linear_head
from graphmamba.nn.block import State
from graphmamba.nn.cells import Cells, Inputs
from graphmamba.nn.graph import Graph


def _edge_list(graph: Graph) -> tuple[Tensor, Tensor]:
    """Sorted, without duplicates and with self-loops: DCRNN depends on the order, and divides by degrees."""
    from torch_geometric.utils import coalesce

    index = torch.stack([graph.pattern.columns, graph.pattern.rows])
    return coalesce(index, graph.matrix("given").values, graph.num_sources)


class Recurrent(Network):
    cell: Any

    def __init__(self, hidden_channels: int, out_channels: int | None) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels)
        self.head = linear_head(hidden_channels, out_channels)

    def step(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor, h: Tensor | None) -> Tensor:
        return self.cell(x, edge_index, edge_weight, h)

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        x, _ = inputs.with_steps()
        edge_list = cache(_edge_list)
        h, outputs = None, []
        for x_t, graph in zip(x.unbind(1), inputs.edges.at_each_step(*x.shape[:2]), strict=True):
            h = self.step(x_t, *edge_list(graph), h)
            outputs.append(h)
        return self.head(torch.stack(outputs[-1:] if last_only else outputs, 1).relu()), {}


class DCRNN(Recurrent):
    """The diffusion convolutional GRU (Li et al., 2018): ``h[t] = GRU(x[t], h[t−1])``, whose linear maps diffuse.

    Shapes: ``[nodes, steps, in_channels]`` to ``[nodes, steps, out_channels]``. It needs PyG Temporal.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        out_channels: Channels of the output; None leaves out the head.
        diffusion_steps: Terms of each diffusion, along the edges and against them. With 1 it ignores the graph.
    """

    def __init__(
        self, in_channels: int, hidden_channels: int = 32, out_channels: int | None = None, *, diffusion_steps: int = 2
    ) -> None:
        super().__init__(hidden_channels, out_channels)
        require_at_least(1, diffusion_steps=diffusion_steps)
        self.cell = import_temporal().DCRNN(in_channels, hidden_channels, diffusion_steps)


class TGCN(Recurrent):
    """A GRU on GCN features (Zhao et al., 2020): ``h[t] = GRU(Â·x[t]·W, h[t−1])``.

    Shapes: ``[nodes, steps, in_channels]`` to ``[nodes, steps, out_channels]``. It needs PyG Temporal.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        out_channels: Channels of the output; None leaves out the head.
    """

    def __init__(self, in_channels: int, hidden_channels: int = 32, out_channels: int | None = None) -> None:
        super().__init__(hidden_channels, out_channels)
        self.cell = import_temporal().TGCN(in_channels, hidden_channels)


class EvolveGCN(Recurrent):
    """EvolveGCN-O (Pareja et al., 2020): a GCN whose weights, not its nodes' states, pass through a GRU.

    ``W[t] = GRU(W[t−1])`` and ``h[t] = Â·Linear(x[t])·W[t]``. The -H variant pools over nodes, and would mix the chunks
    of a batch.

    Shapes: ``[nodes, steps, in_channels]`` to ``[nodes, steps, out_channels]``. It needs PyG Temporal.

    Args:
        in_channels: Channels of the input.
        hidden_channels: Channels of ``h``.
        out_channels: Channels of the output; None leaves out the head.
    """

    def __init__(self, in_channels: int, hidden_channels: int = 32, out_channels: int | None = None) -> None:
        super().__init__(hidden_channels, out_channels)
        self.encoder = nn.Linear(in_channels, hidden_channels)
        self.cell = import_temporal().EvolveGCNO(hidden_channels)

    def step(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor, h: Tensor | None) -> Tensor:
        if h is None:
            self.cell.reinitialize_weight()
        return self.cell(self.encoder(x), edge_index, edge_weight)

    def run_cells(self, cells: Cells, step: Tensor, state: State | None) -> tuple[Tensor, State]:
        """The weights evolve once for each snapshot that has cells, and are all that is carried."""
        assert isinstance(cells.graph, Graph)
        order, counts = step.argsort(stable=True), step.unique(return_counts=True)[1].tolist()
        place, index = order.argsort(), cells.graph.edge_index
        self.cell.weight, outputs, start = (state or {}).get(f"{SHARED}weight"), [], 0
        for x in self.encoder(cells.x)[order].split(counts):
            inside = step[index[0]] == step[order[start]]
            outputs.append(self.cell(x, place[index[:, inside]] - start, cells.graph.edge_weight[inside]))
            start += len(x)
        return self.head(torch.cat(outputs)[place].relu()), {f"{SHARED}weight": self.cell.weight}
