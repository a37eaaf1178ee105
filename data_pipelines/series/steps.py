"""Counts in the steps of a period: which one fits some times, where its holes are, and which steps come next."""

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from data_pipelines.series.period import MONTHLY, is_open, parse_period, period_length, with_hours
from data_pipelines.series.service_calendar import WEEK
from data_pipelines.tables.time_zones import in_zone
from data_pipelines.tables.times import as_numbers

_LONGEST_WALK = 20_000_000  # Steps that are listed to count the open ones.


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
        dates = future_times(last, grid.frequency, int((1.05 * weeks + 2) * WEEK / length))
        return dates[grid.calendar.is_open(dates)][:horizon]
    if not grid.by_date:
        return pd.date_range(last + grid.offset, periods=horizon, freq=grid.offset)
    start = last.tz_localize(None).replace(day=1) if grid.day else last.tz_localize(None)
    local = pd.date_range(start + grid.offset, periods=horizon, freq=grid.offset)
    if grid.day:
        local += pd.to_timedelta(np.minimum(local.days_in_month, grid.day) - 1, "D")
    return in_zone(local, last.tz)


def step_ends(starts: pd.Index, period: str | float) -> np.ndarray:
    """When each of these rising steps of a stated period is over, as ``as_numbers`` counts."""
    if not isinstance(period, str):
        return as_numbers(starts + period)
    if not (grid := parse_period(period)).by_date:
        return as_numbers(starts + grid.offset)
    count = int(1.1 * (starts[-1] - starts[0]).total_seconds() / period_length(period)) + 2
    every = starts[:1].append(future_times(starts[0], grid.frequency, count))
    return as_numbers(every[every.searchsorted(starts, "right")])


def _month_starts(times: pd.DatetimeIndex, day: int) -> pd.DatetimeIndex | None:
    """The first days of the months, at the same time of day, if all ``times`` are on that ``day`` of theirs."""
    local = times.tz_localize(None)
    is_on_day = local.day == np.minimum(local.days_in_month, day)
    return local - pd.to_timedelta(local.day - 1, "D") if is_on_day.all() else None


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
