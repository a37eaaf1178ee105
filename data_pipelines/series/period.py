"""The text that says which times are steps of a series. It is saved with a model."""

import re
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd
from pandas.tseries.frequencies import to_offset

from data_pipelines.errors import DataError
from data_pipelines.series.service_calendar import ServiceCalendar

MONTHLY = ("MS", "ME", "BMS", "BME")
BY_DATE = (*MONTHLY, "B", "D")  # These follow the local calendar, and keep their time of day when the clocks change.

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


def _unit_of(length: pd.Timedelta) -> str:
    return next(unit for unit in ("h", "min", "s", "ms", "us", "ns") if not length % pd.Timedelta(1, unit))
