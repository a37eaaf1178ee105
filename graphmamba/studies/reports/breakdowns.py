"""A comparison's errors by step of the horizon and by node."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from graphmamba.studies.reports.comparison import Arm, Comparison, as_text
from graphmamba.studies.reports.names import first_few
from graphmamba.studies.reports.rules import Rule, rules_of
from graphmamba.studies.reports.tables import decimals_for, number
from graphmamba.tasks.training.breakdown import MODEL

SHOWN_NODES, SHOWN_STEPS = 20, 48


@dataclass(frozen=True)
class Errors:
    """Each table has a column for each arm and rule that recorded such errors: their mean over its runs."""

    comparison: Comparison
    metric: str
    by_step: pd.DataFrame
    by_node: pd.DataFrame

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        metric, part = "rmse" if comparison.metric in ("rmse", "mse") else "mae", comparison.part
        arms, rules = comparison.arms if comparison.has_one_protocol else [], rules_of(comparison)
        steps: dict[Arm | Rule, Any] = {arm: _own_steps(arm, f"{part}.{metric}") for arm in arms}
        nodes: dict[Arm | Rule, Any] = {}
        for arm in arms:
            found = [record.breakdown(part) for record in arm.finished]
            sources: dict[Arm | Rule, str] = {arm: MODEL} | {rule: rule.key for rule in rules if rule.arm is arm}
            for source, key in sources.items():
                nodes[source] = _mean(
                    [pd.Series(x.by_node[key][metric], x.nodes, float) for x in found if key in x.by_node]
                )
                if source is not arm:
                    steps[source] = _mean([_by_step(x.by_step[key][metric]) for x in found if key in x.by_step])
        ordered: list[Arm | Rule] = [*arms, *rules]
        by_step, by_node = (
            pd.DataFrame({x: each[x] for x in ordered if len(each[x])}).dropna(how="all") for each in (steps, nodes)
        )
        of_arms = by_node[[arm for arm in arms if arm in by_node]]
        by_node = by_node.loc[of_arms.mean(axis=1).sort_values(ascending=False, kind="stable").index]
        by_step = by_step.sort_index() if len(by_step) > 1 else pd.DataFrame()
        return cls(comparison, metric, by_step.rename_axis("step"), by_node.rename_axis("node"))

    @property
    def score(self) -> str:
        return f"{self.comparison.part} {self.metric}"

    def warnings(self) -> list[str]:
        arms = (arm for arm in self.comparison.arms if arm.finished and arm not in self.by_node)
        lacking = [arm.name for arm in arms if self.by_node.size or self.by_step.size]
        return [f"These arms recorded no error by node: {first_few(lacking, '; ')}."] * bool(lacking)

    def long(self, table: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """For a spreadsheet: a row for each arm or rule, and each step or node."""
        for source, errors in table.items():
            label = source.label if isinstance(source, Arm) else source.name
            rows = {"protocol": self.comparison.title, "arm": label, table.index.name: table.index}
            yield pd.DataFrame(rows | {"part": self.comparison.part, "metric": self.metric, "mean": errors.to_numpy()})

    def rounded(self) -> dict[str, pd.DataFrame]:
        """For the page, by caption."""
        steps = self.by_step.iloc[::-1].iloc[:: -(-len(self.by_step) // SHOWN_STEPS) or 1].iloc[::-1]
        tables = {f"The {self.score} by step": steps, f"The {self.score} {self.of_nodes}": self.worst}
        return {caption: _as_cells(table) for caption, table in tables.items() if table.size}

    @property
    def worst(self) -> pd.DataFrame:
        return self.by_node.head(SHOWN_NODES)

    @property
    def of_nodes(self) -> str:
        count = len(self.by_node)
        return "by node" + f", at the {SHOWN_NODES} of {count:,} where it is largest" * (count > SHOWN_NODES)


def _own_steps(arm: Arm, score: str) -> pd.Series:
    """From the entries such as ``test.mae_step_3``."""
    keys = {key for record in arm.finished for key in record.metrics or () if key.startswith(score)}
    steps = filter(None, (re.fullmatch(rf"{re.escape(score)}_step_(\d+)", key) for key in keys))
    return pd.Series({int(match[1]): arm.values(match[0]).mean() for match in steps}, dtype=float)


def _by_step(errors: list[float | None]) -> pd.Series:
    return pd.Series(errors, range(1, len(errors) + 1), float)


def _mean(runs: list[pd.Series]) -> pd.Series:
    return pd.concat(runs, axis=1).mean(axis=1) if runs else pd.Series(dtype=float)


def _as_cells(table: pd.DataFrame) -> pd.DataFrame:
    decimals = decimals_for(float(np.nanmedian(table)))
    rows = ([as_text(label), *(number(x, f".{decimals}f") for x in row)] for label, *row in table.itertuples())
    return pd.DataFrame(rows, columns=[table.index.name, *(source.name for source in table)])
