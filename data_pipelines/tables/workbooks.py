"""Reads the sheets of an Excel workbook."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing
from fnmatch import fnmatch
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd

from data_pipelines.errors import DataError, and_more, did_you_mean, listed, quote
from data_pipelines.tables.delimited import SAMPLE_ROWS, find_header
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.frames import typed
from data_pipelines.tables.table import Table, check_size, name_columns

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
Place = tuple[int, int]  # A row from 1, and a column from 0.
Rows = dict[int, dict[int, Any]]  # The cells that are not empty, by their places.


def read_workbook(
    path: Path, wanted: str | None, format: TableFormat, known: Iterable[str], narrowest: int
) -> list[Table]:
    """The sheets whose names match ``wanted``, or else the one visible sheet that is not empty."""
    import openpyxl  # It is slow to import, and few runs need it.

    try:
        with ZipFile(path) as archive:
            check_size(str(path), size=sum(part.file_size for part in archive.infolist()))
            parts = [part for part in archive.namelist() if part.endswith("workbook.xml")]
            is_stale = any(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(part)) for part in parts)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and charts.
            with closing(openpyxl.load_workbook(path, read_only=True)) as book:
                sheets = {sheet.title: _rows(str(path), sheet) for sheet in _chosen(path, book.worksheets, wanted)}
            # openpyxl gives the formulas or their results, and never both.
            unsolved: dict[str, list[Place]] = {title: _formulas(rows) for title, rows in sheets.items()}
            if any(unsolved.values()):
                with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                    unsolved = {x: _take_results(book[x], sheets[x], unsolved[x], is_stale) for x in sheets}
    except DataError:
        raise
    except (BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise DataError(f"{path} is a workbook by its name, but cannot be read ({error}). Save it again.") from error
    return [_table(path, title, rows, unsolved[title], format, known, narrowest) for title, rows in sheets.items()]


def _chosen(path: Path, sheets: list[Any], wanted: str | None) -> list[Any]:
    titles = [sheet.title for sheet in sheets]
    if wanted in titles:
        return [sheets[titles.index(wanted)]]
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state them wrongly.
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(map(_filled, sheet.values))]
    if wanted is None and len(filled) > 1:
        way = f"Name one, as in {path}:{filled[0].title}, or read them all with {path}:*."
        raise DataError(f"{path} has the sheets {listed([sheet.title for sheet in filled])}. {way}")
    chosen = [sheet for sheet in filled if fnmatch(sheet.title.lower(), (wanted or "*").lower())]
    if wanted is not None and not chosen:
        raise DataError(
            f'{path} has no sheet "{wanted}".{did_you_mean(wanted, titles) or f" It has {listed(titles)}."}'
        )
    return chosen or sheets[:1]


def _filled(cells: Sequence[object]) -> dict[int, Any]:
    """A row reaches to its last formatted cell, which may be thousands of columns beyond its last value."""
    values = islice(((at, cell) for at, cell in enumerate(cells) if cell is not None), len(cells) - cells.count(None))
    return {at: cell for at, cell in values if str(cell).strip()}


def _rows(name: str, sheet: Any) -> Rows:
    sheet.reset_dimensions()
    rows: Rows = {}
    used: set[int] = set()
    for number, cells in enumerate(sheet.values, 1):
        if cells and (found := _filled(cells)):
            rows[number] = found
            used.update(found)
            check_size(name, cells=len(rows) * len(used))
    return rows


def _formulas(rows: Rows) -> list[Place]:
    """Text that starts with = is among them, and is its own result. Formulas of arrays come as objects."""

    def is_formula(cell: object) -> bool:
        return cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref")

    return [(number, at) for number, cells in rows.items() for at, cell in cells.items() if is_formula(cell)]


def _take_results(sheet: Any, rows: Rows, formulas: list[Place], is_stale: bool) -> list[Place]:
    """Puts the stored results in the places of ``formulas``, and returns those that have none.

    Scripts store no result, or 0 for all, and mark the workbook as stale so that a spreadsheet calculates it.
    """
    sheet.reset_dimensions()
    wanted = {number: [at for _, at in places] for number, places in groupby(formulas, lambda place: place[0])}
    cells = {(n, at): row[at] for n, row in enumerate(sheet.rows if wanted else (), 1) for at in wanted.get(n, ())}
    solved = {place: cell for place, cell in cells.items() if cell.value != rows[place[0]][place[1]]}
    if is_stale and not any(cell.value for cell in solved.values()):
        return list(solved)
    for (number, at), cell in solved.items():
        if cell.value is not None:
            rows[number][at] = cell.value
        elif cell.data_type == "str":  # The result is an empty text.
            del rows[number][at]
    return [place for place, cell in solved.items() if cell.value is None and cell.data_type != "str"]


def _table(
    path: Path,
    title: str,
    rows: Rows,
    unsolved: list[Place],
    format: TableFormat,
    known: Iterable[str],
    narrowest: int,
) -> Table:
    name, rows = f"{path}:{title}", {number: cells for number, cells in rows.items() if cells}
    # Empty columns count in positions, but a stray cell far to the right must not bring thousands of them.
    used = set().union(*rows.values())
    places = sorted(used.union(range(min(max(used, default=0), len(used) + 100))))
    frame = pd.DataFrame([list(map(cells.get, places)) for cells in rows.values()], index=list(rows), dtype=object)
    sample = frame.loc[format.header_line or 0 :].head(SAMPLE_ROWS).fillna("").astype(str)
    line, headings = find_header(name, [(at, list(cells)) for at, cells in sample.iterrows()], format, known, narrowest)
    if unsolved := [(number, at) for number, at in unsolved if number >= line]:
        number, at = unsolved[0]
        formula = quote(getattr(rows[number][at], "text", rows[number][at]))
        raise DataError(
            f"{name}, row {number}: the formula {formula}{and_more(len(unsolved))} has not been calculated. Open the "
            "workbook in a spreadsheet and save it, or write values in place of the formulas."
        )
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
