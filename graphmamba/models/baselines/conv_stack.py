"""The classic graph networks, with GraphMamba's residuals and norms around their layers."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.baselines.convs import FusedGATConv, GCNConv, LinearConv, PyGConv
from graphmamba.models.network import Network, Tap
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.choices import choose
from graphmamba.nn.features import Dropout
from graphmamba.nn.graph import Graph
from graphmamba.nn.mamba import State
from graphmamba.nn.norms import build_norm, pools_rows
from graphmamba.nn.receptive_field import rounds_of
from graphmamba.nn.residuals import build_residual, sdf_maker
from graphmamba.ops.backends import check_backend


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
        alpha: float = 0.1,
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
        self.backend, self.num_layers = check_backend(backend), num_layers
        from_pyg = partial(PyGConv, heads=heads, dropout=Dropout(attention_dropout).rate)
        convs: dict[str, Callable[[int, int], LinearConv | GCNConv | PyGConv]] = {
            "linear": partial(LinearConv, backend=backend),
            "gcn": partial(GCNConv, backend=backend),
            "gat": partial(from_pyg, "GATConv")
            if attention_dropout
            else partial(FusedGATConv, heads=heads, backend=backend),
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
        self.residual = build_residual(residual, hidden_channels, num_layers, sdf, alpha)
        self.tap = Tap()
        self.input_dropout, self.dropout = Dropout(input_dropout, backend), Dropout(dropout, backend)
        self.head = nn.Identity() if out_channels is None else nn.Linear(hidden_channels, out_channels)

        reach = layers[0].reach
        self.takes_sparse = reach is not None
        if reach is not None and not pools_rows(self.norms[0]):
            self.reach = num_layers * reach + (num_layers - 1) * self.residual.reach

    def forward(self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None) -> Tensor:
        return self.run(Inputs(x, Edges(edge_index, edge_weight)))[0]

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        rounds = rounds_of(inputs.edges.between_nodes(inputs.x.shape[0]))
        h = self.tap(self.norms[0](self.convs[0](self.input_dropout(inputs.x), rounds)).relu())
        earlier = [h]
        for index in range(1, len(self.convs)):
            if index in self.deleted_layers:
                continue
            g = self.norms[index](self.convs[index](self.dropout(h), rounds)).relu()
            graph = next(rounds) if self.residual.reach else None
            h, earlier = self.residual.join(earlier, g, index, graph, inputs.node_id)
            h = self.tap(h)
        return self.head(self.dropout(h)), {}
