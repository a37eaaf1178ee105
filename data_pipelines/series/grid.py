"""Finds the grid of times that a table's rows belong to, and gives each row its step."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.series.period import Period, frequency_of, parse_period, stated_period
from data_pipelines.series.service_calendar import DAY, ServiceCalendar
from data_pipelines.series.snapping import STRAYS, intended_times, shift_of, to_nearest_step, to_step_start
from data_pipelines.series.splits import training_steps
from data_pipelines.series.times import (
    fill_grid,
    find_monthly_period,
    find_period,
    future_times,
    grid_steps,
    is_open,
    on_grid,
    period_length,
)
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import Table
from data_pipelines.tables.times import as_numbers

MAX_STEPS = 5_000_000
FEW = 10  # Fewer times than this cannot be trained on, so no part of them is held out.


@dataclass(frozen=True)
class Stamps:
    """The times of a table's rows, as they were written.

    Attributes:
        codes: Each row's position among ``times``, which are distinct and rising.
        nodes: A code for each row's node; None in a wide table.
        filled: Whether each row holds a reading.
    """

    table: Table
    codes: np.ndarray
    times: pd.Index
    nodes: np.ndarray | None
    filled: np.ndarray

    def gaps(self, stop: int | None = None) -> np.ndarray:
        """The gaps between a node's rows, among the first ``stop`` times."""
        times = as_numbers(self.times[:stop])
        if self.nodes is None:
            return np.diff(times)
        rows = (self.codes < len(times)) & (self.nodes % (self.nodes.max() // 50 + 1) == 0)  # 50 nodes tell enough.
        nodes, codes = np.divmod(np.unique(self.nodes[rows] * np.int64(len(times)) + self.codes[rows]), len(times))
        return np.diff(times[codes])[np.diff(nodes) == 0]

    def usual_gap(self, stop: int | None = None) -> float:
        """Their median; infinite if no node has two rows."""
        return float(np.median(gaps)) if len(gaps := self.gaps(stop)) else np.inf

    def have_readings(self) -> np.ndarray:
        """For each of ``times``."""
        return np.bincount(self.codes[self.filled], minlength=len(self.times)) > 0

    def first_row(self, marked: np.ndarray) -> int:
        """The first row with a reading at one of the ``marked`` times."""
        return int(np.argmax(marked[self.codes] & self.filled))


@dataclass(frozen=True)
class Grid:
    """``times`` are those of all steps, holes included. ``steps`` has each row's step, or -1 if it is left out."""

    period: str | float
    times: pd.Index
    steps: np.ndarray


def learn_grid(stamps: Stamps, format: TableFormat, val_start: object = None, test_start: object = None) -> Grid:
    """The grid of a series to train on. It is learned from the training period, and later rows have to fit it."""
    times, table = stamps.times, stamps.table
    if len(times) < 2:
        raise DataError(f"{table.name} has only one time, {times[0]}. A series needs rows for more.")
    if format.first_reader and format.step is None:
        return _filled(stamps, times, np.ones(len(times), bool), find_period(times))

    def judged(stop: int) -> int:
        return stop if stop >= FEW else len(times)

    # Where training ends depends on the grid's holes, so a first grid is learned from what is surely before that.
    stop = judged(training_steps(times, val_start, test_start))
    period, snapped, kept = _learn(stamps, format, stop)
    end = (grid := _filled(stamps, snapped, kept, period)).times
    end = end[min(training_steps(end, val_start, test_start), len(end) - 1)]
    if (exact := judged(int(np.sum(snapped < end)))) != stop:
        period, snapped, kept = _learn(stamps, format, exact)
        grid = _filled(stamps, snapped, kept, period)
    _report_left_out(stamps, snapped, kept, period, format, may_drop=True)
    if format.step is not None:
        check_step(snapped[kept].unique(), period, True, table.name, "Give a longer dataset.step.")
    elif len(gaps := stamps.gaps(exact)) >= FEW and grid_steps(grid.times, period) is None:
        usual = float(np.median(gaps))
        if np.mean(np.abs(gaps / usual - 1) < 0.25) > 0.8:
            shown, example = (
                (pd.Timedelta(round(usual), "s"), "1h") if isinstance(period, str) else (usual, f"{usual:g}")
            )
            warnings.warn(
                f"{table.name}: a node's rows are about {shown} apart, but keep to no grid, so each time is a step of "
                f"its own. If they are meant to be regular, state the grid, as in dataset.step={example}.",
                stacklevel=3,
            )
    return grid


def fit_grid(stamps: Stamps, format: TableFormat, period: str | float, even: bool) -> Grid:
    """The grid of a table that is given to a model, which was trained on steps of ``period``."""
    times, table = stamps.times, stamps.table
    if isinstance(period, str) != isinstance(times, pd.DatetimeIndex):
        kind = "dates" if isinstance(period, str) else "numbers"
        raise table.error(0, f"the time is {times[stamps.codes[0]]}, but a period of {period} needs {kind} as times.")
    if not even:
        check_step(times, period, False, table.name)
        return Grid(period, times, stamps.codes)
    frequency = parse_period(period).frequency if isinstance(period, str) else period
    if format.step is not None and stated_period(format.step, isinstance(period, str)) != frequency:
        raise DataError(f"dataset.step={format.step} is not the step that the model was trained on, {frequency}.")
    snapped = snap(times, period, format)
    kept = _usable(stamps, snapped, period, format, snapped[stamps.have_readings().argmax()])
    if format.step is None and len(times) > 2 and stamps.usual_gap() < period_length(period) * 0.8:
        check_step(times, period, True, table.name)
    _report_left_out(stamps, snapped, kept, period, format, may_drop=False)
    check_step(snapped[kept].unique(), period, True, table.name)
    return _filled(stamps, snapped, kept, period)


def snap(times: pd.Index, period: str | float, format: TableFormat) -> pd.Index:
    """The step that each stamp belongs to on an even grid. One that belongs to none stays as it is."""
    if format.step is not None:
        return to_step_start(times, period)
    return times if format.first_reader else to_nearest_step(times, period)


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


def _learn(stamps: Stamps, format: TableFormat, stop: int) -> tuple[str | float, pd.Index, np.ndarray]:
    """The period of the first ``stop`` times; and for all times, where they belong and whether they are kept."""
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
    if dated and format.service_calendar is not False:
        seen = snapped[:stop][stamps.have_readings()[:stop]]
        calendar = _learn_calendar(regular, seen, parse_period(str(period)), needs_most=not even)
    if calendar is not None:
        period = str(replace(parse_period(str(period)), calendar=calendar))
    elif not even:
        return find_period(times[:stop]), times, np.ones(len(times), bool)
    return period, snapped, _usable(stamps, snapped, period, format, regular[0])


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
    if np.mean(~in_service[has_readings]) > STRAYS or (needs_most and has_readings[in_service].mean() <= 2 / 3):
        return None
    return calendar


def _usable(stamps: Stamps, snapped: pd.Index, period: str | float, format: TableFormat, step: object) -> np.ndarray:
    """Which times lie on the grid that has a ``step`` at that time, in open hours, and in a complete step."""
    kept = on_grid(snapped, period, step) & is_open(snapped, period)
    if format.step is not None and len(starts := snapped.unique()) > 1:
        stamped = pd.Series(as_numbers(stamps.times)).groupby(starts.get_indexer(snapped))
        frequency = parse_period(period).frequency if isinstance(period, str) else period
        ends = as_numbers(pd.Index([future_times(start, frequency, 1)[0] for start in starts[-50:]]))
        before, after = (stamped.min().to_numpy() - as_numbers(starts))[:50], ends - stamped.max().to_numpy()[-50:]
        if (gap := stamps.usual_gap()) < period_length(period) / 1.5:
            for start, unseen in ((starts[0], before), (starts[-1], after[::-1])):
                middle, high = np.quantile(unseen[1:], [0.5, 0.9])
                kept &= (snapped != start) | (unseen[0] <= high + 2 * (high - middle) + gap / 2)
    return kept


def _report_left_out(
    stamps: Stamps, snapped: pd.Index, kept: np.ndarray, period: str | float, format: TableFormat, may_drop: bool
) -> None:
    """Warns of the readings that have no step, or refuses the table if they are more than strays."""
    lost, table = ~kept & stamps.have_readings(), stamps.table
    closed = lost & ~is_open(snapped, period)
    off = lost & ~closed
    if closed.any() or not kept.any():
        row = stamps.first_row(closed)
        cause = f'{stamps.times[stamps.codes[row]]} is outside the hours of the training period, "{period}".'
        way = "To use all hours, train with dataset.service_calendar=false."
        if getattr(snapped, "tz", None) is not None and format.timezone is None:
            way += " If the hours follow summer time, name their zone, as in dataset.timezone=Europe/Berlin."
        if closed.sum() > kept.sum() or not kept.any():
            raise table.error(row, f"{cause} So are most other times. Check the time zone. {way}")
        left_out = f"The readings of {closed.sum():,} such times are left out."
        warnings.warn(f"{table.name}, {table.place(row)}: {cause} {left_out} {way}", stacklevel=4)
    if off.any() and format.step is not None:
        steps = " and ".join(map(str, snapped[off].unique()))
        warnings.warn(f"{table.name}: left out the step at {steps}, which its rows cover only in part.", stacklevel=4)
    elif off.any():
        row = stamps.first_row(off)
        cause = f"{stamps.times[stamps.codes[row]]} lies between two steps of the training period's grid, {period}."
        way = "or train with a stated grid, such as dataset.step=1h, which combines the rows within a step."
        if not may_drop or off.mean() > STRAYS:
            raise table.error(row, f"{cause} Correct the time, {way}")
        left_out = f"The readings of {off.sum():,} such times are left out."
        warnings.warn(f"{table.name}, {table.place(row)}: {cause} {left_out} Correct them, {way}", stacklevel=4)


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
