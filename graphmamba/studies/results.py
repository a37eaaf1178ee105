"""A study's finished runs, as the arms and comparisons of a report."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from graphmamba.errors import SettingError
from graphmamba.studies.grid import Outcome
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import Arm, Comparison, as_text
from graphmamba.studies.reports.grouping import compare_arms
from graphmamba.studies.reports.intervals import Difference, paired, paired_over_blocks
from graphmamba.studies.reports.plots import COLOURS


class Results:
    """An arm for each cell of the study, and a comparison for each case.

    Attributes:
        chosen: For each cell, the settings that won its search.
        records: The runs that the report counts: each seed once, though arms share runs, and the search's failures.
    """

    def __init__(self, study: Study, outcome: Outcome) -> None:
        self.study, self.chosen = study, outcome.chosen
        self.arms = {cell: Arm(runs, as_text(cell.arm + study.at_level(cell))) for cell, runs in outcome.seeds.items()}
        for cell, arm in self.arms.items():
            level = {} if cell.level is None else {study.level_name_of(cell.case): cell.level}
            arm.factors = {"arm": cell.arm, **level}
            arm.baseline = None if cell.arm == study.baseline else self.arms.get(cell._replace(arm=study.baseline))
        self.comparisons = {case: self._comparison(case) for case in study.chosen}
        self.records = [*{record.folder: record for runs in outcome.seeds.values() for record in runs}.values()]
        self.records += [record for record in outcome.searched if record.metrics is None]

    def _comparison(self, case: str) -> Comparison:
        arms = [arm for cell, arm in self.arms.items() if cell.case == case]
        # Arms are compared within a level, so each level may have its own targets.
        scored = {(cell.level, x.protocol) for cell, arm in self.arms.items() if arm in arms for x in arm.finished}
        if len(scored) > len({level for level, _ in scored}):
            raise SettingError(f"The arms of {case} are scored on different targets, and cannot be compared.")
        return compare_arms(as_text(case), arms)

    def scores(self, cell: Cell) -> pd.Series:
        """By seed."""
        return self.comparisons[cell.case].scores(self.arms[cell])

    def gain(self, ours: Cell, theirs: Cell) -> Difference:
        """Signed so that more is better, with the interval that the study asks for."""
        comparison = self.comparisons[ours.case]
        sign, first, second = comparison.direction, self.scores(ours), self.scores(theirs)
        if self.study.intervals == "seeds":
            return paired(sign * first, sign * second)
        without = comparison.without_block(self.arms[ours]) - comparison.without_block(self.arms[theirs])
        return paired_over_blocks(sign * (first - second), sign * without)

    @property
    def bars(self) -> str:
        """What a picture of the gains says of its intervals."""
        return f"95 % confidence interval, paired over {self.study.intervals.replace('_', ' ')}. Band: the margin"

    def colours(self, arms: Iterable[str]) -> dict[str, Any]:
        """An arm has one colour in all figures of a study."""
        return {arm: COLOURS[list(self.study.arms).index(arm) % len(COLOURS)] for arm in arms}
