"""Brings the layouts that readings come in to two: a column for each node, or a row for each node and time."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, quote
from data_pipelines.series.node_files import has_node_files, with_file_names
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.frames import read_frame, to_frame
from data_pipelines.tables.joining import end_to_end, join_tables
from data_pipelines.tables.kinds import kind_of
from data_pipelines.tables.names import as_name, fold
from data_pipelines.tables.node_columns import holds_integers, joined_names
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import TEXT, Table
from data_pipelines.tables.time_columns import COUNT_HEADINGS, TIME_HEADINGS, find_times
from data_pipelines.tables.times import with_day_first

NODE_HEADINGS = ("node", "node_id", "sensor", "sensor_id", "station", "station_id", "unique_id", "id")


@dataclass(frozen=True)
class Layout:
    """A table, and the headings of its ``times`` and, if it is long, of its nodes. ``node_columns`` is a Series'."""

    table: Table
    times: list[str]
    node: str | None
    node_columns: dict[str, bool]


def read_layout(
    source: Sources, format: TableFormat, day_first: bool | None, nodes: Sequence[str], variables: Sequence[str]
) -> Layout:
    """``day_first``, ``nodes`` and ``variables`` are those of the model that the table is for, if there is one."""
    given = [name for name in (*format.time_columns, *format.node_columns) if isinstance(name, str)]
    known = given or [*TIME_HEADINGS, *COUNT_HEADINGS, *NODE_HEADINGS]
    source = [as_frame(part) for part in source] if isinstance(source, list | tuple) else as_frame(source)
    tables = read_tables(source, format, "series", known)
    node_columns: dict[str, bool] = {}
    if len(format.node_columns) > 1:
        tables, node_columns = _with_node_column(tables, format)
        format = replace(format, node_column="node")
    if all(_has_node_rows(table, format) for table in tables):
        return Layout(join_tables([_stacked(table, format) for table in tables]), ["step"], "node", node_columns)
    # The headings of a wide table are names, whose case counts.
    table = join_tables(tables, None if tables[0].find([format.node_heading, *NODE_HEADINGS]) else known)
    if format.header_line == 0 and not find_times(table, format):
        table = _with_counted_steps(table, format)
    times = _time_columns(table, format)
    if format.node_column is not None:
        return Layout(table, times, table.require(format.node_columns[0], "node_column"), node_columns)
    if not table.find(NODE_HEADINGS):
        format = with_day_first(table, times[0], format, day_first)
        table = _with_unwritten_nodes(table, times, format, nodes, variables)
    return Layout(table, times, table.find(NODE_HEADINGS), node_columns)


def as_frame(source: Any) -> Any:
    """A pandas Series as a DataFrame, and the levels of a MultiIndex with names. Anything else stays as it is."""
    source = to_frame(source)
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
            table = table.replaced(columns, node=joined_names(table, columns))
        joined.append(table)
    return joined, node_columns


def _with_counted_steps(table: Table, format: TableFormat) -> Table:
    _warn_of_counter(table, "times", "time_column")
    if len(table.columns) > len(table) and format.node_rows is None:
        shape = f"{table.name} is read as {len(table):,} steps of {len(table.columns):,} nodes."
        warnings.warn(f"{shape} If each row is a node, set dataset.node_rows=true.", stacklevel=2)
    return replace(table, columns={"step": pd.Series(range(1, len(table) + 1)), **table.columns})


def _time_columns(table: Table, format: TableFormat) -> list[str]:
    if not len(table):
        raise DataError(f"{table.name} has headings but no rows.")
    times, headings = find_times(table, format), quote(", ".join(table.columns))
    if not times and table.kind_of_row(0):
        raise table.cell_error(0, "it has no time")
    if not times:
        way = "Add one, or set dataset.time_column; or dataset.node_rows=true, if each row is a node."
        raise DataError(f'{table.name} has no column "time" among {headings}. {way}')
    if looks_like_date(times[0]):
        way = "Add a line of headings above them, or set dataset.header_line=0."
        raise DataError(f"{table.name} starts with readings, {headings}. {way}")
    return times


def _with_unwritten_nodes(
    table: Table, times: list[str], format: TableFormat, nodes: Sequence[str], variables: Sequence[str]
) -> Table:
    """Adds the column ``node`` if each file is a node's, or if the headings are a model's variables and no nodes."""
    may_be_one = variables and format.node_from_file is not False and table.columns.keys().isdisjoint(nodes)
    has_variables = may_be_one and table.find([*variables, *["value"] * (len(nodes) == 1)])
    if has_variables and len(nodes) == len(table.files) == 1 and not (format.node_from_file and table.path):
        return table.replaced([], node=pd.Series([*nodes] * len(table), dtype=TEXT))
    is_named = has_variables or has_node_files(table, times, format)
    return with_file_names(table, times, format, nodes) if is_named else table


def _has_node_rows(table: Table, format: TableFormat) -> bool:
    """Headings that are dates show it, unless the table has a column of times too."""
    if table.find(TIME_HEADINGS) or format.node_rows is not None:
        return bool(format.node_rows) and not table.find(TIME_HEADINGS)
    has_dates = any(looks_like_date(table.first_cell(name)) for name in table.columns)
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
    others = table.others(key)
    times = {name: name for name in others if looks_like_date(name)}
    times = times or {name: found[1] for name in others if (found := re.fullmatch(r"\D*(\d+(\.\d+)?)", name))}
    if not times or not len(table):
        raise DataError(f"{table.name} needs a row for each node, below headings that are dates or numbers.")
    if unused := [name for name in others if name not in times]:
        table.warn(f"left out {quote(', '.join(unused))}: not times.")
    if key is None:
        _warn_of_counter(table, "nodes' names", "node_column")
    names = pd.Series(range(1, len(table) + 1)) if key is None else table.columns[key]
    columns = {
        "step": pd.Series(times.values(), dtype=TEXT).repeat(len(table)).reset_index(drop=True),
        "node": names.take(np.tile(np.arange(len(table)), len(times))).reset_index(drop=True),
        "value": end_to_end([table.columns[name] for name in times]),
    }
    stacked, headings = table.derive(columns, lambda row: row % len(table)), list(map(quote, times))
    return replace(stacked, place=lambda row: f"{stacked.place(row)}, column {headings[row // len(table)]}")


def _warn_of_counter(table: Table, meaning: str, option: str) -> None:
    """Without headings, only its rising numbers hint that a first column holds no readings."""
    first = pd.to_numeric(next(iter(table.columns.values())), errors="coerce")
    if len(first) > 3 and (first.diff()[1:] > 0).all():
        way = f"If it holds the {meaning}, set dataset.{option}=1."
        table.warn(f"the first column is read as readings, but it only rises. {way}")
