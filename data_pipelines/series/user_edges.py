"""Reads a user's links, from a list of pairs or a square matrix."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.series.edges import edges_from_index, no_edges
from data_pipelines.series.period import is_open
from data_pipelines.series.series import Edges
from data_pipelines.series.snapping import snap
from data_pipelines.series.steps import grid_steps
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.names import as_name, fold, positions
from data_pipelines.tables.node_columns import with_end_columns
from data_pipelines.tables.numbers import holds_notes, read_columns
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table
from data_pipelines.tables.time_columns import beside, find_times
from data_pipelines.tables.times import read_times_like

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
    ends, step = _end_columns(table), None
    if len(ends) < 2 or set(nodes) <= table.columns.keys():
        index, weight = _read_matrix(table, nodes, series_name, format)
    elif not len(table):
        return no_edges()
    else:
        index = np.stack([_nodes_in(table, column, nodes, series_name) for column in ends])
        weight, time_columns = _read_attributes(table, ends, format)
        if time_columns and times is not None:
            codes, own = read_times_like(table, time_columns, format, times, index[0] * len(nodes) + index[1])
            step = _steps_of(table, codes, own, times, period, format)

    order = np.lexsort((weight, index[1], index[0], *([] if step is None else [step])))
    order = order[(weight[order] > 0) & (step is None or step[order] >= 0)]
    found = edges_from_index(index[:, order], weight[order])
    return found if step is None else replace(found, step=torch.from_numpy(step[order]))


def _read_list(source: Sources, format: TableFormat, role: str) -> Table:
    return with_end_columns(read_table(source, replace(format, header_line=None), role, [*SOURCES, *TARGETS]), format)


def _end_columns(table: Table) -> list[str]:
    return [column for column in (table.find(SOURCES), table.find(TARGETS)) if column]


def _without_headings(edges: Sources, nodes: Sequence[str], format: TableFormat) -> Table | None:
    """A matrix whose rows and columns are the nodes 1, 2, …, or a list; None if the file has headings after all."""
    table = read_table(edges, format, "edges")
    first = {fold(table.first_cell(name)) for name in table.columns}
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
    if len(ends := _end_columns(table)) < 2 or not len(table):
        raise DataError(f"{table.name} needs the headings source and target, and rows below them.")
    return torch.from_numpy(np.stack([_nodes_in(table, column, nodes, owner) for column in ends]))


def _nodes_in(table: Table, column: str, nodes: Sequence[str], owner: str) -> np.ndarray:
    codes, names = table.names(column)
    for row in np.flatnonzero((found := positions(names, nodes)[codes]) < 0):
        raise table.cell_error(row, _unknown(names[codes[row]], nodes, owner))
    return found


def _unknown(name: str, nodes: Sequence[str], owner: str) -> str:
    alike = next((other for other in nodes if fold(other) == fold(name)), name)
    return f"node {quote(name)} is not in {owner}.{did_you_mean(alike, nodes) or ' Add it there, or delete its edges.'}"


def _read_attributes(table: Table, ends: list[str], format: TableFormat) -> tuple[np.ndarray, list[str]]:
    """The weight of each row of a list, and the columns of its times."""
    rest = table.replaced(["", *ends])
    time_columns, weighted = find_times(rest, beside(rest, format)), rest.find(["weight"])
    for name in rest.others(weighted, *time_columns):
        # Notes are passed over, but figures under another heading were probably meant to be used.
        if re.match(r"\s*[-+.]?\d", rest.first_cell(name)):
            raise DataError(
                f'{table.name}: column "{name}" is not one of source, target, weight and time. Rename or '
                "delete it. A larger weight is a stronger link, so a distance is not a weight."
            )
    weight = _read_weights(table, [weighted], format)[:, 0] if weighted else np.ones(len(table), np.float32)
    for row in np.flatnonzero(np.isnan(weight)):
        raise table.error(row, "the weight is empty. Fill it in, or delete the row.")
    return weight, time_columns


def _steps_of(
    table: Table, codes: np.ndarray, own: pd.Index, times: pd.Index, period: str | float | None, format: TableFormat
) -> np.ndarray:
    """Each row's step among ``times``, or -1 if its ``own`` is before or after those, or in their closed hours."""
    between = np.ones(len(own), bool)
    if period is not None and grid_steps(times, period) is not None:
        own = snap(own, period, format)
        between = is_open(own, period)
    steps = times.get_indexer(own)
    for row in np.flatnonzero((between & (steps < 0) & (own > times[0]) & (own < times[-1]))[codes]):
        raise table.error(row, f"{own[codes[row]]} lies between two steps. Give the edge the time of one.")
    if (steps < 0).all():
        raise DataError(
            f"{table.name} has no edges from {times[0]} to {times[-1]}, the span of the series. "
            "Add them, or delete the time column to use all edges at every step."
        )
    return steps[codes].astype(np.int64)


def _read_matrix(table: Table, nodes: Sequence[str], owner: str, format: TableFormat) -> tuple[np.ndarray, np.ndarray]:
    known = set(nodes)
    others = [name for name in table.columns if name not in known]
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
    for column in np.flatnonzero((columns := positions(headings, nodes)) < 0):
        raise DataError(f"{table.name}, headings: {_unknown(headings[column], nodes, owner)} Edges are {forms}.")
    rows = columns if labels is None else _nodes_in(table, labels, nodes, owner)
    for again in np.flatnonzero(pd.Index(rows).duplicated()):
        raise table.error(again, f"node {quote(nodes[rows[again]])} has two rows. Delete one.")
    matrix = _read_weights(table, headings, format)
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


def _read_weights(table: Table, columns: list[str], format: TableFormat) -> np.ndarray:
    weights = read_columns(table, columns, format.decimal, np.float32)
    for column, row in np.argwhere(weights.T < 0):
        cause = f'the weight {weights[row, column]:g} in column "{columns[column]}" is negative.'
        raise table.error(row, f"{cause} Use 0 or more.")
    return weights
