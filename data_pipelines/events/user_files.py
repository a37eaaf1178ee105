"""Reads a user's events, from a table or from PyG's ``TemporalData``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.events.columns import Column, end_columns, read_log
from data_pipelines.events.features import feature_columns, fit_feature, read_features
from data_pipelines.events.log import NO_ZONE, Nodes, Rows, TimeStyle, no_rows, times_of
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources, is_table, read_table
from data_pipelines.tables.table import Table, quote, warn_of_twins
from data_pipelines.tables.times import (
    as_numbers,
    expect_numbers,
    find_times,
    read_times,
    shown_day_first,
)

TRAINING_SHARE = 0.7


def read_events(
    events: Any,
    source_column: Column | None,
    target_column: Column | None,
    features: Sequence[Column] | None,
    format: TableFormat,
    like: TimeStyle | None = None,
    train_until: str | float | None = None,
) -> Rows:
    """Only the columns that ``features`` lists are read beside the two names and the time.

    ``like`` is how the times of the training log were written, and ``features`` are then the model's own. Without it,
    categories are learned from the events up to the time ``train_until``, or else from the earliest 70 %.
    """
    if not is_table(events) and hasattr(events, "src"):
        return _from_temporal_data(events)
    table, source, target, format = read_log(events, source_column, target_column, format)
    columns = feature_columns(table, features or (), like is not None)
    if not len(table):
        return no_rows([name for name, _ in columns], table.name)
    written, style = written_times(table, (source, target, *(column for _, column in columns)), format, like)
    time, ends = as_numbers(written), (*table.names(source), *table.names(target))
    if like is None:
        warn_of_twins(table, [*ends[1], *ends[3]])
        training = partial(_in_training, time, style, train_until)
        columns = [(name, column) for x, column in columns for name in fit_feature(table, x, column, training)]
    day_first = like.day_first if like is not None and style.day_first is None else style.day_first
    values, names = read_features(table, columns, format, day_first), tuple(name for name, _ in columns)
    return Rows(table.name, *ends, time, style.dated, values, names, style.timezone, style.day_first, written)


def _in_training(time: np.ndarray, style: TimeStyle, until: str | float | None) -> np.ndarray:
    if until is None:
        return time <= np.quantile(time, TRAINING_SHARE)
    table = read_table(pd.DataFrame({"time": [str(until)]}), TableFormat(), "dataset.split")
    end, own = times_in(table, (), TableFormat(), style if style.dated else None)
    return times_of(time, style.dated, style.dated or own.dated, table.name) <= end[0]


def read_named_pairs(
    pairs: Sources, nodes: Nodes, source_column: Column | None, target_column: Column | None, format: TableFormat
) -> Tensor:
    """``[2, rows]`` positions among ``nodes``. The headings are those of the log, or source and target."""
    given = [name for name in (source_column, target_column) if isinstance(name, str)]
    table = read_table(pairs, replace(format, header_line=None), "pairs", [*given, *SOURCES, *TARGETS])
    if not len(table):
        raise DataError(f"{table.name} has no rows below its headings.")
    ends = []
    own = (table.find([name]) if name else None for name in (source_column, target_column))
    for column, as_target in zip(end_columns(table, *own), (False, True), strict=True):
        codes, names = table.names(column)
        ends.append(nodes.find(names, as_target)[codes])
        if (unknown := ends[-1] < 0).any():
            name = names[codes[unknown.argmax()]]
            hint = did_you_mean(name, set(nodes.names) - {name}) or " Delete the row."
            raise table.error(unknown.argmax(), f"the {column} {quote(name)} has no events so far.{hint}")
    return torch.from_numpy(np.stack(ends))


def times_in(
    table: Table, used: Sequence[str], format: TableFormat, like: TimeStyle | None = None
) -> tuple[np.ndarray, TimeStyle]:
    """``written_times`` as numbers, which for dates count seconds since 1970."""
    times, style = written_times(table, used, format, like)
    return as_numbers(times), style


def written_times(
    table: Table, used: Sequence[str], format: TableFormat, like: TimeStyle | None = None
) -> tuple[pd.Index, TimeStyle]:
    """Each row's time with all its digits, and how the times were written.

    What neither ``format`` nor the table says is taken from ``like``, the style of the data that these times go with.
    """
    rest = replace(table, columns={name: x for name, x in table.columns.items() if name not in ("", *used)})
    if not (columns := find_times(rest, format)):
        headings = quote(", ".join(filter(None, table.columns)))
        raise DataError(f'{table.name} has no column "time" among {headings}. Name it with dataset.time_column.')
    shown = shown_day_first(table, columns[0])
    if like is not None:
        format = expect_numbers(format, not like.dated)
        if format.day_first is None and shown is None:
            format = replace(format, day_first=like.day_first)
        if format.timezone is None and like.timezone != NO_ZONE:
            format = replace(format, timezone=like.timezone)
    # Each row is its own group: events may share a time, and come in any order.
    codes, times = read_times(table, columns, format, np.arange(len(table)))
    if not isinstance(times, pd.DatetimeIndex):
        return times[codes], TimeStyle(False)
    if like is not None and like.timezone == NO_ZONE and times.tz is not None:
        if format.timezone is None:
            raise DataError(
                f"{table.name} has times in the zone {times.tz}, but the data that it goes with had no zone. "
                "Name their zone with dataset.timezone, or write these times as those were written."
            )
        times = times.tz_localize(None)
    return times[codes], TimeStyle(True, str(times.tz or NO_ZONE), shown)


def _from_temporal_data(data: Any) -> Rows:
    """A node's name is its number. Each channel of ``msg`` is a feature."""
    source, target, time = (getattr(data, key, None) for key in ("src", "dst", "t"))
    if source is None or target is None or time is None or not source.shape == target.shape == time.shape:
        raise DataError("A TemporalData needs src, dst and t, with one entry for each event.")
    message = getattr(data, "msg", None)
    values = np.zeros((len(time), 0)) if message is None else message.detach().cpu().numpy()
    values = (values[:, None] if values.ndim == 1 else values).astype(np.float64)
    written, time = pd.Index(time.cpu().numpy()), time.cpu().double().numpy()
    if len(values) != len(time) or np.isinf(values).any() or not np.isfinite(time).all():
        raise DataError("A TemporalData's t must be finite, and its msg must have a row of numbers for each event.")
    ends = [np.unique(end.cpu().numpy(), return_inverse=True) for end in (source, target)]
    (sources, source), (targets, target) = ((list(map(str, names)), codes) for names, codes in ends)
    columns = tuple(f"msg_{channel}" for channel in range(values.shape[1]))
    return Rows("The TemporalData", source, sources, target, targets, time, False, values, columns, written=written)
