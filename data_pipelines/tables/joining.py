"""Makes one table of several, such as a file for each month or for each station."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from data_pipelines.errors import quote
from data_pipelines.tables.names import fold
from data_pipelines.tables.table import TEXT, Table, check_size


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
            is_new, is_key = first not in table.columns, fold(heading) in keys
            if is_new and not is_key and heading not in parts:
                cause = f"{table.name} has {quote(heading)}, and another file {quote(first)}."
                warnings.warn(f"{cause} They are read as two columns. If they are one, spell them alike.", stacklevel=2)
            joint = first if is_key and is_new else heading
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
    return Table(name, columns, lambda row: _place(*origin(row)), tables[0].separator, origin=origin, parts=(*files,))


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
