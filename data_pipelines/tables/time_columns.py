"""Finds the columns that hold a table's times, and joins a time that is spread over several."""

import calendar
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from data_pipelines.errors import quote
from data_pipelines.tables.dates import first_days, looks_like_date
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold
from data_pipelines.tables.table import TEXT, Table

TIME_HEADINGS = ("time", "timestamp", "datetime", "date")
_STEP_HEADINGS = ("step", "timestep", "t", "ds", "period")
COUNT_HEADINGS = (*_STEP_HEADINGS, "hour", "day", "week", "month", "year")

# The headings and the range of each part. Hour 24 is the midnight that ends a day.
_PARTS = {
    "year": (("year", "yr", "yyyy"), 1700, 2250),
    "month": (("month", "mon", "mo"), 1, 12),
    "day": (("day", "day_of_month"), 1, 31),
    "hour": (("hour", "hr"), 0, 24),
    "minute": (("minute",), 0, 59),
    "second": (("second",), 0, 59),
}
_PERIODS = {
    "week": (("week", "wk", "iso_week", "week_of_year", "week_number", "calendar_week"), 1, 53),
    "quarter": (("quarter", "qtr"), 1, 4),
    "half": (("half", "half_year", "semester"), 1, 2),
}
_LABEL = r"(?i)(q|qtr|h|s|m|w|week) ?\d\d?"
_MONTH_NAMES = {
    name.lower(): month for month in range(1, 13) for name in (calendar.month_abbr[month], calendar.month_name[month])
}


def find_times(table: Table, format: TableFormat) -> list[str]:
    """The columns that hold the times: none, one, or the parts of a time from the largest to the smallest."""
    if given := format.time_columns:
        return [table.require(heading, "time_column") for heading in given]
    date, clock = table.find(["date"]), table.find(["time"])
    clock = clock if clock and _is_clock(table, clock) else None
    if date and clock:
        return [date, clock]
    named = table.find(TIME_HEADINGS) or next((x for x in table.columns if looks_like_date(table.first_cell(x))), None)
    if format.date_format != "number" and (parts := _find_parts(table, named, clock)):
        return parts
    found = named if named is not None else table.find([*COUNT_HEADINGS, ""])
    return [] if found is None else [found]


def beside(table: Table, format: TableFormat) -> TableFormat:
    """The options for a table that goes with the first, and so may have its time columns or the usual ones."""
    has_them = all(isinstance(heading, str) and table.find([heading]) for heading in format.time_columns)
    return format if has_them else replace(format, time_column=None)


def _is_clock(table: Table, column: str) -> bool:
    return re.match(r"\s*\d\d?:\d\d", table.first_cell(column)) is not None


def _find_parts(table: Table, named: str | None, clock: str | None) -> list[str] | None:
    """``named`` is the column that would otherwise be taken. It counts if its dates have no time of day."""
    year, month, day, *small = (table.find(headings) for headings, _, _ in _PARTS.values())
    hours = [clock] if clock else list(map(str, takewhile(bool, small)))
    if named is not None and named != clock:
        if not hours or not looks_like_date(table.first_cell(named)):
            return None
        dates = table.distinct(named)[1].astype(TEXT)
        return None if dates.str.contains(r"[1-9]\d?:\d|:0?[1-9]").any() else [named, *hours]
    if year and not (day or hours) and (periods := _find_periods(table, month)):
        return [year, periods]
    if not (year and month) or table.find(_STEP_HEADINGS) or (not day and (hours or table.find(["week"]))):
        return None
    return [year, month, day, *hours] if day else [year, month]


def _find_periods(table: Table, month: str | None) -> str | None:
    """The column of the weeks, quarters or halves of a year. One that counts on through the years is none."""
    if _holds_labels(table, named := table.find(["period"])):
        return named
    for unit, (headings, _, most) in _PERIODS.items():
        if (name := table.find(headings)) and (unit == "week" or not month) and not table.find(_STEP_HEADINGS):
            return None if (pd.to_numeric(table.distinct(name)[1], errors="coerce") > most).any() else name
    return None


def _holds_labels(table: Table, column: str | None) -> bool:
    return column is not None and re.fullmatch(_LABEL, table.first_cell(column).strip()) is not None


def join_parts(table: Table, columns: list[str], read_dates: Callable[[str], pd.Series]) -> tuple[pd.Series, bool]:
    """One column for the parts of a time, and whether its dates are still as the user wrote them."""
    if len(columns) == 2 and _is_clock(table, columns[1]):
        return _with_time_of_day(table, table.columns[columns[0]], columns[1:]), True
    if not re.fullmatch(r"\s*\d{2,4}(\.0)?\s*", table.first_cell(columns[0])) and not table.kind_of_row(0):
        return _with_time_of_day(table, read_dates(columns[0]), columns[1:]), False
    if len(columns) == 2 and _holds_labels(table, columns[1]):
        years = pd.Series(_whole_numbers(table, columns[0], "year"))
        return years.astype(TEXT) + " " + table.columns[columns[1]].astype(TEXT).str.strip(), False
    unit = next((unit for unit, (names, _, _) in _PERIODS.items() if fold(columns[1]) in map(fold, names)), None)
    if len(columns) == 2 and unit:
        years, numbers = _whole_numbers(table, columns[0], "year"), _whole_numbers(table, columns[1], unit)
        for row in np.flatnonzero(np.isnat(starts := first_days(years, numbers, unit))):
            cause = f"{years[row]} has no week {numbers[row]} by ISO 8601."
            raise table.cell_error(row, f"{cause} If the weeks are counted in another way, give their dates.")
        return pd.Series(starts.astype("datetime64[s]")), False
    parts = {part: _whole_numbers(table, name, part) for part, name in zip(_PARTS, columns[:3], strict=False)}
    dates = pd.to_datetime(pd.DataFrame({"day": 1} | parts), errors="coerce")
    for row in np.flatnonzero(dates.isna()):
        written = "-".join(str(table.columns[name][row]) for name in columns[:3])
        raise table.cell_error(row, f"{written} is not a date: that month is shorter. Correct it.")
    return _with_time_of_day(table, dates, columns[3:]), False


def _with_time_of_day(table: Table, dates: pd.Series, columns: list[str]) -> pd.Series:
    """Adds a column such as ``18:30``, or those of the hour, the minute and the second."""
    if columns and _is_clock(table, columns[0]):
        return dates.astype(TEXT) + " " + table.columns[columns[0]].astype(TEXT)
    for part, name in zip(("hour", "minute", "second"), columns, strict=False):
        dates = dates + pd.to_timedelta(_whole_numbers(table, name, part), part)
    return dates


def _whole_numbers(table: Table, column: str, part: str) -> np.ndarray:
    (codes, values), (_, least, most) = table.distinct(column), (_PARTS | _PERIODS)[part]
    texts = values.astype(str).str.strip().str.lower()
    numbers = pd.to_numeric(texts, errors="coerce").fillna(texts.map(_MONTH_NAMES if part == "month" else {}))
    for code in np.flatnonzero(~numbers.isin(range(least, most + 1))):
        cause = f'{quote(values[code])} in column "{column}" is no {part} from {least} to {most}.'
        raise table.cell_error(np.argmax(codes == code), f"{cause} Correct it, or dataset.time_column.")
    return numbers.to_numpy(np.int64)[codes]
