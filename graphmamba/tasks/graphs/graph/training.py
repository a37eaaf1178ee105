"""Classification and regression of whole graphs."""

from typing import Any

import torch
from torch import Tensor

from data_pipelines.graphs.collection import LabelledGraphs
from graphmamba.tasks.graphs.datasets import users_split
from graphmamba.tasks.graphs.graph.model import CollectionMetadata, GraphClassifier, ridge_features
from graphmamba.tasks.graphs.inputs import unread_edge_features
from graphmamba.tasks.graphs.labels import StaticLabelTask
from graphmamba.tasks.objective.classes import Flags
from graphmamba.tasks.training.task import Setup


class GraphTask(StaticLabelTask):
    model: GraphClassifier

    def __init__(self, data: LabelledGraphs, setup: Setup) -> None:
        super().__init__(data, setup, "Graph {}".format)
        settings = setup.task
        self.several, self.batch_size = isinstance(self.objective, Flags), settings.batch_size
        metadata = CollectionMetadata(
            in_channels=data.graphs.x.shape[-1],
            num_classes=data.num_classes,
            several=self.several,
            classes=data.classes,
            targets=self.objective.targets,
            split=data.record,
            **vars(data.encoding),
        )
        self.model = GraphClassifier(metadata, settings, setup.model)
        self.start_at_the_prior(self.model.readout[-1])
        self.steps_per_epoch = max(round(len(data.parts["train"]) / settings.batch_size), 1)

    def _logits(self, members: Tensor) -> Tensor:
        return self.model(self.data.graphs.batch(members))

    def loss(self, step: int) -> Tensor:
        if step == 0:
            members = self.data.parts["train"]
            self._shuffled = members[torch.randperm(len(members))].tensor_split(self.steps_per_epoch)
        part = self.part(len(self._shuffled[step]))
        members = self._shuffled[step][part.rows]
        return self.label_loss(self._logits(members), members, part)

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) + unread_edge_features(self.model.network, self.model.metadata)

    def scored_on(self) -> list[Any]:
        dataset = self.run_setup.dataset
        return [
            self.data.y,
            f"graph {dataset.get('fold')} {dataset.get('split')}",
            *users_split(self.data, dataset["name"]),
        ]

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        return self.model.logits(self.data.graphs, self.data.parts[part], quick).cpu()

    def ridge_features(self) -> Tensor:
        return ridge_features(self.data.graphs)

    def probe(self) -> None:
        self._logits(self.data.parts["val"][: self.batch_size])
