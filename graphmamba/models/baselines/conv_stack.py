"""The classic graph networks, with GraphMamba's residuals and norms around their layers."""

from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor, nn

from graphmamba.errors import SettingError, require_at_least
from graphmamba.models.network import Network
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.choices import choose
from graphmamba.nn.features import Dropout, linear
from graphmamba.nn.funnel import rounds_of
from graphmamba.nn.graph import Adjacency, Graph
from graphmamba.nn.mamba import State
from graphmamba.nn.norms import build_norm, pools_rows
from graphmamba.nn.residuals import build_residual, sdf_maker
from graphmamba.ops.backends import check_backend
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
            return spread(propagate(x, self.linear.weight.T, self.backend)) + self.linear.bias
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


class ConvStack(Network):
    """``g = ReLU(norm(conv(dropout(h))))`` and ``h = residual(first, h, g)``, then a linear head.

    ``conv`` is ``linear``, ``gcn``, ``gat``, ``gatv2`` or ``gin``. The other arguments are ``GraphMamba``'s.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int = 64,
        num_layers: int = 2,
        out_channels: int | None = None,
        *,
        conv: str = "gcn",
        residual: str = "none",
        norm: str = "none",
        dropout: float = 0.5,
        input_dropout: float = 0.5,
        attention_dropout: float = 0.0,
        heads: int = 1,
        form: str = "contrast",
        gate: str = "per_node",
        gate_mean: float = 0.0,
        gate_std: float = 1.0,
        sample_in_eval: bool = False,
        num_nodes: int | None = None,
        backend: str = "auto",
    ) -> None:
        super().__init__()
        require_at_least(1, hidden_channels=hidden_channels, num_layers=num_layers, heads=heads)
        self.backend = check_backend(backend)
        from_pyg = partial(PyGConv, heads=heads, dropout=Dropout(attention_dropout).rate)
        convs: dict[str, Callable[[int, int], LinearConv | GCNConv | PyGConv]] = {
            "linear": partial(LinearConv, backend=backend),
            "gcn": partial(GCNConv, backend=backend),
            "gat": partial(from_pyg, "GATConv"),
            "gatv2": partial(from_pyg, "GATv2Conv"),
            "gin": partial(from_pyg, "GINConv"),
        }
        widths = [in_channels] + [hidden_channels] * (num_layers - 1)
        layers = [choose("conv", conv, convs)(width, hidden_channels) for width in widths]
        self.convs = nn.ModuleList(layers)
        self.norms = nn.ModuleList(build_norm(norm, hidden_channels, backend) for _ in widths)
        sdf = sdf_maker(
            hidden_channels,
            form,
            gate,
            num_nodes=num_nodes,
            gate_mean=gate_mean,
            gate_std=gate_std,
            sample_in_eval=sample_in_eval,
            backend=backend,
        )
        self.residual = build_residual(residual, num_layers, sdf)
        self.input_dropout, self.dropout = Dropout(input_dropout, backend), Dropout(dropout, backend)
        self.head = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)

        reach = layers[0].reach
        if reach is not None and not pools_rows(self.norms[0]):
            self._reach = num_layers * reach + (num_layers - 1) * self.residual.reach

    def forward(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None) -> Tensor:
        return self._run(Inputs(x, Edges(edge_index, edge_weight)))[0]

    def _run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        rounds = rounds_of(inputs.edges.between_nodes(inputs.x.shape[0]))
        first = h = self.norms[0](self.convs[0](self.input_dropout(inputs.x), rounds)).relu()
        for index in range(1, len(self.convs)):
            g = self.norms[index](self.convs[index](self.dropout(h), rounds)).relu()
            h = self.residual(first, h, g, index, next(rounds) if self.residual.reach else None, inputs.node_id)
        return self.head(self.dropout(h)), {}
