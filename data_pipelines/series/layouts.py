"""Brings the layouts that readings come in to two: a column for each node, or a row for each node and time."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.frames import read_frame
from data_pipelines.tables.joining import end_to_end, file_names, join_tables
from data_pipelines.tables.kinds import kind_of
from data_pipelines.tables.node_columns import holds_integers, joined_columns
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import TEXT, Table, as_name, fold, quote
from data_pipelines.tables.time_columns import COUNT_HEADINGS, TIME_HEADINGS, find_times, first_cell
from data_pipelines.tables.times import read_times, with_day_first

NODE_HEADINGS = ("node", "node_id", "sensor", "sensor_id", "station", "station_id", "unique_id", "id")


def read_readings(
    source: Sources,
    format: TableFormat,
    day_first: bool | None,
    nodes: Sequence[str] = (),
    variables: Sequence[str] = (),
) -> tuple[Table, TableFormat, dict[str, bool]]:
    """One wide or long table, the options that find its columns, and what ``Series.node_columns`` holds.

    ``day_first`` is as in ``read_series``. ``nodes`` and ``variables`` are those of the model that it is for.
    """
    given = [name for name in (*format.time_columns, *format.node_columns) if isinstance(name, str)]
    known = given or [*TIME_HEADINGS, *COUNT_HEADINGS, *NODE_HEADINGS]
    source = [as_frame(part) for part in source] if isinstance(source, list | tuple) else as_frame(source)
    tables = read_tables(source, format, "series", known)
    node_columns: dict[str, bool] = {}
    if len(format.node_columns) > 1:
        tables, node_columns = _with_node_column(tables, format)
        format = replace(format, node_column="node")
    if all(_has_node_rows(table, format) for table in tables):
        stacked = join_tables([_stacked(x, format) for x in tables])
        return stacked, replace(format, time_column=None, node_column=None), node_columns
    # The headings of a wide table are names, whose case counts.
    is_long = tables[0].find([format.node_heading, *NODE_HEADINGS])
    table = join_tables(tables, None if is_long else known)
    if format.header_line == 0 and not find_times(table, format):
        _warn_of_counter(table, "times", "time_column")
        if len(table.columns) > len(table) and format.node_rows is None:
            shape = f"{len(table):,} steps of {len(table.columns):,} nodes"
            warnings.warn(
                f"{table.name} is read as {shape}. If each row is a node, set dataset.node_rows=true.", stacklevel=2
            )
        table = replace(table, columns={"step": pd.Series(range(1, len(table) + 1)), **table.columns})
    if format.node_column is None and not table.find(NODE_HEADINGS):
        if _names_variables(table, format, nodes, variables):
            table = _with_trained_node(table, tables, format, nodes)
        elif _has_node_files(table, tables, format, day_first):
            table = with_file_names(table, tables, format, nodes)
    return table, format, node_columns


def as_frame(source: Any) -> Any:
    """A pandas Series as a DataFrame, and the levels of a MultiIndex with names. Anything else stays as it is."""
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else str(source.name))
    if not isinstance(source, pd.DataFrame) or source.index.nlevels == 1 or None not in source.index.names:
        return source
    names, index = list(source.index.names), source.index
    unnamed = [at for at, name in enumerate(names) if name is None]
    headings = {fold(str(name)) for name in (*names, *source.columns)}
    dated = [at for at in range(len(names)) if len(index) and looks_like_date(str(index[0][at]))]
    # Without dates, the steps come first, as pandas' stack leaves them.
    time = [*dated, unnamed[0] if headings.isdisjoint([*TIME_HEADINGS, *COUNT_HEADINGS]) else -1][0]
    for at in unnamed:
        names[at] = "time" if at == time else "node" if len(names) == 2 else f"level_{at}"
    return source.rename_axis(names)


def index_nodes(source: Any) -> list[str]:
    """The levels of a MultiIndex that name the nodes, unless a usual heading does."""
    if not isinstance(frame := as_frame(source), pd.DataFrame) or frame.index.nlevels == 1:
        return []
    table = read_frame(frame.iloc[:1000], "The series DataFrame")
    times = find_times(table, AS_FOUND)
    levels = [name for name in map(as_name, frame.index.names) if name not in times]
    return levels if times and (len(levels) > 1 or not table.find(NODE_HEADINGS)) else []


def _with_node_column(tables: list[Table], format: TableFormat) -> tuple[list[Table], dict[str, bool]]:
    """Names that are joined already, as in a forecast, are taken as they are."""
    joined, node_columns = [], {}
    for table in tables:
        if "node" not in table.columns or table.find(format.node_columns):
            columns = [table.require(heading, "node_column") for heading in format.node_columns]
            node_columns = {name: holds_integers(table, name) for name in columns}
            table = joined_columns(table, columns, "node")
        joined.append(table)
    return joined, node_columns


def _names_variables(table: Table, format: TableFormat, nodes: Sequence[str], variables: Sequence[str]) -> bool:
    """Whether the headings are those of a model's variables, so that they are no new nodes."""
    usable = variables and format.node_from_file is not False and table.columns.keys().isdisjoint(nodes)
    return bool(usable and table.find([*variables, *["value"] * (len(nodes) == 1)]))


def _with_trained_node(table: Table, parts: Sequence[Table], format: TableFormat, nodes: Sequence[str]) -> Table:
    """The rows are those of a model's only node, or else of the nodes that their files are named after."""
    if len(nodes) == len(parts) == 1 and not (format.node_from_file and parts[0].path):
        return replace(table, columns={**table.columns, "node": pd.Series([*nodes] * len(table), dtype=TEXT)})
    return with_file_names(table, parts, format, nodes)


def with_file_names(
    table: Table, parts: Sequence[Table], format: TableFormat = AS_FOUND, known: Sequence[str] = ()
) -> Table:
    """Adds the column ``node`` to the ``table`` that joins ``parts``."""
    names = pd.Series(file_names(parts, format, known), dtype=TEXT).repeat(list(map(len, parts)))
    return replace(table, columns={**table.columns, "node": names.reset_index(drop=True)})


def _has_node_files(table: Table, parts: Sequence[Table], format: TableFormat, day_first: bool | None) -> bool:
    """Files with the same headings that cover the same times with other values are each a node's."""
    if format.node_from_file is not None or len(parts) == 1 or not len(table):
        return bool(format.node_from_file)
    columns = find_times(table, format)
    readings = [len(part.columns.keys() - {""}) - len(columns) for part in parts]
    if not columns or len(table.columns.keys() - {"", *columns}) > sum(readings) / 1.3:
        return False
    part = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    codes, times = read_times(
        table, columns, replace(with_day_first(table, columns[0], format, day_first), timezone=None)
    )
    rows = pd.DataFrame({name: cells for name, cells in table.columns.items() if name not in ("", *columns)})
    own = ~rows.set_axis(range(rows.shape[1]), axis=1).assign(time=codes).duplicated().to_numpy()
    spans = pd.Series(codes[own]).groupby(part[own]).agg(["min", "max"])
    return (spans["max"] - spans["min"] + 1).sum() > 1.2 * len(times)


def _has_node_rows(table: Table, format: TableFormat) -> bool:
    """Headings that are dates show it, unless the table has a column of times too."""
    if table.find(TIME_HEADINGS) or format.node_rows is not None:
        return bool(format.node_rows) and not table.find(TIME_HEADINGS)
    has_dates = any(looks_like_date(first_cell(table, name)) for name in table.columns)
    return sum(map(looks_like_date, table.columns)) > 1 and not has_dates and not format.time_columns


def _stacked(table: Table, format: TableFormat) -> Table:
    """The long form of a matrix with a row for each node. Its headings are dates, or end in the step's number."""
    key = table.find([*NODE_HEADINGS, "name"])
    if format.node_column is not None:
        key = table.require(format.node_columns[0], "node_column")
    elif key is None:
        leading = [name for name in islice(table.columns, 10) if kind_of(table, name) != "number"]
        is_index = "" in table.columns and not table.columns[""].equals(pd.Series(range(len(table))))
        key = leading[0] if leading and not is_index else table.find([""])
    others = [name for name in table.columns if name not in ("", key)]
    times = {name: name for name in others if looks_like_date(name)}
    times = times or {name: found[1] for name in others if (found := re.fullmatch(r"\D*(\d+(\.\d+)?)", name))}
    if not times or not len(table):
        raise DataError(f"{table.name} needs a row for each node, below headings that are dates or numbers.")
    if unused := [name for name in others if name not in times]:
        warnings.warn(f"{table.name}: left out {quote(', '.join(unused))}: not times.", stacklevel=2)
    if key is None:
        _warn_of_counter(table, "nodes' names", "node_column")
    names = pd.Series(range(1, len(table) + 1)) if key is None else table.columns[key]
    columns = {
        "step": pd.Series(times.values(), dtype=TEXT).repeat(len(table)).reset_index(drop=True),
        "node": names.take(np.tile(np.arange(len(table)), len(times))).reset_index(drop=True),
        "value": end_to_end([table.columns[name] for name in times]),
    }
    stacked = table.derive(columns, lambda row: row % len(table))
    return replace(
        stacked, place=lambda row: f"{table.place(row % len(table))}, column {quote(list(times)[row // len(table)])}"
    )


def _warn_of_counter(table: Table, meaning: str, option: str) -> None:
    """Without headings, only its rising numbers hint that a first column holds no readings."""
    first = pd.to_numeric(next(iter(table.columns.values())), errors="coerce")
    if len(first) > 3 and (first.diff()[1:] > 0).all():
        way = f"If it holds the {meaning}, set dataset.{option}=1."
        warnings.warn(f"{table.name}: the first column is read as readings, but it only rises. {way}", stacklevel=2)
