"""A study's table and figure."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import pandas as pd

from graphmamba.errors import RunError
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import as_text
from graphmamba.studies.reports.plots import Picture
from graphmamba.studies.reports.report import Section


class Finding(NamedTuple):
    table: pd.DataFrame
    picture: Picture
    sections: list[Section]

    @classmethod
    def of(cls, study: Study, table: pd.DataFrame, picture: Picture, method: str, caption: str) -> Self:
        """A finding whose one section shows the table as it is."""
        table = table.dropna(axis=1, how="all").rename(columns={"level": study.level_name}).round(5)
        text = table.map(lambda x: "" if pd.isna(x) else f"{x:.4g}" if isinstance(x, float) else as_text(x))
        lead = Section("Finding", text, f"{study.question} {method}".strip(), figures={caption: picture})
        return cls(table, picture, [lead])


def table_of(rows: Iterable[tuple[Cell, Mapping[str, Any]]]) -> pd.DataFrame:
    """Each row's case, level and arm, and then its own columns."""
    table = pd.DataFrame(cell._asdict() | dict(row) for cell, row in rows)
    if table.empty:
        raise RunError(
            "None of the study's runs finished, so there is nothing to measure. Each says why in its folder."
        )
    return table
