"""Classification and regression of whole graphs."""

from typing import Any

from torch import Tensor

from data_pipelines.graphs.collection import GraphBatch, LabelledGraphs
from graphmamba.tasks.graphs.graph.model import GraphClassifier, ridge_features
from graphmamba.tasks.graphs.metadata import CollectionMetadata
from graphmamba.tasks.graphs.training import CollectionTask
from graphmamba.tasks.objective.task import reads_users_data
from graphmamba.tasks.training.task import Setup


class GraphTask(CollectionTask):
    model: GraphClassifier

    def __init__(self, data: LabelledGraphs, setup: Setup) -> None:
        super().__init__(data, setup)
        settings = setup.task
        self.model = GraphClassifier(CollectionMetadata.of(data, self.objective.targets), settings, setup.model)
        self.graphs = self.model.encoded(data.graphs)
        self.start_at_the_prior(self.model.readout[-1])

    def inputs(self, members: Tensor) -> GraphBatch:
        """The graphs at these positions in ``data``, as ``model`` takes them. It moves them to its device."""
        return self.graphs.batch(members)

    def own_split(self) -> list[Any]:
        is_users = reads_users_data(self.run_setup) and not self.data.is_drawn
        return list(self.data.parts.values()) if is_users else []

    def scored_on(self) -> list[Any]:
        dataset = self.run_setup.dataset
        return [self.data.y, f"graph {dataset.get('fold')} {dataset.get('split')}", *self.own_split()]

    def ridge_features(self) -> Tensor:
        return ridge_features(self.data.graphs)

    def probe(self) -> None:
        self.model(self.inputs(self.data.parts["val"][: self.settings.batch_size]))
