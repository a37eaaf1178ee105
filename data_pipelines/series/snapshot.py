"""Reads the readings of one time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.clock import Clock
from data_pipelines.series.series import Series
from data_pipelines.series.snapping import to_nearest_step
from data_pipelines.series.times import parse_time
from data_pipelines.series.user_files import TableFormat, read_series


def snapshot_time(time: object, last: pd.Timestamp | float, clock: Clock, format: TableFormat) -> pd.Index:
    """The step of a snapshot that follows ``last``. A stamp that is a little late or early is moved, as in a table."""
    times = pd.Index([parse_time(time, last, format)])
    return to_nearest_step(times, clock.period) if clock.even and not format.first_reader else times


def read_snapshot(
    readings: Mapping[Any, Any] | pd.Series | pd.DataFrame,
    times: pd.Index,
    period: str | float,
    format: TableFormat,
    inputs: Sequence[str] = (),
) -> Series:
    """A series of one step, from a value per node or a DataFrame of nodes by variables, read as a long table is."""
    table = readings if isinstance(readings, pd.DataFrame) else pd.Series(readings).to_frame("value")
    if not len(table):
        raise DataError("The snapshot has no readings. Skip it, or give NaN for a node.")
    if "node" not in table.columns:
        table = table.rename_axis("node").reset_index()
    format = TableFormat(decimal=format.decimal, reader_version=format.reader_version)
    series = read_series(table.assign(time=0), format=format, period=1.0, inputs=inputs)
    return replace(series, times=times, period=period)
