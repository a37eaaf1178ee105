"""Fills the cells of a series, one for each step, node and variable, from the rows of a table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import quote
from data_pipelines.series.edges import no_edges
from data_pipelines.series.partial_steps import lacks_rows, partial_ends
from data_pipelines.series.rows import Grid, Rows, Stamps
from data_pipelines.series.series import READINGS, RowPattern, Series


def fill_cells(
    rows: Rows, grid: Grid, rule: str | None, pattern: RowPattern | None, whole_ends: bool = False
) -> tuple[Series, list[str]]:
    """The series, without edges; and what the user should be told of it.

    ``rule`` is as in ``one_row_each``, and ``pattern`` how rows come under it. Unless they are known to have
    ``whole_ends``, they may cover only a part of their first and last step.
    """
    notes = []
    if grid.between is not None and rule is None:
        steps, places, numbers = _mean_of_each_step(rows, grid, np.flatnonzero(grid.between))
        row = int(grid.between.argmax())
        notes.append(
            f"{rows.table.name}, {rows.table.place(row)}: {rows.time_of(row)} lies between two steps of "
            f"{grid.period}, and counts to that of {grid.times[grid.steps[row]]}, which takes the mean of its rows "
            f"({grid.between.sum():,} such rows). For a sum, set dataset.step and dataset.step_rule."
        )
    else:
        steps, places, numbers = one_row_each(rows, grid.steps, rows.numbers, rule)
    values = np.full((len(grid.times), len(rows.names), len(rows.variables)), np.nan)
    # Like the numbers: [steps, 1, nodes] for a wide table.
    cells = values.transpose(0, 2, 1) if rows.nodes is None else values
    cells[steps, places] = numbers
    partial = (False, False) if pattern is None or whole_ends else partial_ends(rows, grid, pattern)
    read = grid.steps[rows.filled & (grid.steps >= 0)]
    if rule == "sum" and pattern is not None and len(read):
        if pattern.absent_is_zero:
            np.nan_to_num(cells[: read.max() + 1], copy=False)
        notes += _without_partial_sums(cells, rows, grid, pattern, np.compress(partial, [read.min(), read.max()]))
    readings, names = torch.from_numpy(values).to(READINGS), (tuple(rows.names), tuple(rows.variables))
    series = Series(readings, *names, rows.num_targets, grid.times, grid.period, no_edges(), pattern=pattern)
    return replace(series, unfinished=bool(partial[1] and read.max() == len(grid.times) - 1)), notes


def one_row_each(
    stamps: Stamps, steps: np.ndarray, numbers: np.ndarray, rule: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The step, the node and the ``numbers`` ``[rows, columns]`` of rows that no longer share a step and a node.

    A row whose step is -1 is left out. ``rule`` is ``mean``, ``sum`` or ``last``, of all rows. With None, rows may
    repeat or complete each other, but not disagree.
    """
    width = 1 if stamps.nodes is None else len(stamps.names)
    cells = steps * np.int64(width) + (0 if stamps.nodes is None else stamps.nodes)
    if steps.min() >= 0 and np.bincount(cells).max() == 1:
        return cells // width, cells % width, numbers
    rows = pd.DataFrame(numbers, copy=False)[steps >= 0]
    if rule is None:
        differs = (rows != rows.groupby(cells[rows.index]).transform("first")) & rows.notna()
        for row in differs.index[differs.any(axis=1)]:
            other = np.argmax((cells == cells[row]) & ~np.isnan(numbers[:, differs.loc[row].argmax()]))
            raise stamps.table.error(row, _disagreement(stamps, row, int(other)))
    else:
        rows = rows.sort_index(key=lambda index: stamps.codes[index], kind="stable")
    groups = rows.groupby(cells[rows.index])
    rows = groups.sum(min_count=1) if rule == "sum" else groups.agg(rule or "first")
    return *np.divmod(rows.index.to_numpy(), width), rows.to_numpy()


def _mean_of_each_step(rows: Rows, grid: Grid, strays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As ``one_row_each`` without a rule, where a row between two steps is another reading, and no disagreement."""
    count, apart = len(grid.times), grid.steps.astype(np.int64)
    _, first, own = np.unique(rows.codes[strays], return_index=True, return_inverse=True)
    apart[strays], steps = count + own, np.append(np.arange(count), grid.steps[strays[first]])
    each, places, numbers = one_row_each(rows, apart, rows.numbers, None)
    means = pd.DataFrame(numbers).groupby([steps[each], places]).mean()
    return means.index.get_level_values(0).to_numpy(), means.index.get_level_values(1).to_numpy(), means.to_numpy()


def _disagreement(stamps: Stamps, row: int, other: int) -> str:
    time = stamps.time_of(row)
    what = f"{time}" if stamps.nodes is None else f"node {quote(stamps.names[stamps.nodes[row]])} at {time}"
    cause = f"{what} already has a row, at {stamps.table.place(other)}, with other values. Keep one of them."
    if stamps.nodes is None and len(stamps.codes) >= 2 * len(stamps.times):
        return f"{cause} If a column holds the nodes' names, set dataset.node_column."
    if isinstance(time, pd.Timestamp) and time.tz is None and time.day_of_week >= 4 and (time.hour + 1) % 24 <= 4:
        cause += " If the clocks went back that night, name the zone, as in dataset.timezone=Europe/Berlin."
    return f"{cause} To combine such rows, set dataset.step and dataset.step_rule."


def _without_partial_sums(
    cells: np.ndarray, rows: Rows, grid: Grid, pattern: RowPattern, ends: np.ndarray
) -> list[str]:
    """Makes them missing, in place."""
    lacking = np.zeros(cells.shape, bool)
    if pattern.absent_is_zero:
        lacking[ends] = True
        row, node = np.nonzero(rows.unknown & (grid.steps >= 0)[:, None])
        lacking[(grid.steps[row], 0, node) if rows.nodes is None else (grid.steps[row], rows.nodes[row])] = True
    else:
        before = None
        for column, filled in enumerate(~np.isnan(rows.numbers.T)):
            if before is None or not np.array_equal(filled, before):
                before, found = filled, lacks_rows(rows, grid, filled, pattern)
            lacking[:, : found.shape[1], column] = found
    lacking &= ~np.isnan(cells)
    cells[lacking] = np.nan
    if not lacking.any():
        return []
    step, place, column = map(int, np.unravel_index(lacking.argmax(), lacking.shape))
    name = rows.names[column if rows.nodes is None else place]
    way = "" if pattern.absent_is_zero else " If an absent row means zero, set dataset.absent_rows=zero."
    return [
        f"{rows.table.name}: the rows of {quote(name)} cover only a part of the step at {grid.times[step]}, so its "
        f"sum counts as missing ({lacking.sum():,} such sums).{way}"
    ]
