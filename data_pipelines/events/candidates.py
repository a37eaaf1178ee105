"""A user's table of pairs to score, each perhaps at a time of its own."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.events.columns import Column, end_columns
from data_pipelines.events.log import TimeStyle, times_of
from data_pipelines.events.user_files import written_times
from data_pipelines.series.user_edges import SOURCES, TARGETS
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.reading import Sources, read_table
from data_pipelines.tables.table import Table
from data_pipelines.tables.time_columns import beside, find_times
from data_pipelines.tables.times import as_numbers


@dataclass(frozen=True)
class Candidates:
    """``source`` and ``target`` hold each row's position among some names, and those names."""

    table: Table
    source: tuple[np.ndarray, list[str]]
    target: tuple[np.ndarray, list[str]]
    time: np.ndarray | None
    written: pd.Index | None


def read_candidates(
    pairs: Sources, source_column: Column | None, target_column: Column | None, format: TableFormat, like: TimeStyle
) -> Candidates:
    """The headings are those of the log, or the usual ones. ``like`` is how the log wrote its times."""
    given = [name for name in (source_column, target_column) if isinstance(name, str)]
    table = read_table(pairs, replace(format, header_line=None), "pairs", [*given, *SOURCES, *TARGETS])
    if not len(table):
        raise DataError(f"{table.name} has no rows below its headings.")
    ends = end_columns(table, *(table.find([name]) if name else None for name in (source_column, target_column)))
    rest = replace(table, columns={name: x for name, x in table.columns.items() if name not in ("", *ends)})
    format, time, written = beside(table, format), None, None
    if find_times(rest, format):
        written, style = written_times(table, ends, format, like)
        time = times_of(as_numbers(written), style.dated, like.dated, table.name)
    return Candidates(table, table.names(ends[0]), table.names(ends[1]), time, written)
