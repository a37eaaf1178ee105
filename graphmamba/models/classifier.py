"""A network with all that it needs to classify the nodes of a graph."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.sampling import NeighbourSampler
from graphmamba.errors import SettingError
from graphmamba.models.networks import build_network
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.funnel import Funnel
from graphmamba.nn.graph import Graph
from graphmamba.ops.sparse import SparseMatrix
from graphmamba.validation import Settings

SPARSE_BELOW = 0.2  # share of features that are not zero


class NodeSettings(Settings):
    name: Literal["node"]
    select_by: Literal["accuracy", "auroc", "loss"]
    batch_size: PositiveInt | None
    fanouts: list[PositiveInt]


class GraphFacts(Settings):
    """What a classifier keeps of its training data."""

    num_nodes: int
    in_channels: int
    num_classes: int
    unit_rows: bool


class NodeClassifier(nn.Module):
    def __init__(self, facts: GraphFacts, settings: NodeSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.facts, self.settings = facts, settings
        if model.get("history") == "time":
            raise SettingError("model.history=time has no meaning on a static graph. Use hops, depth or single.")
        self.network = build_network(
            "node",
            model,
            in_channels=facts.in_channels,
            out_channels=facts.num_classes,
            num_nodes=facts.num_nodes,
        )

    def forward(self, inputs: Inputs) -> Tensor:
        """The logits of the rows of ``inputs``; the wanted nodes come first."""
        return self.network._run(inputs)[0]


class GraphReader:
    """Prepares a classifier's inputs from one graph, doing only the work that the wanted nodes can see."""

    def __init__(self, classifier: NodeClassifier, x: Tensor, edge_index: Tensor, device: torch.device) -> None:
        self.x = x / x.abs().sum(1, keepdim=True).clamp(min=1e-12) if classifier.facts.unit_rows else x
        self.reach, self.batch_size, self.device = (
            classifier.network._reach,
            classifier.settings.batch_size,
            device,
        )
        self.sparse = device.type == "cpu" and int(x.count_nonzero()) < SPARSE_BELOW * x.numel()
        if self.batch_size is None:
            self.graph = Graph(edge_index.to(device), len(x))
        else:
            self.sample = NeighbourSampler(edge_index, len(x), classifier.settings.fanouts)

    def read(self, nodes: Tensor, random: torch.Generator | None = None) -> tuple[Inputs, Tensor]:
        """The inputs that give outputs for ``nodes``, and the rows of the output that those are."""
        if self.batch_size is None:
            ids, graph, rows = torch.arange(len(self.x)), self.graph, nodes.to(self.device)
        else:
            ids, edge_index = self.sample(nodes, random)
            graph, rows = (
                Graph(edge_index.to(self.device), len(ids)),
                torch.arange(len(nodes), device=self.device),
            )
        if self.reach is None:
            return Inputs(self.x[ids].to(self.device), Edges(graph), node_id=ids.to(self.device)), rows
        funnel = Funnel(graph, rows, self.reach)
        ids = ids[funnel.nodes.cpu()]
        x = SparseMatrix.from_dense(self.x[ids]) if self.sparse else self.x[ids].to(self.device)
        return Inputs(x, Edges(funnel), node_id=ids.to(self.device)), torch.arange(len(nodes), device=self.device)

    def read_all(self, nodes: Tensor) -> Iterator[tuple[Inputs, Tensor]]:
        """``read`` for each batch of ``nodes``, with the same neighbourhoods every time."""
        random = torch.Generator().manual_seed(0)
        return (self.read(batch, random) for batch in nodes.split(self.batch_size or len(nodes)))
