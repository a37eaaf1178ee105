"""Finds the columns of a log of events, by their headings or by their positions."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_pipelines.errors import DataError, quote
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table
from data_pipelines.tables.time_columns import TIME_HEADINGS

Column = str | int  # A heading, or a position from 1.
_USUAL = (SOURCES, TARGETS, TIME_HEADINGS)


def read_log(
    events: Sources, source_column: Column | None, target_column: Column | None, format: TableFormat
) -> tuple[Table, str, str, TableFormat]:
    """The table, the columns of its sources and its targets, and the options that find its times.

    Positions say that the log may have no headings. One that has the usual three is read by those, so that a model
    which was trained on a bare log takes a DataFrame too.
    """
    given = [source_column, target_column, *format.time_columns]
    known = [*(name for name in given if isinstance(name, str)), *SOURCES, *TARGETS, *TIME_HEADINGS]
    by_position = any(isinstance(name, int) for name in given)
    if by_position and not format.header_line:
        table = read_table(events, replace(format, header_line=0), "events", known)
        if _starts_with_headings(table, known, format):
            table = read_table(events, replace(format, header_line=None), "events", known)
    else:
        table = read_table(events, format, "events", known)
    if by_position and all(map(table.find, _USUAL)):
        source_column, target_column, format = None, None, replace(format, time_column=None)
    ends = end_columns(table, source_column, target_column)
    if by_position and format.time_columns:
        format = replace(format, time_column=[table.require(name, "time_column") for name in format.time_columns])
    return table, *ends, format


def _starts_with_headings(table: Table, known: Sequence[str], format: TableFormat) -> bool:
    """A first row holds headings if its time is a word, or if it has one that is ``known`` and no digit at all."""
    if table.path is None and table.origin is None:
        return False
    cells = [table.first_cell(name) for name in table.columns]
    position = next((at for at in format.time_columns if isinstance(at, int) and 0 < at <= len(cells)), None)
    if position is not None and not re.search(r"\d", cells[position - 1]):
        return True
    return not re.search(r"\d\d", "".join(cells)) and not set(map(fold, known)).isdisjoint(map(fold, cells))


def end_columns(table: Table, source_column: Column | None, target_column: Column | None) -> tuple[str, str]:
    found = []
    for end, given, usual in (("source", source_column, SOURCES), ("target", target_column, TARGETS)):
        column = table.find(usual) if given in (None, "") else table.require(given or 0, f"{end}_column")
        if column is None:
            headings = quote(", ".join(filter(None, table.columns)))
            raise DataError(
                f'{table.name} has no column "{end}" among {headings}. Name it with dataset.{end}_column. In a log '
                "without headings, give positions, as in dataset.source_column=1 dataset.target_column=2 "
                "dataset.time_column=3."
            )
        found.append(column)
    if found[0] == found[1]:
        raise DataError(f"{table.name}: column {quote(found[0])} cannot be both the source and the target.")
    return found[0], found[1]


def names_in(table: Table, *columns: str) -> np.ndarray:
    """``[columns, rows]``, the names of nodes."""
    return np.stack([np.array(names, object)[codes] for codes, names in map(table.names, columns)])
