"""Turns the columns of a user's table of nodes into features, in a way that can be repeated on another table."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.graphs.quantities import MAX_CLASSES, are_quantities
from data_pipelines.graphs.scaling import Column, fit_numbers, scaled
from data_pipelines.series.series import is_among
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.kinds import categories_of, input_kind, kind_of, read_days
from data_pipelines.tables.numbers import amounts, filled, find_decimal, is_missing, read_numbers
from data_pipelines.tables.table import MAX_CELLS, TEXT, Table, clean_name, plain_spelling, quote, without_decimals
from data_pipelines.tables.times import shown_day_first

MissingLabels = list[str | int] | None


def classes_of(table: Table, column: str, missing: MissingLabels = None) -> tuple[np.ndarray, list[str]]:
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


def holds_quantities(table: Table, column: str, decimal: str | None, missing: MissingLabels = None) -> bool:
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
    return are_quantities(quantities_of(table, [column], decimal, missing)[:, 0])


def quantities_of(
    table: Table, columns: Sequence[str], decimal: str | None, missing: MissingLabels = None
) -> np.ndarray:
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


def without(values: np.ndarray, missing: Sequence[float]) -> np.ndarray:
    return np.where(is_among(values, missing), np.nan, values) if missing else values


def fit_columns(
    table: Table, names: Sequence[str], format: TableFormat, robust: bool = False, missing: Sequence[float] = ()
) -> tuple[Column, ...]:
    kinds = {name: input_kind(table, name) for name in names}
    marks = find_decimal(table, [name for name in names if kinds[name] == "number"], format.decimal)

    def fit(name: str) -> Column:
        if kinds[name] == "number":
            column = fit_numbers(name, without(read_numbers(table, name, marks), missing), robust)
            return replace(column, missing=tuple(missing))
        if kinds[name] == "date":
            column = fit_numbers(name, read_days(table, name, format), robust)
            return replace(column, dated=True, day_first=shown_day_first(table, name))
        categories = categories_of(table, name, plain_spelling)[1]
        if kinds[name] == "text":
            raise DataError(
                f"{table.name}: column {quote(name)} holds {len(categories):,} different texts, so it is a name or a "
                "note and not a category. Leave it out with dataset.ignore=[<columns>], or delete it."
            )
        return Column(name, categories=tuple(categories))

    return tuple(map(fit, names))


def features_of(table: Table, columns: Sequence[Column], format: TableFormat, key: str | None = None) -> Tensor:
    """``[rows, channels]``. Columns are found by name and read as the type that they had; others are passed over.

    ``key`` is the column of the nodes' names, for messages.
    """
    found = {}
    for column in columns:
        found[column.name] = column.name if column.name in table.columns else table.find([column.name]) or ""
        if not found[column.name]:
            hint = did_you_mean(column.name, table.columns)
            raise DataError(f"{table.name} has no column {quote(column.name)}, which the model was trained on.{hint}")
    widths = [1 if column.categories is None else len(column.categories) for column in columns]
    if sum(widths) * len(table) > MAX_CELLS:
        raise DataError(f"{table.name} gives more than the limit of {MAX_CELLS:,} features. Use fewer columns.")

    marks = find_decimal(
        table, [found[x.name] for x in columns if x.categories is None and not x.dated], format.decimal
    )
    x = np.zeros((len(table), sum(widths)), np.float32)
    starts = np.cumsum([0, *widths])[:-1]

    def describe(row: int) -> str:
        node = "the node" if key is None else f"node {quote(table.columns[key].iloc[row])}"
        return str(table.error(row, node))

    def read(column: Column) -> np.ndarray:
        name = found[column.name]
        if column.dated:
            return read_days(table, name, format, column.day_first)
        return without(read_numbers(table, name, marks), column.missing)

    if numbers := [place for place, column in enumerate(columns) if column.categories is None]:
        values = np.stack([read(columns[k]) for k in numbers], 1)
        x[:, starts[numbers]] = scaled(torch.from_numpy(values), [columns[k] for k in numbers], describe).numpy()
    for column, start in zip(columns, starts, strict=True):
        if column.categories is None:
            continue
        codes, names = categories_of(table, found[column.name], plain_spelling)
        positions = pd.Index(column.categories).get_indexer(pd.Index(names))
        if (positions < 0).any():
            new = f"{quote(names[(positions < 0).argmax()])} in column {quote(column.name)}"
            warnings.warn(f"{table.name}: {new} was not seen in training, and counts as empty.", stacklevel=2)
        channels = np.append(positions, -1)[codes]
        x[channels >= 0, start + channels[channels >= 0]] = 1
    return torch.from_numpy(x)
