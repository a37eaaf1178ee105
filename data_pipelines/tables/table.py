"""A user's table in memory, which can say where each of its cells came from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, did_you_mean

MAX_BYTES = 4 * 2**30
MAX_CELLS = 250_000_000
MAX_COLUMNS = 50_000
TEXT = pd.StringDtype("pyarrow")

# What a spreadsheet would run as a formula, unless it is a plain number. An apostrophe keeps it text.
FORMULA = re.compile(r"(?![+-][\d.]+\Z)'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Table:
    """Named columns of equal length.

    Attributes:
        name: What messages call the table.
        columns: ``TEXT``, with ``""`` for an empty cell, or else any type that a DataFrame had. A first column
            without a heading, such as a DataFrame's index, is named ``""``.
        place: Gives a row's place for messages, such as ``line 14``. It may read the file again.
        separator: The character that stood between the cells; None if the table was not text.
    """

    name: str
    columns: dict[str, pd.Series]
    place: Callable[[int], str]
    separator: str | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def error(self, row: int | np.integer, cause: str) -> DataError:
        return DataError(f"{self.name}, {self.place(int(row))}: {cause}")

    def find(self, headings: Iterable[str]) -> str | None:
        """The column with the first of ``headings`` that is present, whatever its case and spacing."""
        present = {fold(name): name for name in self.columns}
        return next((present[fold(heading)] for heading in headings if fold(heading) in present), None)

    def require(self, heading: str, option: str) -> str:
        """The column that the user named in ``dataset.<option>``."""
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
        texts = ["" if pd.isna(value) else clean_name(value) for value in values]
        if "" in texts:
            row = np.argmax(codes == texts.index(""))
            raise self.error(row, f'column "{column}" is empty. Give it a name, or delete the row.')
        positions, names = pd.factorize(np.array(texts, dtype=object), sort=True)
        return positions.astype(np.int32)[codes], names.tolist()


def name_columns(name: str, columns: Iterable[tuple[object, pd.Series]]) -> dict[str, pd.Series]:
    """Columns by their cleaned headings, without those that have neither a heading nor a value."""
    named: dict[str, pd.Series] = {}
    for position, (written, cells) in enumerate(columns, 1):
        # "Unnamed: 0" is what pandas calls a column without a heading.
        heading = re.sub(r"^Unnamed: \d+$", "", clean_name(written))
        if not heading and not cells.astype(TEXT).str.contains(r"\S").any():
            continue
        if not heading and named.keys() - {""}:
            raise DataError(
                f"{name}: column {position} has values but no heading. Name it or delete it; or, if the "
                "headings are on another line, set dataset.header_line."
            )
        if heading and heading in named:
            raise DataError(f"{name} has two columns named {quote(heading)}. Rename or delete one.")
        named[heading] = cells
    return named


def fold(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()


def clean_name(value: object) -> str:
    """A name as text, without what spreadsheets and pandas add to it."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    name = unicodedata.normalize("NFC", str(value)).strip()
    return name[1:] if name.startswith("'") and FORMULA.match(name[1:]) else name


def plain_spelling(value: object) -> str:
    """A word without what two people might type differently: its case, its width, and a full stop."""
    return unicodedata.normalize("NFKC", clean_name(value)).casefold().rstrip(".")


def quote(value: object) -> str:
    """A cell as messages show it: on one line, and short."""
    text = " ".join(str(value).split())
    return f'"{text}"' if len(text) <= 60 else f'"{text[:60]}…"'


def listed(names: Sequence[str]) -> str:
    """The first ten names, as messages show them."""
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def check_size(name: str, *, size: int = 0, cells: int = 0, columns: int = 0) -> None:
    limits = ((size, MAX_BYTES, "bytes"), (cells, MAX_CELLS, "cells"), (columns, MAX_COLUMNS, "columns"))
    for count, limit, unit in limits:
        if count > limit:
            raise DataError(f"{name} has more than the limit of {limit:,} {unit}. Use a part of it.")
