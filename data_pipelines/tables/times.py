"""Finds a table's times and reads them, as dates or as numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.tables.dates import COMPACT, day_comes_first, looks_like_date, read_dates
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.table import TEXT, Table, fold, quote
from data_pipelines.tables.time_zones import localize

TIME_HEADINGS = ("time", "timestamp", "datetime", "date")
COUNT_HEADINGS = ("step", "timestep", "t", "ds", "period", "hour", "day", "week", "month", "year")

# The origin, and the length of one unit in seconds, of dates that are kept as numbers.
_EPOCHS = {"unix": ("1970-01-01", 1), "unix_ms": ("1970-01-01", 1e-3), "excel": ("1899-12-30", 86_400)}
_SERIALS = (32_874, 54_789)  # A spreadsheet's numbers for the years 1990 and 2050.


def find_times(table: Table, format: TableFormat) -> list[str]:
    """The columns that hold the times: one, a date and a time of day, or none."""
    if format.time_column is not None:
        return [table.require(format.time_column, "time_column")]
    date, clock = table.find(["date"]), table.find(["time"])
    if date and clock and re.match(r"\s*\d\d?:\d\d", _first(table, clock)):
        return [date, clock]
    if named := table.find(TIME_HEADINGS):
        return [named]
    dated = [name for name in table.columns if looks_like_date(_first(table, name))]
    found = dated[0] if dated else table.find([*COUNT_HEADINGS, ""])
    return [] if found is None else [found]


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
    column = columns[0]
    if len(columns) == 2:
        date, clock = (table.columns[name].astype(TEXT) for name in columns)
        table = replace(table, columns={column: date + " " + clock})
    codes, values = table.distinct(column)
    # Each distinct value is read once, and messages point to the first row that has it.
    distinct = replace(table, place=lambda code: table.place(int(np.argmax(codes == code))))
    times = _parse(distinct, column, values, format)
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


def _first(table: Table, column: str) -> str:
    return str(table.columns[column][0]) if len(table) else ""


def _parse(table: Table, column: str, values: pd.Series, format: TableFormat) -> pd.Index:
    texts = values.astype("string").fillna("").str.strip().astype(str)
    if (empty := texts == "").any():
        raise table.error(np.argmax(empty), "the time is empty. Fill it in, or delete the row.")
    if pd.api.types.is_datetime64_any_dtype(values):
        return pd.DatetimeIndex(values)
    if pd.api.types.is_float_dtype(values):
        texts = texts.str.removesuffix(".0")
    counted = texts.str.fullmatch(r"[+-]?[\d ,]*[.,]?\d+([eE][+-]?\d+)?").mean() >= 0.5
    dated = format.date_format or not counted or texts.str.fullmatch(COMPACT).all()
    if dated and format.date_format not in (*_EPOCHS, "number"):
        return read_dates(texts, format, table.error)

    table = replace(table, columns={column: texts.astype(TEXT)})
    numbers = read_numbers(table, column, find_decimal(table, [column], format.decimal), np.float64)
    origin, seconds = _EPOCHS.get(format.date_format or "", (None, 0))
    if (faulty := ~(np.abs(numbers * seconds) < 9e9)).any():
        row = int(faulty.argmax())
        raise table.error(row, f"{quote(texts[row])} is not a time. Correct it, or dataset.date_format.")
    serial = (numbers > _SERIALS[0]) & (numbers < _SERIALS[1])
    if format.date_format is None and fold(column) in TIME_HEADINGS and serial.all():
        cause = "could be a spreadsheet's date or a count. Set dataset.date_format=excel or number."
        raise table.error(0, f"{quote(texts[0])} {cause}")
    if origin is None:
        whole = (numbers % 1 == 0).all() and np.abs(numbers).max() < 2**63
        return pd.Index(numbers.astype(np.int64) if whole else numbers)
    dates = pd.Timestamp(origin) + pd.to_timedelta(np.rint(numbers * seconds * 1000), unit="ms")
    # A spreadsheet's fractions of a day are rounded, and count local time; Unix time counts from UTC.
    return dates.round("s") if format.date_format == "excel" else dates.tz_localize("UTC")
