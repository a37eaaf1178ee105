"""The network that scores a pair from its nodes' outputs and from counts of their events."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from graphmamba.devices import to_device
from graphmamba.nn.features import Dropout
from graphmamba.tasks.events.future_link.affinities import Affinities
from graphmamba.tasks.events.future_link.walks import WALK_COLUMNS, Walks
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.events.snapshots.counts import LAG_COLUMNS, Counts, count_columns, scaled
from graphmamba.tasks.events.snapshots.decayed_sums import LONG_AGO
from graphmamba.tasks.events.snapshots.encoder import GAP_COLUMNS, NodeOutputs, SnapshotSettings, gap_features
from graphmamba.tasks.events.tastes import AFFINITIES, Taste

PAIR_COLUMNS = (*count_columns(), *GAP_COLUMNS, *LAG_COLUMNS)
SHORTEST_LAG, LONGEST_LAG = 0.003, 100  # snapshots; the head reads a logarithm, and tells no others apart
FIRST_TRUST = 0.1


class FutureLinkSettings(SnapshotSettings):
    name: Literal["future_link"]
    select_by: Literal["mrr", "hits_at_10"]
    pair_features: bool
    batch_size: PositiveInt
    negatives: PositiveInt
    max_queries: PositiveInt | None
    max_val_queries: PositiveInt
    partners: int = Field(ge=0, le=64)
    cooccurrence: int = Field(ge=0, le=255)
    new_pair_weight: PositiveFloat


class LinkHead(nn.Module):
    """``score(u, v) = query(u)·key(v) + pull(v)``, plus for a pair that has met an MLP of its history and both nodes.

    A pair that has not met gets ``trust(u)·walks(u, v)`` instead, or in a bipartite log a ``Taste``. The first
    part is one matrix product, and the others have a term per known pair, walk or affinity, so ranking all is cheap.
    """

    def __init__(self, metadata: EventMetadata, settings: FutureLinkSettings, node_channels: int, backend: str) -> None:
        super().__init__()
        self.settings, width = settings, settings.embedding
        inputs = node_channels + len(count_columns(metadata.columns)) * settings.activity_features
        dropout = Dropout(settings.dropout, backend)
        self.node = nn.Sequential(nn.Linear(inputs, 2 * width), nn.SiLU(), dropout, nn.Linear(2 * width, 4 * width + 1))
        self.pair = self.trust = self.taste = None
        if settings.pair_features:
            self.history = nn.Linear(len(PAIR_COLUMNS), width)
            self.pair = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))
            self.direct = nn.Linear(len(PAIR_COLUMNS), 1)
            nn.init.ones_(self.direct.weight[:, : len(count_columns())])  # it starts near the rule pair_counts
            if settings.cooccurrence and metadata.bipartite:
                self.taste = Taste()
            elif settings.partners:
                self.trust = nn.Linear(width, len(WALK_COLUMNS))
                nn.init.zeros_(self.trust.weight)
                nn.init.constant_(self.trust.bias, FIRST_TRUST)

    def embed(self, outputs: NodeOutputs, counts: Counts, nodes: Tensor, step: int) -> tuple[Tensor, ...]:
        """Each node's query and key, which end in 1 and in its pull, and its traits as a source and as a target."""
        inputs, width = [outputs.before(nodes, step)], self.settings.embedding
        if self.settings.activity_features:
            inputs.append(to_device(counts.activity(nodes, step), inputs[0].device))
        query, source, key, target = self.node(torch.cat(inputs, 1)).float().split([width, width, width + 1, width], 1)
        return F.pad(query * width**-0.5, (0, 1), value=1), key, source, target

    def of_history(self, source: Tensor, target: Tensor, counts: Counts, pairs: Tensor, step: int) -> Tensor:
        """The second part for ``pairs`` ``[2, pairs]``, from the traits of each one's ``source`` and ``target``."""
        if self.pair is None:
            return source.new_zeros(len(source))
        sums, last = counts.of_pairs(pairs[0], pairs[1], step)
        lags = (counts.lags(pairs[0], pairs[1], step).clamp(max=LONGEST_LAG) + SHORTEST_LAG).log() / 3
        features = torch.cat([scaled(sums).flatten(1), gap_features(last, step), lags], 1)
        features, met = to_device((features, last != LONG_AGO), source.device)
        return (self.direct(features) + self.pair(self.history(features) + source + target))[:, 0].float() * met

    def walks(self, counts: Counts, sources: Tensor, step: int) -> Walks | None:
        return None if self.trust is None else Walks(counts, sources, step, self.settings.partners)

    def affinities(self, counts: Counts, step: int) -> Affinities | None:
        return None if self.taste is None else Affinities.before(counts, step, self.settings.cooccurrence)

    def of_affinities(self, affinities: Tensor) -> Tensor:
        """The term for ``[…, AFFINITIES]``, which is 0 where they are."""
        assert self.taste is not None
        rows = F.pad(affinities.reshape(-1, len(AFFINITIES)), (0, 0, 1, 0))
        terms = self.taste(to_device(rows, self.direct.weight.device))[:, 0]
        return (terms[1:] - terms[0]).view(affinities.shape[:-1])
