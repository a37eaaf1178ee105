"""The text that says which times are steps of a series. It is saved with a model."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from pandas.tseries.offsets import Tick

from data_pipelines.errors import DataError
from data_pipelines.series.service_calendar import DAY, LATELY, ServiceCalendar

MONTHLY = ("MS", "ME", "BMS", "BME")
BY_DATE = (*MONTHLY, "B", "D")  # These follow the local calendar, and keep their time of day when the clocks change.

_WORKING_DAYS = ServiceCalendar.parse("Mon-Fri")
_UNITS = {"ms": "ms", "s": "s", "sec": "s", "second": "s", "min": "min", "minute": "min", "h": "h", "hour": "h"}
_UNITS |= {"d": "D", "day": "D", "w": "W", "week": "W"}
_MONTHS = {"mo": 1, "month": 1, "quarter": 3, "y": 12, "year": 12}


@dataclass(frozen=True)
class Period:
    """A grid of dates. As text: ``h``, ``h +53min``, ``3MS day 15`` or ``15min open Mon-Fri 05:00-22:45``.

    Attributes:
        frequency: A pandas frequency.
        day: For months, the day of the month; a shorter month has its last day.
        shift: How long after the full hour, or midnight, and so on, a step lies. Late stamps are moved there.
        calendar: The only hours that have steps.
    """

    frequency: str
    day: int | None = None
    shift: pd.Timedelta = pd.Timedelta(0)  # noqa: RUF009 (it is immutable)
    calendar: ServiceCalendar | None = None

    def __str__(self) -> str:
        text = self.frequency + (f" day {self.day}" if self.day else "")
        text += f" +{self.shift / pd.Timedelta(1, (unit := _unit_of(self.shift))):.0f}{unit}" if self.shift else ""
        return text + (f" open {self.calendar}" if self.calendar else "")

    @property
    def offset(self) -> pd.DateOffset:
        return to_offset(self.frequency)

    @property
    def by_date(self) -> bool:
        return self.offset.rule_code in BY_DATE


@lru_cache
def parse_period(text: str) -> Period:
    found = re.fullmatch(r"(\S+)(?: day (\d+))?(?: \+(\w+))?(?: open (.+))?", text)
    if found is None:
        raise DataError(f'"{text}" is not a period, such as "h" or "h open Mon-Fri 09:00-17:00".')
    frequency, day, shift, calendar = found.groups()
    hours = ServiceCalendar.parse(calendar) if calendar else None
    return Period(frequency, int(day) if day else None, pd.Timedelta(shift or 0).as_unit("us"), hours)


def frequency_of(step: pd.Timedelta) -> str:
    days, rest = divmod(step, pd.Timedelta(days=1))
    return (to_offset(step) if rest else to_offset("D") * days).freqstr


def stated_period(step: str | float, dated: bool) -> str | float:
    """The period that ``dataset.step`` names, for times that are dates or else numbers."""
    if not dated:
        if isinstance(step, str) or not step > 0:
            way = "Give it as a number above 0, or set dataset.date_format if the times are dates."
            raise DataError(f"The times are plain numbers, and dataset.step={step} is not. {way}")
        return float(step)
    if found := re.fullmatch(r"([1-9]\d{0,4})? ?(ms|[a-z]+?)s?", str(step).strip().lower()):
        count, unit = int(found[1] or 1), found[2]
        if unit in _MONTHS or str(step).endswith("MS"):
            return (to_offset("MS") * count * _MONTHS.get(unit, 1)).freqstr
        if unit in _UNITS and count * pd.Timedelta(1, _UNITS[unit]).total_seconds() < 1e9:
            return frequency_of(pd.Timedelta(count, _UNITS[unit]))
    raise DataError(
        f"dataset.step={step} is not a whole number with one of the units s, min, h, d, w and mo, as in 1h."
    )


def period_length(period: str | float) -> float:
    """In seconds, for dates. Months and working days have no one length, and get that of one of them."""
    if not isinstance(period, str):
        return period
    offset = parse_period(period).offset
    if isinstance(offset, Tick):
        return offset.nanos / 1e9
    monday = pd.Timestamp("2001-01-01")
    return (monday + 2 * offset - (monday + offset)).total_seconds()


def steps_per_day_and_week(period: str | float) -> tuple[int | None, int | None]:
    """How many steps lead to the same time of the next open day, and of the next week; None if no number does."""
    if not isinstance(period, str) or (grid := parse_period(period)).offset.rule_code in MONTHLY:
        return None, None
    if grid.offset.rule_code == "B":
        return (1, 5) if grid.offset.n == 1 else (None, None)
    length = period_length(period)
    if grid.calendar is None:
        day, week = (round(x) if abs(x - round(x)) < 1e-9 else None for x in (DAY / length, 7 * DAY / length))
        return day or None, week or None
    days = [count for count in grid.calendar.steps_by_day(length) if count]
    return days[0] if len(set(filter(None, grid.calendar.hours))) == 1 else None, sum(days)


def with_hours(period: str | float) -> tuple[Period, ServiceCalendar] | None:
    """A grid that has closed hours as one without them, and its calendar. Working days are closed at the weekend."""
    if not isinstance(period, str):
        return None
    if (grid := parse_period(period)).frequency == "B":
        return replace(grid, frequency="D"), _WORKING_DAYS
    return None if grid.calendar is None else (replace(grid, calendar=None), grid.calendar)


def is_open(times: pd.Index, period: str | float) -> np.ndarray:
    return np.ones(len(times), bool) if (hours := with_hours(period)) is None else hours[1].is_open(times)


def with_new_hours(period: str | float, seen: pd.Index, goes_on: bool = True) -> str | float:
    """``period`` with the hours that ``ServiceCalendar.widened`` adds for the times that have readings."""
    if (hours := with_hours(period)) is None or not len(seen):
        return period
    grid, calendar = hours
    widened = calendar.widened(seen, period_length(grid.frequency), goes_on)
    return period if widened is calendar else str(replace(grid, calendar=widened))


def not_yet_open(times: pd.Index, has_readings: np.ndarray, period: str | float) -> np.ndarray:
    """Marks the steps at a time of the week that had no reading in three weeks or more, before its first one."""
    if with_hours(period) is None:
        return np.zeros(len(times), bool)
    local = pd.DatetimeIndex(times).tz_localize(None)
    slot = np.asarray((local - local[0]) % pd.Timedelta(weeks=1))
    # Weeks in which nothing at all was read are an outage.
    began = np.maximum.accumulate(has_readings)
    early = ~pd.Series(has_readings).groupby(slot).cummax().to_numpy(bool)
    counts = pd.DataFrame({"early": early & began, "read": has_readings}).groupby(slot).transform("sum")
    return early & (counts["early"].to_numpy() >= LATELY) & (counts["read"].to_numpy() > 0)


def _unit_of(length: pd.Timedelta) -> str:
    return next(unit for unit in ("h", "min", "s", "ms", "us", "ns") if not length % pd.Timedelta(1, unit))
