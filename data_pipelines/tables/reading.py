"""Opens a user's table: a CSV file, a Parquet file or a DataFrame."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from data_pipelines.errors import DataError
from data_pipelines.tables.delimited import read_delimited
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.table import Table, check_size, name_columns

Source: TypeAlias = str | Path | pd.DataFrame

PARQUET_SUFFIXES = (".parquet", ".pq")


def read_table(source: Source, format: TableFormat, role: str, known: Iterable[str] = (), narrowest: int = 2) -> Table:
    """Reads ``source`` without interpreting its cells.

    Args:
        source: A file, whose suffix tells Parquet from text, or a DataFrame.
        format: The user's options.
        role: What the table holds, such as ``series``, for messages.
        known: Headings that the caller looks for, which tell the header from a title.
        narrowest: The fewest columns that such a table can have.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"The {role} DataFrame")
    if not isinstance(source, str | Path):
        raise DataError(f"The {role} must be a path or a DataFrame, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if path.suffix.lower() in (".xls", ".xlsx", ".xlsm", ".ods"):
        raise DataError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    try:
        if not path.is_file():
            raise DataError(f"The {role} file {path.absolute()} does not exist, or is not a file.")
        check_size(str(path), size=path.stat().st_size)
        if path.suffix.lower() not in PARQUET_SUFFIXES:
            return read_delimited(path, format, known, narrowest)
        with pyarrow.parquet.ParquetFile(path) as file:
            rows, columns = file.metadata.num_rows, file.metadata.num_columns
            check_size(str(path), cells=rows * columns, columns=columns)
            # Through pandas, which restores a saved index.
            return _from_frame(file.read().to_pandas(split_blocks=True), str(path))
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read: {error}") from error


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    check_size(name, cells=frame.size, columns=frame.shape[1])
    if frame.columns.nlevels > 1:
        raise DataError(f"{name} has several levels of headings. Stack it into a long table.")
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    headings = ["" if level.name is None else level.name for level in levels] + list(frame.columns)
    columns = [level.to_series() for level in levels] + [column for _, column in frame.items()]
    # An index that repeats a column, as set_index(drop=False) leaves it, is read once.
    first = len(levels) if all(level.name in frame.columns for level in levels) else 0
    named = name_columns(name, headings[first:], map(_to_arrow, columns[first:]))
    return Table(name, named, lambda row: f"row {row + 1}")


def _to_arrow(column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        cells = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Text and numbers in one column.
        cells = pa.array(column.astype("string"))
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
