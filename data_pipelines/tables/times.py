"""Reads a table's times, as dates or as numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.tables import time_columns
from data_pipelines.tables.dates import COMPACT, day_comes_first, read_dates
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.table import TEXT, Table, fold, quote
from data_pipelines.tables.time_columns import COUNT_HEADINGS, TIME_HEADINGS, find_times
from data_pipelines.tables.time_zones import localize, zone_of_offsets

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
    if len(spellings := _spellings(table, columns[0], format)) > 1:
        return _read_each(table, columns, spellings, groups)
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


def _spellings(table: Table, column: str, format: TableFormat) -> list[tuple[np.ndarray, TableFormat]]:
    """The rows of the files that write their times alike, each with the options that read them.

    A file whose dates do not show the order of day and month takes it from those that look the same.
    """
    files: dict[tuple[str, bool | None], list[np.ndarray]] = {}
    for part, stop in zip(table.parts, np.cumsum(list(map(len, table.parts))), strict=True):
        text = time_columns.first_cell(part, column) if column in part.columns else ""
        shape = re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))
        has_order = re.match(r"\s*\d\d?[-/.]", text) and format.day_first is None
        key = shape, shown_day_first(part, column) if has_order else format.day_first
        if len(part):
            files.setdefault(key, []).append(np.arange(stop - len(part), stop))
    found = []
    for (shape, day_first), rows in files.items():
        alike = {shown for other, shown in files if _date_part(other) == _date_part(shape)} - {None}
        day_first = alike.pop() if day_first is None and len(alike) == 1 else day_first
        found.append((np.concatenate(rows), replace(format, day_first=day_first)))
    return found


def _date_part(shape: str) -> str:
    return shape.strip()[:4]


def _read_each(
    table: Table, columns: list[str], spellings: list[tuple[np.ndarray, TableFormat]], groups: np.ndarray | None
) -> tuple[np.ndarray, pd.Index]:
    codes = np.empty(len(table), np.int64)
    found: list[pd.Index] = []
    for rows, format in spellings:
        own = table.derive({name: table.columns[name].take(rows).reset_index(drop=True) for name in columns}, rows.item)
        own_codes, times = read_times(own, columns, format, None if groups is None else groups[rows])
        codes[rows] = own_codes + sum(map(len, found))
        found.append(times)
        if len({(type(x) is pd.DatetimeIndex, getattr(x, "tz", None) is None) for x in (found[0], times)}) > 1:
            cause = f"{times[own_codes[0]]} is not written like {found[0][0]} of an earlier file."
            raise own.error(0, f"{cause} Give dates in all, and offsets in all or else dataset.timezone.")
    if dated := [x for x in found if isinstance(x, pd.DatetimeIndex) and x.tz is not None]:
        zone = zone_of_offsets([x[end] for x in dated for end in (0, -1)]) if not spellings[0][1].timezone else None
        found = [x.tz_convert(zone or max(dated, key=lambda x: x[-1]).tz) for x in dated]
    positions, rising = found[0].append(found[1:]).factorize(sort=True)
    return positions.astype(np.int32)[codes], pd.Index(rising).rename(None)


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
