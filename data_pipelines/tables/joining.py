"""Makes one table of several, such as a file for each month or for each station."""

import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.tables.format import AS_FOUND, TableFormat
from data_pipelines.tables.table import TEXT, Table, as_name, check_size, fold, quote
from data_pipelines.tables.times import as_numbers, find_times, read_times

_DATE_IN_NAME = r"[-_ ](19|20)\d\d[-_](0[1-9]|1[0-2])([-_][0-3]\d)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_PERIOD = re.compile(rf"(?i)(((19|20)\d\d([-_]?\d\d){{0,2}}|(week|kw|q|month|sheet)[-_ ]?\d\d?|{_MONTH})[-_ ]?){{1,3}}")


def join_tables(tables: Sequence[Table], known: Iterable[str] | None = None) -> Table:
    """The rows of all ``tables``. A column that one lacks is empty there.

    Headings may differ in case. Where some are the names of nodes, which may not, ``known`` lists the others.
    """
    if len(tables) == 1:
        return tables[0]
    name = f"{tables[0].name} and {len(tables) - 1} more"
    keys = set(map(fold, (heading for table in tables for heading in table.columns) if known is None else known))
    spelled: dict[str, str] = {}
    parts: dict[str, dict[int, pd.Series]] = {}
    files = []
    for position, table in enumerate(tables):
        own = {}
        for heading, cells in table.columns.items():
            first = spelled.setdefault(fold(heading), heading)
            if first not in table.columns and first != heading and fold(heading) not in keys and heading not in parts:
                advice = "They are read as two columns. If they are one, spell them alike."
                warnings.warn(
                    f"{table.name} has {quote(heading)}, and another file {quote(first)}. {advice}", stacklevel=2
                )
            is_key = fold(heading) in keys and first not in table.columns
            joint = first if is_key else heading
            own[joint] = parts.setdefault(joint, {})[position] = cells
        files.append(replace(table, name=name, columns=own, place=partial(_place, table)))
    starts = np.cumsum([0, *map(len, tables)])
    check_size(name, cells=int(starts[-1]) * len(parts), columns=len(parts))

    def column(pieces: dict[int, pd.Series]) -> pd.Series:
        rows = np.concatenate([np.arange(starts[position], starts[position + 1]) for position in pieces])
        cells = end_to_end(list(pieces.values())).set_axis(rows)
        if len(rows) < starts[-1]:
            cells = (cells.convert_dtypes() if cells.dtype.kind in "iu" else cells).reindex(range(starts[-1]))
        cells = cells.reset_index(drop=True)
        return cells.fillna("") if cells.dtype == TEXT else cells

    def origin(row: int) -> tuple[Table, int]:
        position = int(np.searchsorted(starts, row, side="right")) - 1
        return tables[position], row - int(starts[position])

    columns = {heading: column(pieces) for heading, pieces in parts.items()}
    joined = Table(name, columns, lambda row: _place(*origin(row)), tables[0].separator, origin=origin)
    return replace(joined, parts=tuple(files))


def _place(table: Table, row: int) -> str:
    return f"{table.place(row)} of {table.name}"


def end_to_end(columns: list[pd.Series]) -> pd.Series:
    """One column of several. It is text unless all are of one type, or all are numbers that a float holds exactly."""
    columns = [cells for cells in columns if len(cells)] or columns
    if len({cells.dtype for cells in columns}) == 1:
        return pd.concat(columns, ignore_index=True)
    filled = [cells for cells in columns if cells.dtype != object or cells.notna().any()]
    whole = [cells for cells in filled if cells.dtype.kind in "iu"]
    if any(cells.dtype.kind not in "biuf" for cells in filled) or any((x.abs() > 2**53).any() for x in whole):
        columns = [cells.astype(TEXT).fillna("") for cells in columns]
    elif len(whole) < len(columns):
        columns = [cells.astype(np.float64) for cells in columns]
    return pd.concat(columns, ignore_index=True)


def file_names(tables: Sequence[Table], format: TableFormat = AS_FOUND, known: Collection[str] = ()) -> list[str]:
    """The node in each table: its file's name without a date at the end, its sheet, or its folder.

    Of those, the one counts that gives the ``known`` nodes, or else under which no node's tables cover the same times.
    Where it takes two to tell the tables apart, they are joined, as in ``north/pump``.
    """
    paths = [table.path for table in tables if table.path is not None]
    if len(paths) < len(tables):
        raise DataError(f"{tables[0].name} has no file name to take a node's name from. Add a column named node.")
    stems = [Path(re.sub(r"\.(gz|bz2|zst)$", "", path.name)).stem for path in paths]
    files = [re.sub(_DATE_IN_NAME, "", stem) for stem in stems]
    sheets = [table.sheet or file for table, file in zip(tables, files, strict=True)]
    folders = [path.absolute().parent.name for path in paths]
    repeats = len(set(stems)) < len(stems)
    single = [sheets, files, folders] if len(set(paths)) < len(paths) else [folders, files, sheets]
    single = sorted(single, key=_are_periods) if repeats else [files, sheets, folders]
    pairs = (pair for pair in ((files, sheets), (folders, files), (folders, sheets)) if pair[0] != pair[1])
    paired = [list(map("/".join, zip(*pair, strict=True))) for pair in pairs if not any(map(_are_periods, pair))]
    choices = [list(map(as_name, names)) for names in single + paired]
    if any(matches := [len(set(names).intersection(known)) for names in choices]):
        return choices[int(np.argmax(matches))]
    if not repeats:
        return choices[0]
    spans = np.array([_span(table, format) for table in tables])
    return next((names for names in choices if not _overlap(names, spans)), choices[0])


def _are_periods(names: list[str]) -> bool:
    return all(map(_PERIOD.fullmatch, names))


def _span(table: Table, format: TableFormat) -> tuple[float, float]:
    """The first and the last time; NaN if they cannot be read, which reading the series then reports."""
    with suppress(DataError):
        if len(table) and (columns := find_times(table, format)):
            times = as_numbers(read_times(table, columns, replace(format, timezone=None))[1])
            return times[0], times[-1]
    return np.nan, np.nan


def _overlap(names: list[str], spans: np.ndarray) -> bool:
    """Whether a node has two tables that share half of their times. Exports often share a few at their ends."""
    rows = pd.DataFrame({"name": names, "first": spans[:, 0], "last": spans[:, 1]}).sort_values("first")
    before = rows.groupby("name").shift()
    shared = np.minimum(rows["last"], before["last"]) - rows["first"]
    shorter = np.minimum(rows["last"] - rows["first"], before["last"] - before["first"])
    return bool((shared >= shorter / 2).any())
