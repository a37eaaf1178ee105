"""How both tasks on links are judged: by the ranks of the true targets and by coverage, beside simple rules."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.events.log import EventLog
from data_pipelines.graphs.splits import shuffled
from graphmamba.tasks.events.blends import RULES, Blend, choose_blend
from graphmamba.tasks.objective.task import calibrates
from graphmamba.tasks.training.task import Scores, Setup, Task

POPULARITY = "popularity"
TOP, MOST_LISTS = 10, 1000  # the length of the lists whose coverage is measured, and their number
FEW_NODES = 10  # with fewer on a side, a log may have two sides by chance
TOP_TEN = ("hits_at_10_new_only", "coverage_at_10")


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


def listed_sources(sources: np.ndarray, most: int | None) -> np.ndarray:
    """Those whose lists ``coverage_scores`` is given."""
    return sample_of(sources, min(most or MOST_LISTS, MOST_LISTS))


def coverage_scores(listed: np.ndarray, lists: int, targets: int) -> Scores:
    """``listed`` holds the targets of so many ``lists``, which were chosen from so many ``targets``."""
    return {"coverage_at_10": len(np.unique(listed)) / targets, "lists": lists, "targets": targets}


def score_table(title: str, metrics: Mapping[str, Any], names: Mapping[str, str], rules: Iterable[str]) -> list[str]:
    """Lines that show a run's scores beside those of some rules. ``names`` has each column's heading and score."""
    parts = [part for part in ("val", "test") if part in metrics]
    rows = {"this run": metrics} | {rule: {x: metrics["references"][x][rule] for x in parts} for rule in rules}
    columns = {
        f" {part} {heading}": [scores[part][name] for scores in rows.values()]
        for part in parts
        for heading, name in names.items()
        if name in metrics[part]
    }
    table = pd.DataFrame(columns, [f"  {label}" for label in rows])
    return [title, *table.to_string(float_format="{:#.4g}".format).splitlines()] if columns else []


def undeclared_sides(log: EventLog) -> list[str]:
    """A warning if a log looks bipartite and is not read so. It is not assumed, since a later log may mix the sides."""
    sources, targets = map(np.unique, log.ends.numpy())
    if (
        log.nodes.is_target is not None
        or min(len(sources), len(targets)) < FEW_NODES
        or np.isin(sources, targets).any()
    ):
        return []
    return [
        "No name is both a source and a target. If they are two kinds of node, such as users and items, set "
        "dataset.bipartite=true: the model then learns which items go together, and ranks only items."
    ]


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

    def popularity_scores(self, part: str) -> list[Scores]:
        """Of each target's count of events received, for each ``decay`` at which the network reads that count."""
        raise NotImplementedError

    def scores(self, part: str, quick: bool = False) -> Scores:
        is_known = part == "val" and self._alone and not quick and self.model.metadata.blend is None
        return self._alone if is_known else self.served_scores(part, quick)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        if part not in self._of_rules:
            self._of_rules[part] = self.rule_scores(part) | {POPULARITY: self._popularity(part)}
        return self._of_rules[part]

    def _popularity(self, part: str) -> Scores:
        """At the decay that is best on validation, for targets that are new to their source."""
        found = self.popularity_scores(part)
        if part == "val":
            return max(found, key=lambda x: (x.get("hits_at_10_new_only", 0), x.get("mrr_new_only", x["mrr"])))
        return next(x for x in found if x["decay"] == self.reference_scores("val")[POPULARITY]["decay"])

    def calibrate(self) -> None:
        if calibrates(self.run_setup) and self.model.can_blend:
            self._alone = self.scores("val")
            rules = {name: self.reference_scores("val")[name] for name in RULES}
            blend = choose_blend(self._alone, rules, self.judged, self.blend_scores)
            self.model.metadata = self.model.metadata.with_blend(blend)

    def described(self) -> dict[str, Any]:
        if (blend := self.model.metadata.blend) is None:
            return {}
        return {"blend": blend.model_dump() | {"network": {name: self._alone[name] for name in self.judged}}}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        title = "The top ten among the targets that are new to a source:"
        lines = score_table(title, metrics, {name: name for name in TOP_TEN}, [POPULARITY])
        if (blend := metrics.get("blend")) is not None:
            alone = ", ".join(f"{name} {value:#.4g}" for name, value in blend["network"].items())
            served = Blend(rule=blend["rule"], share=blend["share"]).described
            lines += [f"The network alone (val {alone}) lost to {blend['rule']}. This run scores and serves {served}."]
        return lines + [
            f"The {part} ranks are of {scores['queries']:,} queries, drawn from {scores['all_queries']:,}."
            for part in ("val", "test")
            if (scores := metrics.get(part)) and scores["queries"] != scores["all_queries"]
        ]
