"""Reads the readings of one time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.series.user_files import TableFormat, read_series


def read_snapshot(
    readings: Mapping[Any, Any] | pd.Series | pd.DataFrame,
    times: pd.Index,
    period: str | float,
    format: TableFormat,
) -> Series:
    """A series of one step, from a value per node or a DataFrame of nodes by variables, read as a long table is."""
    table = readings if isinstance(readings, pd.DataFrame) else pd.Series(readings).to_frame("value")
    if not len(table):
        raise DataError("The snapshot has no readings. Skip it, or give NaN for a node.")
    if "node" not in table.columns:
        table = table.rename_axis("node").reset_index()
    series = read_series(table.assign(time=0), format=TableFormat(decimal=format.decimal), period=1.0)
    return replace(series, times=times, period=period)
