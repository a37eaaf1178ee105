"""What a report is made of: arms, which are groups of runs, scored on the same targets and split."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import pandas as pd

from graphmamba.studies.reports.intervals import Difference, holm, p_value, paired
from graphmamba.studies.reports.records import Record
from graphmamba.tasks.metrics import direction


def as_text(value: Any) -> str:
    """A setting as the command line spells it, on one line."""
    text = "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)


@dataclass(eq=False)
class Arm:
    """Runs that differ in their seed alone.

    Attributes:
        records: One for each seed and split, finished or not.
        label: Its factors as the command line spells them. ``name`` is the same for a reader.
        factors: The few settings that tell it from the other arms.
        baseline: The arm that its difference is taken from.
    """

    records: list[Record]
    label: str = ""
    factors: dict[str, Any] = field(default_factory=dict)
    baseline: Self | None = None
    name: str = ""

    def __post_init__(self) -> None:
        self.name = self.name or self.label

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.records[0].settings | {"data": next((x.data for x in self.records if x.data), None)}

    @property
    def finished(self) -> list[Record]:
        return [record for record in self.records if record.metrics is not None]

    @property
    def failed(self) -> int:
        return len(self.records) - len(self.finished)

    @cached_property
    def curves(self) -> list[pd.DataFrame]:
        return [record.curves() for record in self.finished]

    def values(self, key: str) -> pd.Series:
        """An entry of ``metrics.json``, such as ``test.mae``, by seed; over several splits, its mean for each."""
        rows = [(x.seed if x.split is None else x.split, x.metrics.get(key)) for x in self.records if x.metrics]
        values = pd.Series([value for _, value in rows], [sample for sample, _ in rows], float).dropna()
        return values if values.index.is_unique else values.groupby(level=0).mean()


@dataclass(eq=False)
class Comparison:
    """Arms with the same targets and split (their *protocol*), and the score that they are compared by."""

    title: str
    arms: list[Arm]
    metric: str
    part: str
    warnings: list[str] = field(default_factory=list)

    def scores(self, arm: Arm) -> pd.Series:
        return arm.values(f"{self.part}.{self.metric}")

    def without_block(self, arm: Arm) -> pd.DataFrame:
        """``[seeds, blocks]``: the scores with each block of the scored data left out."""
        rows = {x.seed: x.breakdown(self.part).without_block.get(self.metric, []) for x in arm.finished}
        return pd.DataFrame.from_dict(rows, orient="index", dtype=float)

    @property
    def has_one_protocol(self) -> bool:
        """Only the levels of a study may differ in their targets."""
        return len({record.protocol for arm in self.arms for record in arm.finished}) == 1

    @property
    def direction(self) -> int:
        """The sign that makes more of the score better; 0 if no run says."""
        return direction({score for arm in self.arms for run in arm.records for score in run.scores}, self.metric)

    def difference(self, arm: Arm) -> Difference | None:
        return None if arm.baseline is None else paired(self.scores(arm), self.scores(arm.baseline))

    @cached_property
    def p_values(self) -> dict[Arm, tuple[float, float]]:
        """Of each arm's difference: as it is, and adjusted for all the differences here."""
        found = {arm: p_value(difference) for arm in self.arms if (difference := self.difference(arm))}
        return dict(zip(found, zip(found.values(), holm(list(found.values())), strict=True), strict=True))

    @property
    def samples(self) -> str:
        """What the means and the intervals are over."""
        return "seeds" if self.arms[0].records[0].split is None else "splits"

    @cached_property
    def differing(self) -> list[str]:
        return differing(self.arms)


def mean_over_seeds(tables: list[Any]) -> Any:
    """Of series or tables, over the leading rows that all of them have."""
    return pd.concat(tables).groupby(level=0).mean().head(min(map(len, tables)))


def count_distinct(arms: list[Arm], keys: list[str]) -> int:
    """Into how many groups these settings divide the arms."""
    return len({tuple(repr(arm.settings.get(key)) for key in keys) for arm in arms})


def differing(arms: list[Arm]) -> list[str]:
    """The settings that are not the same in all arms. An arm that never read its data does not differ in it."""
    keys = dict.fromkeys(key for arm in arms for key in arm.settings if key != "data")
    found = [key for key in keys if count_distinct(arms, [key]) > 1]
    other_files = len({arm.settings["data"] for arm in arms} - {None}) > 1
    explained = any(key.startswith("dataset.") for key in found) and count_distinct(arms, found) == len(arms)
    return found + ["data"] * (other_files and not explained)
