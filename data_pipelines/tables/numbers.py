"""Reads columns of numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from data_pipelines.errors import DataError
from data_pipelines.tables.table import TEXT, Table, quote

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "–", "—")
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMBER = {
    mark: rf"[+\-−]?((\d+|[1-9]\d?\d?({thousands}\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, thousands in _THOUSANDS.items()
}


def find_decimal(table: Table, columns: Sequence[str], given: str | None) -> str:
    """The decimal mark of ``columns``: that of their first number which can be read in one way only."""
    doubtful: list[tuple] = []
    for cells in (table.columns[name] for name in columns if not given and table.columns[name].dtype == TEXT):
        if not len(marked := cells[cells.str.contains("[.,]")]):
            continue
        for part in (marked.head(100).str.strip(), marked.str.strip()):  # The first few nearly always settle it.
            point, comma = (part.str.fullmatch(_NUMBER[mark]) for mark in ".,")
            if len(clear := point[point != comma]):
                return "." if clear.iloc[0] else ","
        # Where commas part the cells, nobody writes thousands with a point.
        doubtful += part[point & part.str.contains("," if table.separator in (",", None) else "")].head(1).items()
    for row, text in doubtful:
        way = """Name the decimal mark with dataset.decimal=. or "dataset.decimal=','"."""
        raise table.error(row, f"the mark in {quote(text)} could set off decimals or thousands. {way}")
    return given or "."


def read_numbers(table: Table, column: str, decimal: str, dtype: type = np.float64) -> np.ndarray:
    """A column's numbers, with NaN for empty cells. None is too large for a float32."""
    cells = table.columns[column]
    if cells.dtype == TEXT:
        cells = _from_text(table, column, decimal)
    elif cells.dtype.kind not in "biuf" and pd.api.types.infer_dtype(cells) not in ("decimal", "boolean", "empty"):
        raise DataError(f'{table.name}: column "{column}" holds {cells.dtype}, not numbers. Leave it out.')
    with np.errstate(over="ignore"):
        numbers: np.ndarray = cells.to_numpy(np.float64, na_value=np.nan).astype(dtype)
    for row in np.flatnonzero(np.abs(numbers) > np.finfo(np.float32).max):
        cause = f'{quote(table.columns[column][row])} in column "{column}" is too large.'
        raise table.error(row, f"{cause} Correct it, or leave it empty.")
    return numbers


def holds_notes(cells: pd.Series) -> bool:
    """Whether a column has words, and no cell that even starts like a number."""
    return cells.dtype == TEXT and not cells.str.match(r"\W*\d").any() and len(_filled(cells)) > 0


def holds_words(cells: pd.Series) -> bool:
    """Whether most of a column's filled cells are no numbers. A few among numbers are mistakes."""
    if cells.dtype != TEXT:
        return False
    filled = _filled(cells)
    return 2 * filled.str.fullmatch(f"({'|'.join(_NUMBER.values())})").sum() < len(filled)


def is_missing(text: str) -> bool:
    """Whether a cell of text stands for no value. As a category, "none" is one."""
    return text.lower() in _MISSING and text.lower() != "none"


def _filled(cells: pd.Series) -> pd.Series:
    cells = cells.str.strip()
    return cells[~cells.str.lower().isin(_MISSING)]


def _from_text(table: Table, column: str, decimal: str) -> pd.Series:
    plain = pa.array(table.columns[column])
    if decimal == "." or not pc.any(pc.match_substring(plain, ".")).as_py():
        with suppress(pa.ArrowInvalid):  # Plain numbers need none of the patterns below, which are far slower.
            plain = pc.if_else(pc.equal(plain, ""), None, pc.replace_substring(plain, decimal, "."))
            return plain.cast("float64").to_pandas()
    cells = _filled(table.columns[column])
    number = _NUMBER[decimal].replace(r"\d", "[0-9]")  # Arrow reads no other script's digits.
    for row, text in cells[~cells.str.fullmatch(f"({number}|(?i:[+-]?(nan|inf|infinity)))")].items():
        cause = f"{quote(text)} in column \"{column}\" is not a number with the decimal mark '{decimal}'."
        raise table.cell_error(row, f"{cause} Correct it, or leave the cell empty.")
    cells = cells.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace("−", "-")
    return cells.str.replace(decimal, ".").astype("float64[pyarrow]").reindex(range(len(table)))
