"""Classification and regression of whole graphs."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.devices import sent
from data_pipelines.graphs.collection import LabelledGraphs
from graphmamba.tasks.class_counts import ClassCounts
from graphmamba.tasks.classification import check_monitor, class_scores, flag_scores
from graphmamba.tasks.graph.model import CollectionMetadata, GraphClassifier
from graphmamba.tasks.regression import Regression, ReportsLabels
from graphmamba.tasks.sources.graphs import users_split
from graphmamba.tasks.static.inputs import unread_edge_features
from graphmamba.tasks.training import Scores, Setup, Task


class GraphTask(ReportsLabels, Task):
    model: GraphClassifier

    def __init__(self, data: LabelledGraphs, setup: Setup) -> None:
        super().__init__(data, setup)
        settings = setup.task
        self.several, self.batch_size = data.y.dim() == 2 and settings.objective != "regression", settings.batch_size
        if settings.objective == "regression":
            earlier = setup.init_from and setup.init_from.metadata.targets
            self.regression = Regression(data.y, data.parts, data.classes, "Graph {}".format, earlier)
            self.regression.require_for(self.monitor)
        else:
            check_monitor(settings.select_by, data.num_classes, self.several)
            self.class_counts = ClassCounts.of(data.y, data.parts, data.classes or range(data.num_classes))
            self.class_counts.require_for(self.monitor)
        metadata = CollectionMetadata(
            in_channels=data.graphs.x.shape[-1],
            num_classes=data.num_classes,
            several=self.several,
            classes=data.classes,
            targets=self.regression.targets if self.regression else None,
            **vars(data.encoding),
        )
        self.model = GraphClassifier(metadata, settings, setup.model)
        self.steps_per_epoch = max(round(len(data.parts["train"]) / settings.batch_size), 1)

    def _logits(self, members: Tensor) -> Tensor:
        return self.model(self.data.graphs.batch(members))

    def loss(self, step: int) -> Tensor:
        if step == 0:
            members = self.data.parts["train"]
            self._shuffled = members[torch.randperm(len(members))].tensor_split(self.steps_per_epoch)
        part = self.part(len(self._shuffled[step]))
        members = self._shuffled[step][part.rows]
        logits = self._logits(members)
        if self.regression is not None:
            return part.weighted(self.regression.loss(logits, members), self.regression.terms(members))
        criterion = F.binary_cross_entropy_with_logits if self.several else F.cross_entropy
        return part.weighted(criterion(logits, sent(self.data.y[members], self.device)))

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) + unread_edge_features(self.model.network, self.model.metadata)

    def scored_on(self) -> list[Any]:
        dataset = self.run_setup.dataset
        return [
            self.data.y,
            f"graph {dataset.get('fold')} {dataset.get('split')}",
            *users_split(self.data, dataset["name"]),
        ]

    def scores(self, part: str, quick: bool = False) -> Scores:
        members = self.data.parts[part]
        logits = torch.cat([self._logits(some) for some in members.split(self.batch_size)]).cpu()
        if self.regression is not None:
            return self.regression.scores(logits, part)
        return (flag_scores if self.several else class_scores)(logits, self.data.y[members])

    def reference_scores(self, part: str) -> dict[str, Scores]:
        """The ridge regression reads a graph's numbers of nodes and edges, and the sum and mean of its features."""
        if self.regression is None:
            return {}
        graphs = self.data.graphs
        nodes, edges = graphs.node_offsets.diff(), graphs.edge_offsets.diff()
        sums = torch.segment_reduce(graphs.x.flatten(1).float(), "sum", lengths=nodes)
        return self.regression.references(torch.column_stack([sums, sums / nodes[:, None], nodes, edges]), part)

    def probe(self) -> None:
        self._logits(self.data.parts["val"][: self.batch_size])
