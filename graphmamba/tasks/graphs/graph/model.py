"""A network with all that it needs to classify whole graphs."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.collection import GraphBatch, Graphs
from graphmamba.devices import to_device
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.features import Dropout
from graphmamba.nn.graph import Graph
from graphmamba.tasks.graphs.metadata import CollectionMetadata
from graphmamba.tasks.graphs.model import StaticModel
from graphmamba.tasks.objective.outputs import LabelKind, RegressionScore
from graphmamba.validation import Rate, Settings


class GraphSettings(Settings):
    name: Literal["graph"]
    select_by: Literal["accuracy", "auroc", "average_precision", "loss", RegressionScore]
    batch_size: PositiveInt
    embedding: PositiveInt
    dropout: Rate
    objective: LabelKind
    calibrate: bool | None


class GraphClassifier(StaticModel):
    """An MLP reads the mean of a graph's node outputs, and the logarithm of their number, which a mean would lose."""

    def __init__(self, metadata: CollectionMetadata, settings: GraphSettings, model: Mapping[str, Any]) -> None:
        width = settings.embedding
        super().__init__(metadata, settings, model, many_graphs=True, out_channels=width)
        self.readout = nn.Sequential(
            nn.Linear(width + 1, width),
            nn.SiLU(),
            Dropout(settings.dropout, model.get("backend", "auto")),
            nn.Linear(width, metadata.num_classes),
        )

    def forward(self, batch: GraphBatch) -> Tensor:
        """``[graphs, classes]`` logits, or standardised quantities, for what the task's ``inputs(members)`` gives."""
        device, attr = next(self.readout.parameters()).device, batch.edge_attr if self.network.edge_dim else None
        x, owner, sizes = to_device((batch.x, batch.owner, batch.sizes[:, None].float()), device)
        graph = Graph(batch.edge_index, len(x), batch.edge_weight, attr, batch=owner, device=device)
        h = self.node_outputs(Inputs(x, Edges(graph)))
        mean = sizes.new_zeros(len(sizes), h.shape[1]).index_add(0, owner, h.float()) / sizes
        return self.readout(torch.cat([mean, sizes.log() - 3], 1))  # 0 for 20 nodes

    def logits(self, graphs: Graphs, members: Tensor, quick: bool = False) -> Tensor:
        """Code from outside might mix the graphs of a batch, so unless ``quick`` it gets one at a time."""
        size = 1 if self.may_mix and not quick else self.settings.batch_size
        return torch.cat([self(graphs.batch(some)) for some in members.split(size)])


def ridge_features(graphs: Graphs) -> Tensor:
    """The sum and the mean of each graph's features, and its numbers of nodes and edges."""
    nodes, edges = graphs.node_offsets.diff(), graphs.edge_offsets.diff()
    sums = torch.segment_reduce(graphs.x.flatten(1).float(), "sum", lengths=nodes)
    return torch.column_stack([sums, sums / nodes[:, None], nodes, edges])
