"""Prediction of the next snapshot's links."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, cast

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import EventLog
from data_pipelines.events.splits import split_steps
from data_pipelines.events.ties import by_structure
from graphmamba.devices import to_device
from graphmamba.tasks.events.blends import RULES, Blend
from graphmamba.tasks.events.future_link.model import (
    FutureLinker,
    HeadScorer,
    PopularityScorer,
    Rule,
    RuleScorer,
    Scorer,
)
from graphmamba.tasks.events.future_link.ranking import TrueLinks
from graphmamba.tasks.events.future_link.retrieval import Ranker
from graphmamba.tasks.events.future_link.walks import sampled
from graphmamba.tasks.events.link_training import (
    TOP,
    LinkTask,
    coverage_scores,
    listed_sources,
    rank_scores,
    sample_of,
    undeclared_sides,
)
from graphmamba.tasks.events.metadata import EventMetadata
from graphmamba.tasks.events.snapshots.counts import RATES, Counts
from graphmamba.tasks.events.snapshots.decayed_sums import LONG_AGO
from graphmamba.tasks.events.snapshots.encoder import NodeOutputs
from graphmamba.tasks.events.snapshots.timeline import EventTimeline
from graphmamba.tasks.events.snapshots.training import SnapshotTask
from graphmamba.tasks.training.task import Scores, Setup

RECENT = 4  # times task.negatives: the latest events, whose targets are half of the negatives
PARTNERS = 32  # earlier partners for each source, on average at most


class FutureLinkTask(LinkTask, SnapshotTask):
    def __init__(self, data: EventLog, setup: Setup) -> None:
        super().__init__(data, setup)
        self.parts = parts = split_steps(data.step, "events")
        self.events = log = by_structure(data, int((data.step < parts["val"].stop).sum()))[0]
        self.links = links = TrueLinks(log)
        # A target that was not yet seen cannot be told from the others of its kind, so it teaches nothing.
        teaching = links.step[(links.seen[links.ends[1]] < links.step) & (links.step < parts["train"].stop)]
        if not len(teaching) or not all(len(links.within(x.start, x.stop)) for x in parts.values()):
            raise DataError("Too few events join two nodes, or none in training reaches a node that was seen before.")
        earlier = setup.init_from and setup.init_from.metadata
        metadata = EventMetadata.of(log, parts["train"].stop, parts["test"].start, setup.task.robust, earlier)
        self.model = FutureLinker(metadata, setup.task, setup.model)
        timeline = EventTimeline(log, metadata.standardised(log.features), cached=True)
        self.follow(timeline, {"train": teaching.unique().tolist(), "val": [parts["val"].start]})
        self.counts, self._targets = self.model.counts(timeline), log.nodes.can_be(target=True).nonzero()[:, 0]
        self.counts.of_rule = self._rule_counts = Counts(log, [Rule.decay], {})

    def warnings(self, refit: bool) -> list[str]:
        return self.model.metadata.far_features(self.data) + undeclared_sides(self.data)

    def fit_closed_forms(self) -> bool:
        return self.model.can_blend

    def loss_of(self, outputs: NodeOutputs, steps: Sequence[int]) -> Tensor:
        part = self.part(len(steps))
        losses = torch.cat([self.link_losses(outputs, step, step in steps[part.rows]) for step in steps])
        return part.weighted(losses.mean(), len(losses))

    def link_losses(self, outputs: NodeOutputs, step: int, scored: bool = True) -> Tensor:
        """The cross-entropy of each true target among its rivals, whose total is estimated from a sample.

        As in the ranking, rivals are the seen nodes without the source and its true targets. The sample has a part for
        each source's earlier partners, and a part that all sources share for the rest.
        """
        head, counts, seen = self.model.head, self.counts, self.links.seen_before(step)
        links = self.links.ends[:, self.links.within(step, step + 1)]
        links = links[:, links[1] < seen]
        true = links[:, torch.randperm(links.shape[1])[: self.settings.batch_size]]
        sources, row = true[0].unique(return_inverse=True)
        links = links[:, torch.isin(links[0], sources)]
        sender, receiver = torch.searchsorted(sources, links[0]), links[1]
        pool, log_weights = self._negatives(step, seen)
        owner, partner = counts.partners(sources, step) if head.pair is not None else (row[:0], row[:0])
        rival = (sources[owner] != partner) & ~torch.isin(owner * seen + partner, sender * seen + receiver)
        owner, partner = owner[rival], partner[rival]
        barred = sources[:, None] == pool
        for rows, targets in ((owner, partner), (sender, receiver)):
            place = torch.searchsorted(pool, targets).clamp(max=len(pool) - 1)
            barred[rows[pool[place] == targets], place[pool[place] == targets]] = True
        share = min(PARTNERS * len(sources) / max(len(owner), 1), 1)
        drawn = torch.rand(len(owner)) < share
        if not scored:  # by another process, which has drawn the same
            return torch.zeros(0, device=self.device)
        pairs = torch.cat([true, torch.stack([sources[owner[drawn]], partner[drawn]])], 1)

        nodes, at = torch.cat([sources, pool, *pairs]).unique(return_inverse=True)
        at, log_weights, barred = to_device((at, log_weights, barred), self.device)
        at_sources, at_pool, at_source, at_target = at.split([len(sources), len(pool), *map(len, pairs)])
        query, key, as_source, as_target = head.embed(outputs, counts, nodes, step)
        shared = (query[at_sources] @ key[at_pool].T + log_weights).masked_fill(barred, -1e9)
        traits = as_source.index_select(0, at_source), as_target.index_select(0, at_target)
        products = (query.index_select(0, at_source) * key.index_select(0, at_target)).sum(1)
        own, known = (products + head.of_history(*traits, counts, pairs, step)).tensor_split([len(row)])

        is_new = counts.of_pairs(true[0], true[1], step)[1] == LONG_AGO
        if (walks := head.walks(counts, sources, step)) is not None:
            trust = head.trust(as_source[at_sources]).float()
            to_pool, to_true = sampled(walks.of(sources), pool, torch.stack([row, true[1]]))
            to_pool, to_true = (to_device(x, self.device).to(trust) for x in (to_pool, to_true * is_new[:, None]))
            shared = shared + (to_pool * trust[:, None]).sum(2)
            own = own + (to_true * trust[to_device(row, self.device)]).sum(1)
        if (affinities := head.affinities(counts, step)) is not None:
            to_pool, to_true = sampled(affinities.of(sources), pool, torch.stack([row, true[1]]))
            shared, own = shared + head.of_affinities(to_pool), own + head.of_affinities(to_true * is_new[:, None])

        owner, row, is_new = to_device((owner[drawn], row, is_new), self.device)
        top = shared.amax(1).scatter_reduce(0, owner, known, "amax").detach()
        total = (shared - top[:, None]).exp().sum(1).index_add(0, owner, (known - top[owner]).exp() / share)
        weight = torch.where(is_new, self.settings.new_pair_weight, 1.0).to(own)
        return weight * (torch.logaddexp((top + total.log())[row], own) - own)

    def _negatives(self, step: int, seen: int) -> tuple[Tensor, Tensor]:
        """Sorted targets that were seen before ``step``, and the logarithm of how many each stands for."""
        count, log = self.settings.negatives, self.events
        everyone = self._targets[: int(torch.searchsorted(self._targets, seen))]
        if len(everyone) <= count:
            return everyone, torch.zeros(len(everyone))
        end = int(torch.searchsorted(log.step, step))
        recent = log.ends[1, max(end - RECENT * count, 0) : end].unique()
        draws = [some[torch.randint(len(some), (count // 2 + 1,))] for some in (everyone, recent)]
        pool, times = torch.cat(draws).unique(return_counts=True)
        expected = (count // 2 + 1) * (1 / len(everyone) + torch.isin(pool, recent) / len(recent))
        return pool, (times / expected).log()

    def scored_on(self) -> list[Any]:
        return [self.data.ends, self.data.step, str(self.settings.max_queries)]

    def served_scores(self, part: str, quick: bool) -> Scores:
        chosen, available = self._sample(part, self.settings.max_val_queries if quick else self.settings.max_queries)
        if quick:
            return self._ranked(part, chosen, self._scorers(self._steps(chosen), self.model.scorer), False)
        scores = self._all_scores(part, partial(self._scorers, make=self.model.scorer))
        share = float(self.links.repeated[chosen].float().mean())
        return scores | {"queries": len(chosen), "all_queries": available, "share_repeated": share}

    def blend_scores(self, blends: list[Blend]) -> list[Scores]:
        chosen = self._sample("val", self.settings.max_queries)[0]
        makers = (partial(HeadScorer, self.model.head, blend=blend) for blend in blends)
        return [self._ranked("val", chosen, self._scorers(self._steps(chosen), make), False) for make in makers]

    def rule_scores(self, part: str) -> dict[str, Scores]:
        return {name: self._of_rule(part, partial(RuleScorer, name, self._rule_counts)) for name in RULES}

    def popularity_scores(self, part: str) -> list[Scores]:
        counts = self.counts if self.model.can_blend else Counts.for_head(cast(EventTimeline, self.timeline))
        return [self._of_rule(part, partial(PopularityScorer, k, counts)) | {"decay": x} for k, x in enumerate(RATES)]

    def _of_rule(self, part: str, make: Callable[[int, int], Scorer]) -> Scores:
        return self._all_scores(part, lambda steps: (make(step, self.links.seen_before(step)) for step in steps))

    def _all_scores(self, part: str, scorers: Callable[[list[int]], Iterator[Scorer]]) -> Scores:
        """The ranks, and the coverage of the lists of new targets that ``predict`` gives at the end of the part."""
        chosen, stop = self._sample(part, self.settings.max_queries)[0], self.parts[part].stop
        steps, nodes = self._steps(chosen), self.links.seen_before(stop)
        each = scorers([*steps, stop])
        scores = self._ranked(part, chosen, islice(each, len(steps)), True)
        is_source, is_target = (self.events.nodes.can_be(target)[:nodes].numpy() for target in (False, True))
        sources = listed_sources(is_source.nonzero()[0], self.settings.max_queries)
        with torch.no_grad():
            lists = Ranker(next(each), sources, is_target, new_only=True, retrieves=False).exact(sources, TOP)
        return scores | coverage_scores(lists["target"].to_numpy(), len(sources), int(is_target.sum()))

    def _steps(self, chosen: Tensor) -> list[int]:
        return self.links.step[chosen].unique().tolist()

    def _sample(self, part: str, most: int | None) -> tuple[Tensor, int]:
        """The links to rank, and how many the part has."""
        rows = self.links.within(self.parts[part].start, self.parts[part].stop)
        return torch.from_numpy(sample_of(rows.numpy(), most)), len(rows)

    def _scorers(self, wanted: list[int], make: Callable[..., Scorer]) -> Iterator[Scorer]:
        for outputs, steps in self.model.tracker.replay(self.timeline, wanted):
            yield from (make(outputs, self.counts, step, self.links.seen_before(step)) for step in steps)

    def _ranked(self, part: str, chosen: Tensor, scorers: Iterable[Scorer], among_new: bool) -> Scores:
        """``scorers`` has one for each step of the links. Nodes that first appear after the part are no rivals."""
        links, nodes, ranks, new_ranks = self.links, self.links.seen_before(self.parts[part].stop), [], []
        by_step = chosen.split(links.step[chosen].unique_consecutive(return_counts=True)[1].tolist())
        for scorer, some in zip(scorers, by_step, strict=True):
            ranks.append(links.ranks(some, scorer, nodes))
            new_ranks.append(links.ranks(some[~links.repeated[some] & among_new], scorer, nodes, new_only=True))
        return rank_scores(*(x.numpy() for x in (torch.cat(ranks), links.repeated[chosen], torch.cat(new_ranks))))
