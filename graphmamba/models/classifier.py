"""A network with all that it needs to classify the nodes of a graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.columns import Column
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.models.graph_reader import GraphReader
from graphmamba.models.networks import build_network
from graphmamba.nn.cells import Inputs
from graphmamba.nn.features import FeatureWeights
from graphmamba.validation import Settings

Rate = Annotated[float, Field(ge=0, lt=1)]


class NodeSettings(Settings):
    name: Literal["node"]
    select_by: Literal["accuracy", "auroc", "loss"]
    batch_size: PositiveInt | None
    fanouts: list[PositiveInt]
    drop_edge: Rate | None = None
    node_dropout: Rate | None = None
    decorr: PositiveFloat | None = None
    consistency: PositiveFloat | None = None
    temperature: PositiveFloat | None = None
    distance: Literal["squared", "cross_entropy"] | None = None
    balanced: bool | None = None
    feature_weights: bool | None = None


class GraphFacts(Settings):
    """What a model keeps of the one graph that it was trained on. The last three are those of ``LabelledGraph``.

    Unless that graph was ``weighted``, no other's weights are read.
    """

    num_nodes: int
    in_channels: int
    num_classes: int
    unit_rows: bool
    weighted: bool = False
    names: tuple[str, ...] | None = None
    classes: tuple[str, ...] | None = None
    columns: tuple[Column, ...] | None = None

    @classmethod
    def of(cls, data: LabelledGraph) -> Self:
        kept = {key: getattr(data, key) for key in ("num_classes", "unit_rows", "names", "classes", "columns")}
        return cls(
            num_nodes=data.x.shape[0], in_channels=data.x.shape[1], weighted=data.edge_weight is not None, **kept
        )


class NodeClassifier(nn.Module):
    def __init__(self, facts: GraphFacts, settings: NodeSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.facts, self.settings = facts, settings
        self.network = build_network(
            "node",
            model,
            in_channels=facts.in_channels,
            out_channels=facts.num_classes,
            num_nodes=facts.num_nodes,
        )
        self.feature_weights = FeatureWeights(facts.in_channels) if settings.feature_weights else None

    def forward(self, inputs: Inputs) -> Tensor:
        """The logits of the rows of ``inputs``; the wanted nodes come first."""
        if self.feature_weights is not None:
            inputs = replace(inputs, x=self.feature_weights(inputs.x))
        return self.network.run(inputs)[0]

    def reader(self, data: LabelledGraph, device: torch.device, node_id: Tensor | None = None) -> GraphReader:
        return GraphReader(self.network, data, device, self.settings.batch_size, self.settings.fanouts, node_id)
