"""Reads a CSV file into columns of text."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from data_pipelines.errors import DataError
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.layout import Layout, find_layout, records
from data_pipelines.tables.table import Table, check_size, name_columns

_BLOCK = 8 * 2**20


def read_delimited(path: Path, format: TableFormat, known: Iterable[str], narrowest: int) -> Table:
    """Leaves out title rows and empty rows. ``known`` are headings that help to find the header."""
    with _open(path, format) as text:
        start = text.read(_BLOCK // 4)
    _check_text(path, start.split("\n"), format)
    layout = find_layout(str(path), start, format, known, narrowest)
    check_size(str(path), columns=len(layout.headings))

    def rows() -> Iterator[tuple[int, list[str]]]:
        with _open(path, format) as text:
            for line, cells in records(text, layout.separator):
                if line > layout.header_end and "".join(cells).strip():
                    yield line, cells

    def place(row: int) -> str:
        return next((f"line {line}" for line, _ in islice(rows(), row, None)), f"row {row + 1}")

    width = len(layout.headings)
    try:
        columns = _parse(path, layout, format) if next(rows(), None) else [pa.chunked_array([], "str")] * width
    except (pa.ArrowInvalid, UnicodeError) as error:
        # pyarrow does not count lines, so the fault is looked up.
        with _open(path, format) as text:
            _check_text(path, text, format)
        for line, cells in rows():
            if len(cells) != width:
                raise DataError(
                    f"{path}, line {line}: this row has {len(cells)} cells, where {width} are expected. "
                    f"Give it one cell for each heading, and quote those that hold {layout.separator!r}."
                ) from error
        raise DataError(f"{path} cannot be read as CSV ({error}). Look for a quote left open.") from error
    return Table(str(path), name_columns(str(path), layout.headings, columns), place, layout.separator)


def _open(path: Path, format: TableFormat) -> TextIO:
    encoding = "utf-8-sig" if _is_utf8(format) else format.encoding
    return io.TextIOWrapper(pa.input_stream(path), encoding=encoding, errors="replace", newline="")


def _is_utf8(format: TableFormat) -> bool:
    return codecs.lookup(format.encoding or "utf-8").name in ("utf-8", "utf-8-sig")


def _check_text(path: Path, lines: Iterable[str], format: TableFormat) -> None:
    for number, line in enumerate(lines, 1):
        if "\N{REPLACEMENT CHARACTER}" in line or "\0" in line:
            raise DataError(
                f"{path}, line {number}: this is not {format.encoding or 'UTF-8'} text. Save the file as "
                "CSV UTF-8, or name its encoding, such as dataset.encoding=cp1252 or dataset.encoding=utf-16."
            )


def _parse(path: Path, layout: Layout, format: TableFormat) -> list[pa.ChunkedArray]:
    names = [str(position) for position in range(len(layout.headings))]
    reading = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=_BLOCK,
        skip_rows=layout.header_end,
        column_names=names,
        encoding="utf8" if _is_utf8(format) else format.encoding,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.replace(layout.separator, "").strip() else "skip",
    )
    converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    batches: list[pa.RecordBatch] = []
    cells = 0
    with pyarrow.csv.open_csv(path, reading, parsing, converting) as reader:
        for batch in reader:
            cells += len(batch) * len(names)
            # A compressed file's true size shows only here, at one block a batch.
            check_size(str(path), size=len(batches) * _BLOCK, cells=cells)
            batches.append(_without_empty_rows(batch))
        return pa.Table.from_batches(batches, reader.schema).columns


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(batch), dtype=bool)
    for column in batch.columns:
        empty &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy(zero_copy_only=False)
        if not empty.any():
            return batch
    return batch.filter(~empty)
