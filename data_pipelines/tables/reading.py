"""Opens a user's table: CSV or Parquet files, Excel workbooks or DataFrames."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, TypeGuard

import pandas as pd
import pyarrow as pa

from data_pipelines.errors import DataError
from data_pipelines.tables.delimited import read_delimited
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.frames import read_frame, read_parquet
from data_pipelines.tables.joining import join_tables
from data_pipelines.tables.table import Table, check_size
from data_pipelines.tables.workbooks import WORKBOOK_SUFFIXES, read_workbook

Source: TypeAlias = str | Path | pd.DataFrame | pd.Series
Sources: TypeAlias = Source | Sequence[Source]

PARQUET_SUFFIXES = (".parquet", ".pq")


def is_table(source: object) -> TypeGuard[Sources]:
    """Whether ``read_table`` takes it."""
    parts = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(part, Source) for part in parts)


def names_file(source: str, file: Path) -> bool:
    """Whether ``source`` reads ``file``, or would as soon as that exists."""
    path, file = _path_and_sheet(source)[0], file.expanduser()
    if path.is_file() or not re.search(r"[*?[]", str(path)):
        return path.resolve() == file.resolve()
    fixed = next(parent for parent in path.parents if not re.search(r"[*?[]", str(parent)))
    pattern = fixed.resolve() / path.relative_to(fixed)
    return file.resolve().match(str(pattern)) or file.resolve() in {x.resolve() for x in _matches(path)}


def read_table(source: Sources, format: TableFormat, role: str, known: Iterable[str] = (), narrowest: int = 2) -> Table:
    """Reads ``source`` without interpreting its cells. The rows of several files follow each other.

    Args:
        source: A DataFrame or a Series; a file, whose suffix tells its kind; ``book.xlsx:sheet``; a pattern such as
            ``data/*.csv``; or a list of these.
        format: The user's options.
        role: What the table holds, such as ``series``, for messages.
        known: Headings that the caller looks for, which tell the header from a title.
        narrowest: The fewest columns that such a table can have.
    """
    return join_tables(read_tables(source, format, role, list(known), narrowest))


def read_tables(
    source: Sources, format: TableFormat, role: str, known: Sequence[str] = (), narrowest: int = 2
) -> list[Table]:
    """As ``read_table``, with a table for each file or sheet."""
    sources = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise DataError(f"The list of {role} files is empty.")
    tables, cells = [], 0
    for number, each in enumerate(sources, 1):
        if isinstance(each, pd.DataFrame | pd.Series):
            found: Iterable[Table] = [read_frame(each, f"The {role} DataFrame" + f" {number}" * (len(sources) > 1))]
        elif isinstance(each, str | Path):
            paths, sheet = _files(each, role)
            found = (table for path in paths for table in _read_file(path, sheet, format, known, narrowest))
        else:
            raise DataError(f"The {role} must be a path or a DataFrame, not {type(each).__name__}.")
        for table in found:
            check_size(f"The {role}", cells=(cells := cells + len(table) * len(table.columns)))
            tables.append(table)
    return tables


def _files(source: str | Path, role: str) -> tuple[list[Path], str | None]:
    """The files that ``source`` names, and the sheet after its colon."""
    path, sheet = _path_and_sheet(source)
    try:
        paths = [path] if path.is_file() else _matches(path)
    except (OSError, ValueError) as error:
        raise DataError(f"{path} cannot be read: {error}") from error
    if paths:
        return paths, sheet
    if re.search(r"[*?]", path.name):
        raise DataError(f"No {role} file matches {path.absolute()}.")
    way = f" To read the files in that folder, give a pattern such as '{path}/*.csv'." * path.is_dir()
    raise DataError(f"The {role} file {path.absolute()} does not exist, or is not a file.{way}")


def _path_and_sheet(source: str | Path) -> tuple[Path, str | None]:
    named = re.fullmatch(r"(.+\.xls[xm]):(.+)", str(source), re.IGNORECASE)
    return Path(named[1] if named else source).expanduser(), named[2] if named else None


def _matches(pattern: Path) -> list[Path]:
    """Excel keeps ~$book.xlsx beside a workbook that is open, and macOS ._data.csv beside a copy. Neither counts."""
    found = Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))) if pattern.name else []
    return sorted(path for path in found if path.is_file() and not path.name.startswith(("~$", ".")))


def _read_file(path: Path, sheet: str | None, format: TableFormat, known: Sequence[str], narrowest: int) -> list[Table]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods"):
        raise DataError(f"{path} is a workbook of a kind that cannot be read. Save it as .xlsx, or as CSV UTF-8.")
    try:
        check_size(str(path), size=path.stat().st_size)
        if suffix in WORKBOOK_SUFFIXES:
            return read_workbook(path, sheet, format, known, narrowest)
        table = read_parquet(path) if suffix in PARQUET_SUFFIXES else read_delimited(path, format, known, narrowest)
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise DataError(f"{path} cannot be read: {error}") from error
    return [replace(table, path=path)]
