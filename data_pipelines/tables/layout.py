"""Finds the separator and the header of a text table, below any title rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import fold

_SAMPLE_ROWS = 100
_NUMERIC = re.compile(r"[ +-]*\d[\d .,:/+TZe-]*")


@dataclass(frozen=True)
class Layout:
    """``headings`` has one entry for each cell of a row; the rows begin after ``header_end`` lines."""

    separator: str
    headings: list[str]
    header_end: int


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The last line and the cells of each row that is not an empty line, as far as they can be read."""
    reader = csv.reader(lines, delimiter=separator)
    with suppress(csv.Error):
        for cells in reader:
            if cells:
                yield reader.line_num, cells


def find_layout(name: str, start: str, format: TableFormat, known: Iterable[str], narrowest: int = 2) -> Layout:
    """Reads the layout from the ``start`` of a file. A row with a ``known`` heading is preferred."""

    def sample(separator: str) -> list[tuple[int, list[str]]]:
        rows = records(io.StringIO(start, newline=""), separator)
        wanted = (row for row in rows if row[0] >= (format.header_line or 0) and _span(row[1]))
        return list(islice(wanted, _SAMPLE_ROWS))

    separator = format.separator or max("\t;|,", key=lambda each: _fit([row for _, row in sample(each)]))
    rows = sample(separator)
    if not rows:
        raise DataError(f"{name} is empty. It needs a line of headings, and rows below it.")
    width = max(narrowest, median_low(_span(cells) for _, cells in rows[len(rows) // 2 :]))
    full = [row for row in rows if _span(row[1]) >= width]
    if not full:
        raise DataError(f"{name} has only one column. If it has more, set dataset.separator.")
    expected = set(map(fold, known))
    headed = (row for row in full if expected.intersection(map(fold, row[1])))
    line, headings = rows[0] if format.header_line else next(headed, full[0])

    # Some programs end the rows with a separator and not the header, or the other way round.
    headings = headings[: _span(headings)]
    below = [len(cells) for end, cells in rows if end > line]
    cells = median_low(below) if below else 0
    return Layout(separator, headings + [""] * (cells - len(headings)), line)


def _span(cells: list[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _fit(rows: list[list[str]]) -> tuple[int, int]:
    """How well a separator splits a file: into cells that are numbers or dates, and rows of one length."""
    split = [cells for cells in rows if len(cells) > 1]
    numbers = sum(bool(_NUMERIC.fullmatch(cell)) for cells in split for cell in cells)
    return numbers, max(Counter(map(len, split)).values(), default=0)
