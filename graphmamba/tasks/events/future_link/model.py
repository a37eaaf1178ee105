"""Scores the links of the next snapshot, by a network, a rule, or their blend."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from graphmamba.tasks.events.blends import HEAD_ALONE, OF_RULE, RULES, TIE_BREAK, Blend, Share
from graphmamba.tasks.events.future_link.head import FutureLinkSettings, LinkHead
from graphmamba.tasks.events.future_link.walks import WALK_COLUMNS
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.events.snapshots.counts import Counts, Saved
from graphmamba.tasks.events.snapshots.encoder import NodeOutputs, SnapshotEncoder
from graphmamba.tasks.events.snapshots.timeline import EventTimeline, cell_columns, edge_columns
from graphmamba.tasks.serving.stream_state import with_prefix
from graphmamba.validation import call_with

AFFINITIES_AT_ONCE = 1 << 14  # so that the work stays in the processor's cache


@dataclass(frozen=True)
class Rule:
    """``edgebank``: the pair has met. ``activity``: the target's decayed count of events. ``pair_counts``: the
    pair's decayed count, with activity to break ties. Direction plays no part.
    """

    name: str
    decay: Share = 0.7


class RuleScorer:
    """Called with some sources, it gives a rule's ``[sources, nodes]`` scores for one step."""

    unseen = 0.0  # the score of a node that has not yet appeared

    def __init__(self, name: str, counts: Counts, step: int, nodes: int) -> None:
        self._name, self.counts, self.step = name, counts, step
        weight = {"edgebank": 0, "activity": 1, "pair_counts": TIE_BREAK}[name]
        self.of_targets = weight * counts.of_nodes(torch.arange(nodes), step).sum((1, 2, 3))

    def __call__(self, sources: Tensor) -> Tensor:
        row, partner = self.counts.partners(sources, self.step)
        term = self.of_pairs(sources[row], partner)
        return self.of_targets.repeat(len(sources), 1).index_put_((row, partner), term, accumulate=True)

    def of_pairs(self, source: Tensor, target: Tensor) -> Tensor:
        """What pairs that have met get beside ``of_targets``."""
        if self._name == "pair_counts":
            return self.counts.of_pairs(source, target, self.step)[0].sum((1, 2))
        return torch.full((len(source),), float(self._name == "edgebank"))


class PopularityScorer(RuleScorer):
    """The same for each target's count of events received, at one of the ``rates`` of the counts."""

    def __init__(self, rate: int, counts: Counts, step: int, nodes: int) -> None:
        self.counts, self.step = counts, step
        self.of_targets = counts.of_nodes(torch.arange(nodes), step)[:, 1, 0, rate]

    def __call__(self, sources: Tensor) -> Tensor:
        return self.of_targets.repeat(len(sources), 1)


class HeadScorer:
    """The same for a head, perhaps in a ``blend`` with a rule. The scores are on the CPU.

    A score is the product of a row of ``queries`` and one of ``keys``, plus a term for a pair that has met, or else
    one for the walks that join it, or for its affinities. A blend keeps that form, which retrieval relies on.
    """

    unseen = -torch.inf

    def __init__(
        self, head: LinkHead, outputs: NodeOutputs, counts: Counts, step: int, nodes: int, blend: Blend | None
    ) -> None:
        self._head, self.counts, self.step, self._blend = head, counts, step, blend
        # A source may be a node that has not been seen yet, and a target may not.
        self.queries, keys, self._sources, self._targets = head.embed(outputs, counts, torch.arange(counts.nodes), step)
        self.keys, self.walks = keys[:nodes], head.walks(counts, torch.arange(nodes), step)
        self._affinities, self._share = head.affinities(counts, step), 1 if blend is None else 1 - blend.share
        if blend is not None and counts.of_rule is not None:
            self._rule = RuleScorer(blend.rule, counts.of_rule, step, nodes)
            pull = blend.of(self.keys[:, -1], self._rule.of_targets.to(keys.device))
            self.keys = torch.cat([self._share * self.keys[:, :-1], pull[:, None]], 1)

    def __call__(self, sources: Tensor) -> Tensor:
        scores, (row, partner, term) = self.product(sources), self.of_partners(sources)
        of_partners = scores[row, partner] + term
        if self.walks is not None:
            for walks, trust in zip((x.tocoo() for x in self.walks.of(sources)), self.trust(sources).T, strict=True):
                start, end, sums = map(torch.from_numpy, (walks.row, walks.col, walks.data))
                scores.view(-1).index_add_(0, start.long() * scores.shape[1] + end, sums * trust.index_select(0, start))
        if self._affinities is not None:
            scores += torch.from_numpy(self.of_tastes(sources).toarray())
        return scores.index_put_((row, partner), of_partners)

    def of_tastes(self, sources: Tensor) -> csr_array:
        """``[sources, targets]``, the term for the affinities."""
        shape = len(sources), len(self.keys)
        if self._affinities is None:
            return csr_array(shape, dtype=np.float32)
        found = self._affinities.of(sources)
        values = torch.from_numpy(np.stack([x.data for x in found], 1)).split(AFFINITIES_AT_ONCE)
        terms = self._share * torch.cat([self._head.of_affinities(x).detach().cpu() for x in values])
        return csr_array((terms.numpy(), found[0].indices, found[0].indptr), shape=shape)

    def product(self, sources: Tensor) -> Tensor:
        return (self.queries[sources] @ self.keys.T).float().cpu()

    def trust(self, sources: Tensor) -> Tensor:
        """``[sources, kinds of walk]``, the weight of each."""
        if self._head.trust is None:
            return torch.zeros(len(sources), len(WALK_COLUMNS))
        return self._share * self._head.trust(self._sources[sources]).float().cpu()

    def of_partners(self, sources: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For the pairs that have met, source after source: the source's place, the partner, and the term."""
        row, partner = self.counts.partners(sources, self.step)
        pairs = torch.stack([sources[row], partner])
        traits = self._sources[pairs[0]], self._targets[partner]
        term = self._head.of_history(*traits, self.counts, pairs, self.step).cpu()
        if (blend := self._blend) is not None:
            active = self._rule.of_targets[partner]
            term = blend.of(term, active + self._rule.of_pairs(*pairs)) - blend.of(torch.zeros(()), active)
        return row, partner, term


Scorer = RuleScorer | HeadScorer


class FutureLinker(nn.Module):
    """Scores the links of a snapshot from the ones before it, for ``task=future_link``.

    Its ``tracker`` reads the snapshots, and its ``head`` scores pairs::

        timeline = EventTimeline(log, model.metadata.standardised(log.features))
        for outputs, steps in model.tracker.replay(timeline, [5, 6, 7]):
            scores = model(outputs, model.counts(timeline), sources, steps[0])
    """

    def __init__(self, metadata: EventMetadata, settings: FutureLinkSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings, self.can_blend = metadata, settings, model["name"] not in RULES
        cell, edge = len(cell_columns(metadata.columns)), len(edge_columns(metadata.columns))
        self.tracker = SnapshotEncoder(model if self.can_blend else {"name": HEAD_ALONE}, settings, cell, edge, *RULES)
        self.head = (
            LinkHead(metadata, settings, self.tracker.out_channels, model.get("backend", "auto"))
            if self.can_blend
            else call_with(Rule, model, "model")
        )

    def counts(self, timeline: EventTimeline, earlier: Saved | None = None) -> Counts:
        """Those that it reads. ``earlier`` is what the counts of the events before ``timeline`` have ``saved``."""
        earlier = dict(earlier or {})
        if isinstance(self.head, Rule):
            return Counts(timeline.log, [self.head.decay], earlier)
        counts = Counts.for_head(timeline, earlier)
        if self.metadata.blend is not None:
            counts.of_rule = Counts(timeline.log, [Rule.decay], with_prefix(earlier, OF_RULE))
        return counts

    def scorer(self, outputs: NodeOutputs, counts: Counts, step: int, nodes: int) -> Scorer:
        """Prepares to score the first ``nodes`` as targets in one step, for any number of sources."""
        if isinstance(self.head, Rule):
            return RuleScorer(self.head.name, counts, step, nodes)
        return HeadScorer(self.head, outputs, counts, step, nodes, self.metadata.blend)

    def forward(self, outputs: NodeOutputs, counts: Counts, sources: Tensor, step: int) -> Tensor:
        """``[sources, nodes]`` on the CPU: the scores of links in the snapshot ``step``, from the ones before it."""
        return self.scorer(outputs, counts, step, counts.nodes)(sources)
