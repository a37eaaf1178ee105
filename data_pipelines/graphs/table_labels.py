"""Reads the columns of a table that hold classes or quantities."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, quote
from data_pipelines.graphs.quantities import MAX_CLASSES, are_quantities
from data_pipelines.tables.kinds import categories_of, kind_of
from data_pipelines.tables.names import clean_name, plain_spelling, without_decimals
from data_pipelines.tables.numbers import amounts, filled, find_decimal, is_missing, read_numbers
from data_pipelines.tables.table import TEXT, Table

LABEL_HEADINGS = ("label", "class")
FLAGS = dict.fromkeys(("true", "yes", "y", "active", "positive"), 1)
FLAGS |= dict.fromkeys(("false", "no", "n", "inactive", "negative"), 0)
MissingLabels = list[str | int] | None


def as_list(names: list[str] | str | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def label_columns(table: Table, label: list[str] | str | None, several: bool) -> list[str]:
    """The headings that ``label`` names, or else the one that has a usual name, if any."""
    named = list(dict.fromkeys(table.require(name, "label") for name in as_list(label or None)))
    if len(named) > 1 and not several:
        raise DataError("dataset.label names several columns, which needs task.objective=regression.")
    return named or list(filter(None, [table.find(LABEL_HEADINGS)]))


def read_labels(
    table: Table,
    columns: list[str],
    regression: bool | None,
    decimal: str | None,
    missing: MissingLabels,
    flags: bool = False,
) -> tuple[np.ndarray, list[str]]:
    """Each row's class or -1, or its float64 quantities, and the names of those. ``regression=None``: as they look.

    With ``flags``, several columns are what ``read_flags`` gives, unless they are quantities.
    """
    if flags and len(columns) > 1 and not regression:
        try:
            return read_flags(table, columns, missing), columns
        except DataError:
            if regression is False:
                raise
    if regression is None:
        regression = len(columns) > 1 or _holds_quantities(table, columns[0], decimal, missing)
    if regression:
        return _quantities_of(table, columns, decimal, missing).astype(np.float64), columns
    codes, classes = _classes_of(table, columns[0], missing)
    return codes.astype(np.int64), classes


def labels_of_graphs(
    table: Table, columns: list[str], regression: bool | None, decimal: str | None, missing: MissingLabels
) -> tuple[Tensor, tuple[str, ...] | tuple[int, ...]]:
    """``y``, and the names of its classes, flags or targets. Classes that are whole numbers stay numbers."""
    y, names = read_labels(table, columns, regression, decimal, missing, flags=True)
    are_numbers = y.ndim == 1 and pd.Series(names).str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    return torch.from_numpy(y), tuple(map(int, names)) if are_numbers else tuple(names)


def read_flags(table: Table, columns: Sequence[str], missing: MissingLabels) -> np.ndarray:
    """``[rows, columns]`` in float32: 1 or 0, and NaN for an empty cell and for the texts in ``missing``."""
    marks, flags = {"", *map(without_decimals, missing or ())}, []

    def is_empty(text: str) -> bool:
        return without_decimals(text) in marks or (missing is None and is_missing(text))

    for column in columns:
        codes, words = categories_of(table, column, plain_spelling, is_empty)
        if not words:
            raise DataError(f"{table.name}: column {quote(column)} holds no label. Leave it out.")
        numbers = pd.to_numeric(pd.Series([FLAGS.get(word, word) for word in words]), errors="coerce")
        values = np.array([*numbers.where(numbers.isin([0, 1]), -1), np.nan], np.float32)[codes]
        for row in np.flatnonzero(values < 0):
            cause = f"{quote(table.columns[column][row])} in column {quote(column)} is not a flag, such as 1 or 0."
            raise table.error(row, f"{cause} Several labels are all flags, or all quantities for regression.")
        flags.append(values)
    return np.stack(flags, 1)


def _classes_of(table: Table, column: str, missing: MissingLabels) -> tuple[np.ndarray, list[str]]:
    """``categories_of`` for a column of labels.

    Beside an empty cell, the texts in ``missing`` mean no label. None takes the usual marks, such as NA, and says so.
    """
    marks = {"", *map(without_decimals, missing or ())}
    codes, classes = categories_of(table, column, is_empty=lambda text: without_decimals(text) in marks)
    if missing is None and (found := list(filter(is_missing, classes))):
        written = codes
        codes, classes = categories_of(table, column)
        warnings.warn(
            f"{table.name}: {', '.join(map(quote, found))} in column {quote(column)} is read as no label, in "
            f"{np.count_nonzero((codes < 0) & (written >= 0)):,} rows. If it is a class, set "
            "dataset.missing_labels=[]. If not, list it there.",
            stacklevel=2,
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise DataError(
            f"{table.name}: column {quote(column)} holds {len(classes):,} different labels. "
            f"Classes must number from 2 to {MAX_CLASSES:,}."
            + " If they are quantities, set task.objective=regression."
            * (len(classes) > 2)
        )
    # Otherwise a slip of the shift key would be a class of its own.
    if (twice := pd.Index(list(map(plain_spelling, classes))).duplicated()).any():
        one = classes[twice.argmax()]
        other = next(name for name in classes if plain_spelling(name) == plain_spelling(one))
        cause = f"the labels {quote(one)} and {quote(other)} are one word, typed in two ways. Write them alike."
        raise table.error(np.argmax(codes == twice.argmax()), cause)
    return codes, classes


def _holds_quantities(table: Table, column: str, decimal: str | None, missing: MissingLabels) -> bool:
    """Whether labels are amounts, and not the names of classes. ``007`` is a name, and ``$7`` an amount."""
    table = _without_marks(table, [column], missing)
    if kind_of(table, column) != "number":
        return False
    if (cells := table.columns[column]).dtype == TEXT:
        texts = filled(pd.Series(cells.unique()))
        if texts.str.match(r"0\d").any():
            return False
        if (amounts(texts)[1] != "").any() and len(texts) > 2:
            return True
    return are_quantities(_quantities_of(table, [column], decimal, missing)[:, 0])


def _quantities_of(table: Table, columns: Sequence[str], decimal: str | None, missing: MissingLabels) -> np.ndarray:
    """``[rows, columns]`` in float64. NaN stands for an empty cell, and for the texts and numbers in ``missing``."""
    table = _without_marks(table, columns, missing)
    try:
        marks = find_decimal(table, columns, decimal)
    except DataError:  # Other columns may show the decimal mark.
        others = [name for name in table.columns if kind_of(table, name) == "number"]
        marks = find_decimal(table, [*columns, *others], decimal)
    y = np.stack([read_numbers(table, name, marks) for name in columns], 1)
    return np.where(np.isin(y, pd.to_numeric(list(map(clean_name, missing or ())), errors="coerce")), np.nan, y)


def _without_marks(table: Table, columns: Sequence[str], missing: MissingLabels) -> Table:
    marks = [clean_name(mark) for mark in missing or ()]

    def blanked(name: str, cells: pd.Series) -> pd.Series:
        return cells.mask(cells.str.strip().isin(marks), "") if name in columns and cells.dtype == TEXT else cells

    return table.mapped(lambda own: {name: blanked(name, cells) for name, cells in own.items()}) if marks else table
