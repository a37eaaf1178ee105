"""The steps of a series in time: their period, their holes, and the steps to come."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset
from pandas.tseries.offsets import Tick

from data_pipelines.errors import DataError
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.reading import read_table
from data_pipelines.tables.times import expect_numbers, read_times

_MONTHLY = ("MS", "ME", "BMS", "BME")
_CALENDAR = (*_MONTHLY, "B", "D")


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


def period_length(period: str | float) -> float:
    """In seconds, for dates. Months and working days have no one length, and get that of one of them."""
    if not isinstance(period, str):
        return period
    offset = to_offset(period)
    if isinstance(offset, Tick):
        return offset.nanos / 1e9
    monday = pd.Timestamp("2001-01-01")
    return (monday + 2 * offset - (monday + offset)).total_seconds()


def grid_steps(times: pd.Index, period: str | float) -> np.ndarray | None:
    """How many periods each of the rising ``times`` lies after the first; None if they are off that grid."""
    if not isinstance(period, str):
        return _steps(times.to_numpy(np.float64), period)
    offset = to_offset(period)
    if offset.rule_code not in _CALENDAR:
        return _steps(_counts(times, "us")[0], offset.nanos // 1000)
    counts, unit = _counts(times, offset.rule_code)
    return _steps(counts, offset.n) if unit == offset.rule_code else None


def fill_grid(times: pd.Index, steps: np.ndarray, period: str | float) -> pd.Index:
    """``times`` together with those of the holes between their ``steps``."""
    grid = times[:1].append(future_times(times[0], period, int(steps[-1])))
    # The times that were given are kept as they are, where the grid has rounded them.
    return times.append(grid.delete(steps)).sort_values()


def future_times(last: pd.Timestamp | float, period: str | float, horizon: int) -> pd.Index:
    """The ``horizon`` times after ``last``. Days and months keep the time of day across a clock change."""
    if not isinstance(period, str):
        times = np.float64(last) + period * np.arange(1, horizon + 1)
        return pd.Index(times.astype(np.int64) if np.float64(last) % 1 == period % 1 == 0 else times)
    last, offset = pd.Timestamp(last), to_offset(period)
    start = last.tz_localize(None) if offset.rule_code in _CALENDAR else last
    dates = pd.date_range(start + offset, periods=horizon, freq=offset)
    if dates.tz is None and last.tz is not None:
        return dates.tz_localize(last.tz, ambiguous=np.ones(horizon, bool), nonexistent="shift_forward")
    return dates


def parse_time(value: object, like: pd.Timestamp | float, format: TableFormat = AS_FOUND) -> pd.Timestamp | float:
    """One time, read as a table's are, of the same kind and in the same zone as the earlier time ``like``.

    A local time in a repeated hour is the first pass, unless that is not after ``like``.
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
    return time.tz_convert(like.tz)


def _counts(times: pd.Index, wanted: str | None) -> tuple[np.ndarray, str | None]:
    """Times as counts of a unit: the ``wanted`` one or the coarsest that fits, and otherwise microseconds."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.to_numpy(np.float64), None
    local = times.tz_localize(None)
    if wanted != "us" and (local - local.normalize()).nunique() == 1:
        days = local.to_numpy().astype("datetime64[D]")
        for unit in _MONTHLY:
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
