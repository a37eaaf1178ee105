"""Prediction of the next snapshot's links."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.events.log import EventLog, split_by_time
from data_pipelines.events.tally import LONG_AGO
from data_pipelines.events.ties import by_structure
from graphmamba.devices import to_device
from graphmamba.tasks.events.future_link.model import RULES, BlendedHead, FutureLinker, LinkHead, Rule
from graphmamba.tasks.events.future_link.ranking import Queries, rank_scores
from graphmamba.tasks.events.snapshots.blends import Blend, blend_entry, blend_remarks, calibrates, choose_blend
from graphmamba.tasks.events.snapshots.counts import Counts
from graphmamba.tasks.events.snapshots.metadata import EventMetadata
from graphmamba.tasks.events.snapshots.replay import Due, ReplayTask
from graphmamba.tasks.events.snapshots.tracker import Reading
from graphmamba.tasks.training.task import Scores, Setup

RECENT = 4  # times task.negatives: the latest events, whose targets are half of the negatives
PARTNERS = 32  # earlier partners for each source, on average at most
Head = Rule | LinkHead | BlendedHead


class FutureLinkTask(ReplayTask):
    model: FutureLinker

    def __init__(self, data: EventLog, setup: Setup) -> None:
        parts = split_by_time(data.step, "events")
        log = by_structure(data, int((data.step < parts["val"].stop).sum())).log
        queries = Queries.of(log)
        # A target that was not yet seen cannot be told from the others of its kind, so it teaches nothing.
        teaching = queries.step[(queries.seen[queries.ends[1]] < queries.step) & (queries.step < parts["train"].stop)]
        if not len(teaching) or not all(len(queries.sample(part, 1)) for part in parts.values()):
            raise DataError("Too few events join two nodes, or none in training reaches a node that was seen before.")
        metadata = EventMetadata.of(log, parts["train"].stop, setup.task.robust)
        metadata = metadata.tested_from(log, parts["test"].start, setup.init_from and setup.init_from.metadata)
        timeline = metadata.timeline(log)
        wanted = {"train": teaching.unique().tolist(), "val": [parts["val"].start]}
        super().__init__(data, setup, timeline, wanted)
        self.events, self._timeline = log, timeline
        self._alone: Scores = {}  # of the chosen network on validation
        self.model, self.parts, self.queries = FutureLinker(metadata, setup.task, setup.model), parts, queries
        self.counts, self._rule_counts = self.model.head.counts(timeline), Rule(RULES[0]).counts(timeline)
        self._of_rules = cache(self._rule_scores)
        self._targets = (
            torch.arange(len(log.nodes)) if log.nodes.is_target is None else log.nodes.is_target.nonzero()[:, 0]
        )

    def warnings(self, refit: bool) -> list[str]:
        return self.model.metadata.far_features(self.data)

    def fit_closed_forms(self) -> bool:
        return isinstance(self.model.head, LinkHead)

    def loss_of(self, reading: Reading, due: Due) -> Tensor:
        part = self.part(len(due))
        losses = torch.cat([self._losses(reading, step, step in due[part.rows]) for step in due])
        return part.weighted(losses.mean(), len(losses))

    def _losses(self, reading: Reading, step: int, scored: bool = True) -> Tensor:
        """The cross-entropy of each true target among its rivals, whose total is estimated from a sample.

        As in the ranking, rivals are the seen nodes without the source and its true targets. The sample has a part for
        each source's earlier partners, and a part that all sources share for the rest.
        """
        head, counts, seen = self.model.head, self.counts, self.queries.seen_before(step)
        assert isinstance(head, LinkHead)
        links = self.queries.ends[:, self.queries.within(range(step, step + 1))]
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
        at_sources, at_pool, *at_pairs = at.split([len(sources), len(pool), *map(len, pairs)])
        as_source, as_target = head.embed(reading, counts, nodes, step)
        shared = head.product(as_source[at_sources], as_target[at_pool]) + log_weights
        shared = shared.masked_fill(barred, -1e9)
        ends = as_source.index_select(0, at_pairs[0]), as_target.index_select(0, at_pairs[1])
        own, known = head.of_pairs(*ends, counts, pairs, step).tensor_split([len(row)])

        is_new = counts.of_pairs(true[0], true[1], step)[1] == LONG_AGO
        if (walks := head.walks(counts, sources, step)) is not None:
            trust = head.trust_of(as_source[at_sources])
            to_pool, to_true = walks.sampled(sources, pool, torch.stack([row, true[1]]))
            to_pool, to_true = (to_device(x, self.device).to(trust) for x in (to_pool, to_true * is_new[:, None]))
            shared = shared + (to_pool * trust[:, None]).sum(2)
            own = own + (to_true * trust[to_device(row, self.device)]).sum(1)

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

    def calibrate(self) -> None:
        model, head = self.model, self.model.head
        if calibrates(self.run_setup) and isinstance(head, LinkHead):

            def scores_of(blends: list[Blend]) -> list[Scores]:
                return [self._of_head(BlendedHead(head, x), "val", self.settings.max_queries, True) for x in blends]

            self._alone = self.scores("val")
            blend = choose_blend(self._alone, self._of_rules("val"), {self.settings.select_by: 1}, scores_of)
            model.metadata = model.metadata.model_copy(update={"blend": blend})

    def described(self) -> dict[str, Any]:
        return blend_entry(self.model.metadata.blend, self._alone, [self.settings.select_by])

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return blend_remarks(metrics) + [
            f"The {part} scores are of {scores['queries']:,} queries, drawn from {scores['all_queries']:,}."
            for part in ("val", "test")
            if (scores := metrics.get(part)) and scores["queries"] != scores["all_queries"]
        ]

    def scores(self, part: str, quick: bool = False) -> Scores:
        if part == "val" and self._alone and self.model.metadata.blend is None:
            return self._alone
        most = self.settings.max_val_queries if quick else self.settings.max_queries
        return self._of_head(self.model.served, part, most, quick)

    def _of_head(self, head: Head, part: str, most: int | None, quick: bool) -> Scores:
        chosen, rows = self.queries.sample(self.parts[part], most), self.queries.within(self.parts[part])
        readings = self.replay(self.queries.step[chosen].unique().tolist())
        counts = self.counts if head is self.model.head else head.counts(self._timeline)
        scores = self._scores(part, chosen, head, counts, readings, quick)
        share = float(self.queries.repeated[chosen].float().mean())
        sizes = {"queries": len(chosen), "all_queries": rows.stop - rows.start, "share_repeated": share}
        return scores if quick else scores | sizes

    def reference_scores(self, part: str) -> dict[str, Scores]:
        return self._of_rules(part)

    def _rule_scores(self, part: str) -> dict[str, Scores]:
        chosen = self.queries.sample(self.parts[part], self.settings.max_queries)
        due = self.queries.step[chosen].unique().tolist()
        return {name: self._scores(part, chosen, Rule(name), self._rule_counts, [(None, due)]) for name in RULES}

    def _scores(
        self,
        part: str,
        chosen: Tensor,
        head: Head,
        counts: Counts,
        readings: Iterable[tuple[Reading | None, Due]],
        quick: bool = False,
    ) -> Scores:
        queries, ranks, new_ranks = self.queries.before(self.parts[part].stop), [], [torch.zeros(0)]
        by_step = iter(chosen.split(queries.step[chosen].unique_consecutive(return_counts=True)[1].tolist()))
        for reading, due in readings:
            for step in due:
                score = head.scorer(reading, counts, queries.seen_before(step), step)
                ranks.append(queries.ranks(some := next(by_step), score, head.unseen))
                if not quick and len(new := some[~queries.repeated[some]]):
                    new_ranks.append(queries.ranks(new, score, head.unseen, partial(counts.partners, step=step)))
        return rank_scores(torch.cat(ranks), queries.repeated[chosen], torch.cat(new_ranks))
