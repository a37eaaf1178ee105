"""Node classification."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.classification import binary_auroc

from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.errors import SettingError
from graphmamba.models.classifier import GraphFacts, GraphReader, NodeClassifier, NodeSettings
from graphmamba.nn.cells import Inputs
from graphmamba.tasks.task import OptimizerSettings, Scores, Task


class NodeTask(Task):
    model: NodeClassifier

    def __init__(
        self,
        data: LabelledGraph,
        settings: NodeSettings,
        model: Mapping[str, Any],
        optimizer: OptimizerSettings,
    ) -> None:
        super().__init__(optimizer)
        if settings.select_by == "auroc" and data.num_classes != 2:
            raise SettingError(f"task.select_by=auroc needs two classes, and this graph has {data.num_classes}.")
        nodes, channels = data.x.shape
        facts = GraphFacts(
            num_nodes=nodes, in_channels=channels, num_classes=data.num_classes, unit_rows=data.unit_rows
        )
        self.model, self.data, self.batch_size = (
            NodeClassifier(facts, settings, model),
            data,
            settings.batch_size,
        )
        self.monitor = settings.select_by
        self.steps_per_epoch = math.ceil(len(data.parts["train"]) / (settings.batch_size or nodes))
        self._reader: GraphReader | None = None
        self._whole: dict[str, list[tuple[Inputs, Tensor]]] = {}

    @property
    def reader(self) -> GraphReader:
        if self._reader is None or self._reader.device != self.device:
            self._reader, self._whole = (
                GraphReader(self.model, self.data.x, self.data.edge_index, self.device),
                {},
            )
        return self._reader

    def _batches(self, part: str) -> Iterable[tuple[Inputs, Tensor]]:
        reader = self.reader
        if self.batch_size is not None:
            return reader.read_all(self.data.parts[part])
        if part not in self._whole:
            self._whole[part] = list(reader.read_all(self.data.parts[part]))
        return self._whole[part]

    def loss(self, step: int) -> Tensor:
        nodes = self.data.parts["train"]
        if self.batch_size is None:
            ((inputs, rows),) = self._batches("train")
        else:
            if step == 0:
                self._shuffled = nodes[torch.randperm(len(nodes))].split(self.batch_size)
            nodes = self._shuffled[step]
            inputs, rows = self.reader.read(nodes)
        return F.cross_entropy(self.model(inputs)[rows], self.data.y[nodes].to(self.device))

    def scores(self, part: str, quick: bool = False) -> Scores:
        logits = torch.cat([self.model(inputs)[rows] for inputs, rows in self._batches(part)]).cpu()
        y = self.data.y[self.data.parts[part]]
        scores = {"accuracy": int((logits.argmax(1) == y).sum()) / len(y), "loss": float(F.cross_entropy(logits, y))}
        if self.data.num_classes == 2:
            scores["auroc"] = float(binary_auroc(logits.double().softmax(1)[:, 1], y, validate_args=False))
        return scores

    def probe(self) -> None:
        self.model(next(iter(self._batches("val")))[0])
