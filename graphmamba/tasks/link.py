"""Link prediction on a static graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.graphs.labelled import LabelledGraph
from data_pipelines.graphs.links import both_ways, split_links
from graphmamba.models.classifier import GraphFacts
from graphmamba.models.graph_reader import GraphReader
from graphmamba.models.linker import Linker, LinkSettings
from graphmamba.tasks.classification import flag_scores
from graphmamba.tasks.task import OptimizerSettings, Scores, Task


class LinkTask(Task):
    """Only training links ever carry messages. ``seed`` draws the split."""

    model: Linker
    steps_per_epoch = 1

    def __init__(
        self,
        data: LabelledGraph,
        settings: LinkSettings,
        model: Mapping[str, Any],
        optimizer: OptimizerSettings,
        seed: int,
    ) -> None:
        super().__init__(optimizer)
        self.links = split_links(data.edge_index, data.edge_weight, len(data.x), seed)
        index, weight = both_ways(self.links.joined["train"], self.links.weight)
        self.data = replace(
            data, edge_index=index, edge_weight=weight, unit_rows=False
        )  # such small inputs learn slowly
        self.model, self.monitor = (
            Linker(GraphFacts.of(replace(data, unit_rows=False)), settings, model),
            settings.select_by,
        )
        self._reader: GraphReader | None = None

    @property
    def reader(self) -> GraphReader:
        if self._reader is None or self._reader.device != self.device:
            self._reader = self.model.reader(self.data, self.device)
        return self._reader

    def loss(self, step: int) -> Tensor:
        joined, inputs = self.links.joined["train"], self.reader.whole
        if share := self.model.settings.hidden_share:
            # A link that is scored later sends no message, so the links that are scored here should not either.
            hidden, shown = torch.randperm(joined.shape[1]).tensor_split([max(int(share * joined.shape[1]), 1)])
            inputs = self.reader.with_edges(*both_ways(joined[:, shown], self.links.weight[shown]))
            joined = joined[:, hidden]
        # Random pairs, unchecked: checking them against held-out links would tell the model of those.
        apart = torch.randint(len(self.data.x), joined.shape)
        return F.binary_cross_entropy_with_logits(*self._judged(self.model(inputs), joined, apart))

    def scores(self, part: str, quick: bool = False) -> Scores:
        logits, linked = self._judged(self.model(self.reader.whole), self.links.joined[part], self.links.apart[part])
        return flag_scores(logits[:, None].cpu(), linked[:, None].cpu())

    def _judged(self, embeddings: Tensor, joined: Tensor, apart: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model.logits(embeddings, torch.cat([joined, apart], 1).to(self.device))
        return logits, (torch.arange(len(logits), device=self.device) < joined.shape[1]).float()

    def probe(self) -> None:
        self.model(self.reader.whole)
