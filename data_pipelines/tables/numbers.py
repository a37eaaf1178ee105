"""Reads columns of numbers, each file with its own decimal mark."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from data_pipelines.errors import DataError, quote
from data_pipelines.tables.table import TEXT, Table

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "–", "—")
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_THOUSANDS = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
# The second form of groups is India's: 12,34,567.
_NUMBER = {
    mark: rf"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}({thousands}[0-9]{{3}})+|[1-9][0-9]?({thousands}[0-9]{{2}})+{thousands}"
    rf"[0-9]{{3}})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][+-]?[0-9]+)?"
    for mark, thousands in _THOUSANDS.items()
}
ANY_NUMBER = f"({'|'.join(_NUMBER.values())})"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|AUD|CAD|SEK|NOK|DKK|PLN|BRL|MXN|Rs\.?|kr\.?|zł"
_AMOUNT = (
    rf"^(?P<sign>[+(-]?)\pZ*(?P<before>{_CURRENCY})?\pZ*(?P<inner>[+(-]?)\pZ*"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{_SPACES}]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)(?P<end>[)-]?)"
    rf"(?P<after>\pZ*(?:%|{_CURRENCY}|[\pL°℃℉][\pL/²³]{{0,9}}[23.]?))?(?P<last>[)-]?)$"
)
_NO_UNIT = r"st|nd|rd|th|[A-JLN-Z]"  # Right after the digits, these make a rank or a code: 3rd, 12B.
# East Asian keyboards type these in full width.
_PLAIN = {ord(plain) + 0xFEE0: plain for plain in "0123456789.,+-%"} | {ord("\N{MINUS SIGN}"): "-"}

Marks = tuple[str, ...]
"""The decimal mark of each of a table's files."""


def find_decimal(table: Table, columns: Sequence[str], given: str | None) -> Marks:
    """In each file, the mark of the first number of ``columns`` which can be read in one way only."""
    found = [_shown_mark(file, columns, given) for file in table.files]
    shown = {(file.separator, mark) for file, (mark, _) in zip(table.files, found, strict=True)}
    marks = []
    for file, (mark, doubts) in zip(table.files, found, strict=True):
        for row, text in doubts:
            # Files that are written alike may vouch for decimals, but never make a number a thousand times larger.
            mark, other = ",." if "," in text else ".,"
            if (file.separator, mark) not in shown or (file.separator, other) in shown:
                way = """Name the decimal mark with dataset.decimal=. or "dataset.decimal=','"."""
                raise file.error(row, f"the mark in {quote(text)} could set off decimals or thousands. {way}")
        marks.append(mark or ".")
    return tuple(marks)


def _shown_mark(file: Table, columns: Sequence[str], given: str | None) -> tuple[str | None, list[tuple]]:
    """The mark that is given or shown; or None, and a row and a number from each column that leaves it in doubt."""
    # A mark that was given for a spreadsheet's export does not bind a comma-separated file that shows another.
    if given and not given == file.separator == ",":
        return given, []
    texts = [file.columns[name] for name in columns if name in file.columns and file.columns[name].dtype == TEXT]
    # Where commas part the cells, nobody writes thousands with a point.
    doubtful = "[,\uff0c]" if file.separator in (",", None) else "[.,\uff0e\uff0c]"
    if not given and not any(cells.str.contains(doubtful).any() for cells in texts):
        return None, []
    doubts: list[tuple] = []
    for cells in texts:
        if not len(marked := cells[cells.str.contains("[.,\uff0e\uff0c]")]):
            continue
        for part in (marked.head(100), marked):  # The first few nearly always settle it.
            digits = amounts(part)[0]
            point, comma = (digits.str.fullmatch(_NUMBER[mark]) for mark in ".,")
            if len(clear := point[point != comma]):
                return "." if clear.iloc[0] else ",", []
        doubts += digits[point & digits.str.contains(doubtful)].head(1).items()
    return (given, []) if given else (None, doubts)


def read_numbers(table: Table, column: str, marks: Marks, dtype: type = np.float64) -> np.ndarray:
    """A column's numbers, with NaN for empty cells. None is too large for a float32."""
    pieces, first = [], ""
    for file, mark in zip(table.files, marks, strict=True):
        cells, unit = file.columns.get(column), ""
        if cells is None:
            cells = pd.Series(np.nan, range(len(file)))
        elif cells.dtype == TEXT:
            cells, unit = _from_text(file, column, mark)
        elif cells.dtype.kind not in "biuf" and pd.api.types.infer_dtype(cells) not in ("decimal", "boolean", "empty"):
            raise DataError(f'{table.name}: column "{column}" holds {cells.dtype}, not numbers. Leave it out.')
        if unit and unit != (first := first or unit):
            cause = f'column "{column}" is in {unit}, and in an earlier file in {first}. Convert them to one unit.'
            raise file.error(0, cause)
        pieces.append(cells.to_numpy(np.float64, na_value=np.nan))
    with np.errstate(over="ignore"):
        numbers: np.ndarray = np.concatenate(pieces).astype(dtype, copy=False)
    for row in np.flatnonzero(np.abs(numbers) > np.finfo(np.float32).max):
        cause = f'{quote(table.columns[column][row])} in column "{column}" is too large.'
        raise table.error(row, f"{cause} Correct it, or leave it empty.")
    return numbers


def read_columns(table: Table, columns: Sequence[str], decimal: str | None, dtype: type = np.float64) -> np.ndarray:
    """``[rows, columns]`` of numbers. Any of the columns may show the decimal mark, if ``decimal`` does not."""
    marks = find_decimal(table, columns, decimal)
    numbers: np.ndarray = np.empty((len(table), len(columns)), dtype, order="F")
    for place, name in enumerate(columns):
        numbers[:, place] = read_numbers(table, name, marks, dtype)
    return numbers


def amounts(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Parts texts such as ``($1,409.50)`` into signed numbers and units. Other texts stay as they are."""
    numbers, units = cells.str.strip(), pd.Series("", cells.index, TEXT)
    if not len(rest := numbers[~numbers.str.fullmatch(ANY_NUMBER)]):
        return numbers, units
    if (unusual := rest.str.contains(f"[{''.join(map(chr, _PLAIN))}]")).any():
        rest = rest.mask(unusual, rest[unusual].str.translate(_PLAIN))
    found = pc.extract_regex(pa.array(rest, pa.large_string()), _AMOUNT)
    sign, before, inner, digits, end, after, last = (
        pd.Series(pc.struct_field(found, at), rest.index, TEXT).fillna("") for at in range(7)
    )
    signs = sign + inner + "0" + end + last
    valid = (digits != "") & signs.isin(["0", "+0", "-0", "0-", "(0)"]) & ~after.str.fullmatch(_NO_UNIT)
    number = digits.mask(~signs.isin(["0", "+0"]), "-" + digits)[valid]
    unit = (before + after)[valid].str.replace(r"\pZ|\.$", "", regex=True).str.replace(r"(\pL{3})s$", r"\1", regex=True)
    return number.reindex(cells.index).fillna(numbers), unit.reindex(cells.index).fillna("")


def is_currency(units: pd.Series) -> pd.Series:
    return units.str.fullmatch(f"({_CURRENCY})")


def holds_notes(cells: pd.Series) -> bool:
    """Whether a column has words, and no cell that even starts like a number."""
    return cells.dtype == TEXT and not cells.str.match(rf"({_CURRENCY})?[^\pL]*\pN").any() and len(filled(cells)) > 0


def is_missing(text: str) -> bool:
    """Whether a cell of text stands for no value. As a category, "none" is one."""
    return text.lower() in _MISSING and text.lower() != "none"


def filled(cells: pd.Series) -> pd.Series:
    """The cells of a column of text that would be a number or a fault, and no gap."""
    cells = cells.str.strip()
    return cells[~cells.str.lower().isin(_MISSING)]


def plain_numbers(cells: pd.Series, decimal: str = ".") -> pd.Series | None:
    """None unless all cells are bare numbers or gaps. Those need no patterns, which are far slower."""
    plain = pa.array(cells)
    if decimal == "." or not pc.any(pc.match_substring(plain, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            is_gap = pc.is_in(pc.ascii_lower(plain), pa.array(_MISSING))
            return pc.if_else(is_gap, None, pc.replace_substring(plain, decimal, ".")).cast("float64").to_pandas()
    return None


def _from_text(file: Table, column: str, decimal: str) -> tuple[pd.Series, str]:
    """The numbers, and the unit that is written beside them. 12 % is 0.12, as it is in a workbook."""
    if (plain := plain_numbers(file.columns[column], decimal)) is not None:
        return plain, ""
    cells, rows = filled(file.columns[column]), range(len(file))
    if cells.str.fullmatch("(?i:true|false)").all():
        return (cells.str.lower() == "true").astype(np.float64).reindex(rows), ""
    number, units = amounts(cells)
    for row in cells.index[~number.str.fullmatch(f"({_NUMBER[decimal]}|(?i:[+-]?(nan|inf|infinity)))")]:
        cause = f"{quote(cells[row])} in column \"{column}\" is not a number with the decimal mark '{decimal}'."
        raise file.cell_error(row, f"{cause} Correct it, or leave the cell empty.")
    number = number.str.replace(_THOUSANDS[decimal], "", regex=True).str.replace(decimal, ".")
    values = number.astype("float64[pyarrow]").astype(np.float64)
    if (units == "").all():
        return values.reindex(rows), ""
    # Zero is the same in every unit, and a price is often typed without its sign.
    stated = units[values != 0]
    if is_currency(stated[stated != ""]).all():
        stated = stated[stated != ""]
    unit = str(stated.value_counts(sort=False).idxmax()) if len(stated) else ""
    for row in stated.index[stated != unit]:
        usual = quote(cells[(stated == unit).idxmax()])
        cause = f'{quote(cells[row])} in column "{column}" is not a number in the unit of the others, such as {usual}.'
        raise file.cell_error(row, f"{cause} Write them all in one unit.")
    return (values / 100 if unit == "%" else values).reindex(rows), unit
