"""How many labels of each class a run has, so that no class is lost unnoticed."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.tables.table import listed, quote
from graphmamba.tasks.loading import USERS_TABLES

MANY, SEVERAL, RARE = 12, 4, 5  # classes, classes, and labels of a class
CONSEQUENCES = {
    "train": "the model cannot learn to predict",
    "val": "the validation scores say nothing of",
    "test": "the test scores say nothing of",
}


@dataclass(frozen=True)
class ClassCounts:
    """``counts[class][part]``, and the numbers of rows that have no label and that are labelled but in no part."""

    counts: dict[str, dict[str, int]]
    unlabelled: int
    unused: int

    @classmethod
    def of(cls, y: Tensor, parts: Mapping[str, Tensor], names: Sequence[object], dropped: int = 0) -> Self:
        """``y`` holds a class, -1 or a row of flags for each row. ``dropped`` rows had no label, and are not in it."""
        labels = {part: y[rows] for part, rows in parts.items()}
        found = {part: x.sum(0) if y.dim() == 2 else x.bincount(minlength=len(names)) for part, x in labels.items()}
        counts = {str(name): {part: int(found[part][k]) for part in parts} for k, name in enumerate(names)}
        unlabelled = int((y < 0).sum())
        return cls(counts, unlabelled + dropped, len(y) - unlabelled - sum(map(len, labels.values())))

    def absent_from(self, part: str) -> list[str]:
        return [name for name, counts in self.counts.items() if not counts[part]]

    @property
    def look_like_quantities(self) -> bool:
        """Whether all names are numbers, and are very many, or thin out. Counts and codes can both look so."""
        numbers = pd.to_numeric(pd.Series(list(self.counts)), errors="coerce")
        rarest = min(sum(counts.values()) for counts in self.counts.values())
        return bool(numbers.notna().all() and (len(numbers) > MANY or (len(numbers) >= SEVERAL and rarest < RARE)))

    def require_for(self, metric: str) -> None:
        """Refuses a validation score that these labels leave undefined."""
        if metric == "auroc" and len(self.counts) == 2 and (absent := self.absent_from("val")):
            raise DataError(
                f"task.select_by=auroc needs both classes, and no validation label is {quote(absent[0])}. "
                "Add some, or use task.select_by=loss."
            )


class ReportsClasses:
    """Gives a task that sets ``class_counts`` its entries in ``metrics.json``, its summary line and its warnings."""

    class_counts: ClassCounts
    run_setup: Any

    def described(self) -> dict[str, Any]:
        found = self.class_counts
        return {"classes": found.counts, "unlabelled": found.unlabelled, "unused_labels": found.unused}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        found = self.class_counts
        # Non-breaking spaces keep a class and its counts on one line.
        classes = ", ".join(f"{name}:\xa0{'/'.join(map(str, x.values()))}" for name, x in found.counts.items())
        text = f"Labels of each class (train/val/test): {classes}."
        text += f" {found.unlabelled:,} without a label." * (found.unlabelled > 0)
        text += f" {found.unused:,} labelled but in no part." * (found.unused > 0)
        return [line.replace("\xa0", " ") for line in textwrap.wrap(text, 110, subsequent_indent="  ")]

    def warnings(self, refit: bool) -> list[str]:
        setup, found = self.run_setup, self.class_counts
        is_unsaid = getattr(setup.task, "objective", "") is None and setup.dataset["name"] in (*USERS_TABLES, "pyg")
        doubt = (
            f"The labels are numbers, and are taken for {len(found.counts):,} classes. If they are quantities, set "
            "task.objective=regression. If they are classes, set task.objective=classification."
        )
        return [doubt] * (is_unsaid and found.look_like_quantities) + [
            f"No {part} label is {listed(list(map(quote, absent)))}, so {consequence} "
            f"{'that class' if len(absent) == 1 else 'those classes'}."
            for part, consequence in CONSEQUENCES.items()
            if (absent := self.class_counts.absent_from(part))
        ]
