"""Reads a user's readings, from a wide or a long table: its layout, then its rows, their grid, and the cells."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.series.categories import choose_categories, encode_categories, holds_words
from data_pipelines.series.cells import fill_cells
from data_pipelines.series.grid import FEW, MAX_STEPS, fit_grid, learn_grid
from data_pipelines.series.layouts import Layout, read_layout
from data_pipelines.series.partial_steps import row_pattern, with_absent_rows, without_partial_ends
from data_pipelines.series.rows import Grid, Rows
from data_pipelines.series.series import MAX_READINGS, RowPattern, Series, is_among
from data_pipelines.series.splits import training_steps
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.kinds import input_kind, kind_of
from data_pipelines.tables.names import fold
from data_pipelines.tables.numbers import holds_notes, read_columns
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.table import TOTAL, Table, warn_of_twins
from data_pipelines.tables.time_zones import in_followed_zone, is_offset
from data_pipelines.tables.times import expect_numbers, read_times, shown_day_first, with_day_first


@dataclass(frozen=True)
class Trained:
    """What a model knows of its training table, and a short new one cannot show.

    Attributes:
        period: As in ``Series``. Unless its steps were ``even``, rows stay as they are, even if they lie on its grid.
        inputs: Those of its ``variables`` that it does not forecast, its categories included.
        timezone: That of its times, for a table whose zone the user does not name.
        day_first: How to read dates of which neither the user nor any one shows the order.
        step: The time of its last step.
    """

    period: str | float = 1.0
    even: bool = True
    nodes: Sequence[str] = ()
    variables: Sequence[str] = ()
    inputs: Sequence[str] = ()
    timezone: str | None = None
    day_first: bool | None = None
    step: pd.Timestamp | float | None = None
    pattern: RowPattern | None = None


def read_series(
    series: Sources,
    edges: Sources | None = None,
    *,
    targets: Sequence[str] | None = None,
    format: TableFormat = AS_FOUND,
    missing_values: Sequence[float] = (),
    val_start: object = None,
    test_start: object = None,
    inputs: Sequence[str] | None = None,
) -> Series:
    """Reads a wide table (times, then a column per node) or a long one (times, nodes, then variables) to train on.

    Nodes are sorted by name, and so are the variables, targets first: the order of rows and columns changes
    nothing. Holes in a regular grid of times become steps whose readings are all missing.

    Args:
        series: What ``read_table`` takes. A DataFrame's index may hold the times.
        edges: The links, as ``read_edges`` takes them.
        targets: The variables to forecast; None for all. A wide table's one variable is ``value``.
        format: The user's options.
        missing_values: Numbers that stand for no reading. 0 does so in the targets alone.
        val_start: With ``test_start``, ends the training period, from which the grid and the categories are learned.
        test_start: See ``val_start``.
        inputs: Those of a model that training starts from. Columns then keep their types and categories.
    """
    layout, rows, format = _read_rows(series, format, missing_values, Trained(inputs=inputs or ()), targets)
    if total := next(filter(TOTAL.fullmatch, rows.names), None):
        rows.table.warn(f"{quote(total)} is read as a node. If it holds totals, delete it.")
    judged = training_steps(rows.times, val_start, test_start)
    early, early_rows = rows.before(judged if judged >= FEW else len(rows.times))
    stated = format.absent_rows
    if format.rule == "sum":
        format = with_absent_rows(format, early, rows.targets[early_rows], None)
    grid = learn_grid(rows, format, val_start, test_start)
    if pattern := row_pattern(early, replace(grid, steps=grid.steps[early_rows]), format, None):
        grid = without_partial_ends(rows, grid, pattern)
    if format.absent_rows == "missing" and not stated:
        _warn_of_absent_rows(rows, grid)
    training = (grid.steps >= 0) & (grid.steps < training_steps(grid.times, val_start, test_start))
    rows = _with_flags(layout, rows, grid, inputs, training)
    if pattern is not None and format.rule == "sum":
        pattern = replace(pattern, summed=len(rows.variables))
    if format.step is None:
        rows.strays(grid)  # refuses too many
    return _completed(*fill_cells(rows, grid, format.rule, pattern, whole_ends=True), layout, edges, format)


def read_series_for(
    trained: Trained,
    series: Sources,
    edges: Sources | None = None,
    format: TableFormat = AS_FOUND,
    missing_values: Sequence[float] = (),
) -> Series:
    """As ``read_series``, for a trained model. One row is enough, and rows of another step length are refused."""
    format = expect_numbers(format, not isinstance(trained.period, str))
    layout, rows, format = _read_rows(series, format, missing_values, trained, None)
    format = with_absent_rows(format, rows, rows.targets, trained.pattern)
    grid = fit_grid(rows, format, trained.period, trained.even, trained.step)
    pattern = row_pattern(rows, grid, format, trained.pattern)
    rows = _with_flags(layout, rows, grid, trained.inputs, rows.filled)
    strays = rows.strays(grid) if format.step is None else None
    found = _completed(*fill_cells(rows, grid, format.rule, pattern), layout, edges, format)
    return replace(found, tail=rows.tail(grid), strays=strays)


def _read_rows(
    source: Sources, format: TableFormat, sentinels: Sequence[float], trained: Trained, targets: Sequence[str] | None
) -> tuple[Layout, Rows, TableFormat]:
    """The rows with their columns of numbers, and ``format`` with what the model and the ``sentinels`` settle."""
    layout = read_layout(source, format, trained.day_first, trained.nodes, trained.variables)
    table, targets = layout.table, [targets] if isinstance(targets, str) else targets and list(map(str, targets))
    columns = _number_columns(layout, targets, trained)
    nodes, names = (None, columns) if layout.node is None else table.names(layout.node)
    warn_of_twins(table, names)
    variables, num_targets = _order(table, ["value"] if nodes is None else columns, targets)
    format = with_day_first(table, layout.times[0], format, trained.day_first)
    codes, times = _read_times(table, layout.times, format, nodes, trained)

    columns = columns if nodes is None else variables
    numbers, inputs = read_columns(table, columns, format.decimal), {*variables[num_targets:], *trained.inputs}
    # Sentinels must not be averaged, or be a sign of open hours.
    coded = is_among(numbers.T, sentinels).T
    coded &= (numbers != 0) | ~np.isin(list(map(fold, columns)), list(map(fold, inputs)))
    numbers[coded] = np.nan
    if format.rule == "sum" and 0 in sentinels:
        format = replace(format, absent_rows="missing")
    filled = ~np.isnan(numbers).all(1)
    return layout, Rows(table, codes, times, nodes, names, filled, variables, num_targets, numbers, coded), format


def _number_columns(layout: Layout, targets: Sequence[str] | None, trained: Trained) -> list[str]:
    """Sorted. A sensor or a target with many faulty cells is among them, so that it is refused."""
    table, others = layout.table, sorted(layout.table.others(*layout.times, layout.node))
    if layout.node is None:
        columns = [name for name in others if not holds_notes(table.columns[name])]
    else:
        judge = kind_of if targets is None and not trained.variables else input_kind
        known = [*(targets or ()), *trained.inputs, *trained.variables]
        columns = [name for name in others if not holds_words(table, name, known, judge)]
    if not columns:
        raise DataError(f"{table.name} has no column of readings beside {quote(', '.join(table.columns))}.")
    return columns


def _order(table: Table, variables: list[str], targets: Sequence[str] | None) -> tuple[list[str], int]:
    """The variables with the targets first, and the number of targets."""
    if targets is None:
        return variables, len(variables)
    spellings = {fold(name): name for name in variables} | {name: name for name in variables}
    chosen = set()
    for target in targets:
        if (name := spellings.get(target) or spellings.get(fold(target))) is None:
            hint = did_you_mean(target, variables) or f" It has: {', '.join(variables)}."
            raise DataError(f'{table.name} has no variable "{target}", which dataset.targets names.{hint}')
        chosen.add(name)
    if not chosen:
        raise DataError("dataset.targets is empty. Name a variable, or leave it out to forecast them all.")
    return sorted(variables, key=lambda name: name not in chosen), len(chosen)


def _read_times(
    table: Table, columns: list[str], format: TableFormat, nodes: np.ndarray | None, trained: Trained
) -> tuple[np.ndarray, pd.Index]:
    """A model that has seen one offset only follows the table's, if the clocks have changed since."""
    if format.timezone or not (trained.timezone and is_offset(trained.timezone)):
        return read_times(table, columns, replace(format, timezone=format.timezone or trained.timezone), nodes)
    codes, times = read_times(table, columns, format, nodes)
    if not isinstance(times, pd.DatetimeIndex):
        return codes, times
    if times.tz is None:
        return codes, times.tz_localize(trained.timezone)
    return codes, in_followed_zone(times, trained.timezone, trained.step)


def _warn_of_absent_rows(rows: Rows, grid: Grid) -> None:
    kept = grid.steps >= 0
    steps = pd.Series(grid.steps[kept]).groupby(np.zeros(kept.sum()) if rows.nodes is None else rows.nodes[kept])
    if (steps.nunique() <= steps.max() - steps.min()).any():
        cause = "its rows come regularly, as a meter's do, so a step without any is missing."
        rows.table.warn(f"{cause} If it means zero, set dataset.absent_rows=zero.")


def _with_flags(layout: Layout, rows: Rows, grid: Grid, inputs: Sequence[str] | None, training: np.ndarray) -> Rows:
    """Adds the flags that a long table's words give, as ``choose_categories`` chooses them."""
    table, read = rows.table, set(rows.names if rows.nodes is None else rows.variables)
    words = sorted(set(table.others(*layout.times, layout.node)) - read)
    categories = {} if rows.nodes is None else choose_categories(rows, words, inputs, training)
    if notes := [name for name in words if name not in categories]:
        table.warn(f"left out {quote(', '.join(notes))}: words, not numbers.")
    variables = [*rows.variables, *(name for found in categories.values() for name in found)]
    if (steps := len(grid.times)) * len(rows.names) * len(variables) > MAX_READINGS or steps > MAX_STEPS:
        raise DataError(
            f"{table.name} spans {steps:,} steps × {len(rows.names):,} nodes × {len(variables)} variables, and the "
            f"limit is {MAX_STEPS:,} steps and {MAX_READINGS:,} readings, missing ones included. Use a part of it, or "
            "state a grid that the nodes share, as in dataset.step=1h."
        )
    flags = [x for name, found in categories.items() for x in encode_categories(table, name, found).values()]
    return replace(rows, variables=variables, numbers=np.column_stack([rows.numbers, *flags])) if flags else rows


def _completed(series: Series, notes: list[str], layout: Layout, edges: Sources | None, format: TableFormat) -> Series:
    for note in notes:
        warnings.warn(note, stacklevel=3)
    links = read_edges(edges, series.nodes, series.times, format, layout.table.name, series.period)
    day_first = shown_day_first(layout.table, layout.times[0])
    return replace(series, edges=links, day_first=day_first, node_columns=layout.node_columns)
