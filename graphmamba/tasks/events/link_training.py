"""How both tasks on links are judged: by the ranks of the true targets, beside simple rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from data_pipelines.graphs.splits import shuffled
from graphmamba.tasks.events.blends import Blend, choose_blend
from graphmamba.tasks.objective.task import calibrates
from graphmamba.tasks.training.task import Scores, Setup, Task


def sample_of(rows: np.ndarray, most: int | None) -> np.ndarray:
    """``most`` of the rows at random, in their order: the same ones for every model and seed."""
    return np.sort(rows[shuffled(len(rows), 0)[:most].numpy()])


def rank_scores(ranks: np.ndarray, repeated: np.ndarray, among_new: np.ndarray) -> Scores:
    """``repeated`` marks the pairs that had met. ``among_new`` are the others' ranks among new pairs alone."""
    scores: Scores = {}
    for ending, some in {
        "": ranks,
        "_new": ranks[~repeated],
        "_repeated": ranks[repeated],
        "_new_only": among_new,
    }.items():
        if len(some):
            scores[f"mrr{ending}"] = float(np.reciprocal(some, dtype=np.float64).mean())
            scores[f"hits_at_10{ending}"] = float((some <= 10).mean())
    return scores


class LinkTask(Task):
    """Serves a network together with a rule, where that beats it on validation in one of the ``judged`` scores.

    The model says whether it ``can_blend``, and its metadata has ``blend`` and ``with_blend``.
    """

    def __init__(self, data: Any, setup: Setup, *judged: str) -> None:
        super().__init__(data, setup)
        self.judged = dict.fromkeys((setup.task.select_by, *judged), 1)
        self._alone: Scores = {}  # of the chosen network on validation
        self._of_rules: dict[str, dict[str, Scores]] = {}

    def served_scores(self, part: str, quick: bool) -> Scores:
        """Of the model as it is served. Unless they are ``quick``, they count the ``queries`` and ``all_queries``."""
        raise NotImplementedError

    def blend_scores(self, blends: list[Blend]) -> list[Scores]:
        """On validation."""
        raise NotImplementedError

    def rule_scores(self, part: str) -> dict[str, Scores]:
        raise NotImplementedError

    def scores(self, part: str, quick: bool = False) -> Scores:
        is_known = part == "val" and self._alone and not quick and self.model.metadata.blend is None
        return self._alone if is_known else self.served_scores(part, quick)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        if part not in self._of_rules:
            self._of_rules[part] = self.rule_scores(part)
        return self._of_rules[part]

    def calibrate(self) -> None:
        if calibrates(self.run_setup) and self.model.can_blend:
            self._alone = self.scores("val")
            blend = choose_blend(self._alone, self.reference_scores("val"), self.judged, self.blend_scores)
            self.model.metadata = self.model.metadata.with_blend(blend)

    def described(self) -> dict[str, Any]:
        if (blend := self.model.metadata.blend) is None:
            return {}
        return {"blend": blend.model_dump() | {"network": {name: self._alone[name] for name in self.judged}}}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        lines = []
        if (blend := metrics.get("blend")) is not None:
            alone = ", ".join(f"{name} {value:#.4g}" for name, value in blend["network"].items())
            served = Blend(rule=blend["rule"], share=blend["share"]).described
            lines = [f"The network alone (val {alone}) lost to {blend['rule']}. This run scores and serves {served}."]
        return lines + [
            f"The {part} ranks are of {scores['queries']:,} queries, drawn from {scores['all_queries']:,}."
            for part in ("val", "test")
            if (scores := metrics.get(part)) and scores["queries"] != scores["all_queries"]
        ]
