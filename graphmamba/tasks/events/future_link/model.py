"""Scores the links of the next snapshot, by a network or by a rule."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from data_pipelines.events.tally import LONG_AGO
from graphmamba.devices import to_device
from graphmamba.nn.features import Dropout
from graphmamba.tasks.events.future_link.walks import CHANNELS, Walks
from graphmamba.tasks.events.snapshots.blends import Blend
from graphmamba.tasks.events.snapshots.counts import BESIDE, Counts, Kept
from graphmamba.tasks.events.snapshots.metadata import (
    RATES,
    ChunkSettings,
    EventMetadata,
    activity,
    head_counts,
    scaled,
)
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from graphmamba.tasks.events.snapshots.tracker import GAP_CHANNELS, HEAD_ALONE, Reading, Tracker, gap_features
from graphmamba.validation import Rate, call_with

RULES = ("edgebank", "activity", "pair_counts")
TIE_BREAK = 1e-3
LAGS = 4
FIRST_TRUST = 0.1
SHORTEST_LAG, LONGEST_LAG = 0.003, 100  # snapshots; the head reads a logarithm, and tells no others apart
Scorer = Callable[[Tensor], Tensor]
"""Gives ``[sources, nodes]`` scores for some sources."""


class FutureLinkSettings(ChunkSettings):
    name: Literal["future_link"]
    select_by: Literal["mrr", "hits_at_10"]
    pair_features: bool
    dropout: Rate
    batch_size: PositiveInt
    negatives: PositiveInt
    max_queries: PositiveInt | None
    max_val_queries: PositiveInt
    partners: int = Field(ge=0, le=64)
    new_pair_weight: PositiveFloat


class Rule:
    """``edgebank``: the pair has met. ``activity``: the target's decayed count of events. ``pair_counts``: the
    pair's decayed count, with activity to break ties. Direction plays no part.
    """

    unseen = 0.0
    """The score of a node that has not yet appeared."""

    def __init__(self, name: str, decay: Annotated[float, Field(gt=0, le=1)] = 0.7) -> None:
        self.name, self.decay = name, decay

    def counts(self, timeline: EventTimeline, earlier: Kept | None = None) -> Counts:
        return Counts(timeline.log, [self.decay], earlier=earlier)

    def of_targets(self, counts: Counts, nodes: int, step: int) -> Tensor:
        """The part of a score that is the same for all sources."""
        weight = {"edgebank": 0, "activity": 1, "pair_counts": TIE_BREAK}[self.name]
        return weight * counts.of_nodes(torch.arange(nodes), step).sum((1, 2, 3))

    def of_pairs(self, counts: Counts, source: Tensor, target: Tensor, step: int) -> Tensor:
        """The rest, for pairs that have met."""
        if self.name == "pair_counts":
            return counts.of_pairs(source, target, step)[0].sum((1, 2))
        return torch.full((len(source),), float(self.name == "edgebank"))

    def scorer(self, reading: Reading | None, counts: Counts, nodes: int, step: int) -> Scorer:
        active = self.of_targets(counts, nodes, step)

        def score(sources: Tensor) -> Tensor:
            row, partner = counts.partners(sources, step)
            term = self.of_pairs(counts, sources[row], partner, step)
            return active.repeat(len(sources), 1).index_put_((row, partner), term, accumulate=True)

        return score


class LinkHead(nn.Module):
    """``score(u, v) = query(u)·key(v) + pull(v)``, plus for a pair that has met an MLP of its history and both nodes.

    A pair that has not met gets ``trust(u)·walks(u, v)`` instead. The first part is one matrix product, and the others
    have a term per known pair or walk, so ranking all nodes is cheap.
    """

    unseen = -torch.inf

    def __init__(self, metadata: EventMetadata, settings: FutureLinkSettings, node_channels: int, backend: str) -> None:
        super().__init__()
        self.settings, width = settings, settings.embedding
        inputs = node_channels + metadata.activity_channels * settings.activity_features
        self.node = nn.Sequential(
            nn.Linear(inputs, 2 * width),
            nn.SiLU(),
            Dropout(settings.dropout, backend),
            nn.Linear(2 * width, 4 * width + 1),
        )
        self.pair = self.trust = None
        if settings.pair_features:
            channels = 2 * len(RATES) + GAP_CHANNELS + LAGS
            self.history = nn.Linear(channels, width)
            self.pair = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 1))
            self.direct = nn.Linear(channels, 1)
            nn.init.ones_(self.direct.weight[:, : 2 * len(RATES)])  # it starts near the rule pair_counts
            if settings.partners:
                self.trust = nn.Linear(width, CHANNELS)
                nn.init.zeros_(self.trust.weight)
                nn.init.constant_(self.trust.bias, FIRST_TRUST)

    def counts(self, timeline: EventTimeline, earlier: Kept | None = None) -> Counts:
        return head_counts(timeline, earlier)

    def embed(self, reading: Reading, counts: Counts, nodes: Tensor, step: int) -> tuple[Tensor, Tensor]:
        """``[nodes, ·]`` as a source, and as a target. The first ``embedding + 1`` channels are multiplied."""
        inputs, width = [reading.before(nodes, step)], self.settings.embedding
        if self.settings.activity_features:
            inputs.append(to_device(activity(counts, nodes, step), inputs[0].device))
        query, own, target = self.node(torch.cat(inputs, 1)).float().split([width, width, 2 * width + 1], 1)
        return torch.cat([F.pad(query * width**-0.5, (0, 1), value=1), own], 1), target

    def product(self, sources: Tensor, targets: Tensor) -> Tensor:
        width = self.settings.embedding + 1
        return sources[:, :width] @ targets[:, :width].T

    def bonus(self, sources: Tensor, targets: Tensor, counts: Counts, ends: Tensor, step: int) -> Tensor:
        """The second part, row by row. ``ends`` ``[2, pairs]`` are the nodes that the embeddings belong to."""
        assert self.pair is not None
        (sums, last), width = counts.of_pairs(ends[0], ends[1], step), self.settings.embedding
        lags = (counts.lags(ends[0], ends[1], step).clamp(max=LONGEST_LAG) + SHORTEST_LAG).log() / 3
        features = torch.cat([scaled(sums).flatten(1), gap_features(last, step), lags], 1)
        features, met = to_device((features, last != LONG_AGO), sources.device)
        hidden = self.history(features) + sources[:, -width:] + targets[:, -width:]
        return (self.direct(features) + self.pair(hidden))[:, 0].float() * met

    def of_pairs(self, sources: Tensor, targets: Tensor, counts: Counts, ends: Tensor, step: int) -> Tensor:
        """Scores without their walks, row by row."""
        width = self.settings.embedding + 1
        scores = (sources[:, :width] * targets[:, :width]).sum(1)
        return scores if self.pair is None else scores + self.bonus(sources, targets, counts, ends, step)

    def walks(self, counts: Counts, sources: Tensor, step: int) -> Walks | None:
        return None if self.trust is None else Walks(counts, sources, step, self.settings.partners)

    def trust_of(self, sources: Tensor) -> Tensor:
        """``[sources, CHANNELS]``, the weight of each kind of walk."""
        assert self.trust is not None
        return self.trust(sources[:, -self.settings.embedding :]).float()

    def scorer(self, reading: Reading | None, counts: Counts, nodes: int, step: int) -> "StepScorer":
        assert reading is not None
        return StepScorer(self, reading, counts, nodes, step)


class StepScorer:
    """The ``Scorer`` of a head for one step, on the CPU.

    A score is the product of a row of ``queries`` and one of ``keys``, plus a term for a pair that has met, or else
    one for the walks that join it.
    """

    def __init__(self, head: LinkHead, reading: Reading, counts: Counts, nodes: int, step: int) -> None:
        self._head, self.counts, self.step = head, counts, step
        # A source may be a node that has not been seen yet, and a target may not.
        self._sources, targets = head.embed(reading, counts, torch.arange(counts.nodes), step)
        self._targets, self.walks = targets[:nodes], head.walks(counts, torch.arange(nodes), step)
        self.queries, self.keys = (x[:, : head.settings.embedding + 1] for x in (self._sources, self._targets))

    def __call__(self, sources: Tensor) -> Tensor:
        scores, (row, partner, bonus) = self.product(sources), self.of_partners(sources)
        of_partners = scores[row, partner] + bonus
        if self.walks is not None:
            found = self.walks.of(sources)
            for walks, trust in zip(found, self.trust(sources).numpy().T, strict=True):
                walks.data *= trust.repeat(np.diff(walks.indptr))
            lift = sum(found[1:], found[0]).tocoo()
            scores[torch.from_numpy(lift.row).long(), torch.from_numpy(lift.col).long()] += torch.from_numpy(lift.data)
        return scores.index_put_((row, partner), of_partners)

    def product(self, sources: Tensor) -> Tensor:
        return (self.queries[sources] @ self.keys.T).float().cpu()

    def trust(self, sources: Tensor) -> Tensor:
        return self._head.trust_of(self._sources[sources]).detach().cpu()

    def of_partners(self, sources: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the pairs that have met, source after source: the source's place, the partner, and the term."""
        row, partner = self.counts.partners(sources, self.step)
        if self._head.pair is None:
            return row, partner, torch.zeros(len(row))
        own, ends = self._sources[sources[row]], torch.stack([sources[row], partner])
        return row, partner, self._head.bonus(own, self._targets[partner], self.counts, ends, self.step).cpu()


class BlendedHead:
    """Stands in for a head that is served with a rule. Its counts carry those of the rule."""

    unseen = -torch.inf

    def __init__(self, head: LinkHead, blend: Blend) -> None:
        self.head, self.blend, self.rule = head, blend, Rule(blend.rule)

    def counts(self, timeline: EventTimeline, earlier: Kept | None = None) -> Counts:
        counts = self.head.counts(timeline, earlier)
        of_rule = {name.removeprefix(BESIDE): x for name, x in (earlier or {}).items() if name.startswith(BESIDE)}
        counts.beside = self.rule.counts(timeline, of_rule)
        return counts

    def scorer(self, reading: Reading | None, counts: Counts, nodes: int, step: int) -> StepScorer:
        assert reading is not None
        return BlendedScorer(self, reading, counts, nodes, step)


class BlendedScorer(StepScorer):
    def __init__(self, served: BlendedHead, reading: Reading, counts: Counts, nodes: int, step: int) -> None:
        super().__init__(served.head, reading, counts, nodes, step)
        assert counts.beside is not None
        self._blend, self._rule, self._of_rule = served.blend, served.rule, counts.beside
        self._active = served.rule.of_targets(counts.beside, nodes, step)
        # A query's last channel is 1, so a key's last one is the target's own pull.
        pull = self._blend.of(self.keys[:, -1], self._active.to(self.keys.device))
        self.keys = torch.cat([(1 - self._blend.share) * self.keys[:, :-1], pull[:, None]], 1)

    def trust(self, sources: Tensor) -> Tensor:
        return (1 - self._blend.share) * super().trust(sources)

    def of_partners(self, sources: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        row, partner, bonus = super().of_partners(sources)
        active, met = self._active[partner], self._rule.of_pairs(self._of_rule, sources[row], partner, self.step)
        return row, partner, self._blend.of(bonus, active + met) - self._blend.of(torch.zeros(()), active)


class FutureLinker(nn.Module):
    def __init__(self, metadata: EventMetadata, settings: FutureLinkSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings = metadata, settings
        is_rule = model["name"] in RULES
        network = {"name": HEAD_ALONE} if is_rule else model
        self.tracker = Tracker(network, EventTimeline.channels(len(metadata.columns)), settings.embedding, RULES)
        self.head = (
            call_with(Rule, model, "model")
            if is_rule
            else LinkHead(metadata, settings, self.tracker.out_channels, model.get("backend", "auto"))
        )

    @property
    def served(self) -> Rule | LinkHead | BlendedHead:
        """The ``head``, or its blend with a rule."""
        blend = self.metadata.blend
        return BlendedHead(self.head, blend) if blend and isinstance(self.head, LinkHead) else self.head
