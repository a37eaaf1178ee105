"""Gates: the modules that learn the mean and the standard deviation of the SDF residual's mixing weight.

Every gate is called as ``gate(first, update, index, graph, node_id)``. It returns two vectors with a number per
row, which are added to the starting mean and deviation. Weight decay therefore pulls a gate to its start.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.nn.graph import Adjacency
from graphmamba.nn.receptive_field import leading
from graphmamba.ops.propagate import propagate


class TableGate(nn.Module):
    """A mean, and unless it is unsampled a deviation, for each node and layer."""

    reach = 0

    def __init__(self, count: int, num_nodes: int | None, sampled: bool) -> None:
        super().__init__()
        if num_nodes is None:
            raise SettingError("The gates per_node and unsampled need num_nodes. gate=encoder suits any graph.")
        # A table per layer, because a slice of one large table has a gradient as large as all of it.
        self.tables = nn.ParameterList(torch.zeros(1 + sampled, num_nodes) for _ in range(count))

    def forward(
        self, first: Tensor, update: Tensor, index: int, graph: Adjacency | None, node_id: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        return self._look_up(self.tables[index], len(update), node_id)

    def all_layers(self, rows: int, node_id: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Every layer's vectors, ``[layers, rows]``. Unlike an encoder's, they depend on no input."""
        return self._look_up(torch.stack(list(self.tables), 1), rows, node_id)

    def _look_up(self, table: Tensor, rows: int, node_id: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if node_id is not None:
            table = table.gather(-1, node_id[:rows].expand(*table.shape[:-1], rows))
        elif table.shape[-1] != rows:
            raise ValueError(f"The gate's table has {table.shape[-1]} nodes, not {rows}. Pass node_id.")
        mean, *deviation = table.unbind()
        return mean, deviation[0] if deviation else None


class EncoderGate(nn.Module):
    """One GCN layer for all depths that reads ``first − update``, plus a learned term for the layer's index."""

    reach = 1

    def __init__(self, count: int, channels: int, backend: str) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(channels, 2))
        self.by_layer = nn.Parameter(torch.zeros(count, 2))
        self.backend = backend

    def forward(
        self, first: Tensor, update: Tensor, index: int, graph: Adjacency | None, node_id: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if graph is None:
            raise ValueError("gate=encoder is a graph layer: pass edge_index.")
        scores = graph.by_node((leading(first, len(update)) - update) @ self.weight)
        scores = propagate(graph.matrix("symmetric"), scores, self.backend).view(-1, 2)
        mean, deviation = (scores + self.by_layer[index]).unbind(1)
        return mean, deviation


GATES: dict[str, Callable[[int, int, int | None, str], TableGate | EncoderGate]] = {
    "encoder": lambda count, channels, nodes, backend: EncoderGate(count, channels, backend),
    "per_node": lambda count, channels, nodes, backend: TableGate(count, nodes, sampled=True),
    "unsampled": lambda count, channels, nodes, backend: TableGate(count, nodes, sampled=False),
}
