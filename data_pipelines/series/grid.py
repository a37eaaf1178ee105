"""Finds the grid of times that a table's rows belong to, and gives each row its step."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.period import (
    Period,
    frequency_of,
    is_open,
    parse_period,
    period_length,
    stated_period,
    with_new_hours,
)
from data_pipelines.series.rows import Grid, Stamps
from data_pipelines.series.service_calendar import DAY, RARE, ServiceCalendar
from data_pipelines.series.snapping import intended_times, shift_of, snap, steps_around, to_nearest_step, to_step_start
from data_pipelines.series.splits import training_steps
from data_pipelines.series.steps import fill_grid, find_monthly_period, find_period, grid_steps
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.times import as_numbers

MAX_STEPS = 5_000_000
FEW = 10  # Fewer times than this cannot be trained on, so no part of them is held out.


def learn_grid(stamps: Stamps, format: TableFormat, val_start: object = None, test_start: object = None) -> Grid:
    """The grid of a series to train on. It is learned from the training period, and later rows may add hours."""
    times, table = stamps.times, stamps.table
    if len(times) < 2:
        raise DataError(f"{table.name} has only one time, {times[0]}. A series needs rows for more.")

    def judged(stop: int) -> int:
        return stop if stop >= FEW else len(times)

    # Where training ends depends on the grid's holes, so a first grid is learned from what is surely before that.
    stop = judged(training_steps(times, val_start, test_start))
    snapped, grid = _learn(stamps, format, stop)
    end = grid.times[min(training_steps(grid.times, val_start, test_start), len(grid.times) - 1)]
    if (exact := judged(int(np.sum(snapped < end)))) != stop:
        grid = _learn(stamps, format, exact)[1]
    if format.step is not None and format.absent_rows != "zero":
        check_step(_written(grid), grid.period, True, table.name, "Give a longer dataset.step.")
    if format.step is None and len(gaps := stamps.gaps(exact)) >= FEW and grid_steps(grid.times, grid.period) is None:
        usual, dated = float(np.median(gaps)), isinstance(grid.period, str)
        if np.mean(np.abs(gaps / usual - 1) < 0.25) > 0.8:
            shown, example = (pd.Timedelta(round(usual), "s"), "1h") if dated else (usual, f"{usual:g}")
            table.warn(
                f"a node's rows are about {shown} apart, but keep to no grid, so each time is a step of its own. "
                f"If they are meant to be regular, state the grid, as in dataset.step={example}."
            )
    return grid


def fit_grid(stamps: Stamps, format: TableFormat, period: str | float, even: bool, step: object = None) -> Grid:
    """The grid of a table that is given to a model, which was trained on steps of ``period`` with one at ``step``."""
    times, table = stamps.times, stamps.table
    if isinstance(period, str) != isinstance(times, pd.DatetimeIndex):
        kind = "dates" if isinstance(period, str) else "numbers"
        raise table.error(0, f"the time is {stamps.time_of(0)}, but a period of {period} needs {kind} as times.")
    if not even:
        check_step(times, period, False, table.name)
        return Grid(period, times, stamps.codes)
    frequency = parse_period(period).frequency if isinstance(period, str) else period
    if format.step is not None and stated_period(format.step, isinstance(period, str)) != frequency:
        raise DataError(f"dataset.step={format.step} is not the step that the model was trained on, {frequency}.")
    if format.step is None and len(times) > 2 and stamps.usual_gap() < period_length(period) * 0.8:
        check_step(times, period, True, table.name)
    grid = place(stamps, format, period, step)
    if format.absent_rows != "zero":
        check_step(_written(grid), grid.period, True, table.name)
    if grid.between is not None and 2 * grid.between.sum() > stamps.filled.sum():
        row = int(grid.between.argmax())
        cause = f"{stamps.time_of(row)} lies between two steps of the training period's grid, {period}"
        raise table.error(row, f"{cause}, and so do most times. Write them as in training, or set dataset.step.")
    closed = ~is_open(seen := grid.times[np.unique(grid.steps[stamps.filled])], period)
    if 2 * closed.sum() > len(seen):
        cause = f'most times, such as {seen[closed][0]}, are outside the hours of the training period, "{period}".'
        table.warn(f"{cause} They are used as they are. Check the time zone.")
    return grid


def place(stamps: Stamps, format: TableFormat, period: str | float, step: object, strict: bool = False) -> Grid:
    """Gives every reading a step of ``period``, on the grid that has a ``step`` at that time.

    Unless that is ``strict``, rows that all keep to another such grid stay on it.
    """
    snapped = snap(stamps.times, period, format)
    if step is None or not strict:
        if format.step is not None or grid_steps(snapped.unique(), period) is not None:
            return _on_grid(stamps, snapped, period, None, goes_on=True)
        candidates = [*([] if step is None else [step]), *snapped[:3]]
        step = max(candidates, key=lambda x: (steps_around(snapped, period, x) == snapped).sum())
    return _on_grid(stamps, snapped, period, step, goes_on=True)


def check_step(times: pd.Index, period: str | float, even: bool, name: str, way: str | None = None) -> None:
    """Refuses distinct, rising ``times`` whose steps are shorter or longer than ``period``.

    Rows that are all far apart could be steps with holes between them, but are far more often coarser data.
    """
    if len(times) < 2:
        return
    steps = grid_steps(times, period) if even else None
    if not even:
        fits = len(times) < 8 or 0.1 < np.median(np.diff(as_numbers(times))) / period_length(period) < 10
    else:
        fits = steps is not None and np.mean(np.diff(steps) == 1) >= 0.1
    if not fits:
        holes = ", or add empty rows for the steps that are missing" if steps is not None else ""
        way = way or f"Resample it{holes}."
        raise DataError(f"{name} has a step every {find_period(times)}, not every {period}. {way}")


def _learn(stamps: Stamps, format: TableFormat, stop: int) -> tuple[pd.Index, Grid]:
    """Where all times belong, and their grid, by the period of the first ``stop`` times."""
    times = stamps.times
    dated = isinstance(times, pd.DatetimeIndex)
    if format.step is not None:
        period = stated_period(format.step, dated)
        snapped = to_step_start(times, period, stop)
        regular, even = snapped[:stop].unique(), True
    else:
        regular = times[:stop]
        if isinstance(regular, pd.DatetimeIndex) and stop >= FEW and np.isfinite(gap := stamps.usual_gap(stop)):
            regular = intended_times(regular, gap)
        period = find_monthly_period(regular) or find_period(regular)
        even = grid_steps(regular, period) is not None
        if dated:
            grid = parse_period(str(period) if even else _common_frequency(regular))
            if _follows_summer_time(times, grid):
                grid, even = Period("h"), False  # Its hours of the day are then learned as a calendar.
            period = str(replace(grid, shift=shift_of(regular[0], grid)))
        snapped = to_nearest_step(times, period)
    calendar = None
    if dated and format.service_calendar is not False and format.absent_rows != "zero":
        seen = snapped[:stop][stamps.have_readings()[:stop]]
        calendar = _learn_calendar(regular, seen, parse_period(str(period)), not even)
    if calendar is not None:
        period = str(replace(parse_period(str(period)), calendar=calendar))
    elif not even:
        return times, _filled(stamps, times, np.ones(len(times), bool), find_period(times[:stop]))
    step = regular[0] if grid_steps(snapped.unique(), period) is None else None
    return snapped, _on_grid(stamps, snapped, period, step, goes_on=False)


def _follows_summer_time(times: pd.Index, grid: Period) -> bool:
    """Whether steps of several hours keep to the local clock, so that one is shorter or longer when that changes."""
    dates = pd.DatetimeIndex(times)
    if dates.tz is None or grid.by_date or period_length(grid.frequency) <= 3600:
        return False
    local = to_nearest_step(dates, "h").unique()
    return grid_steps(local, grid.frequency) is None and grid_steps(local.tz_localize(None), grid.frequency) is not None


def _common_frequency(times: pd.Index) -> str:
    """The longest frequency on whose grid all dates lie, however few of its steps they fill."""
    dates = pd.DatetimeIndex(times).as_unit("us")
    if len(set(dates.tz_localize(None).time)) == 1:
        return "D"
    return frequency_of(pd.Timedelta(int(np.gcd.reduce(np.diff(dates.asi8))) or 1, "us"))


def _learn_calendar(regular: pd.Index, seen: pd.Index, grid: Period, needs_most: bool) -> ServiceCalendar | None:
    """With ``needs_most``, the times are uneven unless they fill most of the calendar's steps."""
    length = period_length(grid.frequency)
    steps = grid_steps(regular, grid.frequency)
    if length < 60 or DAY % length or grid.frequency == "B" or steps is None or steps[-1] > MAX_STEPS:
        return None
    times = fill_grid(regular, steps, grid.frequency)
    has_readings = times.isin(seen)
    calendar = None if has_readings.all() else ServiceCalendar.learn(times, has_readings)
    # Dozens of openings a day are the offsets of loggers that do not write together.
    if calendar is None or max(map(len, calendar.hours)) > 12:
        return None
    in_service = calendar.is_open(times)
    outside = np.mean(~in_service[has_readings])
    if outside > RARE or (needs_most and has_readings[in_service].mean() <= 2 / 3):
        return None
    return calendar


def _on_grid(stamps: Stamps, snapped: pd.Index, period: str | float, step: Any, goes_on: bool) -> Grid:
    """Strays go to the grid that has a ``step`` at that time; with None there are none.

    A time in closed hours is a step if it has a reading. ``goes_on`` is as in ``with_new_hours``.
    """
    starts, has_readings = snapped if step is None else steps_around(snapped, period, step), stamps.have_readings()
    between = np.asarray(starts != snapped)[stamps.codes] & stamps.filled
    period = with_new_hours(period, starts[has_readings], goes_on)
    kept = has_readings | is_open(starts, period)
    grid = _filled(stamps, starts, kept if kept.any() else ~kept, period)
    return replace(grid, between=between) if between.any() else grid


def _written(grid: Grid) -> pd.Index:
    """The steps that have rows."""
    return grid.times[np.bincount(grid.steps[grid.steps >= 0], minlength=len(grid.times)) > 0]


def _filled(stamps: Stamps, snapped: pd.Index, kept: np.ndarray, period: str | float) -> Grid:
    positions, times = snapped[kept].factorize(sort=True)
    steps = np.full(len(kept), -1, np.int32)
    on_steps = grid_steps(times, period)
    if on_steps is not None and on_steps[-1] >= max(len(times), min(MAX_STEPS, 10_000 + 100 * len(times))):
        late = int(np.argmax(times[1:] - times[:-1])) + 1
        stray = times[late if late > len(times) / 2 else late - 1]
        raise stamps.table.error(
            np.argmax((snapped == stray)[stamps.codes]),
            f"nothing lies between {times[late - 1]} and {times[late]}, and filling the holes would turn "
            f"{len(times):,} steps into {on_steps[-1] + 1:,}. Correct the time, or use the rows on one side of it.",
        )
    steps[kept] = positions if on_steps is None else on_steps[positions]
    return Grid(period, times if on_steps is None else fill_grid(times, on_steps, period), steps[stamps.codes])
