"""A user's table in memory, which can say where each of its cells came from."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.tables.names import as_name, fold, plain_spelling

MAX_BYTES = 4 * 2**30
MAX_CELLS = 250_000_000
MAX_COLUMNS = 50_000
TEXT = pd.StringDtype("pyarrow")

TOTAL = re.compile(r"(?i)\W*((grand|sub)\W?)?(totals?|sum|summe|gesamt|average|avg|mean|mittelwert)\W*")
_DATUM = re.compile(r"^\W*\d[\d\s.,:/+TZEe-]*$|\d{4}|\d:\d\d")


@dataclass(frozen=True)
class Table:
    """Named columns of equal length.

    Attributes:
        name: What messages call the table.
        columns: ``TEXT``, with ``""`` for an empty cell, or else any type that a DataFrame had. A first column
            without a heading, such as a DataFrame's index, is named ``""``.
        place: Gives a row's place for messages, such as ``line 14``. It may read the file again.
        separator: The character that stood between the cells; None if the table was not text.
        path: The file that it was read from, if it was one; ``sheet`` is its sheet in a workbook.
        origin: For a table that is made of others, gives the table and the row that a row came from.
        parts: For a table that joins files or sheets, those in the order of its rows and under its headings.
            Numbers and dates are read from them, since each may have a format of its own.
    """

    name: str
    columns: dict[str, pd.Series]
    place: Callable[[int], str]
    separator: str | None = None
    path: Path | None = None
    sheet: str | None = None
    origin: Callable[[int], tuple["Table", int]] | None = None
    parts: tuple["Table", ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    @property
    def files(self) -> tuple["Table", ...]:
        return self.parts or (self,)

    def others(self, *headings: str | None) -> list[str]:
        """The headings of the other columns, but for an index that has none."""
        return [name for name in self.columns if name and name not in headings]

    def first_cell(self, column: str) -> str:
        return str(self.columns[column][0]) if len(self) and column in self.columns else ""

    def derive(self, columns: dict[str, pd.Series], row_of: Callable[[int], int] = int) -> "Table":
        """A table of other ``columns``, whose messages point to this one's rows."""
        place, origin = (lambda row: self.place(row_of(row))), (lambda row: (self, row_of(row)))
        return replace(self, columns=columns, place=place, origin=origin, parts=())

    def take(self, rows: np.ndarray, columns: Iterable[str]) -> "Table":
        return self.derive({name: self.columns[name].take(rows).reset_index(drop=True) for name in columns}, rows.item)

    def replaced(self, headings: Sequence[str], **columns: pd.Series) -> "Table":
        """Without the columns that have ``headings``, and with the new ``columns``."""
        return replace(self, columns={name: x for name, x in self.columns.items() if name not in headings} | columns)

    def mapped(self, change: Callable[[dict[str, pd.Series]], dict[str, pd.Series]]) -> "Table":
        """The same rows, with the columns changed alike in the table and in each of its parts."""
        return replace(self, columns=change(self.columns), parts=tuple(part.mapped(change) for part in self.parts))

    def warn(self, cause: str) -> None:
        warnings.warn(f"{self.name}: {cause}", stacklevel=3)

    def error(self, row: int | np.integer, cause: str) -> DataError:
        return DataError(f"{self.name}, {self.place(int(row))}: {cause}")

    def cell_error(self, row: int | np.integer, cause: str) -> DataError:
        """For a cell that cannot be read. If its whole row holds no data, that is the cause."""
        if kind := self.kind_of_row(int(row)):
            cause = f"this is a row of {kind}, not of data: {cause.partition('. ')[0]}. Delete the row."
        return self.error(row, cause)

    def kind_of_row(self, row: int) -> str | None:
        """``units`` for a row without numbers just below the headings, and ``totals`` for one that says so."""
        if self.origin is not None:
            table, row = self.origin(row)
            return table.kind_of_row(row)
        cells, last = ([str(x[at]) for name, x in self.columns.items() if name] for at in (row, len(self) - 1))
        if any(map(TOTAL.fullmatch, [*cells, str(next(iter(self.columns.values()))[row])])):
            return "totals"
        # One word among names is a faulty cell. A row of units has several, or leaves the names empty.
        words = sum(bool(_DATUM.search(cell)) for cell in last) + any(not cell.strip() for cell in cells)
        return "units" if row < 3 and words > 1 and not any(map(_DATUM.search, cells)) else None

    def find(self, headings: Iterable[str | int]) -> str | None:
        """The column with the first of ``headings`` that is present, whatever its case and spacing."""
        present = {fold(name): name for name in self.columns}
        return next((present[fold(x)] for x in headings if isinstance(x, str) and fold(x) in present), None)

    def require(self, heading: str | int, option: str) -> str:
        """The column that the user named in ``dataset.<option>``, by its heading or its position from 1."""
        if isinstance(heading, int):
            names = [name for name in self.columns if name or self.separator]  # A DataFrame's index is not counted.
            if not 1 <= heading <= len(names):
                cause = f"dataset.{option}={heading} is none of them: they are counted from 1."
                raise DataError(f"{self.name} has {len(names)} columns, and {cause}")
            return names[heading - 1]
        found = heading if heading in self.columns else self.find([heading])
        if found is None:
            hint = did_you_mean(heading, self.columns)
            raise DataError(f'{self.name} has no column "{heading}", which dataset.{option} names.{hint}')
        return found

    def distinct(self, column: str) -> tuple[np.ndarray, pd.Series]:
        """Each row's code, and the value of each code in order of appearance. Empty cells have a code too."""
        try:
            codes, values = self.columns[column].factorize(use_na_sentinel=False)
        except TypeError as error:
            raise DataError(f'{self.name}: column "{column}" holds lists, not single values.') from error
        return codes, pd.Series(values)

    def names(self, column: str) -> tuple[np.ndarray, list[str]]:
        """Each row's position among the column's sorted names, and those names. ``007`` is not ``7``."""
        codes, values = self.distinct(column)
        texts = ["" if pd.isna(value) else as_name(value) for value in values]
        if "" in texts:
            row = np.argmax(codes == texts.index(""))
            raise self.cell_error(row, f'column "{column}" is empty. Give it a name, or delete the row.')
        if (rounded := _rounded(values)).any():
            cause = f'the name {quote(values[rounded.argmax()])} in column "{column}" has been rounded to a float.'
            raise self.error(np.argmax(codes == rounded.argmax()), f"{cause} Export the names as text or as integers.")
        positions, names = pd.factorize(np.array(texts, dtype=object), sort=True)
        return positions.astype(np.int32)[codes], names.tolist()


def _rounded(names: pd.Series) -> np.ndarray:
    """Marks the long numbers that have lost their last digits, so that several nodes may have become one."""
    if names.dtype == TEXT:
        return names.str.fullmatch(r"\s*\d[.,]\d+[eE]\+\d\d\s*").to_numpy(bool)
    if names.dtype.kind != "f":
        return np.zeros(len(names), bool)
    return np.spacing(np.abs(names.to_numpy())) > 1


def name_columns(name: str, columns: Iterable[tuple[object, pd.Series]]) -> dict[str, pd.Series]:
    """Columns by their cleaned headings, without those that have neither a heading nor a value."""
    named: dict[str, pd.Series] = {}
    for position, (written, cells) in enumerate(columns, 1):
        # "Unnamed: 0" is what pandas calls a column without a heading.
        heading = re.sub(r"^Unnamed: \d+$", "", as_name(written))
        if not heading and not (cells.str.contains(r"\S") if cells.dtype == TEXT else cells.notna()).any():
            continue
        if not heading and named.keys() - {""}:
            raise DataError(
                f"{name}: column {position} has values but no heading. Name it or delete it; or, if the "
                "headings are on another line, set dataset.header_line."
            )
        if heading and heading in named:
            way = " If that line holds no headings, set dataset.header_line=0." * bool(_DATUM.match(heading))
            raise DataError(f"{name} has two columns named {quote(heading)}. Rename or delete one.{way}")
        named[heading] = cells
    return named


def warn_of_twins(table: Table, nodes: Iterable[str]) -> None:
    """A name typed in two ways would split one node's data without notice."""
    first: dict[str, str] = {}
    for name in nodes:
        if (twin := first.setdefault(plain_spelling(name), name)) != name:
            table.warn(f"{quote(twin)} and {quote(name)} are read as two nodes. If they are one, spell them alike.")
            return


def check_size(name: str, *, size: int = 0, cells: int = 0, columns: int = 0) -> None:
    limits = ((size, MAX_BYTES, "bytes"), (cells, MAX_CELLS, "cells"), (columns, MAX_COLUMNS, "columns"))
    for count, limit, unit in limits:
        if count > limit:
            raise DataError(f"{name} has more than the limit of {limit:,} {unit}. Use a part of it.")
