"""Reads a user's events, from a table or from PyG's ``TemporalData``, and pairs of nodes to score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.events.columns import Column, end_columns, names_in, read_log
from data_pipelines.events.features import feature_columns, fit_feature, read_features
from data_pipelines.events.log import EventRows, numbers_as_names
from data_pipelines.events.splits import last_times
from data_pipelines.events.times import TimeStyle, read_event_times, time_columns
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources, is_table, read_table
from data_pipelines.tables.table import Table, warn_of_twins
from data_pipelines.tables.time_columns import beside


def read_events(
    events: Any,
    source_column: Column | None,
    target_column: Column | None,
    features: Sequence[Column] | None,
    format: TableFormat,
    like: TimeStyle | None = None,
    split: Sequence[str | float] | None = None,
) -> EventRows:
    """Only the columns that ``features`` lists are read beside the two names and the time.

    ``like`` is how the times of the training log were written, and ``features`` are then the model's own. Without it,
    categories are learned from the training period, which ``split`` may set.
    """
    if not is_table(events) and hasattr(events, "src"):
        return _from_temporal_data(events, like or TimeStyle(False))
    table, source, target, format = read_log(events, source_column, target_column, format)
    columns = feature_columns(table, features or (), like is not None)
    if not len(table):
        return EventRows.none([name for name, _ in columns], like or TimeStyle(False), table.name)
    time, style, written = read_event_times(table, (source, target, *(column for _, column in columns)), format, like)
    (sources, source_names), (targets, target_names) = table.names(source), table.names(target)
    ends = np.stack([sources, len(source_names) + targets]), np.array([*source_names, *target_names], object)
    if like is None:
        warn_of_twins(table, ends[1])
        training = time <= last_times(time, style, split)[0]
        columns = [(name, column) for x, column in columns for name in fit_feature(table, x, column, training)]
    day_first = like.day_first if like is not None and style.day_first is None else style.day_first
    values, names = read_features(table, columns, format, day_first), tuple(name for name, _ in columns)
    return EventRows(table.name, *ends, time, like or style, values, names, written)


def _from_temporal_data(data: Any, style: TimeStyle) -> EventRows:
    """A node's name is its number. Each channel of ``msg`` is a feature."""
    source, target, time = (getattr(data, key, None) for key in ("src", "dst", "t"))
    if source is None or target is None or time is None or not source.shape == target.shape == time.shape:
        raise DataError("A TemporalData needs src, dst and t, with one entry for each event.")
    message = getattr(data, "msg", None)
    values = np.zeros((len(time), 0)) if message is None else message.detach().cpu().numpy()
    values = (values[:, None] if values.ndim == 1 else values).astype(np.float64)
    name, written, time = "The TemporalData", pd.Index(time.cpu().numpy()), time.cpu().double().numpy()
    if len(values) != len(time) or np.isinf(values).any() or not np.isfinite(time).all():
        raise DataError("A TemporalData's t must be finite, and its msg must have a row of numbers for each event.")
    ends = numbers_as_names(np.stack([source.cpu().numpy(), target.cpu().numpy()]))
    columns = tuple(f"msg_{channel}" for channel in range(values.shape[1]))
    return EventRows(name, *ends, style.converted(time, False, name), style, values, columns, written)


@dataclass(frozen=True)
class Pairs:
    """The names ``ends`` ``[2, rows]`` of a table, and its times if it has any, as in ``EventRows``."""

    table: Table
    ends: np.ndarray
    time: np.ndarray | None = None
    written: pd.Index | None = None


def read_pairs(
    pairs: Sources,
    source_column: Column | None,
    target_column: Column | None,
    format: TableFormat,
    like: TimeStyle | None,
) -> Pairs:
    """The headings are those of the log, or the usual ones. Times are read only in the style ``like`` of a log."""
    given = [name for name in (source_column, target_column) if isinstance(name, str)]
    table = read_table(pairs, replace(format, header_line=None), "pairs", [*given, *SOURCES, *TARGETS])
    if not len(table):
        raise DataError(f"{table.name} has no rows below its headings.")
    ends = end_columns(table, *(table.find([name]) if name else None for name in (source_column, target_column)))
    if like is None or not time_columns(table, ends, beside(table, format)):
        return Pairs(table, names_in(table, *ends))
    time, _, written = read_event_times(table, ends, beside(table, format), like)
    return Pairs(table, names_in(table, *ends), time, written)
