"""The latest steps of a series that arrives one snapshot at a time.

The last steps are not settled: their rows are kept, and read anew with each snapshot by the rules for a whole table.
So a step can take several snapshots, and one with a mistyped time does not shut out those that follow.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.cells import fill_cells
from data_pipelines.series.grid import place
from data_pipelines.series.partial_steps import row_pattern, with_absent_rows
from data_pipelines.series.period import is_open, period_length, with_hours, with_new_hours
from data_pipelines.series.rows import ROW_INDEX, Grid, Rows
from data_pipelines.series.series import Edges, RowPattern, Series
from data_pipelines.series.service_calendar import LATELY, WEEK
from data_pipelines.series.steps import fill_grid, grid_steps
from data_pipelines.series.user_files import Trained
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import positions
from data_pipelines.tables.table import Table
from data_pipelines.tables.times import as_numbers

MAX_GAP = 10_000  # steps


@dataclass(frozen=True)
class Recent:
    """Steps in a model's order of nodes and variables.

    Attributes:
        series: Its edges have steps, and its ``tail`` has the rows from the last settled step with any.
        settled: How many of its steps no later snapshot can change.
        known: The values that were known for its steps, if there are any.
    """

    series: Series
    settled: int
    known: Tensor | None = None

    def settling(self) -> Self:
        """With all steps settled but the last two that have rows, and that from which the forecast starts."""
        series, rows = self.series, self.series.tail
        if rows is None or rows.empty:
            return replace(self, settled=len(series.times))
        steps = rows.index.get_level_values("step")
        written = np.unique(series.times.searchsorted(steps[steps <= series.times[-1]]))
        first = min(written[-2:][0], len(series.up_to_last_reading().times) - 1)
        settled = max(self.settled, int(first))
        context = written[written < settled][-1:]
        rows = rows[steps >= series.times[context[0]]] if len(context) else rows
        return replace(self, series=replace(series, tail=rows), settled=settled)

    def shortened(self, history: int, period: str | float, cycles: int = 0) -> Self:
        """With what a forecast of ``history`` steps needs, and the weeks that tell new opening hours.

        Under those, each of the ``cycles`` that it reads may become a week.
        """
        start, times = self.settled + 1 - history, self.series.times
        if with_hours(period) is not None and self.settled:
            weeks = pd.Timedelta(weeks=max(LATELY, cycles + 1))
            start = min(start, int(times.searchsorted(times[self.settled - 1] - weeks)))
        start = max(min(start, self.settled - 1), 0)
        series = replace(self.series, known=None).since(start)
        known = None if self.known is None else self.known[start:].clone()
        return type(self)(replace(series, values=series.values.clone()), self.settled - start, known)


def with_snapshot(recent: Recent | None, snapshot: Series, format: TableFormat, trained: Trained) -> Recent:
    """The steps up to that of ``snapshot``, which has its nodes after those of ``recent``, and its own edges."""
    time = snapshot.times[0]
    if recent is not None and not _follows(recent, time, trained):
        recent = None
    old = None if recent is None else _in_zone(recent.series, getattr(time, "tz", None))
    settled = 0 if recent is None else recent.settled
    anchor = old.times[settled - 1] if old is not None and settled else None

    rows = _all_rows(old, snapshot, format)
    stamps = _as_rows(rows, snapshot)
    grid = Grid(trained.period, stamps.times, stamps.codes)
    if trained.even:  # An empty snapshot has a step too.
        placed = replace(stamps, filled=np.ones(len(rows), bool))
        grid = place(placed, format, trained.period, trained.step if anchor is None else anchor, anchor is not None)
    step = grid.times[grid.steps[-1]]
    if old is not None and anchor is not None and step <= anchor:
        raise _not_after(time, old)
    if grid.between is not None and grid.between[-1] and format.step is None:
        cause = f"lies between two steps of {trained.period}, and counts to that of {step}, which takes the mean."
        warnings.warn(f"The snapshot's time, {time}, {cause}", stacklevel=3)
    if old is not None and step < old.times[-1]:
        cause = f"is before the last one, {old.times[-1]}. That one is set aside until the stream gets there."
        warnings.warn(f"The snapshot's time, {time}, {cause}", stacklevel=3)
    levels = [grid.times[grid.steps], *map(rows.index.get_level_values, ROW_INDEX[1:])]
    rows = rows.set_axis(pd.MultiIndex.from_arrays(levels, names=ROW_INDEX))

    now = grid.steps <= grid.steps[-1]
    between = None if grid.between is None else grid.between[now]
    grid = Grid(grid.period, grid.times[: grid.steps[-1] + 1], grid.steps[now], between)
    snapshot = replace(snapshot, pattern=trained.pattern or (None if old is None else old.pattern))
    latest = _filled(_as_rows(rows[now], snapshot), grid, snapshot.pattern, format)
    series = _joined(old, settled, latest, snapshot, trained)
    series = replace(series, unfinished=latest.unfinished, tail=rows)
    if recent is None or old is None:
        return Recent(series, 0)
    known = None if recent.known is None else _moved(recent.known, old.times, series.times)
    return Recent(series, 0 if anchor is None else int(series.times.searchsorted(anchor, "right")), known)


def padded(x: Tensor, axis: int, size: int, value: float) -> Tensor:
    shape = [size - length if dimension == axis else length for dimension, length in enumerate(x.shape)]
    return torch.cat([x, x.new_full(shape, value)], axis)


def _follows(recent: Recent, time: pd.Timestamp | float, trained: Trained) -> bool:
    """Refuses a time that cannot follow. False if it is the stream's only earlier time that must have been wrong."""
    times = recent.series.times
    if recent.settled and time <= times[recent.settled - 1]:
        raise _not_after(time, recent.series)
    new, last = (as_numbers(pd.Index([x]))[0] for x in (time, times[-1]))
    length = period_length(trained.period)
    if (hours := with_hours(trained.period)) is not None:
        length = WEEK / sum(hours[1].steps_by_day(length))
    if not trained.even or abs(new - last) <= MAX_GAP * length:
        return True
    seen = new if trained.step is None else as_numbers(pd.Index([trained.step]))[0]
    if len(times) == 1 and abs(new - seen) < abs(last - seen):
        cause = f"The first snapshot, of {times[0]}, is far from {time}"
        warnings.warn(f"{cause}, so the stream starts anew.", stacklevel=4)
        return False
    raise DataError(
        f"The snapshot's time, {time}, must be at most {MAX_GAP:,} steps of {trained.period} after the last one, "
        f"{times[-1]}. Correct it, or after so long a pause start a new stream."
    )


def _not_after(time: object, series: Series) -> DataError:
    return DataError(f"The snapshot's time, {time}, is not after the last one, {series.times[-1]}.")


def _in_zone(series: Series, zone: object) -> Series:
    if zone is None or str(getattr(series.times, "tz", None)) == str(zone):
        return series
    rows = None if series.tail is None else series.tail.tz_convert(zone, level="step").tz_convert(zone, level="time")
    return replace(series, times=pd.DatetimeIndex(series.times).tz_convert(str(zone)), tail=rows)


def _all_rows(old: Series | None, snapshot: Series, format: TableFormat) -> pd.DataFrame:
    """The snapshot's rows come last. Without a rule to combine them, they replace those that were set aside."""
    assert snapshot.tail is not None
    if old is None or old.tail is None or old.tail.empty:
        return snapshot.tail
    rows, time = old.tail, snapshot.times[0]
    if format.step is None:
        step, stamp, node = map(rows.index.get_level_values, ROW_INDEX)
        again = (stamp == time) & node.isin(snapshot.tail.index.get_level_values("node"))
        if (again & (step <= old.times[-1]) & rows.notna().any(axis=1)).any():
            raise _not_after(time, old)
        rows = rows[~again]
    return pd.concat([rows, snapshot.tail])


def _as_rows(written: pd.DataFrame, like: Series) -> Rows:
    codes, times = written.index.get_level_values("time").factorize(sort=True)
    table = Table("The stream", {}, lambda row: f"the snapshot of {times[codes[row]]}")
    nodes, numbers = positions(list(written.index.get_level_values("node")), like.nodes), written.to_numpy(np.float64)
    stamps = table, codes, pd.Index(times).rename(None), nodes, like.nodes, ~np.isnan(numbers).all(1)
    return Rows(*stamps, like.variables, like.num_targets, numbers)


def _filled(rows: Rows, grid: Grid, known: RowPattern | None, format: TableFormat) -> Series:
    pattern = row_pattern(rows, grid, with_absent_rows(format, rows, rows.targets, known), known)
    series = fill_cells(rows, grid, format.rule, pattern)[0]
    if pattern is not None and pattern.summed is not None and pattern.summed < len(rows.variables):
        series.values[..., pattern.summed :] = fill_cells(rows, grid, "mean", None)[0].values[..., pattern.summed :]
    return series


def _joined(old: Series | None, settled: int, latest: Series, snapshot: Series, trained: Trained) -> Series:
    """The settled steps and the ``latest``, on the grid of the hours that they show, with the edges of each step."""
    times, values, nodes = latest.times, latest.values, len(snapshot.nodes)
    if old is not None:
        is_zero = latest.pattern is not None and latest.pattern.absent_is_zero
        before = padded(old.values, 1, nodes, 0 if is_zero else torch.nan)
        # The rows of a history lack the inputs that came from further tables.
        inputs = values[..., snapshot.num_targets :]
        inputs.copy_(inputs.where(inputs.isfinite(), _moved(before, old.times, times)[..., snapshot.num_targets :]))
        start = int(times.searchsorted(old.times[settled - 1], "right")) if settled else 0
        times, values = old.times[:settled].append(times[start:]), torch.cat([before[:settled], values[start:]])
    period, grid = trained.period, times
    if trained.even:
        has_readings = (~values.isnan()).flatten(1).any(1).numpy()
        period = with_new_hours(period, times[has_readings])
        grid = times[has_readings | is_open(times, period) | (times == times[-1])]
        if (steps := grid_steps(grid, period)) is None:
            raise DataError(f"The snapshot's time, {snapshot.times[0]}, must be a whole number of steps of {period}.")
        grid = fill_grid(grid, steps, period)

    edges, last = snapshot.edges, len(grid) - 1
    assert edges.step is not None
    edges = replace(edges, step=edges.step + last)
    if old is not None and old.edges.step is not None:
        step = torch.from_numpy(grid.get_indexer(old.times))[old.edges.step]
        kept = (step >= 0) & (step < last + (not len(edges.weight)))
        parts = [(old.edges.index[:, kept], old.edges.weight[kept], step[kept]), tuple(vars(edges).values())]
        edges = Edges(*(torch.cat(each, -1) for each in zip(*parts, strict=True)))
    return replace(snapshot, values=_moved(values, times, grid), times=grid, period=period, edges=edges)


def _moved(values: Tensor, times: pd.Index, onto: pd.Index) -> Tensor:
    """``values`` at the times ``onto``; NaN where they have none."""
    rows = torch.from_numpy(times.get_indexer(onto))
    return values[rows].masked_fill((rows < 0)[:, None, None], torch.nan)
