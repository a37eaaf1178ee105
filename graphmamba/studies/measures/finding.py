"""A study's table and figure, and what the measures share in making them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphmamba.drawing import drawing
from graphmamba.errors import RunError, SettingError
from graphmamba.studies.plan import Cell, Study
from graphmamba.studies.reports.comparison import shown
from graphmamba.studies.reports.figures import COLOURS, STYLE, Picture, say_what_bars_are, wrapped
from graphmamba.studies.reports.records import Record
from graphmamba.studies.reports.report import Section

if TYPE_CHECKING:
    from graphmamba.tasks.graphs.node.training import NodeTask

COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Finding:
    table: pd.DataFrame
    picture: Picture
    sections: list[Section]

    @classmethod
    def of(cls, study: Study, table: pd.DataFrame, picture: Picture, method: str, caption: str) -> Self:
        """A finding whose one section shows the table as it is."""
        table = table.dropna(axis=1, how="all").rename(columns={"level": study.level_name}).round(5)
        text = table.map(lambda x: "" if pd.isna(x) else f"{x:.4g}" if isinstance(x, float) else shown(x))
        lead = Section("Finding", text, f"{study.question} {method}".strip(), figures={caption: picture})
        return cls(table, picture, [lead])


def rows_of(measured: Sequence[dict[str, Any]]) -> pd.DataFrame:
    if not measured:
        raise RunError(
            "None of the study's runs finished, so there is nothing to measure. Each says why in its folder."
        )
    return pd.DataFrame(measured)


def title_of(cell: Cell, study: Study) -> str:
    return f"{cell.case}, {cell.arm}" + f", {study.level_name_of(cell.case)} {cell.level}" * (cell.level is not None)


def panels(titles: Sequence[str], draw: Callable[[Axes, int], None], height: float = 3.2, bars: str = "") -> Picture:
    """A panel for each title, over one legend of all that they label. ``bars`` says what error bars are."""
    columns, rows = min(len(titles), COLUMNS), math.ceil(len(titles) / COLUMNS)
    with drawing(STYLE):
        figure = Figure(figsize=(10, 0.6 + height * rows), layout="constrained")
        legend: dict[str, Any] = {}
        for place, title in enumerate(titles):
            axes = figure.add_subplot(rows, columns, place + 1)
            draw(axes, place)
            axes.set_title(wrapped(shown(title), 110 // columns), loc="left", fontweight="bold", fontsize=9)
            handles, labels = axes.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if legend:
            figure.legend(legend.values(), legend, loc="outside lower center", ncols=min(len(legend), 6))
        if bars:
            say_what_bars_are(figure, bars)
        return Picture.of(figure)


def colour_of(arm: str, study: Study) -> Any:
    return COLOURS[list(study.arms).index(arm) % len(COLOURS)]


def trained_task(record: Record, study: Study) -> "NodeTask":
    """A finished run's model on its data, in evaluation mode."""
    from graphmamba.models.hooks import shows_layers
    from graphmamba.runs.building import reopen_task
    from graphmamba.tasks.graphs.node.training import NodeTask

    task = reopen_task(record.folder)
    if not isinstance(task, NodeTask) or not shows_layers(task) or task.settings.batch_size is not None:
        raise SettingError(f"measure={study.measure} needs task=node on the whole graph, and a stack of layers.")
    return task
