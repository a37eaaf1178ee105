"""Writes a table for a user to open."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from data_pipelines.errors import DataError
from data_pipelines.tables.reading import PARQUET_SUFFIXES
from data_pipelines.tables.table import FORMULA


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Writes Parquet if the suffix says so, and otherwise CSV, without the index.

    The file appears whole or not at all. In CSV, text that a spreadsheet would run as a formula gets an
    apostrophe before it, which ``read_table``'s names lose again.
    """
    path = Path(path).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=".writing-") as folder:
            draft = Path(folder) / path.name
            if path.suffix.lower() in PARQUET_SUFFIXES:
                frame.to_parquet(draft, index=False)
            else:
                _without_formulas(frame).to_csv(draft, index=False)
            draft.replace(path)
    except OSError as error:
        raise DataError(f"{path} cannot be written ({error.strerror or error}). Choose another place.") from error


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.rename(columns=_as_text)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            safe.isetitem(position, column.map({value: _as_text(value) for value in column.unique()}).array)
    return safe


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
