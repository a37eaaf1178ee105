"""A network with all that it needs to score the pairs of nodes of a static graph."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from data_pipelines.graphs.labelled import LabelledGraph
from graphmamba.nn.cells import Inputs
from graphmamba.tasks.graphs.batching import GraphBatcher
from graphmamba.tasks.graphs.metadata import GraphMetadata
from graphmamba.tasks.graphs.model import StaticModel
from graphmamba.validation import Rate, Settings

BLOCK = 1 << 16  # pairs at a time


class LinkSettings(Settings):
    name: Literal["link"]
    select_by: Literal["auroc", "average_precision", "loss"]
    embedding: PositiveInt
    hidden_share: Rate
    batch_size: PositiveInt | None
    batches_per_epoch: PositiveInt | None
    fanouts: list[PositiveInt]


class Linker(StaticModel):
    """``logit(i, j) = scale·cos(z_i, z_j) + b_i + b_j``: how alike two nodes are, and how readily each links.

    The network gives ``z`` and ``b``. Without the cosine, nodes with few links would get short vectors.
    """

    def __init__(self, metadata: GraphMetadata, settings: LinkSettings, model: Mapping[str, Any]) -> None:
        sizes: dict[str, Any] = {"out_channels": settings.embedding + 1, "num_nodes": metadata.num_nodes}
        super().__init__(metadata, settings, model, many_graphs=False, **sizes)
        self.log_scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, inputs: Inputs) -> Tensor:
        """``[nodes, embedding + 1]`` for what the task's ``inputs()`` gives: ``√scale·z / ‖z‖``, then ``b``."""
        z, b = self.node_outputs(inputs).float().tensor_split([-1], 1)
        return torch.cat([F.normalize(z) * (self.log_scale / 2).exp(), b - 1], 1)  # most pairs are not linked

    def embeddings(self, batcher: GraphBatcher, nodes: Tensor | None = None) -> Tensor:
        """Of ``nodes``, or of all. With ``batch_size`` they come from sampled neighbourhoods, alike at every call."""
        if nodes is None and self.settings.batch_size is None:
            return self(batcher.whole)
        batches = batcher.batches(torch.arange(len(batcher.x)) if nodes is None else nodes)
        return torch.cat([self(inputs)[rows] for inputs, rows in batches])

    def logits(self, embeddings: Tensor, pairs: Tensor) -> Tensor:
        """Of ``[2, pairs]`` rows of what ``forward`` gives."""
        left, right = self.factors(embeddings)
        blocks = [pairs] if torch.is_grad_enabled() else pairs.split(BLOCK, 1)
        return torch.cat([(left.index_select(0, x[0]) * right.index_select(0, x[1])).sum(1) for x in blocks])

    def factors(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """Two matrices whose rows' dot products are the logits."""
        z, b = embeddings.tensor_split([-1], 1)
        return torch.cat([z, b, torch.ones_like(b)], 1), torch.cat([z, torch.ones_like(b), b], 1)

    def batcher(self, data: LabelledGraph, device: torch.device, node_id: Tensor | None = None) -> GraphBatcher:
        size, fanouts = self.settings.batch_size, self.settings.fanouts
        # A batch of links and of as many random pairs has four ends for each link.
        return GraphBatcher(self.network, data, device, size and 4 * size, fanouts, node_id)
