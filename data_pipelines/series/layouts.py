"""Brings the layouts that readings come in to two: a column for each node, or a row for each node and time."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.joining import end_to_end, file_names, join_tables
from data_pipelines.tables.numbers import holds_words
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import TEXT, Table, quote
from data_pipelines.tables.time_columns import COUNT_HEADINGS, TIME_HEADINGS, find_times, first_cell
from data_pipelines.tables.times import read_times, with_day_first

NODE_HEADINGS = ("node", "node_id", "sensor", "sensor_id", "station", "station_id", "unique_id", "id")


def read_readings(source: Sources, format: TableFormat, day_first: bool | None) -> tuple[Table, TableFormat]:
    """One wide or long table, and the options that find its columns. ``day_first`` is as in ``read_series``."""
    given = [name for name in (*format.time_columns, format.node_column) if isinstance(name, str)]
    known = given or [*TIME_HEADINGS, *COUNT_HEADINGS, *NODE_HEADINGS]
    tables = read_tables(source, format, "series", known)
    if all(_has_node_rows(table, format) for table in tables):
        return join_tables([_stacked(x, format) for x in tables]), replace(format, time_column=None, node_column=None)
    table = join_tables(tables, known)
    if format.header_line == 0 and not find_times(table, format):
        _warn_of_counter(table, "times", "time_column")
        if len(table.columns) > len(table) and format.node_rows is None:
            shape = f"{len(table):,} steps of {len(table.columns):,} nodes"
            warnings.warn(
                f"{table.name} is read as {shape}. If each row is a node, set dataset.node_rows=true.", stacklevel=2
            )
        table = replace(table, columns={"step": pd.Series(range(1, len(table) + 1)), **table.columns})
    if (
        format.node_column is None
        and not table.find(NODE_HEADINGS)
        and _has_node_files(table, tables, format, day_first)
    ):
        table = with_file_names(table, tables)
    return table, format


def with_file_names(table: Table, parts: Sequence[Table]) -> Table:
    """Adds the column ``node`` to the ``table`` that joins ``parts``."""
    names = pd.Series(file_names(parts), dtype=TEXT).repeat(list(map(len, parts)))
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
    if table.find(TIME_HEADINGS) or format.node_rows is not None or format.first_reader:
        return bool(format.node_rows) and not table.find(TIME_HEADINGS)
    has_dates = any(looks_like_date(first_cell(table, name)) for name in table.columns)
    return sum(map(looks_like_date, table.columns)) > 1 and not has_dates and not format.time_columns


def _stacked(table: Table, format: TableFormat) -> Table:
    """The long form of a matrix with a row for each node. Its headings are dates, or end in the step's number."""
    key = table.find([*NODE_HEADINGS, "name"])
    if format.node_column is not None:
        key = table.require(format.node_column, "node_column")
    elif key is None:
        leading = [name for name in islice(table.columns, 10) if holds_words(table.columns[name])]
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
