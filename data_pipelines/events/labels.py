"""Labels that change: of nodes, over snapshots or over a series, and of single events."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more, did_you_mean, listed, quote
from data_pipelines.events.columns import Column, names_in
from data_pipelines.events.log import EventLog, NodeIndex, Nodes
from data_pipelines.events.splits import SplitLog, last_times, split_log
from data_pipelines.events.times import NO_ZONE, TimeStyle, read_event_times
from data_pipelines.graphs.table_labels import MissingLabels, label_columns, read_labels
from data_pipelines.series.series import Series
from data_pipelines.series.steps import step_ends
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.kinds import categories_of
from data_pipelines.tables.names import plain_spelling
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table
from data_pipelines.tables.time_columns import TIME_HEADINGS, beside
from data_pipelines.tables.times import as_numbers

NODE_HEADINGS = ("node", "node_id", "sensor", "user", "id", "name")


@dataclass(frozen=True)
class NodeLabels:
    """Labels in the order of their steps. Each is predicted from the steps of ``history`` before its own.

    Attributes:
        history: An ``EventLog`` or a ``Series``.
        y: Classes from 0, or for regression ``[labels, targets]`` float64, whose names are then in ``classes``.
        unlabelled: The number of rows that had no label.
    """

    history: Any
    node: Tensor
    step: Tensor
    y: Tensor
    classes: tuple[str, ...]
    unlabelled: int = 0

    def renumbered(self, history: EventLog | Series, number: Tensor) -> Self:
        """Over a ``history`` in which each node has a new ``number``."""
        node = number[self.node]
        order = torch.from_numpy(np.lexsort((node.numpy(), self.step.numpy())))
        return replace(self, history=history, node=node[order], step=self.step[order], y=self.y[order])


@dataclass(frozen=True)
class EventLabels:
    """The labels of the events ``rows`` of a log, in their order, and otherwise as in ``NodeLabels``.

    ``own_features`` says whether an event's own features may be read for its label. Earlier events' always are.
    """

    history: SplitLog
    rows: Tensor
    y: Tensor
    classes: tuple[str, ...]
    own_features: bool = True
    unlabelled: int = 0


@dataclass(frozen=True)
class LabelFile:
    """A user's table of labels, and how to read it.

    Attributes:
        missing: The texts that mean no label.
        columns: Those of the labels, if not the usual one.
        regression: Whether they are quantities; None: as they look.
        ends: The log's columns of its sources and its targets, so that the log itself can serve as the table.
    """

    source: Sources
    format: TableFormat
    missing: MissingLabels = None
    columns: list[str] | str | None = None
    regression: bool | None = None
    ends: tuple[Column | None, Column | None] = (None, None)

    def on_snapshots(self, log: EventLog) -> NodeLabels:
        """A label's own snapshot may hold later events, and is not read. In a bipartite log, sources are labelled."""

        def steps(time: np.ndarray) -> np.ndarray:
            if log.axis.count is None:
                return np.floor(log.axis.places(time))
            return np.append(log.step, log.step[-1] + 1)[np.searchsorted(log.time, time)]

        return self._on_steps(log, log.nodes, steps, log.axis, log.axis.span)

    def on_series(self, series: Series) -> NodeLabels:
        """A label is predicted from the steps that are complete at its time."""
        complete, span = complete_at(series, self.format), as_numbers(series.times)[[0, -1]]
        nodes = Nodes(series.nodes, None)
        return self._on_steps(series, nodes, lambda time: complete.searchsorted(time, "right"), style_of(series), span)

    def _on_steps(
        self, history: Any, nodes: Nodes, steps: Callable[[np.ndarray], np.ndarray], style: TimeStyle, span: Any
    ) -> NodeLabels:
        """``steps`` gives each time's step, and ``span`` has the first and the last time of the history."""
        table, column, named = self._open("node", nodes.names)
        (names,) = names_in(table, column)
        if (unknown := (node := NodeIndex(nodes).find(names)) < 0).any():
            name = names[unknown.argmax()]
            raise table.error(
                unknown.argmax(), f"node {quote(name)} is not in the data.{did_you_mean(name, nodes.names)}"
            )
        time = read_event_times(table, (column, *named), beside(table, self.format), style)[0]
        y, classes, has_label = self._values(table, named)
        if len(far := np.flatnonzero((np.abs(time - time.clip(*span)) > span[1] - span[0]) & has_label)):
            label = table.error(far[0], f"the label of node {quote(names[far[0]])}{and_more(len(far))}")
            warnings.warn(f"{label} has a time far outside the data's. If it is a mistake, correct it.", stacklevel=3)
        given = pd.DataFrame(y).assign(node=node, time=time)[has_label].drop_duplicates()
        if (twice := given.duplicated(["node", "time"])).any():
            raise table.error(
                int(twice.idxmax()), "this node already has another label at this time. Keep one of them."
            )
        step, rows = steps(time).astype(np.int64), given.index.to_numpy()
        rows = rows[np.lexsort((time[rows], node[rows], step[rows]))]
        nodes_of, steps_of, values = (torch.from_numpy(x[rows]) for x in (node, step, y))
        return NodeLabels(history, nodes_of, steps_of, values, classes, int((~has_label).sum()))

    def on_events(self, log: EventLog, split: Sequence[str | float] | None) -> EventLabels:
        """A row of ``source,time,label`` labels all that a node sent at that time, or all to its ``target``.

        If the table is the log itself, each row labels its own event, even among those with the same source, target and
        time. Without a ``split``, the parts end at quantiles of the labels' times.
        """
        table, source, named = self._open("source")
        target, index, events = table.find(self._headings("target")), NodeIndex(log.nodes), log.frame()
        ends = {"source": source} | ({} if target in (None, *named) else {"target": str(target)})
        time = read_event_times(table, (*ends.values(), *named), beside(table, self.format), log.axis)[0]
        y, classes, has_label = self._values(table, named)
        nodes = {end: index.find(names_in(table, column)[0], end == "target") for end, column in ends.items()}
        given, keys = pd.DataFrame(y).assign(time=time, **nodes), [*ends, "time"]
        if len(given) == len(events) and np.array_equal(given[keys].iloc[log.given], events[keys]):
            keys.append("own_row")
            given["own_row"], events["own_row"] = given.index, log.given
        given = given[has_label].drop_duplicates()
        if (twice := given.duplicated(keys) & (given[list(ends)] >= 0).all(axis=1)).any():
            way = "Keep one of them." if "target" in ends else "Keep one of them, or add a column of targets."
            raise table.error(int(twice.idxmax()), f"this event already has another label. {way}")
        matched = given.reset_index(names="row").merge(events.reset_index(names="event"), how="left", on=keys)
        if len(lost := matched["row"][matched["event"].isna()]):
            raise table.error(
                lost.iloc[0],
                f"the log has no such event from {quote(table.columns[source][lost.iloc[0]])} at that time"
                f"{and_more(len(lost))}. Correct the row, or for labels that lie between events set dataset.period.",
            )
        rows, own = matched.sort_values("event")[["event", "row"]].to_numpy(np.int64).T
        history = split_log(log, last_times(log.time.numpy()[rows], log.axis, split))
        values = torch.from_numpy(y[own])
        return EventLabels(history, torch.tensor(rows), values, classes, unlabelled=int((~has_label).sum()))

    def so_far(self, end: str, like: TimeStyle, classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """For a trained model: each label's ``end``, its time, and its place among the model's ``classes``."""
        table, column, named = self._open(end, may_be_empty=True)
        if not len(table):
            return np.zeros(0, object), np.zeros(0), torch.zeros(0, dtype=torch.long)
        time = read_event_times(table, (column, *named), beside(table, self.format), like)[0]
        written, words = categories_of(table, named[0])
        places = pd.Index(list(map(plain_spelling, classes))).get_indexer(pd.Index(list(map(plain_spelling, words))))
        if others := [quote(word) for word, place in zip(words, places, strict=True) if place < 0]:
            warnings.warn(f"{table.name}: the model has no class {listed(others)}, so that is no label.", stacklevel=3)
        y = np.append(places, -1)[written]
        return names_in(table, column)[0, y >= 0], time[y >= 0], torch.from_numpy(y[y >= 0])

    def _headings(self, end: str) -> list[str]:
        """Those that the column of the ``node``, the ``source`` or the ``target`` may have."""
        headings: dict[str, list[Any]] = {
            "node": [self.format.node_heading, *NODE_HEADINGS],
            "source": [*self.format.node_columns[:1], self.ends[0], *SOURCES, *NODE_HEADINGS],
            "target": [self.ends[1], *TARGETS],
        }
        return [name for name in headings[end] if name and isinstance(name, str)]

    def _open(self, end: str, nodes: Sequence[str] = (), may_be_empty: bool = False) -> tuple[Table, str, list[str]]:
        """The table, its column of the ``end``, and those of the labels."""
        headings = self._headings(end)
        table = read_table(self.source, replace(self.format, header_line=None), "labels", [*headings, *TIME_HEADINGS])
        table = with_node_column(table, self.format, nodes)
        column, named = table.find(headings), label_columns(table, self.columns, several=self.regression is not False)
        if column is None or not named or not (len(table) or may_be_empty):
            raise DataError(f"{table.name} needs the headings {end}, time and label, and rows below them.")
        return table, column, named

    def _values(self, table: Table, named: list[str]) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
        """Each row's class or quantities, the names of those, and whether the row has a label."""
        y, names = read_labels(table, named, self.regression, self.format.decimal, self.missing)
        if not (has_label := y >= 0 if y.ndim == 1 else ~np.isnan(y).all(1)).any():
            raise DataError(f"{table.name} holds no label.")
        return y, tuple(names), has_label


def complete_at(series: Series, format: TableFormat) -> np.ndarray:
    """When each step's readings are known. A step that combines rows counts once it is over."""
    return as_numbers(series.times) if format.step is None else step_ends(series.times, series.period)


def style_of(series: Series) -> TimeStyle:
    dated = isinstance(series.times, pd.DatetimeIndex)
    return TimeStyle(dated, str(getattr(series.times, "tz", None) or NO_ZONE), series.day_first)
