"""A network with all that it needs to label the nodes of a graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.models.baselines.echo_state import GESN
from graphmamba.models.networks import STATIC, outside_code
from graphmamba.nn.cells import Inputs
from graphmamba.nn.features import FeatureWeights
from graphmamba.nn.graph import Graph
from graphmamba.ops.propagate import propagate
from graphmamba.tasks.graphs.inputs import outputs_of, require_separate_graphs, static_network
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.graphs.reader import GraphReader
from graphmamba.tasks.objective.outputs import LabelKind, RegressionScore
from graphmamba.validation import Rate, Settings


class NodeSettings(Settings):
    name: Literal["node"]
    select_by: Literal["accuracy", "auroc", "loss", RegressionScore] | None
    batch_size: PositiveInt | None
    fanouts: list[PositiveInt]
    drop_edge: Rate | None
    node_dropout: Rate | None
    decorr: PositiveFloat | None
    consistency: PositiveFloat | None
    temperature: PositiveFloat
    distance: Literal["squared", "cross_entropy"]
    balanced: bool
    feature_weights: bool
    objective: LabelKind
    calibrate: bool | None


class NodeClassifier(nn.Module):
    def __init__(self, metadata: GraphMetadata, settings: NodeSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings = metadata, settings
        if metadata.many_graphs:
            require_separate_graphs(model)
        self.may_mix = bool(outside_code(model) or settings.batch_size) or "pair" in (
            model.get("norm"),
            model.get("aggr_norm"),
        )
        self.network = static_network(
            model,
            STATIC | {"gesn": GESN},
            "do task=node",
            metadata,
            out_channels=metadata.num_classes,
            num_nodes=metadata.num_nodes,
        )
        self.feature_weights = FeatureWeights(metadata.in_channels) if settings.feature_weights else None

    def forward(self, inputs: Inputs) -> Tensor:
        """The logits of the rows of ``inputs``; the wanted nodes come first."""
        if self.feature_weights is not None:
            inputs = replace(inputs, x=self.feature_weights(inputs.x))
        return outputs_of(self.network, inputs)

    def reader(self, data: LabelledGraph, device: torch.device, node_id: Tensor | None = None) -> GraphReader:
        sampling = self.settings.batch_size, self.settings.fanouts
        return GraphReader(self.network, data, device, *sampling, node_id, self.metadata.many_graphs)


def ridge_features(x: Tensor, graph: LabelledGraph) -> Tensor:
    """Each node's features ``x``, and their mean over it and its neighbours."""
    mean = Graph(graph.edge_index, len(x), graph.edge_weight, device=x.device).matrix("mean")
    return torch.cat([x.flatten(1), propagate(mean, x.flatten(1))], 1)
