"""Reads columns of numbers, with a decimal point or a decimal comma."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_pipelines.errors import DataError
from data_pipelines.tables.table import Table, quote

_MISSING_TEXTS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "–", "—")
_MISSING = pa.array(_MISSING_TEXTS)
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMBER = {
    mark: rf"^[+\-−]?((\d+|[1-9]\d?\d?({thousands}\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, thousands in _THOUSANDS.items()
}
_SLICE = 2**20  # Cells converted at once, which bounds the copies of their text.


def find_decimal(table: Table, columns: Sequence[str], given: str | None) -> str:
    """The decimal mark of ``columns``: that of their first number which can be read in one way only."""
    if given:
        return given
    doubt = None
    for column in filter(lambda name: is_text(table.columns[name]), columns):
        for start, cells in _slices(table.columns[column]):
            marked = pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
            if not pc.any(marked).as_py():
                continue
            cells = pc.utf8_trim_whitespace(cells)
            point, comma = (pc.match_substring_regex(cells, _NUMBER[mark]) for mark in ".,")
            if (row := pc.index(pc.xor(point, comma), True).as_py()) >= 0:
                return "." if point[row].as_py() else ","
            # Where commas part the cells, nobody writes thousands with a point.
            suspect = pc.match_substring(cells, ",") if table.separator in (",", None) else marked
            if doubt is None and (row := pc.index(pc.and_(suspect, point), True).as_py()) >= 0:
                doubt = start + row, cells[row].as_py()
    if doubt:
        raise table.error(
            doubt[0],
            f"the mark in {quote(doubt[1])} could set off decimals or thousands. "
            """Name the decimal mark with dataset.decimal=. or "dataset.decimal=','".""",
        )
    return "."


def read_numbers(table: Table, column: str, decimal: str, dtype: type = np.float32) -> np.ndarray:
    """A column's finite numbers, with NaN for empty cells."""
    cells = table.columns[column]
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if not (is_text(cells) or pa.types.is_null(cells.type) or any(test(cells.type) for test in numeric)):
        raise DataError(f'{table.name}: column "{column}" holds {cells.type}, not numbers. Leave it out.')
    numbers: np.ndarray = np.empty(len(cells), dtype)
    for start, part in _slices(cells):
        if is_text(part):
            part, row = _from_text(part, decimal)
            if row >= 0:
                raise table.error(
                    start + row,
                    f'{quote(cells[start + row].as_py())} in column "{column}" is not a number with the '
                    f"decimal mark '{decimal}'. Correct it, or leave the cell empty.",
                )
        with np.errstate(over="ignore"):
            numbers[start : start + _SLICE] = part.cast(pa.float64(), safe=False).to_numpy()
    if (infinite := np.isinf(numbers)).any():
        row = int(infinite.argmax())
        cause = f'{quote(cells[row].as_py())} in column "{column}" is too large. Correct it, or leave it empty.'
        raise table.error(row, cause)
    return numbers


def holds_notes(cells: pa.ChunkedArray) -> bool:
    """Whether a column has words, and no cell that even starts like a number."""
    if not is_text(cells) or any(pc.any(pc.match_substring_regex(part, r"^\W*\d")).as_py() for part in cells.chunks):
        return False
    return not pc.all(
        pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(cells.drop_null())), _MISSING), min_count=0
    ).as_py()


def holds_words(cells: pa.ChunkedArray) -> bool:
    """Whether most of a column's filled cells are no numbers. A few among numbers are mistakes."""
    if not is_text(cells):
        return False
    cells = pc.utf8_trim_whitespace(cells.drop_null())
    filled = cells.filter(pc.invert(pc.is_in(pc.ascii_lower(cells), _MISSING)))
    numbers = pc.sum(pc.match_substring_regex(filled, "|".join(_NUMBER.values())), min_count=0).as_py()
    return 2 * numbers < len(filled)


def is_missing(text: str) -> bool:
    """Whether a cell of text stands for no value. As a category, "none" is one."""
    return text.lower() in _MISSING_TEXTS and text.lower() != "none"


def is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def _slices(cells: pa.ChunkedArray) -> Iterator[tuple[int, pa.ChunkedArray]]:
    for start in range(0, len(cells), _SLICE):
        yield start, pa.chunked_array([cells.slice(start, _SLICE).combine_chunks()])


def _from_text(cells: pa.ChunkedArray, decimal: str) -> tuple[pa.ChunkedArray, int]:
    """The numbers, and the first row that is not one, or -1."""
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING), None, cells)
    if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):  # Plain numbers need none of the patterns below.
            return pc.replace_substring(cells, decimal, ".").cast(pa.float64()), -1
    if (row := pc.index(pc.match_substring_regex(cells, _NUMBER[decimal]), False).as_py()) >= 0:
        return cells, row
    cells = pc.replace_substring(pc.replace_substring_regex(cells, _THOUSANDS[decimal], ""), "−", "-")
    return pc.replace_substring(cells, decimal, ".").cast(pa.float64()), -1
