"""Fills the cells of a series, one for each step, node and variable, from the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import DataError
from data_pipelines.series.edges import no_edges
from data_pipelines.series.grid import MAX_STEPS
from data_pipelines.series.partial_steps import lacks_rows
from data_pipelines.series.repeats import mean_of_each_step, one_row_each
from data_pipelines.series.series import READINGS, RowPattern, Series
from data_pipelines.series.snapping import STRAYS
from data_pipelines.series.stamps import Grid, Stamps
from data_pipelines.tables.table import Table, quote

MAX_READINGS = 250_000_000
TAIL_STEPS = 3
ROW_INDEX = ("step", "time", "node")


@dataclass(frozen=True)
class Rows:
    """``numbers`` has a column for each variable, the targets first; or in a wide table one for each node.

    ``coded`` marks those that are missing because the user declared their value so.
    """

    stamps: Stamps
    nodes: Sequence[str]
    variables: Sequence[str]
    num_targets: int
    numbers: np.ndarray
    coded: np.ndarray | None = None

    @property
    def unknown(self) -> np.ndarray:
        """``[rows, 1 or nodes]``: the rows, or a wide table's cells, that say that an amount is not known."""
        empty = ~self.stamps.filled[:, None]
        if self.stamps.nodes is not None:
            return empty
        return np.broadcast_to(empty if self.coded is None else empty | self.coded, self.numbers.shape)

    def as_written(self, grid: Grid, marked: np.ndarray) -> pd.DataFrame:
        """The ``marked`` rows in the form of ``Series.tail``."""
        rows, numbers, names = np.flatnonzero(marked), self.numbers[marked], np.array(self.nodes, object)
        if self.stamps.nodes is None:
            row, node = np.nonzero(~np.isnan(numbers) | self.unknown[marked])
            rows, nodes, numbers = rows[row], names[node], numbers[row, node, None]
        else:
            nodes = names[self.stamps.nodes[rows]]
        levels = [grid.times[grid.steps[rows]], self.stamps.times[self.stamps.codes[rows]], nodes]
        return pd.DataFrame(numbers, pd.MultiIndex.from_arrays(levels, names=ROW_INDEX), list(self.variables))


def check_size(table: Table, steps: int, nodes: int, variables: int) -> None:
    if steps * nodes * variables > MAX_READINGS or steps > MAX_STEPS:
        raise DataError(
            f"{table.name} spans {steps:,} steps × {nodes:,} nodes × {variables} variables, and the limit is "
            f"{MAX_STEPS:,} steps and {MAX_READINGS:,} readings, missing ones included. Use a part of it, or "
            "state a grid that the nodes share, as in dataset.step=1h."
        )


def fill_cells(
    rows: Rows, grid: Grid, rule: str | None, pattern: RowPattern | None, partial: tuple[bool, bool] = (False, False)
) -> tuple[Series, list[str]]:
    """The series, without edges; and what the user should be told of it.

    Args:
        rows: Of the table.
        grid: Where they belong.
        rule: As in ``one_row_each``.
        pattern: How rows come, if there is a rule.
        partial: Whether the rows cover only a part of the first and of the last step with readings.
    """
    stamps, notes = rows.stamps, []
    if grid.between is not None and rule is None:
        steps, places, numbers = mean_of_each_step(stamps, grid, rows.nodes, rows.numbers)
        row = int(grid.between.argmax())
        notes.append(
            f"{stamps.table.name}, {stamps.table.place(row)}: {stamps.times[stamps.codes[row]]} lies between two steps "
            f"of {grid.period}, and counts to that of {grid.times[grid.steps[row]]}, which takes the mean of its rows "
            f"({grid.between.sum():,} such rows). For a sum, set dataset.step and dataset.step_rule."
        )
    else:
        steps, places, numbers = one_row_each(stamps, grid.steps, rows.nodes, rows.numbers, rule)
    values = np.full((len(grid.times), len(rows.nodes), len(rows.variables)), np.nan)
    # Like the numbers: [steps, 1, nodes] for a wide table.
    cells = values.transpose(0, 2, 1) if stamps.nodes is None else values
    cells[steps, places] = numbers
    if rule == "sum" and pattern is not None and len(read := grid.steps[stamps.filled & (grid.steps >= 0)]):
        ends = [end for end, is_partial in zip((read.min(), read.max()), partial, strict=True) if is_partial]
        if pattern.absent_is_zero:
            np.nan_to_num(cells[: read.max() + 1], copy=False)
        notes += _without_partial_sums(cells, rows, grid, pattern, ends)
    names = tuple(rows.nodes), tuple(rows.variables)
    series = Series(
        torch.from_numpy(values).to(READINGS), *names, rows.num_targets, grid.times, grid.period, no_edges()
    )
    is_last = partial[1] and grid.steps[stamps.filled].max() == len(grid.times) - 1
    return replace(series, pattern=pattern, unfinished=bool(is_last)), notes


def tail_of(rows: Rows, grid: Grid) -> pd.DataFrame:
    steps = np.unique(grid.steps[rows.stamps.filled])[-TAIL_STEPS:]
    return rows.as_written(grid, np.isin(grid.steps, steps))


def strays_of(rows: Rows, grid: Grid) -> pd.DataFrame | None:
    """The readings of the cells that have several, one of them between two steps. Too many are refused."""
    if grid.between is None:
        return None
    written = rows.as_written(grid, np.isin(grid.steps, grid.steps[grid.between])).dropna(how="all")
    written = written[~written.index.duplicated()]
    written = written[written.index.droplevel("time").duplicated(keep=False)]
    steps = written.index.unique("step")
    if len(written) > max(2 * STRAYS * rows.stamps.filled.sum() * _per_row(rows), 6 * len(rows.nodes)):
        row = int(np.argmax(grid.between & np.isin(grid.steps, grid.times.get_indexer(steps))))
        time = rows.stamps.times[rows.stamps.codes[row]]
        raise rows.stamps.table.error(
            row,
            f"{time} lies between two steps of the training period's grid, {grid.period}, and {len(steps):,} steps "
            "have several rows. Say how to combine them, as in dataset.step=1h and dataset.step_rule=mean or sum.",
        )
    return written


def _per_row(rows: Rows) -> int:
    return len(rows.nodes) if rows.stamps.nodes is None else 1


def _without_partial_sums(cells: np.ndarray, rows: Rows, grid: Grid, pattern: RowPattern, ends: list[int]) -> list[str]:
    """Makes them missing, in place."""
    stamps, lacking = rows.stamps, np.zeros(cells.shape, bool)
    if pattern.absent_is_zero:
        lacking[ends] = True
        row, node = np.nonzero(rows.unknown & (grid.steps >= 0)[:, None])
        if stamps.nodes is not None:
            lacking[grid.steps[row], stamps.nodes[row]] = True
        else:
            lacking[grid.steps[row], 0, node] = True
    else:
        before = None
        for column, filled in enumerate(~np.isnan(rows.numbers.T)):
            if before is None or not np.array_equal(filled, before):
                before, found = filled, lacks_rows(stamps, grid, filled, pattern)
            lacking[:, : found.shape[1], column] = found
    lacking &= ~np.isnan(cells)
    cells[lacking] = np.nan
    if not lacking.any():
        return []
    step, place, column = map(int, np.unravel_index(lacking.argmax(), lacking.shape))
    name = rows.nodes[column if stamps.nodes is None else place]
    way = "" if pattern.absent_is_zero else " If an absent row means zero, set dataset.absent_rows=zero."
    return [
        f"{stamps.table.name}: the rows of {quote(name)} cover only a part of the step at {grid.times[step]}, so its "
        f"sum counts as missing ({lacking.sum():,} such sums).{way}"
    ]
