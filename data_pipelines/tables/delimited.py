"""Reads a CSV file into columns of text, from below any title rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from statistics import median_low

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold
from data_pipelines.tables.table import TEXT, TOTAL, Table, check_size, name_columns

Row = tuple[int, list[str]]  # The line on which a row ends, and its cells.
SAMPLE_ROWS = 100
_BLOCK = 8 * 2**20
_NUMERIC = re.compile(r"[ +($€£¥-]*\d[\d \xa0\u202f.,:/+TZe-]*[$€£¥%)]*")


def read_delimited(path: Path, format: TableFormat, known: Iterable[str], narrowest: int) -> Table:
    """Leaves out title rows and empty rows. ``known`` are headings that help to find the header."""
    encoding = codecs.lookup(format.encoding or "utf-8").name.removesuffix("-sig")

    def rows(separator: str, after: int, size: int = -1) -> Iterator[Row]:
        """The rows that are not empty. Python's reader is slow, but unlike pyarrow's it counts lines."""
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        text = io.TextIOWrapper(pa.input_stream(path), codec, "surrogateescape", newline="")
        with text, suppress(csv.Error):
            reader = csv.reader(text if size < 0 else io.StringIO(text.read(size), newline=""), delimiter=separator)
            for cells in reader:
                if faulty := re.search("[\0\udc80-\udcff]", joined := "".join(cells)):
                    raise DataError(
                        f"{path}, line {reader.line_num}: this is not {format.encoding or 'UTF-8'} text, as it has "
                        f"the byte {ord(faulty[0]) % 256:#04x}. Save the file as CSV UTF-8, or name its encoding, "
                        "such as dataset.encoding=cp1252 or utf-16."
                    )
                if reader.line_num > after and joined.strip():
                    yield reader.line_num, cells

    first = (format.header_line or 1) - 1
    samples = {each: list(islice(rows(each, first, _BLOCK // 4), SAMPLE_ROWS)) for each in format.separator or "\t;|, "}
    separator = max(format.separator or "\t;|,", key=lambda each: _fit(samples[each]))
    # Dates and names have spaces too, so a space parts the cells only where nothing else does.
    if " " in samples and narrowest > 1 and _width(samples[separator]) == 1 < _width(samples[" "][:1]):
        separator = " "
    header_end, headings = find_header(str(path), samples[separator], format, known, narrowest)
    try:
        empty = next(rows(separator, header_end), None) is None
        cells = pd.DataFrame(columns=headings) if empty else _parse(path, separator, encoding, header_end, headings)
    except (pa.ArrowInvalid, UnicodeError) as error:
        for line, row in rows(separator, header_end):
            if len(row) != len(headings) and any(map(TOTAL.fullmatch, row)):
                raise DataError(f"{path}, line {line}: this is a row of totals, not of data. Delete it.") from error
            if len(row) != len(headings):
                raise DataError(
                    f"{path}, line {line}: this row has {len(row)} cells, where {len(headings)} are expected. "
                    f"Give it one cell for each heading, and quote those that hold {separator!r}."
                ) from error
        raise DataError(f"{path} cannot be read as CSV ({error}). Look for a quote left open.") from error

    def place(row: int) -> str:
        return next((f"line {line}" for line, _ in islice(rows(separator, header_end), row, None)), f"row {row + 1}")

    return Table(str(path), name_columns(str(path), cells.items()), place, separator)


def find_header(name: str, rows: list[Row], format: TableFormat, known: Iterable[str], narrowest: int) -> Row:
    """The first of ``rows`` that is as wide as the table. One with a ``known`` heading is preferred."""
    if not rows:
        raise DataError(f"{name} is empty. It needs a line of headings, and rows below it.")
    if format.header_line == 0:
        return _numbered_columns(name, rows)
    width = max(narrowest, _width(rows))
    if not (full := [row for row in rows if _span(row[1]) >= width]):
        raise DataError(f"{name} has only one column. If it has more, set dataset.separator.")
    expected = set(map(fold, known))
    headed = (row for row in full if expected.intersection(map(fold, row[1])))
    line, headings = rows[0] if format.header_line else next(headed, full[0])
    # Some programs end the rows with a separator and not the header, or the other way round.
    headings, below = headings[: _span(headings)], median_low([len(cells) for end, cells in rows if end > line] or [0])
    check_size(name, columns=max(len(headings), below))
    return line, headings + [""] * (below - len(headings))


def _numbered_columns(name: str, rows: list[Row]) -> Row:
    """Stands in for the header of a table that has none. The data start below any titles and comments."""
    count = median_low(len(cells) for _, cells in rows[len(rows) // 2 :])
    check_size(name, columns=count)
    start = next(
        (at for at, (_, cells) in enumerate(rows) if len(cells) >= count and cells[0][:1] not in ("#", "%")), 0
    )
    filled = min(count, max(_span(cells) for _, cells in rows[start:]))
    return rows[start - 1][0] if start else 0, [*map(str, range(1, filled + 1)), *[""] * (count - filled)]


def _width(rows: list[Row]) -> int:
    """The usual number of filled cells, judged by the later rows, since the first may be titles."""
    return median_low([_span(cells) for _, cells in rows[len(rows) // 2 :]] or [0])


def _span(cells: list[str]) -> int:
    """The number of cells up to the last one that is filled."""
    return next((end for end in range(len(cells), 0, -1) if cells[end - 1].strip()), 0)


def _fit(rows: list[Row]) -> tuple[int, int]:
    """How well a separator splits a file: into cells that are numbers or dates, and rows of one length."""
    split = [cells for _, cells in rows if len(cells) > 1]
    numbers = sum(bool(_NUMERIC.fullmatch(cell)) for cells in split for cell in cells)
    return numbers, max(Counter(map(len, split)).values(), default=0)


def _parse(path: Path, separator: str, encoding: str, header_end: int, headings: list[str]) -> pd.DataFrame:
    names, count = list(map(str, range(len(headings)))), 0
    batches: list[pa.RecordBatch] = []
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=_BLOCK, skip_rows=header_end, column_names=names, encoding=encoding
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.replace(separator, "").strip() else "skip",
    )
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    for batch in pyarrow.csv.open_csv(path, reading, parsing, converting):
        # A compressed file's true size shows only here, at one block a batch.
        check_size(str(path), size=len(batches) * _BLOCK, cells=(count := count + len(batch) * len(names)))
        batches.append(batch)
    frame = pa.Table.from_batches(batches).to_pandas(types_mapper=lambda _: TEXT)
    starts_empty = frame[frame["0"].str.strip() == ""]
    if len(starts_empty):
        frame = frame.drop(starts_empty.index[starts_empty.apply(lambda cells: cells.str.strip() == "").all(axis=1)])
    return frame.set_axis(headings, axis=1).reset_index(drop=True)
