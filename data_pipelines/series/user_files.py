"""Reads a user's readings, from a wide or a long table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.categories import encode_categories, find_categories, trained_categories
from data_pipelines.series.cells import MAX_READINGS, Rows, check_size, fill_cells, strays_of, tail_of
from data_pipelines.series.grid import FEW, fit_grid, learn_grid
from data_pipelines.series.layouts import NODE_HEADINGS, read_readings
from data_pipelines.series.partial_steps import learn_pattern, partial_ends, with_absent_rows
from data_pipelines.series.series import RowPattern, Series, is_among
from data_pipelines.series.splits import training_steps
from data_pipelines.series.stamps import Grid, Stamps
from data_pipelines.series.user_edges import read_edges
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.kinds import input_kind, kind_of
from data_pipelines.tables.numbers import find_decimal, holds_notes, read_numbers
from data_pipelines.tables.reading import Sources
from data_pipelines.tables.table import TOTAL, Table, fold, quote, warn_of_twins
from data_pipelines.tables.time_zones import in_followed_zone, is_offset
from data_pipelines.tables.times import expect_numbers, find_times, read_times, shown_day_first, with_day_first

__all__ = ["MAX_READINGS", "NODE_HEADINGS", "TableFormat", "Trained", "read_edges", "read_series"]


@dataclass(frozen=True)
class Trained:
    """What a model knows of its training table, and a short new one cannot show.

    Attributes:
        timezone: That of its times, for a table whose zone the user does not name.
        step: The time of its last step.
    """

    nodes: Sequence[str] = ()
    variables: Sequence[str] = ()
    timezone: str | None = None
    step: pd.Timestamp | float | None = None
    pattern: RowPattern | None = None


UNTRAINED = Trained()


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
    trained: Trained = UNTRAINED,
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
        trained: With ``period``, the rest of what the model knows.
    """
    format = expect_numbers(format, isinstance(period, int | float))
    table, own_format, node_columns = read_readings(series, format, day_first, trained.nodes, trained.variables)
    time_columns, node_column, columns, words = _find_columns(table, own_format, targets, inputs, trained)
    node_codes, nodes = (None, columns) if node_column is None else table.names(node_column)
    warn_of_twins(table, nodes)
    if period is None and (total := next(filter(TOTAL.fullmatch, nodes), None)):
        warnings.warn(f"{table.name}: {quote(total)} is read as a node. If it holds totals, delete it.", stacklevel=2)
    variables, num_targets = _order(table, ["value"] if node_column is None else columns, targets)

    format = with_day_first(table, time_columns[0], format, day_first)
    time_codes, times = _read_times(table, time_columns, format, node_codes, trained)
    columns = columns if node_codes is None else variables
    only_read = {fold(name) for name in (*variables[num_targets:], *inputs)}
    numbers, coded = _read_readings(table, columns, format, missing_values, only_read)
    stamps = Stamps(table, time_codes, times, node_codes, ~np.isnan(numbers).all(1))
    judged = training_steps(times, val_start, test_start) if period is None else len(times)
    early, early_rows = stamps.before(judged if judged >= FEW else len(times))
    if format.rule == "sum" and 0 in missing_values:
        format = replace(format, absent_rows="missing")
    is_stated = format.absent_rows is not None
    if format.rule == "sum":
        amounts = numbers[early_rows, : None if node_codes is None else num_targets]
        format = with_absent_rows(format, early, amounts, trained.pattern)
    if period is None:
        grid = learn_grid(stamps, format, val_start, test_start)
    else:
        grid = fit_grid(stamps, format, period, not uneven, trained.step)
    pattern, partial = None, (False, False)
    if format.step is not None:
        pattern = trained.pattern or learn_pattern(early, replace(grid, steps=grid.steps[early_rows]), format)
        pattern = replace(pattern, absent_is_zero=format.absent_rows == "zero")
        partial = partial_ends(stamps, grid, pattern, own_margins=period is None)
    if period is None:
        grid, partial = _without_ends(table, grid, partial), (False, False)
        if format.absent_rows == "missing" and not is_stated:
            _warn_of_absent_rows(stamps, grid)

    categories = {name: trained_categories(name, inputs) for name in table.columns if node_codes is not None}
    if period is None and node_codes is not None:
        training = (grid.steps >= 0) & (grid.steps < training_steps(grid.times, val_start, test_start))
        categories = {name: find_categories(table, name, training, node_codes) for name in words}
    categories = {name: found for name, found in categories.items() if found}
    if notes := [name for name in words if name not in categories]:
        warnings.warn(f"{table.name}: left out {quote(', '.join(notes))}: words, not numbers.", stacklevel=2)
    variables = [*variables, *(name for found in categories.values() for name in found)]
    check_size(table, len(grid.times), len(nodes), len(variables))
    flags = [x for name, found in categories.items() for x in encode_categories(table, name, found).values()]
    rows = Rows(stamps, nodes, variables, num_targets, np.column_stack([numbers, *flags]) if flags else numbers, coded)
    if pattern is not None and format.rule == "sum" and period is None:
        pattern = replace(pattern, summed=len(variables))

    strays = strays_of(rows, grid) if format.step is None else None
    found, messages = fill_cells(rows, grid, format.rule, pattern, partial)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return replace(
        found,
        edges=read_edges(edges, nodes, grid.times, format, table.name, grid.period),
        day_first=shown_day_first(table, time_columns[0]),
        node_columns=node_columns,
        tail=None if period is None else tail_of(rows, grid),
        strays=None if period is None else strays,
    )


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


def _without_ends(table: Table, grid: Grid, partial: tuple[bool, bool]) -> Grid:
    """A step that has begun before the first row, or is not over at the last, is no example to learn from."""
    used = np.unique(grid.steps[grid.steps >= 0])
    kept = used[int(partial[0]) : len(used) - partial[1]]
    if len(kept) in (0, len(used)):
        return grid
    steps = " and ".join(map(str, grid.times[np.setdiff1d(used, kept)]))
    warnings.warn(
        f"{table.name}: the rows cover the step at {steps} only in part, so it is not trained on.", stacklevel=3
    )
    inside = (grid.steps >= kept[0]) & (grid.steps <= kept[-1])
    return replace(grid, times=grid.times[kept[0] : kept[-1] + 1], steps=np.where(inside, grid.steps - kept[0], -1))


def _warn_of_absent_rows(stamps: Stamps, grid: Grid) -> None:
    kept = grid.steps >= 0
    steps = pd.Series(grid.steps[kept]).groupby(np.zeros(kept.sum()) if stamps.nodes is None else stamps.nodes[kept])
    if (steps.nunique() <= steps.max() - steps.min()).any():
        cause = "its rows come regularly, as a meter's do, so a step without any is missing."
        warnings.warn(f"{stamps.table.name}: {cause} If it means zero, set dataset.absent_rows=zero.", stacklevel=3)


def _find_columns(
    table: Table, format: TableFormat, targets: Sequence[str] | None, inputs: Sequence[str], trained: Trained
) -> tuple[list[str], str | None, list[str], list[str]]:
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
    node = (
        table.find(NODE_HEADINGS)
        if format.node_column is None
        else table.require(format.node_columns[0], "node_column")
    )
    rest = sorted(table.columns.keys() - {*times, node, ""})
    wanted = {fold(name) for name in ([targets] if isinstance(targets, str) else targets or ())}
    numeric = wanted.union(map(fold, (*inputs, *trained.variables)))

    def holds_words(name: str) -> bool:
        # A sensor or a target with many faulty cells must be refused, and a model's variables keep their types.
        if node is None:
            return holds_notes(table.columns[name])
        kind = kind_of if targets is None and not trained.variables else input_kind
        return bool(trained_categories(name, inputs)) or (fold(name) not in numeric and kind(table, name) != "number")

    words = list(filter(holds_words, rest))
    if len(words) == len(rest):
        raise DataError(f"{table.name} has no column of readings beside {headings}.")
    return times, node, sorted(set(rest) - set(words)), words


def _read_readings(
    table: Table, columns: list[str], format: TableFormat, missing_values: Sequence[float], inputs: set[str]
) -> tuple[np.ndarray, np.ndarray]:
    """``[rows, columns]``, and where those had sentinels, which must not be averaged or be a sign of open hours."""
    decimal, numbers = find_decimal(table, columns, format.decimal), np.empty((len(table), len(columns)), order="F")
    coded = np.zeros_like(numbers, bool)
    for column, marks, name in zip(numbers.T, coded.T, columns, strict=True):
        column[:] = read_numbers(table, name, decimal)
        if sentinels := [value for value in missing_values if value or fold(name) not in inputs]:
            marks[:] = is_among(column, sentinels)
            column[marks] = np.nan
    return numbers, coded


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
