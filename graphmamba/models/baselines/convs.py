"""The classic graph layers. Each is called as ``conv(x, rounds)``, and takes as many rounds as its ``reach``."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.nn.features import linear, project
from graphmamba.nn.graph import Adjacency, Graph
from graphmamba.nn.receptive_field import leading
from graphmamba.ops.attend import attend
from graphmamba.ops.propagate import propagate
from graphmamba.ops.sparse import SparseMatrix


class LinearConv(nn.Module):
    """``x·W + b``: a layer that ignores the graph."""

    reach: int | None = 0

    def __init__(self, inputs: int, outputs: int, backend: str) -> None:
        super().__init__()
        self.linear, self.backend = nn.Linear(inputs, outputs), backend

    def forward(self, x: Tensor | SparseMatrix, rounds: Iterator[Adjacency]) -> Tensor:
        return linear(x, self.linear, self.backend)


class GCNConv(nn.Module):
    """``Â·x·W + b`` (Kipf and Welling, 2017), initialised as PyG's layer is, on the fused sparse product."""

    reach: int | None = 1

    def __init__(self, inputs: int, outputs: int, backend: str) -> None:
        super().__init__()
        self.linear, self.backend = nn.Linear(inputs, outputs), backend
        nn.init.xavier_uniform_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, x: Tensor | SparseMatrix, rounds: Iterator[Adjacency]) -> Tensor:
        spread = partial(propagate, next(rounds).matrix("symmetric"), backend=self.backend)
        if isinstance(x, SparseMatrix):
            return spread(project(x, self.linear.weight, self.backend)) + self.linear.bias
        if x.shape[1] > self.linear.out_features:
            return spread(x @ self.linear.weight.T) + self.linear.bias
        return self.linear(spread(x))


class PyGConv(nn.Module):
    """One of PyG's own layers, on the whole graph and without edge weights."""

    reach: int | None = None

    def __init__(self, name: str, inputs: int, outputs: int, heads: int, dropout: float) -> None:
        import torch_geometric.nn as pyg

        super().__init__()
        if name == "GINConv":
            self.conv = pyg.GINConv(nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Linear(outputs, outputs)))
        elif outputs % heads:
            raise SettingError(f"heads={heads} must divide hidden_channels={outputs}.")
        else:
            self.conv = getattr(pyg, name)(inputs, outputs // heads, heads, dropout=dropout)

    def forward(self, x: Tensor, rounds: Iterator[Graph]) -> Tensor:
        return self.conv(x, next(rounds).edge_index)


class FusedGATConv(PyGConv):
    """PyG's ``GATConv`` on the fused kernel, which keeps no attention weights and so cannot drop any."""

    reach = 1

    def __init__(self, inputs: int, outputs: int, heads: int, backend: str) -> None:
        super().__init__("GATConv", inputs, outputs, heads, dropout=0)
        self.backend = backend

    def forward(self, x: Tensor | SparseMatrix, rounds: Iterator[Adjacency]) -> Tensor:
        graph, conv = next(rounds), self.conv
        h = linear(x, conv.lin, self.backend)
        vectors = torch.cat([torch.block_diag(*each[0]) for each in (conv.att_src, conv.att_dst)])
        source, target = (h @ vectors.T).chunk(2, 1)
        return (
            attend(graph.matrix("unweighted_log"), h, source, leading(target, graph.num_targets), self.backend)
            + conv.bias
        )
