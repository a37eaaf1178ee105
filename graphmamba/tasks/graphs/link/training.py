"""Link prediction on a static graph."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.graphs.content_hashes import identities
from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.devices import to_device
from graphmamba.tasks.graphs.earlier_split import earlier_record
from graphmamba.tasks.graphs.link.links import features_given, linked_pairs, split_links, with_links
from graphmamba.tasks.graphs.link.model import Linker
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.graphs.training import OneGraphTask
from graphmamba.tasks.objective.class_scores import flag_scores
from graphmamba.tasks.training.task import Scores, Setup

QUICK_LINKS = 10_000  # in the validation after an epoch of batches


class LinkTask(OneGraphTask):
    """Only training links ever carry messages, or count in a degree. The seed draws the split."""

    model: Linker

    def __init__(self, data: LabelledGraph, setup: Setup) -> None:
        super().__init__(data, setup)
        settings, start = setup.task, setup.init_from and setup.init_from.metadata
        record = earlier_record(start, data, data.edge_index, "links", is_drawn=True)
        record, rows = record.extended(identities(data), by_position=True)
        earlier = None if start is None else partial(record.places_of_links, rows)
        self.links = split_links(data.edge_index, data.edge_weight, len(data.x), setup.seed, earlier)
        data = replace(data, record=record.with_links(rows, self.links.joined))
        if settings.batch_size is not None:  # a sample depends on the order of the edges, which prediction sorts
            joined, weight = linked_pairs(self.links.joined["train"], self.links.weight, len(data.x))
            self.links = replace(self.links, joined=self.links.joined | {"train": joined}, weight=weight)
        data = replace(data, unit_rows=False)  # such small inputs learn slowly
        data = replace(data, x=features_given(data, self.links.joined["train"]))
        self.graph = with_links(data, self.links.joined["train"], self.links.weight)
        self.model = Linker(GraphMetadata.of(data, None), setup.task, setup.model)
        if settings.batch_size is not None:
            self._batches = math.ceil(len(self.links.weight) / settings.batch_size)
            self.steps_per_epoch = settings.batches_per_epoch or self._batches

    def loss(self, step: int) -> Tensor:
        if self.settings.batch_size is not None:
            return self._batch_loss(step)
        joined, inputs = self.links.joined["train"], self.inputs()
        if share := self.model.settings.hidden_share:
            # A link that is scored later sends no message, so the links that are scored here should not either.
            hidden, shown = torch.randperm(joined.shape[1]).tensor_split([max(int(share * joined.shape[1]), 1)])
            x = features_given(self.data, joined[:, shown]) if self.data.encoding.has_degrees else None
            inputs = self.batcher.with_edges(torch.cat([shown, shown + joined.shape[1]]), x)
            joined = joined[:, hidden]
        # Random pairs, unchecked: checking them against held-out links would tell the model of those.
        apart = torch.randint(len(self.data.x), joined.shape)
        return F.binary_cross_entropy_with_logits(*self._judged(self.model(inputs), joined, apart))

    def _batch_loss(self, step: int) -> Tensor:
        """Some links and as many random pairs, on the neighbourhood of their ends."""
        count = len(self.links.weight)
        if step % self._batches == 0:
            self._shuffled = torch.randperm(count).tensor_split(self._batches)
        links = self._shuffled[step % self._batches]
        pairs = torch.stack([self.links.joined["train"][:, links], torch.randint(len(self.data.x), (2, len(links)))])
        nodes, pairs = pairs.unique(return_inverse=True)
        part = self.part(len(links))
        only, pairs = pairs[..., part.rows].unique(return_inverse=True)
        hidden = torch.cat([links, links + count]) if self.settings.hidden_share else None
        inputs, rows = self.batcher.batch(nodes, only=only, hidden=hidden)
        return part.weighted(F.binary_cross_entropy_with_logits(*self._judged(self.model(inputs)[rows], *pairs)))

    def scored_on(self) -> list[Any]:
        return [self.data.edge_index, "link"]

    def scores(self, part: str, quick: bool = False) -> Scores:
        pairs, nodes = torch.stack([self.links.joined[part], self.links.apart[part]]), None
        if quick and self.settings.batch_size is not None:
            nodes, pairs = pairs[..., :QUICK_LINKS].unique(return_inverse=True)
        logits, linked = self._judged(self.model.embeddings(self.batcher, nodes), *pairs)
        return flag_scores(logits[:, None].cpu(), linked[:, None].cpu())

    def _judged(self, embeddings: Tensor, joined: Tensor, apart: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.model.logits(embeddings, to_device(torch.cat([joined, apart], 1), self.device))
        return logits, (torch.arange(len(logits), device=self.device) < joined.shape[1]).float()

    def probe(self) -> None:
        batcher = self.batcher
        self.model(
            batcher.whole if batcher.batch_size is None else next(batcher.batches(torch.arange(len(batcher.x))))[0]
        )
