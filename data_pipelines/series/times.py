"""The steps of a series in time: their period, their holes, and the steps to come."""

import math
from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from pandas.tseries.offsets import Tick

from data_pipelines.errors import DataError
from data_pipelines.series.period import MONTHLY, Period, parse_period
from data_pipelines.series.service_calendar import DAY, LATELY, ServiceCalendar
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.reading import read_table
from data_pipelines.tables.times import as_numbers, expect_numbers, read_times

_LONGEST_WALK = 20_000_000  # Steps that are listed to count the open ones.
_WORKING_DAYS = ServiceCalendar.parse("Mon-Fri")


def find_period(times: pd.Index) -> str | float:
    """The period of the grid that two or more rising ``times`` lie on, or else their median gap."""
    counts, unit = _counts(times, None)
    gaps = np.diff(counts)
    steps = _steps(counts, gaps.min())
    # Any whole numbers lie on some grid, so it counts only if it is the rule or is mostly filled.
    if steps is not None and (np.mean(np.diff(steps) == 1) > 1 / 2 or len(steps) / (steps[-1] + 1) > 2 / 3):
        gap = (counts[-1] - counts[0]) / steps[-1] if unit is None else gaps.min()
    else:
        gap = np.median(gaps) if unit is None else np.quantile(gaps, 0.5, method="lower")
    if unit is None:
        return float(f"{gap:.12g}")
    return (to_offset(pd.Timedelta(int(gap), "us")) if unit == "us" else to_offset(unit) * int(gap)).freqstr


def find_monthly_period(times: pd.Index) -> str | None:
    """The period of dates that keep to one day in the midst of the month, such as each 15th."""
    if not isinstance(times, pd.DatetimeIndex) or len(times) < 3 or not 1 < (day := times.day.max()) < 31:
        return None
    if (starts := _month_starts(times, day)) is None or not starts.is_unique or times.is_month_end.all():
        return None
    period = find_period(starts)
    return f"{period} day {day}" if str(period).endswith("MS") and grid_steps(starts, period) is not None else None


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


def grid_steps(times: pd.Index, period: str | float) -> np.ndarray | None:
    """How many steps each of the rising ``times`` lies after the first; None if they are off that grid.

    In closed hours, the ``times`` themselves are the only steps.
    """
    if not isinstance(period, str):
        return _steps(times.to_numpy(np.float64), period)
    grid = parse_period(period)
    if (hours := with_hours(period)) is not None and (grid.calendar or not is_open(times, period).all()):
        grid, calendar = hours
        if (steps := grid_steps(times, grid.frequency)) is None:
            return None
        if steps[-1] > _LONGEST_WALK:  # Too many for any caller, with or without the closed ones.
            return steps
        counted = calendar.is_open(future_times(times[0], grid.frequency, int(steps[-1])))
        counted[steps[1:] - 1] = True
        return np.append(0, counted.cumsum())[steps]
    if grid.day is not None:
        starts = _month_starts(pd.DatetimeIndex(times), grid.day)
        return None if starts is None else grid_steps(starts, grid.frequency)
    if not grid.by_date:
        return _steps(_counts(times, "us")[0], grid.offset.nanos // 1000)
    counts, unit = _counts(times, grid.offset.rule_code)
    return _steps(counts, grid.offset.n) if unit == grid.offset.rule_code else None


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


def steps_around(times: pd.Index, period: str | float, step: pd.Timestamp | float) -> pd.Index:
    """The step of each of ``times`` on the grid that has a ``step`` at that time, be it in open or in closed hours.

    A time belongs to the step that it lies in, or in that step's last quarter to the next.
    """
    if not isinstance(period, str):
        counts = (times.to_numpy(np.float64) - step) / period
        starts = np.where(np.abs(counts - counts.round()) < 1e-3, times, step + np.floor(counts + 1 / 4) * period)
        return pd.Index(starts.astype(np.int64) if (starts % 1 == 0).all() else starts)
    grid = parse_period(period) if (hours := with_hours(period)) is None else hours[0]
    length, step = pd.Timedelta(period_length(str(grid)), "s").as_unit("us"), pd.Timestamp(step)
    later = pd.DatetimeIndex(times) + length / 4
    if not grid.by_date:
        return later - (later - step) % length
    back = math.ceil(1.1 * ((step - later[0]) / length)) + 2 if step > later[0] else 2
    local = step.tz_localize(None)
    first = in_zone(pd.DatetimeIndex([(local.replace(day=1) if grid.day else local) - back * grid.offset]), step.tz)
    starts = future_times(first[0], str(grid), math.ceil(1.1 * ((later[-1] - first[0]) / length)) + 2)
    return starts[starts.searchsorted(later, "right") - 1]


def fill_grid(times: pd.Index, steps: np.ndarray, period: str | float) -> pd.Index:
    """``times`` together with those of the holes between their ``steps``."""
    grid = times[:1].append(future_times(times[0], period, int(steps[-1])))
    if with_hours(period) is not None:
        return times.union(grid[grid < times[-1]])
    # The times that were given are kept as they are, where the grid has rounded them.
    return times.append(grid.delete(steps)).sort_values()


def future_times(last: pd.Timestamp | float, period: str | float, horizon: int) -> pd.Index:
    """The ``horizon`` times after ``last``. Days and months keep the time of day across a clock change."""
    if not isinstance(period, str):
        times = np.float64(last) + period * np.arange(1, horizon + 1)
        return pd.Index(times.astype(np.int64) if np.float64(last) % 1 == period % 1 == 0 else times)
    last, grid = pd.Timestamp(last), parse_period(period)
    if grid.calendar is not None:
        length = period_length(period)
        weeks = horizon / sum(grid.calendar.steps_by_day(length))
        dates = future_times(last, grid.frequency, int((1.05 * weeks + 2) * 7 * DAY / length))
        return dates[grid.calendar.is_open(dates)][:horizon]
    if not grid.by_date:
        return pd.date_range(last + grid.offset, periods=horizon, freq=grid.offset)
    start = last.tz_localize(None).replace(day=1) if grid.day else last.tz_localize(None)
    local = pd.date_range(start + grid.offset, periods=horizon, freq=grid.offset)
    if grid.day:
        local += pd.to_timedelta(np.minimum(local.days_in_month, grid.day) - 1, "D")
    return in_zone(local, last.tz)


def step_ends(times: pd.Index, period: str | float) -> np.ndarray:
    """When each step of an even series is over, as ``as_numbers`` counts."""
    following = as_numbers(times[1:].append(future_times(times[-1], period, 1)))
    if not isinstance(period, str) or parse_period(period).calendar is None:
        return following
    return np.minimum(following, as_numbers(times) + period_length(period))


def in_zone(local: pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    """A time that comes twice is its first pass, and one that the clocks skip is the next that exists."""
    return local if zone is None else local.tz_localize(zone, np.ones(len(local), bool), "shift_forward")


def parse_time(
    value: object, like: pd.Timestamp | float, format: TableFormat = AS_FOUND, own_zone: bool = False
) -> pd.Timestamp | float:
    """One time, read as a table's are, of the same kind and in the same zone as the earlier time ``like``.

    A local time in a repeated hour is the first pass, unless that is not after ``like``. With ``own_zone``, a time
    that states its offset keeps it.
    """
    table = read_table(pd.DataFrame({"time": [value]}), format, "snapshot")
    time = read_times(
        table, ["time"], expect_numbers(replace(format, timezone=None), not isinstance(like, pd.Timestamp))
    )[1][0]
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


def _month_starts(times: pd.DatetimeIndex, day: int) -> pd.DatetimeIndex | None:
    """The first days of the months, at the same time of day, if all ``times`` are on that ``day`` of theirs."""
    local = times.tz_localize(None)
    return (
        local - pd.to_timedelta(local.day - 1, "D")
        if (local.day == np.minimum(local.days_in_month, day)).all()
        else None
    )


def _counts(times: pd.Index, wanted: str | None) -> tuple[np.ndarray, str | None]:
    """Times as counts of a unit: the ``wanted`` one or the coarsest that fits, and otherwise microseconds."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy(np.float64), None
    local = times.tz_localize(None)
    if wanted != "us" and (local - local.normalize()).nunique() == 1:
        days = local.to_numpy().astype("datetime64[D]")
        for unit in MONTHLY:
            if wanted in (None, unit) and all(map(to_offset(unit).is_on_offset, local)):
                return days.astype("datetime64[M]").astype(np.int64), unit
        if wanted in (None, "B") and np.is_busday(days).all():
            counts = np.busday_count(days[0], days)
            # Working days follow each other, and step from a Friday to a Monday.
            following = np.diff(counts) == 1
            if wanted or (following.mean() > 1 / 2 and (np.diff(days.astype(np.int64))[following] == 3).any()):
                return counts, "B"
        return days.astype(np.int64), "D"
    return times.as_unit("us").asi8, "us"


def _steps(counts: np.ndarray, gap: float) -> np.ndarray | None:
    gaps = np.diff(counts)
    multiples = np.rint(gaps / gap)
    # Fractions are rounded when they are written; counts of a unit are exact.
    tolerance = 1e-3 * gap if counts.dtype.kind == "f" else 0
    if (np.abs(gaps - multiples * gap) > tolerance).any() or not multiples.all() or multiples.sum() > 2**62:
        return None
    return np.concatenate([[0], np.cumsum(multiples)]).astype(np.int64)
