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
from data_pipelines.tables.table import TEXT, Table, check_size, name_columns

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
    levels = [
        (frame.index.names[at], frame.index.get_level_values(at).to_series()) for at in range(frame.index.nlevels)
    ]
    # An index that repeats a column, as set_index(drop=False) leaves it, is read once.
    columns = [*levels * any(level not in frame.columns for level, _ in levels), *frame.items()]
    named = name_columns(
        name, (("" if key is None else key, _typed(cells.reset_index(drop=True))) for key, cells in columns)
    )
    return Table(name, named, lambda row: f"row {row + 1}")


def _typed(cells: pd.Series) -> pd.Series:
    """Objects and categories as the numbers, dates or text that they hold."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return cells.dt.to_timestamp()
    if cells.dtype == object or isinstance(cells.dtype, pd.CategoricalDtype):
        try:
            cells = pa.array(cells.astype(object), from_pandas=True).to_pandas()
        except (pa.ArrowException, OverflowError):  # Text and numbers in one column.
            cells = cells.astype(TEXT)
    return cells.astype(TEXT).fillna("") if pd.api.types.infer_dtype(cells) == "string" else cells
