"""Reads a user's readings, from a wide or a long table."""

import warnings
from collections.abc import Sequence

import numpy as np
import torch

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.categories import encode_categories, find_categories, trained_categories
from data_pipelines.series.grid import MAX_STEPS, Stamps, fit_grid, learn_grid
from data_pipelines.series.layouts import NODE_HEADINGS, read_readings
from data_pipelines.series.repeats import one_row_each
from data_pipelines.series.series import READINGS, Series, is_among
from data_pipelines.series.splits import training_steps
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.numbers import find_decimal, holds_notes, read_numbers
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.table import TOTAL, Table, fold, quote, warn_of_twins
from data_pipelines.tables.times import (
    expect_numbers,
    find_times,
    read_times,
    shown_day_first,
    with_day_first,
)

__all__ = ["NODE_HEADINGS", "TableFormat", "read_edges", "read_series"]

MAX_READINGS = 250_000_000


def read_series(
    series: Sources,
    edges: Sources | None = None,
    *,
    targets: Sequence[str] | None = None,
    format: TableFormat = AS_FOUND,
    period: str | float | None = None,
    uneven: bool = False,
    day_first: bool | None = None,
    inputs: Sequence[str] = (),
    missing_values: Sequence[float] = (),
    val_start: object = None,
    test_start: object = None,
) -> Series:
    """Reads a wide table (times, then a column per node) or a long one (times, nodes, then variables).

    Nodes are sorted by name, and so are the variables, targets first: the order of rows and columns changes
    nothing. Holes in a regular grid of times become steps whose readings are all missing.

    Args:
        series: What ``read_table`` takes. A DataFrame's index may hold the times.
        edges: The links, as ``read_edges`` takes them.
        targets: The variables to forecast; None for all. A wide table's one variable is ``value``.
        format: The user's options.
        period: The gap between steps if it is known, as it is to a trained model. One row is then enough, and
            rows of another step length are refused.
        uneven: With ``period``, keeps the rows as they are even if they happen to lie on its grid.
        day_first: How to read dates of which neither ``format`` nor any one shows the order.
        inputs: With ``period``, the variables that the model reads and does not forecast, its categories included.
        missing_values: Numbers that stand for no reading. 0 does so in the targets alone.
        val_start: With ``test_start``, ends the training period, from which the grid and the categories are learned.
        test_start: See ``val_start``.
    """
    format = expect_numbers(format, isinstance(period, int | float))
    table, own_format = read_readings(series, format, day_first)
    time_columns, node_column, columns, words = _find_columns(table, own_format)
    node_codes, nodes = (None, columns) if node_column is None else table.names(node_column)
    warn_of_twins(table, nodes)
    if period is None and (total := next(filter(TOTAL.fullmatch, nodes), None)):
        warnings.warn(f"{table.name}: {quote(total)} is read as a node. If it holds totals, delete it.", stacklevel=2)
    variables, num_targets = _order(table, ["value"] if node_column is None else columns, targets)

    format = with_day_first(table, time_columns[0], format, day_first)
    time_codes, times = read_times(table, time_columns, format, node_codes)
    columns = columns if node_codes is None else variables
    only_read = {fold(name) for name in (*variables[num_targets:], *inputs)}
    numbers = _read_readings(table, columns, format, missing_values, only_read)
    stamps = Stamps(table, time_codes, times, node_codes, ~np.isnan(numbers).all(1))
    if period is None:
        grid = learn_grid(stamps, format, val_start, test_start)
    else:
        grid = fit_grid(stamps, format, period, not uneven)

    categories = {name: trained_categories(name, inputs) for name in table.columns if node_codes is not None}
    if period is None and node_codes is not None and not format.first_reader:
        training = (grid.steps >= 0) & (grid.steps < training_steps(grid.times, val_start, test_start))
        categories = {name: find_categories(table, name, training, node_codes) for name in words}
    categories = {name: found for name, found in categories.items() if found}
    if notes := [name for name in words if name not in categories]:
        warnings.warn(f"{table.name}: left out {quote(', '.join(notes))}: words, not numbers.", stacklevel=2)
    variables = [*variables, *(name for found in categories.values() for name in found)]
    _check_size(table, len(grid.times), len(nodes), len(variables))
    flags = [x for name, found in categories.items() for x in encode_categories(table, name, found).values()]
    numbers = np.column_stack([numbers, *flags]) if flags else numbers

    steps, places, numbers = one_row_each(stamps, grid.steps, nodes, numbers, format.rule, notes)
    values = np.full((len(grid.times), len(nodes), len(variables)), np.nan)
    if node_codes is None:
        values[steps, :, 0] = numbers
    else:
        values[steps, places] = numbers
    return Series(
        values=torch.from_numpy(values).to(READINGS),
        nodes=tuple(nodes),
        variables=tuple(variables),
        num_targets=num_targets,
        times=grid.times,
        period=grid.period,
        edges=read_edges(edges, nodes, grid.times, format, table.name, grid.period),
        day_first=shown_day_first(table, time_columns[0]),
    )


def _find_columns(table: Table, format: TableFormat) -> tuple[list[str], str | None, list[str], list[str]]:
    """The columns of the times, that of the nodes if the table is long, and the sorted ones of numbers and of words."""
    if not len(table):
        raise DataError(f"{table.name} has headings but no rows.")
    times = find_times(table, format)
    headings = quote(", ".join(table.columns))
    if not times and table.kind_of_row(0):
        raise table.cell_error(0, "it has no time")
    if not times:
        way = "Add one, or set dataset.time_column; or dataset.node_rows=true, if each row is a node."
        raise DataError(f'{table.name} has no column "time" among {headings}. {way}')
    if looks_like_date(times[0]):
        way = "Add a line of headings above them, or set dataset.header_line=0."
        raise DataError(f"{table.name} starts with readings, {headings}. {way}")
    node = table.find(NODE_HEADINGS) if format.node_column is None else table.require(format.node_column, "node_column")
    rest = sorted(table.columns.keys() - {*times, node, ""})
    words = [name for name in rest if holds_notes(table.columns[name])]
    if len(words) == len(rest):
        raise DataError(f"{table.name} has no column of readings beside {headings}.")
    return times, node, sorted(set(rest) - set(words)), words


def _read_readings(
    table: Table, columns: list[str], format: TableFormat, missing_values: Sequence[float], inputs: set[str]
) -> np.ndarray:
    """``[rows, columns]``. Sentinels go now, so that they are never averaged, nor taken for a sign of open hours."""
    decimal, numbers = find_decimal(table, columns, format.decimal), np.empty((len(table), len(columns)), order="F")
    for column, name in zip(numbers.T, columns, strict=True):
        column[:] = read_numbers(table, name, decimal)
        if sentinels := [value for value in missing_values if value or fold(name) not in inputs]:
            column[is_among(column, sentinels)] = np.nan
    return numbers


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


def _check_size(table: Table, steps: int, nodes: int, variables: int) -> None:
    if steps * nodes * variables > MAX_READINGS or steps > MAX_STEPS:
        raise DataError(
            f"{table.name} spans {steps:,} steps × {nodes:,} nodes × {variables} variables, and the limit is "
            f"{MAX_STEPS:,} steps and {MAX_READINGS:,} readings, missing ones included. Use a part of it, or "
            "state a grid that the nodes share, as in dataset.step=1h."
        )
