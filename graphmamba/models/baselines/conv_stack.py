"""The classic graph networks, with GraphMamba's residuals and norms around their layers."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from graphmamba.errors import require_at_least
from graphmamba.models.baselines.convs import FusedGATConv, GCNConv, LinearConv, PyGConv
from graphmamba.models.network import LayerOutput, Network, linear_head
from graphmamba.nn.block import State
from graphmamba.nn.cells import Inputs
from graphmamba.nn.choices import choose
from graphmamba.nn.features import Dropout
from graphmamba.nn.norms import build_norm, pools_rows
from graphmamba.nn.receptive_field import rounds_of
from graphmamba.nn.residuals import SDFSettings, build_residual
from graphmamba.ops.backends import check_backend


class ConvStack(Network):
    """``g = ReLU(norm(conv(dropout(h))))`` and ``h = residual(first, h, g)``, then a linear head.

    Shapes: ``[nodes, in_channels]`` to ``[nodes, out_channels]``. Arguments that are not listed are ``GraphMamba``'s.

    Args:
        conv: The layer: ``linear``, ``gcn``, ``gat``, ``gatv2`` or ``gin``. Only ``gcn`` reads the edges' weights.
        norm: The norm after each layer: ``layer``, ``batch``, ``mixed``, ``pair``, ``group`` or ``none``.
        dropout: Dropout rate before each later layer, and before the head.
        input_dropout: Dropout rate on the input.
        attention_dropout: Dropout rate on the attention weights of ``gat`` and ``gatv2``.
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
        sdf = SDFSettings(hidden_channels, form, gate, num_nodes, gate_mean, gate_std, sample_in_eval, backend)
        self.residual = build_residual(residual, num_layers, sdf, alpha)
        self.layer_output = LayerOutput()
        self.input_dropout, self.dropout = Dropout(input_dropout, backend), Dropout(dropout, backend)
        self.head = linear_head(hidden_channels, out_channels)

        reach = layers[0].reach
        self.takes_sparse = reach is not None
        if reach is not None and not pools_rows(self.norms[0]):
            self.reach = num_layers * reach + (num_layers - 1) * self.residual.reach

    def run(self, inputs: Inputs, state: State | None = None, last_only: bool = False) -> tuple[Tensor, State]:
        rounds = rounds_of(inputs.edges.between_nodes(inputs.x.shape[0]))
        h = self.layer_output(self.norms[0](self.convs[0](self.input_dropout(inputs.x), rounds)).relu())
        earlier = [h]
        for index in range(1, len(self.convs)):
            if index in self.deleted_layers:
                continue
            g = self.norms[index](self.convs[index](self.dropout(h), rounds)).relu()
            graph = next(rounds) if self.residual.reach else None
            h, earlier = self.residual.join(earlier, g, index, graph, inputs.node_id)
            h = self.layer_output(h)
        return self.head(self.dropout(h)), {}
