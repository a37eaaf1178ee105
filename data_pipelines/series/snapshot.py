"""Reads the readings of one time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.layouts import NODE_HEADINGS
from data_pipelines.series.rows import ROW_INDEX
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import Trained, read_series_for
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold
from data_pipelines.tables.time_columns import TIME_HEADINGS
from data_pipelines.tables.time_zones import in_followed_zone
from data_pipelines.tables.times import parse_time


def snapshot_time(time: object, last: pd.Timestamp | float, format: TableFormat, seen: object = None) -> pd.Index:
    """The stamp of a snapshot that follows ``last``. ``seen`` is as in ``in_followed_zone``."""
    times = pd.Index([parse_time(time, last, format, own_zone=format.timezone is None)])
    if isinstance(times, pd.DatetimeIndex) and times.tz is not None:
        return in_followed_zone(times, str(pd.Timestamp(last).tz), seen)
    return times


def read_snapshot(
    readings: Mapping[Any, Any] | pd.Series | pd.DataFrame,
    times: pd.Index,
    format: TableFormat,
    trained: Trained,
    sentinels: Sequence[float],
) -> Series:
    """A series of one step, from a value per node or a DataFrame of nodes by variables, read as a long table is.

    Its ``tail`` has all rows.
    """
    if not isinstance(readings, Mapping | pd.Series | pd.DataFrame):
        raise DataError(f"A snapshot is a dict, a Series or a DataFrame by node, not a {type(readings).__name__}.")
    if not len(readings):
        raise DataError("The snapshot has no readings. Skip it, or give NaN for a node.")
    times_in = set(map(fold, (*TIME_HEADINGS, *format.time_columns)))
    if isinstance(readings, pd.DataFrame):
        table = readings.drop(columns=[name for name in readings.columns if fold(name) in times_in])
    else:
        values = pd.Series(readings)
        values = values[[fold(name) not in times_in for name in values.index]]  # A row of a wide table has its time.
        table = (values.dropna() if values.notna().any() else values).to_frame("value")
    table, keys = _with_node_columns(table, [name for name in format.node_columns if isinstance(name, str)])
    step = None if format.step is None else 1.0  # With a rule, a node may have several rows.
    own = TableFormat(node_column=[*keys], decimal=format.decimal, step=step)
    series = read_series_for(Trained(inputs=trained.inputs), table.assign(time=0), None, own, sentinels)
    assert series.tail is not None
    rows = series.tail.droplevel(["step", "time"]) if len(series.tail) else None
    rows = pd.DataFrame(np.nan, list(series.nodes), list(series.variables)) if rows is None else rows
    index = pd.MultiIndex.from_arrays([*[times.repeat(len(rows))] * 2, rows.index.astype(object)], names=ROW_INDEX)
    return replace(series, times=times, period=trained.period, pattern=None, tail=rows.set_axis(index))


def _with_node_columns(table: pd.DataFrame, keys: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table with its nodes in columns, and their headings. Where it has no such column, its index names them."""
    flat = table.reset_index(drop=not any(table.index.names) or not set(table.index.names).isdisjoint(table.columns))
    headings = {fold(name): str(name) for name in flat.columns}
    if keys and all(fold(key) in headings for key in keys):
        return flat, keys
    if table.index.nlevels == max(len(keys), 2):
        return table.rename_axis(keys or None).reset_index(), keys
    if usual := next((headings[fold(x)] for x in NODE_HEADINGS if fold(x) in headings), None):
        return flat, [usual]
    return table.rename_axis("node").reset_index(), ["node"]
