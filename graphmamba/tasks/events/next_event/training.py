"""Prediction of the next event's target."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from torch import Tensor

from data_pipelines.events.split_log import SplitLog
from graphmamba.tasks.events.continuous.ledger import Ledger
from graphmamba.tasks.events.continuous.metadata import LogMetadata, events_of
from graphmamba.tasks.events.continuous.network import PairNetwork
from graphmamba.tasks.events.continuous.replay import CHUNK, Replay
from graphmamba.tasks.events.continuous.training import chunks_of, measure
from graphmamba.tasks.events.next_event.evaluation import batch_means, contest_scores, rank_scores, rankable, sample_of
from graphmamba.tasks.events.next_event.model import TGN, NextEventModel
from graphmamba.tasks.events.next_event.negatives import Contest, earlier_pair_contest, new_node_contest, random_contest
from graphmamba.tasks.events.next_event.objective import Objective
from graphmamba.tasks.events.next_event.rules import RULES, Blended, Rules, batched_edgebank
from graphmamba.tasks.events.snapshots.blends import blend_entry, blend_remarks, calibrates, choose_blend
from graphmamba.tasks.training.task import Scores, Setup, Task


class NextEventTask(Task):
    model: NextEventModel
    data: SplitLog

    def __init__(self, data: SplitLog, setup: Setup) -> None:
        super().__init__(data, setup)
        self.split = data.by_structure()[0]
        metadata, self.training_events = LogMetadata.of(self.split, setup.init_from and setup.init_from.metadata)
        self.model = NextEventModel(metadata, setup.task, setup.model)
        if self.model.name == TGN:
            self.model.scorer.nodes = len(data.log.nodes)
        self.events = events_of(self.split.log, metadata.table)
        self.objective = Objective(self.training_events, metadata, setup.task)
        self.chunks = chunks_of(self.training_events, setup.task.chunk)
        self.steps_per_epoch, self._contest = len(self.chunks), cache(self._draw_contest)
        self._ledger: Ledger | None = None
        self._of_rules = cache(self._rule_scores)
        self._alone: Scores = {}  # of the chosen network on validation

    def warnings(self, refit: bool) -> list[str]:
        return self.model.metadata.table.far_features(self.data.log)

    def fit_closed_forms(self) -> bool:
        if isinstance(self.model.scorer, PairNetwork):
            measure(self.model.scorer, self.training_events)
        return self.model.name not in RULES

    def loss(self, step: int) -> Tensor:
        ledger = self._ledger if step else self.model.scorer.start()
        assert ledger is not None
        self._ledger = ledger if step + 1 < len(self.chunks) else None  # validation needs the memory
        rows = self.chunks[step]
        return self.objective.loss(self.model.scorer, ledger, rows, self.part(rows.stop - rows.start))

    def probe(self) -> None:
        if isinstance(self.model.scorer, PairNetwork):
            events = self.training_events[-CHUNK:]
            Replay(self.model.scorer, events).advance()

    def scored_on(self) -> list[Any]:
        data, log = self.data, self.data.log
        return [log.ends, log.time, log.step, data.hidden, data.negatives, str(self.settings.max_queries)]

    def calibrate(self) -> None:
        model = self.model
        if calibrates(self.run_setup) and isinstance(model.scorer, PairNetwork):
            self._alone = self._all_scores(model.scorer, "val")[0]
            signs = dict.fromkeys((self.settings.select_by, "mrr"), 1)
            blend = choose_blend(
                self._alone, self._of_rules("val"), signs, lambda x: self._all_scores(Blended(model.scorer, x), "val")
            )
            table = model.metadata.table.model_copy(update={"blend": blend})
            model.metadata = model.scorer.metadata = model.metadata.model_copy(update={"table": table})

    def described(self) -> dict[str, Any]:
        return blend_entry(self.model.metadata.table.blend, self._alone, (self.settings.select_by, "mrr"))

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return blend_remarks(metrics) + [
            f"The {part} ranks are of {scores['queries']:,} events, drawn from {scores['all_queries']:,}."
            for part in ("val", "test")
            if (scores := metrics.get(part)) and scores["queries"] != scores["all_queries"]
        ]

    def scores(self, part: str, quick: bool = False) -> Scores:
        scorer, settings = self.model.served, self.settings
        if quick and settings.select_by != "mrr":
            return self._against_negatives(scorer, part, [""])[0]
        if quick:
            return self._ranks(scorer, part, settings.max_val_queries)[0]
        is_known = part == "val" and self._alone and scorer is self.model.scorer
        return self._alone if is_known else self._all_scores(scorer, part)[0]

    def reference_scores(self, part: str) -> dict[str, Scores]:
        return self._of_rules(part)

    def _rule_scores(self, part: str) -> dict[str, Scores]:
        return dict(zip(RULES, self._all_scores(Rules(self.model.metadata), part), strict=True))

    def _all_scores(self, scorer: Any, part: str) -> list[Scores]:
        contests = self._against_negatives(scorer, part, ["", "_historical", "_inductive", "_new_nodes"])
        ranks = self._ranks(scorer, part, self.settings.max_queries)
        return [first | second for first, second in zip(contests, ranks, strict=True)]

    def _replay(self, scorer: Any) -> Replay:
        is_tgn = self.model.name == TGN and scorer is self.model.scorer
        return Replay(scorer, self.events, chunk=self.settings.chunk if is_tgn else CHUNK)

    def _draw_contest(self, part: str, kind: str) -> Contest:
        if kind in ("_historical", "_inductive"):
            return earlier_pair_contest(self.split, part, kind == "_inductive")
        return (new_node_contest if kind else random_contest)(self.split, part)

    def _against_negatives(self, scorer: Any, part: str, kinds: list[str]) -> list[Scores]:
        """``kinds`` are the endings of the scores' names."""
        contests = {kind: contest for kind in kinds if len((contest := self._contest(part, kind)).rows)}
        found = contest_scores(self.split, self._replay(scorer), list(contests.values()))
        results: list[Scores] = [{} for _ in found[0]]
        for (kind, contest), columns in zip(contests.items(), found, strict=True):
            if isinstance(scorer, Rules) and "edgebank" in scorer.names:
                columns[scorer.names.index("edgebank")] = batched_edgebank(self.split, contest, scorer.window)
            for result, scores in zip(results, columns, strict=True):
                result |= {name + kind: value for name, value in batch_means(scores).items()}
        return results

    def _ranks(self, scorer: Any, part: str, most: int | None) -> list[Scores]:
        rows: np.ndarray = rankable(self.split, part)
        chosen = sample_of(rows, most)
        sizes = {"queries": len(chosen), "all_queries": len(rows)}
        return [x | sizes for x in rank_scores(self.split, self._replay(scorer), chosen, self.model.metadata.loops)]
