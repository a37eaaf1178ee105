"""Prediction of the next event's target."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from data_pipelines.events.splits import SplitLog
from graphmamba.tasks.events.blends import RULES, Blend
from graphmamba.tasks.events.continuous.metadata import ContinuousMetadata, events_of
from graphmamba.tasks.events.continuous.replay import CHUNK, Replay
from graphmamba.tasks.events.link_training import LinkTask, rank_scores, sample_of, score_table, undeclared_sides
from graphmamba.tasks.events.next_event.evaluation import (
    against_negatives,
    batch_means,
    batched_edgebank,
    coverages,
    target_ranks,
)
from graphmamba.tasks.events.next_event.loss import SampledLoss
from graphmamba.tasks.events.next_event.model import TGN, Blends, NextEventModel, Popularity, Rules
from graphmamba.tasks.events.next_event.negatives import KINDS, draw_negatives
from graphmamba.tasks.training.task import Scores, Setup

NEGATIVES = {"random": "", "historical": "_historical", "inductive": "_inductive"}


class NextEventTask(LinkTask):
    """A step of training is a chunk of the log. The state is carried from each to the next."""

    model: NextEventModel

    def __init__(self, data: SplitLog, setup: Setup) -> None:
        super().__init__(data, setup, "mrr")
        self.split = data.by_structure()[0]
        metadata, self.training_events = ContinuousMetadata.of(self.split, setup.init_from and setup.init_from.metadata)
        self.model = NextEventModel(metadata, setup.task, setup.model)
        if self.model.name == TGN:
            self.model.scorer.nodes = len(data.log.nodes)
        self.events = events_of(self.split.log, metadata.table).distinct()
        self.chunks = self.training_events.chunks(setup.task.chunk)
        self.steps_per_epoch, self._loss = len(self.chunks), SampledLoss(self.training_events, metadata, setup.task)
        self._negatives = cache(partial(draw_negatives, self.split))
        self._state: Any = None

    def warnings(self, refit: bool) -> list[str]:
        return self.model.metadata.table.far_features(self.data.log) + undeclared_sides(self.data.log)

    def fit_closed_forms(self) -> bool:
        if self.model.can_blend:
            self.model.scorer.measure(self.training_events)
        return self.model.name not in RULES

    def loss(self, step: int) -> Tensor:
        state, rows = self._state if step else self.model.scorer.start(), self.chunks[step]
        self._state = state if step + 1 < len(self.chunks) else None  # validation needs the memory
        return self._loss(self.model.scorer, state, rows, self.part(rows.stop - rows.start))

    def probe(self) -> None:
        if self.model.can_blend:
            Replay(self.model.scorer, self.training_events[-CHUNK:]).advance()

    def scored_on(self) -> list[Any]:
        data, log = self.data, self.data.log
        return [log.ends, log.time, log.step, data.hidden, data.negatives, str(self.settings.max_queries)]

    def served_scores(self, part: str, quick: bool) -> Scores:
        if not quick:
            return self._all_scores(self.model.served, part)[0]
        if self.settings.select_by == "mrr":
            return self._ranks(self._replay(self.model.served), part, self.settings.max_val_queries)[0]
        return self._against_negatives(self.model.served, part, KINDS[:1])[0]

    def blend_scores(self, blends: list[Blend]) -> list[Scores]:
        return self._all_scores(Blends(self.model.scorer, blends), "val", covered=False)

    def rule_scores(self, part: str) -> dict[str, Scores]:
        return dict(zip(RULES, self._all_scores(Rules(self.model.metadata), part), strict=True))

    def popularity_scores(self, part: str) -> list[Scores]:
        rule = Popularity(self.model.metadata)
        return [x | {"decay": decay} for x, decay in zip(self._all_scores(rule, part), rule.decays, strict=True)]

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        names = {heading: "average_precision" + ending for heading, ending in NEGATIVES.items()}
        title = "The average_precision against each kind of negative:"
        return score_table(title, metrics, names, metrics["references"]["val"]) + super().remarks(metrics)

    def _all_scores(self, scorer: Any, part: str, covered: bool = True) -> list[Scores]:
        """For each of the scorer's columns, like the two protocols below. With given negatives there are no lists."""
        most, found = self.settings.max_queries, [self._against_negatives(scorer, part, KINDS)]
        found.append(self._ranks(replay := self._replay(scorer), part, most))
        if covered and self.split.negatives is None:
            found.append(coverages(self.split, replay, part, self.model.metadata, most))
        return [{name: x for scores in column for name, x in scores.items()} for column in zip(*found, strict=True)]

    def _replay(self, scorer: Any) -> Replay:
        is_tgn = self.model.name == TGN and scorer is self.model.scorer
        return Replay(scorer, self.events, chunk=self.settings.chunk if is_tgn else CHUNK)

    def _against_negatives(self, scorer: Any, part: str, kinds: tuple[str, ...]) -> list[Scores]:
        drawn = {kind: samples for kind in kinds if len((samples := self._negatives(part, kind)).rows)}
        found = against_negatives(self.split, self._replay(scorer), list(drawn.values()))
        results: list[Scores] = [{} for _ in found[0]]
        for (kind, samples), columns in zip(drawn.items(), found, strict=True):
            if isinstance(scorer, Rules) and "edgebank" in scorer.names:
                columns[scorer.names.index("edgebank")] = batched_edgebank(self.split, samples, scorer.window)
            for result, scores in zip(results, columns, strict=True):
                result |= {name + kind: value for name, value in batch_means(scores).items()}
        return results

    def _ranks(self, replay: Replay, part: str, most: int | None) -> list[Scores]:
        rows, given = self.split.rows(part), self.split.negatives
        rows = rows if given is None else np.intersect1d(rows, given[0].unique_consecutive().numpy())
        chosen = sample_of(rows, most)
        ranks, new, met = target_ranks(self.split, replay, chosen, self.model.metadata.loops)
        sizes = {"share_repeated": float(met.mean()), "queries": len(chosen), "all_queries": len(rows)}
        return [rank_scores(x, met, among_new[~met]) | sizes for x, among_new in zip(ranks.T, new.T, strict=True)]
