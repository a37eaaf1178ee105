"""Reads the sheets of an Excel workbook."""

import re
import warnings
from collections.abc import Iterable
from contextlib import closing
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.tables.delimited import SAMPLE_ROWS, find_header
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.frames import typed
from data_pipelines.tables.table import Table, check_size, listed, name_columns

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_workbook(
    path: Path, wanted: str | None, format: TableFormat, known: Iterable[str], narrowest: int
) -> list[Table]:
    """The sheets whose names match ``wanted``, or else the one visible sheet that is not empty."""
    import openpyxl  # It is slow to import, and few runs need it.

    try:
        with ZipFile(path) as archive:
            check_size(str(path), size=sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and charts.
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                sheets = {sheet.title: _rows(str(path), sheet) for sheet in _chosen(path, book.worksheets, wanted)}
    except DataError:
        raise
    except (BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise DataError(f"{path} is a workbook by its name, but cannot be read ({error}). Save it again.") from error
    return [_table(path, title, rows, format, known, narrowest) for title, rows in sheets.items()]


def _chosen(path: Path, sheets: list[Any], wanted: str | None) -> list[Any]:
    titles = [sheet.title for sheet in sheets]
    if wanted in titles:
        return [sheets[titles.index(wanted)]]
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state them wrongly.
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(_is_filled, sheet.values))]
    if wanted is None and len(filled) > 1:
        way = f"Name one, as in {path}:{filled[0].title}, or read them all with {path}:*."
        raise DataError(f"{path} has the sheets {listed([sheet.title for sheet in filled])}. {way}")
    chosen = [sheet for sheet in filled if fnmatch(sheet.title.lower(), (wanted or "*").lower())]
    if wanted is not None and not chosen:
        raise DataError(
            f'{path} has no sheet "{wanted}".{did_you_mean(wanted, titles) or f" It has {listed(titles)}."}'
        )
    return chosen or sheets[:1]


def _is_filled(cells: Iterable[object]) -> bool:
    return any(cell is not None and str(cell).strip() for cell in cells)


def _rows(name: str, sheet: Any) -> dict[int, tuple]:
    """The rows that are not empty, by their numbers."""
    sheet.reset_dimensions()
    rows, width = {}, 0
    for number, cells in enumerate(sheet.values, 1):
        if _is_filled(cells):
            rows[number], width = cells, max(width, len(cells))
            check_size(name, cells=len(rows) * width)
    return {number: (*cells, *[None] * (width - len(cells))) for number, cells in rows.items()}


def _table(
    path: Path, title: str, rows: dict[int, tuple], format: TableFormat, known: Iterable[str], narrowest: int
) -> Table:
    name, frame = f"{path}:{title}", pd.DataFrame(rows.values(), index=list(rows), dtype=object)
    sample = frame.loc[format.header_line or 0 :].head(SAMPLE_ROWS).fillna("").astype(str)
    line, headings = find_header(name, [(at, list(cells)) for at, cells in sample.iterrows()], format, known, narrowest)
    frame = frame.loc[line + 1 :]
    headings += [""] * (frame.shape[1] - len(headings))
    columns = (typed(_of_one_kind(cells.reset_index(drop=True), format.decimal or ".")) for _, cells in frame.items())
    named, numbers = name_columns(name, zip(headings, columns, strict=True)), frame.index
    return Table(name, named, lambda row: f"row {numbers[row]}", path=path, sheet=title)


def _of_one_kind(cells: pd.Series, decimal: str) -> pd.Series:
    """A column with cells of several kinds becomes text, in which 1.234 is written 1.2340 to leave no doubt."""
    if pd.api.types.infer_dtype(cells) not in ("mixed", "mixed-integer"):
        return cells

    def text(cell: object) -> str:
        return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell)).replace(".", decimal) if isinstance(cell, float) else str(cell)

    return cells.map(text, na_action="ignore").astype(object)
