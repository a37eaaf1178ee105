"""Classification and regression of nodes."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from data_pipelines.errors import quote
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.baselines.echo_state import GESN
from graphmamba.models.hooks import layer_outputs, shows_layers
from graphmamba.nn.cells import Inputs
from graphmamba.tasks.graphs.batching import SPARSE_BELOW, scaled_features
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.graphs.model import flat
from graphmamba.tasks.graphs.node.model import NodeClassifier, NodeSettings, ridge_features
from graphmamba.tasks.graphs.node.regularisers import Consistency, DeCorr, drop_nodes, kept_edges
from graphmamba.tasks.graphs.node.union import UnionBatcher, by_graph
from graphmamba.tasks.graphs.training import OneGraphTask, StaticLabelTask
from graphmamba.tasks.training.parts import Part
from graphmamba.tasks.training.task import Setup

ON_THE_WHOLE_GRAPH = ("drop_edge", "decorr", "consistency")
WORD_DROPOUT, FEWEST_WORDS = 0.5, 10


def _is_bag_of_words(x: Tensor) -> bool:
    """Sparse, with many entries in an average row. Of other features, each may be the only one to tell something."""
    return FEWEST_WORDS * len(x) <= int(x.count_nonzero()) < SPARSE_BELOW * x.numel()


class NodeTask(OneGraphTask, StaticLabelTask):
    model: NodeClassifier
    data: LabelledGraph
    settings: NodeSettings

    def __init__(self, data: LabelledGraph, setup: Setup) -> None:
        settings, model = setup.task, setup.model
        if start := setup.init_from and setup.init_from.metadata:
            data = replace(data, unit_rows=start.unit_rows)
        super().__init__(data, setup, self._named)
        if data.y.dim() == 2 and (settings.consistency or model["name"] == "gesn"):
            raise SettingError("task.consistency and model=gesn are for classes, and not for regression or flags.")
        self._regularised = [name for name in ON_THE_WHOLE_GRAPH if getattr(settings, name)]
        if self._regularised and settings.batch_size is not None:
            raise SettingError(f"task.{self._regularised[0]} works on the whole graph. Set task.batch_size=null.")
        if model.get("input_dropout", 0) is None and _is_bag_of_words(data.x):
            model = {**model, "input_dropout": WORD_DROPOUT}
        nodes, channels = data.x.flatten(1).shape
        self.model = NodeClassifier(GraphMetadata.of(data, self.objective.targets), settings, model)
        self.start_at_the_prior(getattr(self.model.network, "head", None))
        if self.model.feature_weights is not None:
            if isinstance(self.model.network, GESN):
                raise SettingError("task.feature_weights are learned by gradient, and model=gesn takes none.")
            self.model.feature_weights.measure(scaled_features(data).flatten(0, -2))
        self.consistency = self.decorr = None
        if settings.consistency:
            self.consistency = Consistency(nodes, data.num_classes, settings)
        if settings.decorr:
            if not shows_layers(self.model):
                raise SettingError(f"task.decorr reads the output of each layer, which model={model['name']} hides.")
            self.decorr = DeCorr(channels, model["hidden_channels"], settings.decorr)
        self.steps_per_epoch = math.ceil(len(data.parts["train"]) / (settings.batch_size or nodes))
        self.graph = data
        self._train_by_graph: tuple[Tensor, ...] = ()
        if data.owner is not None and settings.batch_nodes and not (settings.batch_size or self._regularised):
            self._train_by_graph = by_graph(data.parts["train"], data.owner)
            size = int(torch.isin(data.owner, data.owner[data.parts["train"]]).sum())
            self.steps_per_epoch = min(math.ceil(size / settings.batch_nodes), len(self._train_by_graph))

    def warnings(self, refit: bool) -> list[str]:
        model, depth = self.run_setup.model, len(self.settings.fanouts)
        is_cut = self.settings.batch_size and model.get("history") == "paths" and model["num_hops"] > depth
        cut = (
            f"task.fanouts samples {depth} hops around a node, so longer walks miss most of the graph. Give a fanout "
            "for each of model.num_hops, or set task.batch_size=null."
        )
        return super().warnings(refit) + [cut] * bool(is_cut)

    def _named(self, node: int) -> str:
        return f"Node {node if self.data.names is None else quote(self.data.names[node])}"

    def _batches(self, part: str) -> Iterable[tuple[Inputs, Tensor]]:
        return self.batcher.kept_batches(self.data.parts[part])

    def fit_closed_forms(self) -> bool:
        if not isinstance(network := self.model.network, GESN):
            return True

        def examples(part: str) -> tuple[Tensor, Tensor]:
            features = torch.cat([network.features(flat(inputs))[rows] for inputs, rows in self._batches(part)])
            return features, self.data.y[self.data.parts[part]]

        network.fit(examples("train"), examples("val"))
        return False

    def loss(self, step: int) -> Tensor:
        nodes, settings = self.data.parts["train"], self.settings
        part = Part(len(nodes))
        if self._regularised:
            inputs, rows = self._with_dropped_edges(), to_device(nodes, self.device)
        elif self._train_by_graph:
            if step == 0:
                self._shuffled = torch.randperm(len(self._train_by_graph)).tensor_split(self.steps_per_epoch)
            nodes = torch.cat([self._train_by_graph[member] for member in self._shuffled[step].tolist()])
            inputs, rows = cast(UnionBatcher, self.batcher).graphs_of(nodes)
        elif settings.batch_size is None and self.data.owner is not None:
            inputs, rows = self.inputs(), to_device(nodes, self.device)
        elif settings.batch_size is None:
            ((inputs, rows),) = self._batches("train")
        else:
            if step == 0:
                self._shuffled = nodes[torch.randperm(len(nodes))].split(settings.batch_size)
            batch = self._shuffled[step]
            part = self.part(len(batch))
            inputs, rows = self.batcher.batch(batch, only=torch.arange(len(batch))[part.rows])
            nodes = batch[part.rows]
        if settings.node_dropout:
            inputs = drop_nodes(inputs, settings.node_dropout)

        if self.decorr is None:
            logits, loss = self.model(inputs), 0
        else:
            with layer_outputs(self.model, len(self.data.x)) as layers:
                logits = self.model(inputs)
            loss = self.decorr(self.batcher.x.flatten(1), layers)
        if self.consistency is not None:
            loss += self.consistency(logits)
        return self.label_loss(logits[rows], nodes, part) + loss

    def _with_dropped_edges(self) -> Inputs:
        if not self.settings.drop_edge:
            return self.inputs()
        return self.batcher.with_edges(kept_edges(self.data.edge_index, len(self.data.x), self.settings.drop_edge))

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        return torch.cat([self.model(replace(x, quick=quick))[rows] for x, rows in self._batches(part)]).cpu()

    def scored_on(self) -> list[Any]:
        return [self.data.y, str(self.run_setup.dataset.get("split")), *self.own_split()]

    def label_groups(self) -> Tensor | None:
        return self.data.owner

    def ridge_features(self) -> Tensor:
        return ridge_features(scaled_features(self.data), self.data)

    def probe(self) -> None:
        self.model(next(iter(self._batches("val")))[0])
