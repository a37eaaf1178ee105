"""Makes one table of several, such as a file for each month or for each station."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.tables.table import TEXT, Table, check_size, fold, quote

_DATE_IN_NAME = r"[-_ ](19|20)\d\d[-_](0[1-9]|1[0-2])([-_][0-3]\d)?$"


def join_tables(tables: Sequence[Table], known: Iterable[str] = ()) -> Table:
    """The rows of all ``tables``. A column that one lacks is empty there; ``known`` headings may differ in case."""
    if len(tables) == 1:
        return tables[0]
    name, keys = f"{tables[0].name} and {len(tables) - 1} more", set(map(fold, known))
    spelled: dict[str, str] = {}
    parts: dict[str, dict[int, pd.Series]] = {}
    for position, table in enumerate(tables):
        for heading, cells in table.columns.items():
            first = spelled.setdefault(fold(heading), heading)
            if first not in table.columns and first != heading and fold(heading) not in keys and heading not in parts:
                advice = "They are read as two columns. If they are one, spell them alike."
                warnings.warn(
                    f"{table.name} has {quote(heading)}, and another file {quote(first)}. {advice}", stacklevel=2
                )
            is_key = fold(heading) in keys and first not in table.columns
            parts.setdefault(first if is_key else heading, {})[position] = cells
    starts = np.cumsum([0, *map(len, tables)])
    check_size(name, cells=int(starts[-1]) * len(parts), columns=len(parts))

    def column(pieces: dict[int, pd.Series]) -> pd.Series:
        rows = np.concatenate([np.arange(starts[position], starts[position + 1]) for position in pieces])
        cells = end_to_end(list(pieces.values())).set_axis(rows).reindex(range(starts[-1]))
        return cells.fillna("") if cells.dtype == TEXT else cells

    def origin(row: int) -> tuple[Table, int]:
        position = int(np.searchsorted(starts, row, side="right")) - 1
        return tables[position], row - int(starts[position])

    def place(row: int) -> str:
        table, row = origin(row)
        return f"{table.place(row)} of {table.name}"

    # The rule for marks between thousands is the stricter one if any file has other separators than commas.
    separator = next((table.separator for table in tables if table.separator not in (",", None)), tables[0].separator)
    columns = {heading: column(pieces) for heading, pieces in parts.items()}
    return Table(name, columns, place, separator, origin=origin, exact_spaces=tables[0].exact_spaces)


def end_to_end(columns: list[pd.Series]) -> pd.Series:
    """One column of several. It is text unless all are numbers, or all are of one type."""
    columns = [cells for cells in columns if len(cells)] or columns
    filled = [cells for cells in columns if cells.dtype != object or cells.notna().any()]
    if all(cells.dtype.kind in "biuf" for cells in filled):
        whole = len(filled) == len(columns) and all(cells.dtype.kind in "iu" for cells in filled)
        columns = columns if whole else [cells.astype(np.float64) for cells in columns]
    elif len({cells.dtype for cells in columns}) > 1:
        columns = [cells.astype(TEXT).fillna("") for cells in columns]
    return pd.concat(columns, ignore_index=True)


def file_names(tables: Sequence[Table]) -> list[str]:
    """What each table's file says of the node in it: its sheet, its name without a date at the end, or its folder."""
    paths = [table.path for table in tables if table.path is not None]
    if len(paths) < len(tables):
        raise DataError(f"{tables[0].name} has no file name to take a node's name from. Add a column named node.")
    stems = [Path(re.sub(r"\.(gz|bz2|zst)$", "", path.name)).stem for path in paths]
    if len(set(paths)) < len(paths):
        names = [table.sheet or stem for table, stem in zip(tables, stems, strict=True)]
    elif len(set(stems)) < len(stems) and _folders_tell(paths):
        names = [path.absolute().parent.name for path in paths]
    else:
        names = [re.sub(_DATE_IN_NAME, "", stem) for stem in stems]
    return [tables[0].clean(name) for name in names]


def _folders_tell(paths: list[Path]) -> bool:
    """``north/2024-01.csv`` and ``north/data.csv`` have the node in the folder, and ``2024/north.csv`` has not."""
    return not all(re.fullmatch(r"(19|20)\d\d([-_]?\d\d){0,2}", path.absolute().parent.name) for path in paths)
