"""Moves time stamps to the steps of a grid. Where a stamp goes depends on no reading."""

import math

import numpy as np
import pandas as pd

from data_pipelines.series.period import MONTHLY, Period, parse_period, period_length, with_hours
from data_pipelines.series.steps import future_times
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.time_zones import in_zone

SECOND, DAY = pd.Timedelta(seconds=1), pd.Timedelta(days=1)
STRAYS = 0.02  # The share of stamps that may lie off a grid which the others keep to.
# The steps that loggers are set to. Each divides a day.
ROUND_STEPS = pd.to_timedelta(
    [f"{count}s" for count in (1, 2, 5, 10, 15, 20, 30)]
    + [f"{count}min" for count in (1, 2, 3, 5, 6, 10, 12, 15, 20, 30)]
    + [f"{count}h" for count in (1, 2, 3, 4, 6, 8, 12, 24)]
)


def snap(times: pd.Index, period: str | float, format: TableFormat) -> pd.Index:
    """The step that each stamp belongs to on an even grid. One that belongs to none stays as it is."""
    return to_nearest_step(times, period) if format.step is None else to_step_start(times, period)


def tolerance(step: pd.Timedelta) -> pd.Timedelta:
    """How late or early a stamp may be: a tenth of a step, but 30 seconds where that fits.

    It is an hour for days. For shorter steps it stays below that, or it would hide a clock change.
    """
    return min(max(step / 10, min(30 * SECOND, step / 3)), (3600 if step >= DAY else 1800) * SECOND).as_unit("us")


def to_nearest_step(times: pd.Index, period: str | float) -> pd.Index:
    """Moves the stamps that are within the tolerance of a step, and leaves the others."""
    if not isinstance(period, str) or (unit := _unit(parse_period(period))) not in ROUND_STEPS:
        return times
    nearest = _nearest(pd.DatetimeIndex(times), unit, parse_period(period).shift)
    return nearest.where(nearest.notna(), times)


def to_step_start(times: pd.Index, period: str | float, judged: int | None = None) -> pd.Index:
    """Moves each stamp back to the start of the step that it lies in. Weeks start on Monday.

    If the first ``judged`` stamps, or all, are those of a logger that aims at the steps, or at full five minutes
    within them, one that is a few seconds early goes to the step that it was meant for.
    """
    if not isinstance(period, str):
        starts = np.floor(np.round(times.to_numpy(np.float64) / period, 9)) * period
        return pd.Index(starts.astype(np.int64) if period % 1 == 0 else starts)
    grid, dates = parse_period(period), pd.DatetimeIndex(times)
    slack = tolerance(_unit(grid))
    meant = _floor(dates + min(slack, 30 * SECOND), grid)
    late = (dates - meant)[:judged]
    aims = np.mean(late > slack) <= STRAYS or np.mean((late + 30 * SECOND) % (300 * SECOND) > 60 * SECOND) <= STRAYS
    return meant if aims else _floor(dates, grid)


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


def intended_times(times: pd.DatetimeIndex, gap: float) -> pd.DatetimeIndex:
    """The times at which loggers meant to write, given a logger's usual ``gap`` in seconds.

    A few stray stamps are left out. If the stamps keep to no round step, they are returned as they are.
    """
    misfit = np.abs(np.log(ROUND_STEPS.total_seconds() / min(gap, DAY.total_seconds())))
    if misfit.min() > 0.1:
        return times
    step = ROUND_STEPS[misfit.argmin()]
    for shift in _likely_shifts(times, step):
        if np.mean((nearest := _nearest(times, step, shift)).isna()) <= STRAYS:
            return nearest.dropna().unique()
    return times


def shift_of(time: pd.Timestamp, grid: Period) -> pd.Timedelta:
    """``Period.shift`` for a grid that has a step at ``time``."""
    unit = _unit(grid)
    return _offsets(pd.DatetimeIndex([time]), unit)[0] if unit in ROUND_STEPS else pd.Timedelta(0)


def _unit(grid: Period) -> pd.Timedelta:
    return DAY if grid.by_date else pd.Timedelta(grid.offset.nanos).as_unit("us")


def _likely_shifts(times: pd.DatetimeIndex, step: pd.Timedelta) -> list[pd.Timedelta]:
    """The shift that most stamps have, if there is one; then none; then the round ones amid the stamps."""
    offsets = _offsets(times, step)
    shares = offsets.value_counts(normalize=True)
    middle = step * float(np.angle(np.exp(2j * np.pi * np.asarray(offsets / step)).mean()) / (2 * np.pi))
    spread = abs((offsets - middle + step / 2) % step - step / 2).to_series().quantile(1 - STRAYS)
    rounded = [middle.round(unit) for unit in ("h", "30min", "15min", "5min", "min", "s")]
    near = [shift % step for shift in rounded if abs(shift - middle) <= 2 * spread]
    return [shift.as_unit("us") for shift in (*shares.index[shares > 0.5], pd.Timedelta(0), *near)]


def _offsets(times: pd.DatetimeIndex, step: pd.Timedelta) -> pd.TimedeltaIndex:
    """How far each time lies into its step. Steps below a day ignore summer time, so that all have one length."""
    if times.tz is None or step == DAY:
        clock = times.tz_localize(None)
    else:
        winter = min(pd.Timestamp(2024, month, 1, tz=times.tz).utcoffset() for month in (1, 7))
        clock = times.tz_convert(None) + winter
    return (clock - pd.Timestamp(0).as_unit("s")) % step


def _nearest(times: pd.DatetimeIndex, step: pd.Timedelta, shift: pd.Timedelta) -> pd.DatetimeIndex:
    """NaT where no step is within the tolerance."""
    late = (_offsets(times, step) - shift + step / 2) % step - step / 2
    moved = in_zone(times.tz_localize(None) - late, times.tz) if step == DAY else times - late
    return moved.as_unit(times.unit).where(abs(late) <= tolerance(step))


def _floor(times: pd.DatetimeIndex, grid: Period) -> pd.DatetimeIndex:
    if not grid.by_date:
        return (times - (_offsets(times, _unit(grid)) - grid.shift) % _unit(grid)).as_unit(times.unit)
    unit, first = ("M", 0) if grid.offset.rule_code in MONTHLY else ("D", 4)  # Day 4 of 1970 was a Monday.
    counts = (times.tz_localize(None) - grid.shift).to_numpy().astype(f"datetime64[{unit}]").astype(np.int64)
    starts = (counts - (counts - first) % grid.offset.n).astype(f"datetime64[{unit}]")
    return in_zone((pd.DatetimeIndex(starts.astype("datetime64[s]")) + grid.shift).as_unit(times.unit), times.tz)
