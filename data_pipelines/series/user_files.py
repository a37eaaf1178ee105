"""Reads a user's readings, from a wide or a long table."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.series import READINGS, Series
from data_pipelines.series.times import fill_grid, find_period, grid_steps
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.numbers import find_decimal, holds_notes, read_numbers
from data_pipelines.tables.reading import Source, read_table
from data_pipelines.tables.table import Table, fold, plain_spelling, quote
from data_pipelines.tables.times import (
    COUNT_HEADINGS,
    TIME_HEADINGS,
    expect_numbers,
    find_times,
    read_times,
    shown_day_first,
)

__all__ = ["TableFormat", "read_edges", "read_series"]

MAX_READINGS = 250_000_000
MAX_STEPS = 5_000_000

NODE_HEADINGS = ("node", "node_id", "sensor", "sensor_id", "station", "station_id", "unique_id", "id")


def read_series(
    series: Source,
    edges: Source | None = None,
    *,
    targets: Sequence[str] | None = None,
    format: TableFormat = AS_FOUND,
    period: str | float | None = None,
    uneven: bool = False,
    day_first: bool | None = None,
) -> Series:
    """Reads a wide table (times, then a column per node) or a long one (times, nodes, then variables).

    Nodes are sorted by name, and so are the variables, targets first: the order of rows and columns changes
    nothing. Holes in a regular grid of times become steps whose readings are all missing.

    Args:
        series: A CSV or Parquet file, or a DataFrame, whose index may hold the times.
        edges: The links, as ``read_edges`` takes them.
        targets: The variables to forecast; None for all. A wide table's one variable is ``value``.
        format: The user's options.
        period: The gap between steps if it is known, as it is to a trained model. One row is then enough.
        uneven: With ``period``, keeps the rows as they are even if they happen to lie on its grid.
        day_first: How to read dates of which neither ``format`` nor any one shows the order.
    """
    given = [name for name in (format.time_column, format.node_column) if name]
    table = read_table(series, format, "series", given or [*TIME_HEADINGS, *COUNT_HEADINGS, *NODE_HEADINGS])
    time_columns, node_column, columns = _find_columns(table, format)
    node_codes, nodes = (None, columns) if node_column is None else table.names(node_column)
    _warn_of_twins(table, nodes)
    variables, num_targets = _order(table, ["value"] if node_column is None else columns, targets)

    format = expect_numbers(format, isinstance(period, int | float))
    shown = shown_day_first(table, time_columns[0])
    if format.day_first is None and shown is None:
        format = replace(format, day_first=day_first)
    time_codes, times = read_times(table, time_columns, format, node_codes)
    period, steps = _find_steps(table, time_codes, times, period, uneven)
    shape = (len(times) if steps is None else int(steps[-1]) + 1, len(nodes), len(variables))
    _check_shape(table, shape, time_codes, times)
    check_repeats(table, time_codes, times, node_codes, nodes)
    if steps is not None:
        time_codes, times = steps.astype(np.int32)[time_codes], fill_grid(times, steps, period)

    decimal = find_decimal(table, columns, format.decimal)
    values = np.full(shape, np.nan)
    if node_codes is None:
        for node, column in enumerate(columns):
            values[time_codes, node, 0] = read_numbers(table, column, decimal)
    else:
        for variable, column in enumerate(variables):
            values[time_codes, node_codes, variable] = read_numbers(table, column, decimal)
    return Series(
        values=torch.from_numpy(values).to(READINGS),
        nodes=tuple(nodes),
        variables=tuple(variables),
        num_targets=num_targets,
        times=times,
        period=period,
        edges=read_edges(edges, nodes, times, format, table.name),
        day_first=shown,
    )


def _find_columns(table: Table, format: TableFormat) -> tuple[list[str], str | None, list[str]]:
    """The columns of the times, that of the nodes if the table is long, and the sorted rest."""
    if not len(table):
        raise DataError(f"{table.name} has headings but no rows.")
    times = find_times(table, format)
    headings = quote(", ".join(table.columns))
    if not times:
        raise DataError(f'{table.name} has no column "time" among {headings}. Add one, or set dataset.time_column.')
    if looks_like_date(times[0]):
        raise DataError(f"{table.name} starts with readings, {headings}. Add a line of headings above them.")
    node = table.find(NODE_HEADINGS) if format.node_column is None else table.require(format.node_column, "node_column")
    rest = sorted(table.columns.keys() - {*times, node, ""})
    if notes := [name for name in rest if holds_notes(table.columns[name])]:
        warnings.warn(f"{table.name}: left out {quote(', '.join(notes))}: words, not numbers.", stacklevel=3)
        rest = sorted(set(rest) - set(notes))
    if not rest:
        raise DataError(f"{table.name} has no column of readings beside {headings}.")
    return times, node, rest


def _warn_of_twins(table: Table, nodes: list[str]) -> None:
    """A name typed in two ways would split one node's readings without notice."""
    first: dict[str, str] = {}
    for name in nodes:
        twin = first.setdefault(plain_spelling(name), name)
        if twin != name:
            message = f"{quote(twin)} and {quote(name)} are read as two nodes. If they are one, spell them alike."
            warnings.warn(f"{table.name}: {message}", stacklevel=3)
            return


def _order(table: Table, variables: list[str], targets: Sequence[str] | None) -> tuple[list[str], int]:
    """The variables with the targets first, and the number of targets."""
    if targets is None:
        return variables, len(variables)
    spellings = {fold(name): name for name in variables} | {name: name for name in variables}
    chosen = set()
    for target in [targets] if isinstance(targets, str) else map(str, targets):
        if (name := spellings.get(target) or spellings.get(fold(target))) is None:
            hint = did_you_mean(target, variables) or f" It has: {', '.join(variables)}."
            raise DataError(f'{table.name} has no variable "{target}", which dataset.targets names.{hint}')
        chosen.add(name)
    if not chosen:
        raise DataError("dataset.targets is empty. Name a variable, or leave it out to forecast them all.")
    return sorted(variables, key=lambda name: name not in chosen), len(chosen)


def _find_steps(
    table: Table, codes: np.ndarray, times: pd.Index, period: str | float | None, uneven: bool
) -> tuple[str | float, np.ndarray | None]:
    """The period, and the step of each time on its grid; None if they are uneven."""
    if period is None:
        if len(times) < 2:
            raise DataError(f"{table.name} has only one time, {times[0]}. A series needs rows for more.")
        period = find_period(times)
        return period, grid_steps(times, period)
    if isinstance(period, str) != isinstance(times, pd.DatetimeIndex):
        kind = "dates" if isinstance(period, str) else "numbers"
        raise table.error(0, f"the time is {times[codes[0]]}, but a period of {period} needs {kind} as times.")
    if uneven:
        return period, None
    steps = grid_steps(times, period)
    # A few uneven times can look regular by chance; many show that the table has another period.
    if steps is None and len(times) >= 8:
        own = find_period(times)
        if (own_steps := grid_steps(times, own)) is not None and own_steps[-1] == len(times) - 1:
            raise DataError(f"{table.name} has a step every {own}, not every {period}. Resample it.")
    return period, steps


def _check_shape(table: Table, shape: tuple[int, int, int], codes: np.ndarray, times: pd.Index) -> None:
    steps, nodes, variables = shape
    if steps > min(MAX_STEPS, 10_000 + 100 * len(times)) and steps > len(times):
        late = int(np.argmax(times[1:] - times[:-1])) + 1
        stray = late if late > len(times) / 2 else late - 1
        raise table.error(
            np.argmax(codes == stray),
            f"nothing lies between {times[late - 1]} and {times[late]}, and filling the holes would turn "
            f"{len(times):,} steps into {steps:,}. Correct the time, or use the rows on one side of the gap.",
        )
    if steps > MAX_STEPS or steps * nodes * variables > MAX_READINGS:
        raise DataError(
            f"{table.name} spans {steps:,} steps × {nodes:,} nodes × {variables} variables, and the limit is "
            f"{MAX_STEPS:,} steps and {MAX_READINGS:,} readings, missing ones included. Use a part of it, or "
            "round the times so that the nodes share them."
        )


def check_repeats(
    table: Table, time_codes: np.ndarray, times: pd.Index, node_codes: np.ndarray | None, nodes: list[str]
) -> None:
    cells = time_codes if node_codes is None else time_codes * np.int32(len(nodes)) + node_codes
    seen = np.zeros(cells.max() + 1, dtype=bool)
    seen[cells] = True
    if np.count_nonzero(seen) == len(cells):
        return
    row = int(pd.Index(cells).duplicated().argmax())
    time = times[time_codes[row]]
    what = f"{time}" if node_codes is None else f"node {quote(nodes[node_codes[row]])} at {time}"
    cause = f"{what} already has a row, at {table.place(int(np.argmax(cells == cells[row])))}. Keep one of them."
    if node_codes is None and len(cells) >= 2 * len(times):
        cause += " If a column holds the nodes' names, set dataset.node_column."
    elif isinstance(time, pd.Timestamp) and time.tz is None and time.day_of_week >= 4 and (time.hour + 1) % 24 <= 4:
        cause += " If the clocks went back that night, name the zone, as in dataset.timezone=Europe/Berlin."
    raise table.error(row, cause)
