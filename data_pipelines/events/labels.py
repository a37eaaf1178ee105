"""Labels that change: a few rows of ``node,time,label`` over events or a series."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more, did_you_mean
from data_pipelines.events.log import NO_ZONE, EventLog, TimeStyle, times_of
from data_pipelines.events.ties import by_structure
from data_pipelines.events.user_files import times_in
from data_pipelines.graphs.table_labels import MissingLabels, label_columns, read_labels
from data_pipelines.series.node_order import order_by_readings, reordered
from data_pipelines.series.series import Series
from data_pipelines.series.times import step_ends
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table, quote
from data_pipelines.tables.time_columns import beside
from data_pipelines.tables.times import TIME_HEADINGS, as_numbers

NODE_HEADINGS = ("node", "node_id", "sensor", "user", "id", "name")


@dataclass(frozen=True)
class Targets:
    """The ``columns`` of the labels, if not the usual one, and whether they are quantities; None: as they look."""

    columns: list[str] | str | None = None
    regression: bool | None = None

    def headings(self, table: Table) -> list[str]:
        return label_columns(table, self.columns, several=self.regression is not False)

    def read(
        self, table: Table, format: TableFormat, missing: MissingLabels
    ) -> tuple[np.ndarray, list[str], np.ndarray]:
        """Each row's class or quantities, the names of those, and whether the row has a label."""
        y, named = read_labels(table, self.headings(table), self.regression, format.decimal, missing)
        if y.ndim == 1:
            return y, named, y >= 0
        if np.isnan(y).all():
            raise DataError(f"{table.name} holds no label.")
        return y, named, ~np.isnan(y).all(1)


AS_SHOWN = Targets()


@dataclass(frozen=True)
class Labelled:
    """Labels in the order of their steps. Each is predicted from the steps before its own.

    Attributes:
        y: Classes from 0, or for regression ``[labels, targets]`` float64, whose names are then in ``classes``.
        rule: A benchmark's own simple guess, by name: ``[labels, classes]`` probabilities.
        unlabelled: The number of rows that had no label.
    """

    history: EventLog | Series
    node: Tensor
    step: Tensor
    y: Tensor
    classes: tuple[str, ...]
    rule: tuple[str, Tensor] | None = None
    unlabelled: int = 0

    def by_structure(self, test_start: int) -> Self:
        """With nodes whose numbers owe nothing to their names, nor to the steps from ``test_start`` on."""
        history: EventLog | Series
        if isinstance(self.history, EventLog):
            moved = by_structure(self.history, int((self.history.step < test_start).sum()))
            history, node = moved.log, moved.node[self.node]
        else:
            ranked = order_by_readings(self.history, self.history.values[: max(test_start - 1, 1)])
            history, node = reordered(self.history, ranked), ranked.argsort()[self.node]
        order = torch.from_numpy(np.lexsort((node.numpy(), self.step.numpy())))
        rule = None if self.rule is None else (self.rule[0], self.rule[1][order])
        return replace(self, history=history, node=node[order], step=self.step[order], y=self.y[order], rule=rule)


def label_events(
    log: EventLog, labels: Sources, format: TableFormat, missing: MissingLabels = None, targets: Targets = AS_SHOWN
) -> Labelled:
    """A label's own snapshot may hold later events, so it is not read. In a bipartite log, sources are labelled."""

    def steps(time: np.ndarray) -> np.ndarray:
        if log.cut.count is None:
            return np.floor(log.cut.places(time, 0))
        return np.append(log.step, log.step[-1] + 1)[np.searchsorted(log.time, time)]

    span = log.cut.span or (float(log.time[0]), float(log.time[-1]))
    frame = _Frame(log.nodes.names, lambda names: log.nodes.find(names, False), steps, log.cut.style, span)
    return _labelled(log, frame, labels, format, missing, targets)


def label_series(
    series: Series, labels: Sources, format: TableFormat, missing: MissingLabels = None, targets: Targets = AS_SHOWN
) -> Labelled:
    """A label is predicted from the readings up to its own time. A step that combines rows counts once it is over."""
    times, complete = as_numbers(series.times), complete_at(series, format)
    frame = _Frame(
        series.nodes,
        lambda names: pd.Index(series.nodes).get_indexer(pd.Index(names)),
        lambda time: np.searchsorted(complete, time, side="right"),
        style_of(series),
        (times[0], times[-1]),
    )
    return _labelled(series, frame, labels, format, missing, targets)


def complete_at(series: Series, format: TableFormat) -> np.ndarray:
    """When each step's readings are known."""
    return as_numbers(series.times) if format.step is None else step_ends(series.times, series.period)


def style_of(series: Series) -> TimeStyle:
    dated = isinstance(series.times, pd.DatetimeIndex)
    return TimeStyle(dated, str(getattr(series.times, "tz", None) or NO_ZONE), series.day_first)


@dataclass(frozen=True)
class _Frame:
    """What labels are placed in: ``find`` gives each name's node, or -1, and ``steps`` each time's step."""

    names: Sequence[str]
    find: Callable[[Sequence[str]], np.ndarray]
    steps: Callable[[np.ndarray], np.ndarray]
    style: TimeStyle
    span: tuple[float, float]


def _labelled(
    history: EventLog | Series,
    frame: _Frame,
    source: Sources,
    format: TableFormat,
    missing: MissingLabels,
    targets: Targets,
) -> Labelled:
    table = read_table(source, replace(format, header_line=None), "labels", [*NODE_HEADINGS, *TIME_HEADINGS])
    table = with_node_column(table, format, list(frame.names))
    node_column = table.find([format.node_heading, *NODE_HEADINGS])
    named = targets.headings(table)
    if node_column is None or not named or not len(table):
        raise DataError(f"{table.name} needs the headings node, time and label, and rows below them.")
    codes, names = table.names(node_column)
    node = frame.find(names)[codes]
    if (node < 0).any():
        name = names[codes[(node < 0).argmax()]]
        hint = did_you_mean(name, frame.names)
        raise table.error((node < 0).argmax(), f"node {quote(name)} is not in the data.{hint}")
    time, style = times_in(table, (node_column, *named), beside(table, format), frame.style)
    time = times_of(time, style.dated, frame.style.dated, table.name)
    y, classes, known = targets.read(table, format, missing)
    first, last = frame.span
    if len(far := np.flatnonzero((np.abs(time - time.clip(first, last)) > last - first) & known)):
        cause = (
            f"the label of node {quote(names[codes[far[0]]])}{and_more(len(far))} has a time far outside that of the "
            "data. If it is a mistake, correct it."
        )
        warnings.warn(str(table.error(far[0], cause)), stacklevel=3)
    rows = _without_repeats(table, node, time, y, known)
    step = frame.steps(time).astype(np.int64)
    order = rows[np.lexsort((time[rows], node[rows], step[rows]))]
    columns = torch.from_numpy(np.stack([node, step])[:, order]).long().contiguous()
    labels = torch.from_numpy(y[order])
    return Labelled(history, columns[0], columns[1], labels, tuple(classes), unlabelled=int((~known).sum()))


def _without_repeats(table: Table, node: np.ndarray, time: np.ndarray, y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The rows that have a label, each once."""
    rows = pd.DataFrame(y).assign(node=node, time=time)[known].drop_duplicates()
    if (twice := rows.duplicated(["node", "time"])).any():
        raise table.error(int(twice.idxmax()), "this node already has another label at this time. Keep one of them.")
    return rows.index.to_numpy()
