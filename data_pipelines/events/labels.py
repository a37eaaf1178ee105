"""Labels that change: a few rows of ``node,time,label`` over events or a series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.events.log import EventLog, times_of
from data_pipelines.events.user_files import times_in
from data_pipelines.graphs.columns import classes_of
from data_pipelines.graphs.user_files import LABEL_HEADINGS
from data_pipelines.series.series import Series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Source, read_table
from data_pipelines.tables.table import Table, quote
from data_pipelines.tables.times import TIME_HEADINGS, as_numbers

NODE_HEADINGS = ("node", "node_id", "sensor", "user", "id", "name")


@dataclass(frozen=True)
class Labelled:
    """Labels in the order of their steps. Each is predicted from the steps before its own.

    Attributes:
        rule: A benchmark's own simple guess, by name: ``[labels, classes]`` probabilities.
    """

    history: EventLog | Series
    node: Tensor
    step: Tensor
    y: Tensor
    classes: tuple[str, ...]
    rule: tuple[str, Tensor] | None = None


def label_events(log: EventLog, labels: Source, format: TableFormat) -> Labelled:
    """A label's own snapshot may hold later events, so it is not read. In a bipartite log, sources are labelled."""

    def steps(time: np.ndarray, dated: bool, name: str) -> np.ndarray:
        time = times_of(time, dated, log.cut.dated, name)
        if log.cut.count is None:
            return np.floor(log.cut.places(time, 0))
        return np.append(log.step, log.step[-1] + 1)[np.searchsorted(log.time, time)]

    return _labelled(log, labels, format, lambda names: log.nodes.find(names, False), steps, log.nodes.names)


def label_series(series: Series, labels: Source, format: TableFormat) -> Labelled:
    """A label is predicted from the readings up to its own time."""
    zone = getattr(series.times, "tz", None)

    def steps(time: np.ndarray, dated: bool, name: str) -> np.ndarray:
        time = times_of(time, dated, isinstance(series.times, pd.DatetimeIndex), name)
        return np.searchsorted(as_numbers(series.times), time, side="right")

    def find(names: Sequence[str]) -> np.ndarray:
        return pd.Index(series.nodes).get_indexer(pd.Index(names))

    return _labelled(series, labels, replace(format, timezone=zone and str(zone)), find, steps, series.nodes)


def _labelled(
    history: EventLog | Series,
    source: Source,
    format: TableFormat,
    find: Callable[[Sequence[str]], np.ndarray],
    steps: Callable[[np.ndarray, bool, str], np.ndarray],
    known: Sequence[str],
) -> Labelled:
    table = read_table(source, replace(format, header_line=None), "labels", [*NODE_HEADINGS, *TIME_HEADINGS])
    node_column = table.find([format.node_column or "node", *NODE_HEADINGS])
    label_column = table.find(LABEL_HEADINGS)
    if node_column is None or label_column is None or not len(table):
        raise DataError(f"{table.name} needs the headings node, time and label, and rows below them.")
    codes, names = table.names(node_column)
    node = find(names)[codes]
    if (node < 0).any():
        name = names[codes[(node < 0).argmax()]]
        raise table.error((node < 0).argmax(), f"node {quote(name)} is not in the data.{did_you_mean(name, known)}")
    own = format.time_column and table.find([format.time_column])
    time, dated = times_in(table, (node_column, label_column), replace(format, time_column=own or None))
    y, classes = classes_of(table, label_column)
    rows = _without_repeats(table, node, time, y)
    step = steps(time, dated, table.name).astype(np.int64)
    order = rows[np.lexsort((time[rows], node[rows], step[rows]))]
    columns = torch.from_numpy(np.stack([node, step, y])[:, order]).long().contiguous()
    return Labelled(history, columns[0], columns[1], columns[2], tuple(classes))


def _without_repeats(table: Table, node: np.ndarray, time: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows that have a label, each once."""
    rows = pd.DataFrame({"node": node, "time": time, "y": y})[y >= 0].drop_duplicates()
    if (twice := rows.duplicated(["node", "time"])).any():
        raise table.error(int(twice.idxmax()), "this node already has another label at this time. Keep one of them.")
    return rows.index.to_numpy()
