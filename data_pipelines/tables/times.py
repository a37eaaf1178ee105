"""Reads a table's times, as dates or as numbers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, quote
from data_pipelines.tables.dates import COMPACT, day_comes_first, read_dates
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.frames import read_frame
from data_pipelines.tables.names import fold
from data_pipelines.tables.numbers import read_columns
from data_pipelines.tables.table import TEXT, Table
from data_pipelines.tables.time_columns import TIME_HEADINGS, join_parts
from data_pipelines.tables.time_zones import localize, zone_of_offsets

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
        codes, times = _read_each(table, columns, spellings, groups)
    else:
        codes, times = _read_alike(table, columns, format, groups)
    positions, rising = times.factorize(sort=True)
    return positions.astype(np.int32)[codes], pd.Index(rising).rename(None)


def read_times_like(
    table: Table, columns: list[str], format: TableFormat, like: pd.Index, groups: np.ndarray | None
) -> tuple[np.ndarray, pd.Index]:
    """``read_times`` for a table that goes with a series, whose times are ``like`` and decide the kind and the zone."""
    zone = getattr(like, "tz", None)
    format = expect_numbers(replace(format, timezone=zone and str(zone)), not isinstance(like, pd.DatetimeIndex))
    codes, times = read_times(table, columns, format, groups)
    if _kind(times) != _kind(like):
        raise table.error(0, f"{times[codes[0]]} is not written like the series' {like[0]}. Write both alike.")
    return codes, times


def parse_time(
    value: object, like: pd.Timestamp | float, format: TableFormat = AS_FOUND, own_zone: bool = False
) -> pd.Timestamp | float:
    """One time, read as a table's are, of the same kind and in the same zone as the earlier time ``like``.

    A local time in a repeated hour is the first pass, unless that is not after ``like``. With ``own_zone``, a time
    that states its offset keeps it.
    """
    format = expect_numbers(replace(format, timezone=None), not isinstance(like, pd.Timestamp))
    time = read_times(read_frame(pd.DataFrame({"time": [value]}), "The snapshot DataFrame"), ["time"], format)[1][0]
    if isinstance(time, pd.Timestamp) != isinstance(like, pd.Timestamp):
        raise DataError(f'The time "{value}" is not of the same kind as {like}. Give dates or numbers, not both.')
    if not isinstance(like, pd.Timestamp):
        return time.item()
    if time.tz is None:
        passes = [time.tz_localize(like.tz, ambiguous=summer, nonexistent="NaT") for summer in (True, False)]
        if pd.isna(passes[0]):
            raise DataError(f'The time "{value}" does not exist in {like.tz}: the clocks skipped it.')
        return passes[0] if passes[0] > like else passes[1]
    if like.tz is None:
        raise DataError(f'The time "{value}" has an offset, and {like} has none. Give it as a local time.')
    return time if own_zone else time.tz_convert(like.tz)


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


def _kind(times: pd.Index) -> tuple[bool, bool]:
    return isinstance(times, pd.DatetimeIndex), getattr(times, "tz", None) is None


def _spellings(table: Table, column: str, format: TableFormat) -> list[tuple[np.ndarray, TableFormat]]:
    """The rows of the files that write their times alike, each with the options that read them.

    A file whose dates do not show the order of day and month takes it from those that start the same way.
    """
    files: dict[tuple[str, bool | None], list[np.ndarray]] = {}
    for part, stop in zip(table.parts, np.cumsum(list(map(len, table.parts))), strict=True):
        text = part.first_cell(column)
        shape = re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))
        has_order = re.match(r"\s*\d\d?[-/.]", text) and format.day_first is None
        key = shape, shown_day_first(part, column) if has_order else format.day_first
        if len(part):
            files.setdefault(key, []).append(np.arange(stop - len(part), stop))
    found = []
    for (shape, day_first), rows in files.items():
        alike = {shown for other, shown in files if other.strip()[:4] == shape.strip()[:4]} - {None}
        day_first = alike.pop() if day_first is None and len(alike) == 1 else day_first
        found.append((np.concatenate(rows), replace(format, day_first=day_first)))
    return found


def _read_each(
    table: Table, columns: list[str], spellings: list[tuple[np.ndarray, TableFormat]], groups: np.ndarray | None
) -> tuple[np.ndarray, pd.Index]:
    """Reads each spelling by its own options, and joins the times."""
    codes = np.empty(len(table), np.int64)
    found: list[pd.Index] = []
    for rows, format in spellings:
        own, times = read_times(table.take(rows, columns), columns, format, None if groups is None else groups[rows])
        codes[rows] = own + sum(map(len, found))
        found.append(times)
        if _kind(times) != _kind(found[0]):
            cause = f"{times[own[0]]} is not written like {found[0][0]} of an earlier file."
            raise table.error(rows[0], f"{cause} Give dates in all, and offsets in all or else dataset.timezone.")
    if dated := [x for x in found if isinstance(x, pd.DatetimeIndex) and x.tz is not None]:
        zone = None if format.timezone else zone_of_offsets([x[end] for x in dated for end in (0, -1)])
        found = [x.tz_convert(zone or max(dated, key=lambda x: x[-1]).tz) for x in dated]
    return codes, found[0].append(found[1:])


def _read_alike(
    table: Table, columns: list[str], format: TableFormat, groups: np.ndarray | None
) -> tuple[np.ndarray, pd.Index]:
    def dates_in(column: str) -> pd.Series:
        codes, days = _parse_distinct(table, column, format)
        if not isinstance(days, pd.DatetimeIndex):
            raise table.error(0, f"{days[codes[0]]} is no year and no date. List one first in dataset.time_column.")
        return pd.Series(days[codes])

    if len(columns) > 1:
        joined, as_written = join_parts(table, columns, dates_in)
        table, format = table.derive({columns[0]: joined}), format if as_written else replace(format, date_format=None)
    codes, times = _parse_distinct(table, columns[0], format)
    if not isinstance(times, pd.DatetimeIndex) or not format.timezone:
        return codes, times
    if times.tz is None:
        return np.arange(len(codes)), localize(table, times[codes], format.timezone, groups)
    return codes, times.tz_convert(format.timezone)


def _parse_distinct(table: Table, column: str, format: TableFormat) -> tuple[np.ndarray, pd.Index]:
    """Each distinct value is read once, and messages point to the first row that has it."""
    codes, values = table.distinct(column)
    return codes, _parse(table.derive({column: values}, lambda code: int(np.argmax(codes == code))), column, format)


def _parse(table: Table, column: str, format: TableFormat) -> pd.Index:
    values = table.columns[column]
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

    numbers = read_columns(replace(table, columns={column: texts.astype(TEXT)}), [column], format.decimal)[:, 0]
    origin, seconds = _EPOCHS.get(format.date_format or "", (None, 0))
    if (faulty := ~(np.abs(numbers * seconds) < 9e9)).any():
        row = int(faulty.argmax())
        raise table.cell_error(row, f"{quote(texts[row])} is not a time. Correct it, or dataset.date_format.")
    serial = (numbers > _SERIALS[0]) & (numbers < _SERIALS[1])
    if format.date_format is None and fold(column) in TIME_HEADINGS and serial.all():
        cause = "could be a spreadsheet's date or a count. Set dataset.date_format=excel or number."
        raise table.error(0, f"{quote(texts[0])} {cause}")
    if origin is None and ((numbers % 1).any() or np.abs(numbers).max() >= 2**63):
        return pd.Index(numbers)
    if origin is None:  # Nanoseconds have more digits than a float.
        return pd.Index((texts if texts.str.fullmatch("-?[0-9]+").all() else numbers).astype(np.int64))
    dates = pd.Timestamp(origin) + pd.to_timedelta(np.rint(numbers * seconds * 1000), unit="ms")
    # A spreadsheet's fractions of a day are rounded, and count local time; Unix time counts from UTC.
    return dates.round("s") if format.date_format == "excel" else dates.tz_localize("UTC")
