"""Reads the readings of many recordings from a table."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, listed, quote
from data_pipelines.series.layouts import NODE_HEADINGS
from data_pipelines.series.period import period_length, stated_period
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.joining import join_tables
from data_pipelines.tables.kinds import read_days
from data_pipelines.tables.names import as_name, fold
from data_pipelines.tables.node_columns import with_node_column
from data_pipelines.tables.numbers import holds_notes, read_columns
from data_pipelines.tables.reading import Sources, read_tables
from data_pipelines.tables.table import MAX_CELLS, TEXT, Table, warn_of_twins
from data_pipelines.tables.time_columns import COUNT_HEADINGS, TIME_HEADINGS, find_times
from data_pipelines.tables.times import as_numbers, read_times

RECORDING_HEADINGS = ("recording", "recording_id")
OF_THE_LABELS = ("label", "class", "group", "split")
ONE_VARIABLE = ("value",)  # of a table with a column for each node


@dataclass(frozen=True)
class Readings:
    """Those of one recording: ``values`` is ``[nodes, steps, channels]``, and ``times`` has a number for each step."""

    values: np.ndarray
    times: np.ndarray
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class SeriesTable:
    """``recordings`` are in the order of their names. ``unread`` are the headings that were passed over."""

    name: str
    recordings: dict[str, Readings]
    variables: tuple[str, ...]
    unread: tuple[str, ...]


def read_series_table(
    source: Sources,
    format: TableFormat,
    features: Sequence[str] | None = None,
    others: Collection[str] = (),
    missing_values: Sequence[float] = (),
    is_for_model: bool = False,
) -> SeriesTable:
    """Reads ``recording,time,node,value[,…]``, or a column for each node. The order of rows and columns is free.

    Args:
        source: Without a column ``recording``, each file is one, and is named after the file.
        format: The user's options.
        features: The columns to read, in that order; None for all that may hold readings.
        others: Headings to pass over. In training they are those of the labels' table, and are passed over only
            where they repeat one value for each recording.
        missing_values: The numbers that stand for no reading.
        is_for_model: Whether ``features`` are the variables of a trained model, and not the user's choice.
    """
    for option in ("node_rows", "node_from_file", "absent_rows"):
        if getattr(format, option):
            raise DataError(f"dataset.{option} is not for recordings. Leave it out.")
    given = [x for x in (*format.time_columns, *format.node_columns) if isinstance(x, str)]
    files = read_tables(source, format, "series", [*given, *RECORDING_HEADINGS, *TIME_HEADINGS, *COUNT_HEADINGS])
    table = join_tables(_with_recording_column([with_node_column(file, format) for file in files]))
    if not len(table):
        raise DataError(f"{table.name} has no rows below its headings.")
    key = table.find(RECORDING_HEADINGS) or ""
    is_named = len(format.node_columns) == 1
    node_column = table.require(format.node_columns[0], "node_column") if is_named else table.find(NODE_HEADINGS)
    time_columns = find_times(table if format.time_columns else table.replaced(["", key, node_column or ""]), format)
    if not time_columns:
        raise DataError(
            f"{table.name} has no column named time. Name the one with the times or the steps with "
            f"dataset.time_column: it has {listed(table.others())}."
        )
    recording, names = table.names(key)
    usable = sorted(table.others(key, node_column, *time_columns), key=fold)
    named = {name for name in usable if fold(name) in map(fold, (*OF_THE_LABELS, *others))}
    if not is_for_model:
        named = {name for name in named if table.columns[name].groupby(recording).nunique().max() <= 1}
    columns = [name for name in usable if name not in named]
    if is_for_model and (node_column is None or (features == ONE_VARIABLE and len(columns) == 1)):
        features = None
    if features is not None:
        columns = [_column(table, name, columns, is_for_model) for name in features]
    elif notes := [name for name in columns if holds_notes(table.columns[name])]:
        table.warn(f"only numbers are readings, so it is read without {listed(list(map(quote, notes)))}.")
        columns = [name for name in columns if name not in notes]
    if not columns:
        raise DataError(f"{table.name} has no column of readings beside {listed(table.others())}.")
    values = read_columns(table, columns, format.decimal)
    values[np.isin(values, missing_values)] = np.nan

    times, dated = _times(table, time_columns, format)
    values = values[row := times.argsort(kind="stable")]
    if format.step is not None:
        step, first = period_length(stated_period(format.step, dated)), pd.Series(times).groupby(recording).min()
        times = np.floor((times - first.to_numpy()[recording]) / step + 1e-6) * step
    if node_column is None:
        nodes, variables = columns, list(ONE_VARIABLE)
        node, row, values = np.tile(np.arange(len(nodes)), len(row)), row.repeat(len(nodes)), values.reshape(-1, 1)
    else:
        (codes, nodes), variables = table.names(node_column), columns
        node = codes[row]
    warn_of_twins(table, nodes)
    cells = pd.DataFrame(values, pd.MultiIndex.from_arrays([recording[row], node, times[row]]))
    cells = _combined(table, cells, row, format.rule, node_column is None)
    found = _blocks(table, cells, names, np.array(nodes, dtype=object), node_column is None)
    return SeriesTable(table.name, found, tuple(variables), tuple(x for x in usable if x not in columns))


def _with_recording_column(files: list[Table]) -> list[Table]:
    lacking = [file for file in files if file.find(RECORDING_HEADINGS) is None]
    if not lacking:
        return files
    if len(lacking) < len(files):
        raise DataError(f"{lacking[0].name} has no column named recording, and other files have. Add it.")
    names = [as_name(x.sheet or (x.path.name.removesuffix(".gz").rpartition(".")[0] if x.path else "")) for x in files]
    names = [name or str(place) for place, name in enumerate(names)]
    if (twice := pd.Index(names).duplicated()).any():
        raise DataError(f"Two files are named {quote(names[twice.argmax()])}. Rename one, or add a column recording.")
    pairs = zip(files, names, strict=True)
    return [file.replaced([], recording=pd.Series([name] * len(file), dtype=TEXT)) for file, name in pairs]


def _column(table: Table, name: str, usable: list[str], is_for_model: bool) -> str:
    if is_for_model and table.find([name]) is None:
        raise DataError(f"{table.name} has no column {quote(name)}, which the model reads.")
    if (found := table.require(name, "features")) not in usable:
        raise DataError(f"dataset.features names {quote(found)}, which holds no readings.")
    return found


def _times(table: Table, columns: list[str], format: TableFormat) -> tuple[np.ndarray, bool]:
    """Each row's time, and whether it is in seconds, as dates, durations and times of day are."""
    is_duration = table.columns[columns[0]].dtype.kind == "m" or re.match(r"\s*\d+:\d\d", table.first_cell(columns[0]))
    if len(columns) > 1 or not is_duration:
        codes, times = read_times(table, columns, format)
        return as_numbers(times)[codes], isinstance(times, pd.DatetimeIndex)
    seconds = (read_days(table, columns[0], format) * 86_400).round(6)
    for row in np.flatnonzero(np.isnan(seconds)):
        raise table.cell_error(row, "the time is empty. Fill it in, or delete the row.")
    return seconds, True


def _combined(table: Table, cells: pd.DataFrame, row: np.ndarray, rule: str | None, is_wide: bool) -> pd.DataFrame:
    """One row for each recording, node and time, in that order."""
    if not cells.index.has_duplicates:
        return cells.sort_index()
    alike = cells.groupby(level=[0, 1, 2])
    if rule is not None:
        return alike.sum(min_count=1) if rule == "sum" else alike.agg(rule)
    for at in np.flatnonzero(((cells != alike.transform("first")) & cells.notna()).any(axis=1)):
        what, columns = ("time", "recording or node") if is_wide else ("node and time", "recording")
        raise table.error(
            row[at],
            f"an earlier row has other readings for this recording's {what}. Delete one, combine them with "
            f"dataset.step, or if a column tells them apart, name it {columns}.",
        )
    return alike.first()


def _blocks(
    table: Table, cells: pd.DataFrame, names: list[str], nodes: np.ndarray, is_wide: bool
) -> dict[str, Readings]:
    recording, node, times = (cells.index.get_level_values(level).to_numpy() for level in range(3))
    ends, values = np.searchsorted(recording, np.arange(len(names) + 1)), cells.to_numpy()
    found, size = {}, 0
    for name, start, stop in zip(names, ends, ends[1:], strict=False):
        rows = np.arange(start, stop)
        if not (is_read := ~np.isnan(values[rows]).all(1)).any():
            raise DataError(f"{table.name}: recording {quote(name)} has no reading. Delete its rows.")
        rows = rows[is_read] if is_wide else rows  # there, an empty column is a node that the recording lacks
        (members, place), (steps, step) = (np.unique(x[rows], return_inverse=True) for x in (node, times))
        if (size := size + len(members) * len(steps) * values.shape[1]) > MAX_CELLS:
            raise DataError(
                f"{table.name} has more than the limit of {MAX_CELLS:,} cells, counting each node at each time of its "
                "recording. Join near times into one step with dataset.step, or use a part of it."
            )
        block = np.full((len(members), len(steps), values.shape[1]), np.nan)
        block[place, step] = values[rows]
        found[name] = Readings(block, steps, tuple(nodes[members]))
    return found
