"""The times of a log: how they are written and read, and how they are cut into snapshots."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, quote
from data_pipelines.events.stray_times import usual_span
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import read_table
from data_pipelines.tables.table import Table
from data_pipelines.tables.time_columns import find_times
from data_pipelines.tables.times import as_numbers, expect_numbers, read_times, shown_day_first

NO_ZONE = "none"
UNITS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
UNITS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
# Unix times from 1973 on. The two ranges do not meet, and no other likely count of time falls in them.
UNIX_RANGES = {1: (1e8, 9e9), 1000: (1e11, 9e12)}


@dataclass(frozen=True)
class TimeStyle:
    """How a table wrote its times, so that a later table can be read in the same way.

    Attributes:
        dated: Whether they are dates, which are held as seconds since 1970, and not the user's own numbers.
        timezone: The zone of the dates, ``NO_ZONE`` if they had none, or None if that is not known.
        day_first: The order of day and month, if any date showed it.
    """

    dated: bool
    timezone: str | None = None
    day_first: bool | None = None

    def converted(self, time: np.ndarray, are_dates: bool, name: str) -> np.ndarray:
        """Another table's times in this style. Where dates are wanted, numbers are Unix seconds or milliseconds."""
        if are_dates == self.dated or not len(time):
            return time
        if are_dates:
            raise DataError(f"{name} has dates for times, where numbers are expected.")
        for per_second, (low, high) in UNIX_RANGES.items():
            if low <= time.min() and time.max() < high:
                return time / per_second
        raise DataError(
            f"{name} has numbers for times, from {time.min():g} to {time.max():g}, where dates are expected. "
            "Give dataset.period as a number too, or set dataset.date_format to unix, unix_ms or excel."
        )

    def shown(self, time: float) -> object:
        """For a message."""
        zone = None if self.timezone == NO_ZONE else self.timezone
        return pd.Timestamp(round(time), unit="s", tz=zone) if self.dated else time

    def column(self, time: np.ndarray, written: pd.Index | None) -> Any:
        """For an output table: the times as they were ``written``, if that was in this style."""
        if written is not None and isinstance(written, pd.DatetimeIndex) == self.dated:
            return written
        if not self.dated:
            return time
        dates = pd.to_datetime(np.round(time * 1e6).astype(np.int64), unit="us")
        return dates if self.timezone in (None, NO_ZONE) else dates.tz_localize("UTC").tz_convert(self.timezone)


@dataclass(frozen=True, kw_only=True)
class TimeAxis(TimeStyle):
    """Snapshots of ``period`` each from ``origin`` on, or of ``count`` events each.

    ``span`` holds the first and the last time of the training log, apart from stray ones, if those are known.
    """

    origin: float
    period: float | None
    count: int | None
    span: tuple[float, float] | None

    @classmethod
    def of(cls, time: np.ndarray, style: TimeStyle, period: str | float | None, count: int | None, name: str) -> Self:
        if (period is None) == (count is None):
            raise DataError("Cut the events into snapshots with one of dataset.period, such as 7d, and dataset.count.")
        length = _seconds(period) if isinstance(period, str) else period
        if not (length or count or 0) > 0:
            raise DataError("dataset.period and dataset.count must be above 0.")
        if style.dated and length is not None and not isinstance(period, str):
            raise DataError(f"{name} has dates, so dataset.period={period} needs a unit: s, min, h, d or w.")
        own = replace(style, dated=style.dated or isinstance(period, str))
        time = np.sort(own.converted(time, style.dated, name))
        return cls(**vars(own), origin=float(time[0]), period=length, count=count, span=usual_span(time))

    def places(self, time: np.ndarray, first: int = 0) -> np.ndarray:
        """The sorted times, counted in snapshots. Those by count start at ``first``, and keep ties together."""
        if self.count is not None:
            return first + np.searchsorted(time, time) / self.count
        places = np.round((time - self.origin) / self.period, 9)  # so that 0.3 / 0.1 is 3
        # The same for 1,000,000,000.3, which holds fewer decimals than that.
        rounding = np.spacing(np.maximum(np.abs(time), abs(self.origin))) / self.period
        return np.where(np.abs(places - places.round()) <= rounding, places.round(), places)

    def start_of(self, step: int) -> float:
        """When a snapshot begins. One by count may begin at any later time."""
        return np.inf if self.period is None else self.origin + step * self.period


def _seconds(period: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?([a-z]+?)s?", period.strip().lower())
    if not found or found[2] not in UNITS:
        raise DataError(f"dataset.period={period} is not a number with one of the units s, min, h, d and w, as in 7d.")
    return float(found[1]) * UNITS[found[2]]


def time_columns(table: Table, used: Sequence[str], format: TableFormat) -> list[str]:
    """Those that hold the times, among the columns that are not ``used`` otherwise."""
    return find_times(replace(table, columns={k: x for k, x in table.columns.items() if k not in ("", *used)}), format)


def read_event_times(
    table: Table, used: Sequence[str], format: TableFormat, like: TimeStyle | None
) -> tuple[np.ndarray, TimeStyle, pd.Index]:
    """Each row's time in float64, how the table wrote them, and the times as written, with all their digits.

    ``like`` is the style of the data that they go with, if any. It decides what neither ``format`` nor the table says,
    and the float64 times are converted to it.
    """
    if not (columns := time_columns(table, used, format)):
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
    style = TimeStyle(False)
    if isinstance(times, pd.DatetimeIndex):
        if like is not None and like.timezone == NO_ZONE and times.tz is not None:
            if format.timezone is None:
                raise DataError(
                    f"{table.name} has times in the zone {times.tz}, but the data that it goes with had no zone. "
                    "Name their zone with dataset.timezone, or write these times as those were written."
                )
            times = times.tz_localize(None)
        style = TimeStyle(True, str(times.tz or NO_ZONE), shown)
    return (like or style).converted(as_numbers(times[codes]), style.dated, table.name), style, times[codes]


def read_split(times: Sequence[str | float], like: TimeStyle) -> np.ndarray:
    """The last times of training and of validation, from a config: numbers, or dates with the year first."""
    if len(times) != 2:
        raise DataError(f"dataset.split needs two times, the last of training and of validation, not {len(times)}.")
    table = read_table(pd.DataFrame({"time": list(map(str, times))}), TableFormat(), "dataset.split", ["time"])
    return read_event_times(table, (), TableFormat(), like)[0]
