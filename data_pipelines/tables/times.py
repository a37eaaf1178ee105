"""Reads a table's times, as dates or as numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.tables import time_columns
from data_pipelines.tables.dates import COMPACT, day_comes_first, read_dates
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.table import TEXT, Table, fold, quote
from data_pipelines.tables.time_columns import COUNT_HEADINGS, TIME_HEADINGS, find_times
from data_pipelines.tables.time_zones import localize

__all__ = [
    "COUNT_HEADINGS",
    "TIME_HEADINGS",
    "as_numbers",
    "expect_numbers",
    "find_times",
    "read_times",
    "shown_day_first",
    "with_day_first",
]

# The origin, and the length of one unit in seconds, of dates that are kept as numbers.
_EPOCHS = {"unix": ("1970-01-01", 1), "unix_ms": ("1970-01-01", 1e-3), "excel": ("1899-12-30", 86_400)}
_SERIALS = (32_874, 54_789)  # A spreadsheet's numbers for the years 1990 and 2050.


def read_times(
    table: Table, columns: list[str], format: TableFormat, groups: np.ndarray | None = None
) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the table's distinct times, and those times in rising order.

    Args:
        table: A table with at least one row.
        columns: What ``find_times`` gave.
        format: The user's options.
        groups: A code for each row, such as its node's, within which a time is not expected to repeat.
    """
    if len(columns) > 1:
        joined, format = _joined(table, columns, format)
        table = table.derive({columns[0]: joined})
    codes, times = _parse_distinct(table, columns[0], format)
    if isinstance(times, pd.DatetimeIndex) and format.timezone:
        if times.tz is None:
            codes, times = np.arange(len(codes)), localize(table, times[codes], format.timezone, groups)
        times = times.tz_convert(format.timezone)
    positions, rising = times.factorize(sort=True)
    return positions.astype(np.int32)[codes], pd.Index(rising).rename(None)


def expect_numbers(format: TableFormat, expected: bool) -> TableFormat:
    """Where times are known to be numbers, none is taken for a date because of how it looks."""
    return replace(format, date_format="number") if expected else format


def as_numbers(times: pd.Index) -> np.ndarray:
    """Dates as seconds since 1970."""
    return times.as_unit("us").asi8 / 1e6 if isinstance(times, pd.DatetimeIndex) else times.to_numpy(np.float64)


def shown_day_first(table: Table, column: str) -> bool | None:
    """The order of day and month in a column of dates, if any of them shows it."""
    return day_comes_first(table.distinct(column)[1]) if table.columns[column].dtype == TEXT else None


def with_day_first(table: Table, column: str, format: TableFormat, remembered: bool | None) -> TableFormat:
    """The ``remembered`` order of day and month counts where neither the user nor any date tells it."""
    unknown = format.day_first is None and remembered is not None and shown_day_first(table, column) is None
    return replace(format, day_first=remembered) if unknown else format


def _joined(table: Table, columns: list[str], format: TableFormat) -> tuple[pd.Series, TableFormat]:
    """One column for the parts of a time, and the options that read it."""
    if time_columns.is_date_and_clock(table, columns):
        return time_columns.with_time_of_day(table, table.columns[columns[0]], columns[1:]), format
    if (starts := time_columns.starts_of_periods(table, columns)) is not None:
        return starts, replace(format, date_format=None)
    if time_columns.starts_with_year(table, columns):
        dates, rest = time_columns.dates_of_parts(table, columns[:3]), columns[3:]
    else:
        codes, days = _parse_distinct(table, columns[0], format)
        if not isinstance(days, pd.DatetimeIndex):
            raise table.error(0, f"{days[codes[0]]} is no year and no date. List one first in dataset.time_column.")
        dates, rest = pd.Series(days[codes]), columns[1:]
    return time_columns.with_time_of_day(table, dates, rest), replace(format, date_format=None)


def _parse_distinct(table: Table, column: str, format: TableFormat) -> tuple[np.ndarray, pd.Index]:
    """Each distinct value is read once, and messages point to the first row that has it."""
    codes, values = table.distinct(column)
    distinct = table.derive({column: values}, lambda code: int(np.argmax(codes == code)))
    return codes, _parse(distinct, column, values, format)


def _parse(table: Table, column: str, values: pd.Series, format: TableFormat) -> pd.Index:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if pd.api.types.is_datetime64_any_dtype(values) and not values.hasnans:
        return pd.DatetimeIndex(values)
    texts = values.astype("string").fillna("").str.strip().astype(str)
    if (empty := texts == "").any():
        raise table.cell_error(np.argmax(empty), "the time is empty. Fill it in, or delete the row if it holds totals.")
    if pd.api.types.is_float_dtype(values):
        texts = texts.str.removesuffix(".0")
    counted = texts.str.fullmatch(r"[+-]?[\d ,]*[.,]?\d+([eE][+-]?\d+)?").mean() >= 0.5
    dated = format.date_format or not counted or texts.str.fullmatch(COMPACT).all()
    if dated and format.date_format not in (*_EPOCHS, "number"):
        return read_dates(texts, format, table.cell_error)

    table = replace(table, columns={column: texts.astype(TEXT)})
    numbers = read_numbers(table, column, find_decimal(table, [column], format.decimal), np.float64)
    origin, seconds = _EPOCHS.get(format.date_format or "", (None, 0))
    if (faulty := ~(np.abs(numbers * seconds) < 9e9)).any():
        row = int(faulty.argmax())
        raise table.cell_error(row, f"{quote(texts[row])} is not a time. Correct it, or dataset.date_format.")
    serial = (numbers > _SERIALS[0]) & (numbers < _SERIALS[1])
    if format.date_format is None and fold(column) in TIME_HEADINGS and serial.all():
        cause = "could be a spreadsheet's date or a count. Set dataset.date_format=excel or number."
        raise table.error(0, f"{quote(texts[0])} {cause}")
    if origin is None and np.abs(numbers).max() < 2**63 and texts.str.fullmatch("-?[0-9]+").all():
        return pd.Index(texts.astype(np.int64))  # Nanoseconds have more digits than a float.
    if origin is None:
        whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**63
        return pd.Index(numbers.astype(np.int64) if whole else numbers)
    dates = pd.Timestamp(origin) + pd.to_timedelta(np.rint(numbers * seconds * 1000), unit="ms")
    # A spreadsheet's fractions of a day are rounded, and count local time; Unix time counts from UTC.
    return dates.round("s") if format.date_format == "excel" else dates.tz_localize("UTC")
