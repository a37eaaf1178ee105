"""Reads a user's links, from a list of pairs or a square matrix."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.series.edges import edges_from_index, no_edges
from data_pipelines.series.grid import snap
from data_pipelines.series.series import Edges
from data_pipelines.series.times import grid_steps, is_open
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.node_columns import with_end_columns
from data_pipelines.tables.numbers import Marks, find_decimal, holds_notes, read_numbers
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table, as_name, fold, quote
from data_pipelines.tables.time_columns import beside, first_cell
from data_pipelines.tables.times import expect_numbers, find_times, read_times

SOURCES = ("source", "src", "from")
TARGETS = ("target", "dst", "to", "destination")


def read_edges(
    edges: Sources | None,
    nodes: Sequence[str],
    times: pd.Index | None,
    format: TableFormat = AS_FOUND,
    series_name: str = "the series",
    period: str | float | None = None,
) -> Edges:
    """Reads ``source,target[,weight][,time]``, or a matrix whose rows are the sources.

    The result is sorted, and has no edges of weight 0 and none from before or after ``times``.

    Args:
        edges: A file or a DataFrame; None for no edges.
        nodes: The names that the edges may join.
        times: The times of the series' steps; None for a static graph, whose edges' times are passed over.
        format: The user's options. Its ``header_line`` is the series' alone, but with 0 the edges need none either.
        series_name: What messages call the table that ``nodes`` came from.
        period: That of ``times``. The edges' stamps are moved to its steps as the readings' are.
    """
    if edges is None:
        return no_edges()
    table = _without_headings(edges, nodes, format) if format.header_line == 0 else None
    if table is None:
        table = _read_list(edges, format, "edges")
    known = _Nodes(nodes, series_name)
    ends = [column for column in (table.find(SOURCES), table.find(TARGETS)) if column]
    step = None
    if len(ends) < 2 or set(nodes) <= table.columns.keys():
        index, weight = _read_matrix(table, known, format)
    elif not len(table):
        return no_edges()
    else:
        index = np.stack([known.of_rows(table, column) for column in ends])
        weight, step = _read_attributes(table, ends, index[0] * len(nodes) + index[1], times, period, format)

    order = np.lexsort((weight, index[1], index[0], *([] if step is None else [step])))
    order = order[(weight[order] > 0) & (step is None or step[order] >= 0)]
    found = edges_from_index(index[:, order], weight[order])
    return found if step is None else replace(found, step=torch.from_numpy(step[order]))


def _read_list(source: Sources, format: TableFormat, role: str) -> Table:
    return with_end_columns(read_table(source, replace(format, header_line=None), role, [*SOURCES, *TARGETS]), format)


def _without_headings(edges: Sources, nodes: Sequence[str], format: TableFormat) -> Table | None:
    """A matrix whose rows and columns are the nodes 1, 2, …, or a list; None if the file has headings after all."""
    table = read_table(edges, format, "edges")
    first = {fold(first_cell(table, name)) for name in table.columns}
    if "1" not in table.columns or "" in table.columns or first.intersection(SOURCES):
        return None
    if len(table) == len(table.columns) == len(nodes):
        return table
    if len(table) == len(table.columns) > 3 and len(table) - 1 != len(nodes):
        raise DataError(f"{table.name} is a matrix of {len(table):,} nodes, and the data have {len(nodes):,}.")
    if len(table.columns) > 3 or len(table) - 1 == len(nodes) <= len(table.columns):
        return None
    return table.mapped(lambda columns: dict(zip(("source", "target", "weight"), columns.values(), strict=False)))


def read_pairs(pairs: Sources, nodes: Sequence[str], format: TableFormat, owner: str) -> Tensor:
    """``[2, rows]`` positions among ``nodes``, from the columns ``source`` and ``target``. ``owner`` has the nodes."""
    table = _read_list(pairs, format, "pairs")
    ends = [column for column in (table.find(SOURCES), table.find(TARGETS)) if column]
    if len(ends) < 2 or not len(table):
        raise DataError(f"{table.name} needs the headings source and target, and rows below them.")
    return torch.from_numpy(np.stack([_Nodes(nodes, owner).of_rows(table, column) for column in ends]))


class _Nodes:
    """Looks names up among the nodes of a series."""

    def __init__(self, names: Sequence[str], series_name: str) -> None:
        self.names: pd.Index = pd.Index(list(names))
        self.series_name = series_name

    def of_rows(self, table: Table, column: str) -> np.ndarray:
        codes, names = table.names(column)
        positions = self.names.get_indexer(pd.Index(names))[codes]
        if (positions < 0).any():
            row = np.argmax(positions < 0)
            raise table.cell_error(row, self.unknown(names[codes[row]]))
        return positions

    def unknown(self, name: str) -> str:
        alike = [other for other in self.names if fold(other) == fold(name)]
        hint = did_you_mean(alike[0] if alike else name, self.names) or " Add it there, or delete its edges."
        return f"node {quote(name)} is not in {self.series_name}.{hint}"


def _read_attributes(
    table: Table,
    ends: list[str],
    pairs: np.ndarray,
    times: pd.Index | None,
    period: str | float | None,
    format: TableFormat,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The weight and the step of each row of a list."""
    rest = replace(table, columns={name: cells for name, cells in table.columns.items() if name not in ("", *ends)})
    time_columns = find_times(rest, beside(rest, format))
    weighted = rest.find(["weight"])
    for name in rest.columns:
        # Notes are passed over, but figures under another heading were probably meant to be used.
        if name not in (weighted, *time_columns) and re.match(r"\s*[-+.]?\d", str(rest.columns[name][0])):
            raise DataError(
                f'{table.name}: column "{name}" is not one of source, target, weight and time. Rename or '
                "delete it. A larger weight is a stronger link, so a distance is not a weight."
            )
    weight = np.ones(len(table), np.float32)
    if weighted:
        weight = _read_weights(table, weighted, find_decimal(table, [weighted], format.decimal))
        if np.isnan(weight).any():
            raise table.error(np.isnan(weight).argmax(), "the weight is empty. Fill it in, or delete the row.")
    if not time_columns or times is None:
        return weight, None
    return weight, _read_steps(table, time_columns, pairs, times, period, format)


def _read_steps(
    table: Table,
    columns: list[str],
    pairs: np.ndarray,
    times: pd.Index,
    period: str | float | None,
    format: TableFormat,
) -> np.ndarray:
    """Each row's step, or -1 if it is from before or after the series, or from its closed hours."""
    zone = getattr(times, "tz", None)
    format = expect_numbers(format, not isinstance(times, pd.DatetimeIndex))
    codes, own = read_times(table, columns, replace(format, timezone=zone and str(zone)), pairs)
    dated = isinstance(own, pd.DatetimeIndex)
    if dated != isinstance(times, pd.DatetimeIndex) or (getattr(own, "tz", None) is None) != (zone is None):
        raise table.error(0, f"{own[codes[0]]} is not written like the series' {times[0]}. Write both alike.")
    between = np.ones(len(own), bool)
    if period is not None and grid_steps(times, period) is not None:
        own = snap(own, period, format)
        between = is_open(own, period)
    steps = times.get_indexer(own)
    if (between := between & (steps < 0) & (own > times[0]) & (own < times[-1])).any():
        row = np.argmax(between[codes])
        raise table.error(row, f"{own[codes[row]]} lies between two steps. Give the edge the time of one.")
    if (steps < 0).all():
        raise DataError(
            f"{table.name} has no edges from {times[0]} to {times[-1]}, the span of the series. "
            "Add them, or delete the time column to use all edges at every step."
        )
    return steps[codes].astype(np.int64)


def _read_matrix(table: Table, known: _Nodes, format: TableFormat) -> tuple[np.ndarray, np.ndarray]:
    others = [name for name in table.columns if name not in known.names]
    labels = next((name for name in others if _names_rows(table, name)), None)
    unused = {"", labels, *(name for name in others if holds_notes(table.columns[name]))}
    headings = [name for name in table.columns if name not in unused]
    forms = "a list with the headings source and target, or a square matrix with the nodes' names as headings"
    if not headings or len(headings) != len(table):
        for row in [0, len(table) - 1] * (len(table) == len(headings) + 1):
            if table.kind_of_row(row):
                raise table.cell_error(row, "the matrix has one row too many")
        shape = f"{len(table)} rows below {quote(', '.join(table.columns))}"
        raise DataError(f"{table.name} has {shape}. Edges are {forms}.")
    columns = known.names.get_indexer(pd.Index(headings))
    if (columns < 0).any():
        raise DataError(f"{table.name}, headings: {known.unknown(headings[np.argmax(columns < 0)])} Edges are {forms}.")
    rows = columns if labels is None else known.of_rows(table, labels)
    if (twice := pd.Index(rows).duplicated()).any():
        row = twice.argmax()
        raise table.error(row, f"node {quote(known.names[rows[row]])} has two rows. Delete one.")
    decimal = find_decimal(table, headings, format.decimal)
    matrix = np.stack([_read_weights(table, name, decimal) for name in headings], axis=1)
    sources, targets = np.nonzero(matrix > 0)
    return np.stack([rows[sources], columns[targets]]), matrix[sources, targets]


def _names_rows(table: Table, column: str) -> bool:
    """Whether a column that is not a node's holds the names of a matrix's rows."""
    cells = [as_name(cell) for cell in table.columns[column]]
    if column == "" and cells != [str(row) for row in range(len(table))]:
        return True
    # A DataFrame's default index is an unnamed column too, but counts only if it matches the headings.
    matches = len(table.columns.keys() & cells)
    return matches == len(cells) if column == "" else matches > len(cells) / 2


def _read_weights(table: Table, column: str, decimal: Marks) -> np.ndarray:
    weights = read_numbers(table, column, decimal, np.float32)
    if (weights < 0).any():
        row = np.argmax(weights < 0)
        raise table.error(row, f'the weight {weights[row]:g} in column "{column}" is negative. Use 0 or more.')
    return weights
