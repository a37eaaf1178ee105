"""Turns the columns of a user's table of nodes into features, in a way that can be repeated on another table."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean
from data_pipelines.graphs.scaling import Column, fit_numbers, scaled
from data_pipelines.tables.numbers import find_decimal, holds_words, is_missing, read_numbers
from data_pipelines.tables.table import MAX_CELLS, TEXT, Table, clean_name, plain_spelling, quote

MAX_CATEGORIES, MAX_CLASSES = 200, 1000
MissingLabels = list[str | int] | None


def categories_of(
    table: Table,
    column: str,
    spelling: Callable[[object], str] = clean_name,
    is_empty: Callable[[str], bool] = is_missing,
) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's sorted values, or -1 where it is empty, and those values."""
    codes, values = table.distinct(column)
    texts = [None if pd.isna(value) or is_empty(clean_name(value)) else spelling(value) for value in values]
    positions, names = pd.factorize(np.array(texts, dtype=object), sort=True)
    return positions[codes], names.tolist()


def classes_of(table: Table, column: str, missing: MissingLabels = None) -> tuple[np.ndarray, list[str]]:
    """``categories_of`` for a column of labels.

    Beside an empty cell, the texts in ``missing`` mean no label. None takes the usual marks, such as NA, and says so.
    """
    marks = {"", *map(clean_name, missing or ())}
    codes, classes = categories_of(table, column, is_empty=marks.__contains__)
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


def quantities_of(
    table: Table, columns: Sequence[str], decimal: str | None, missing: MissingLabels = None
) -> np.ndarray:
    """``[rows, columns]`` in float64. NaN stands for an empty cell, and for the texts and numbers in ``missing``."""
    marks = [clean_name(mark) for mark in missing or ()]
    cells = {name: table.columns[name] for name in columns}
    blanked = {name: x.mask(x.str.strip().isin(marks), "") for name, x in cells.items() if marks and x.dtype == TEXT}
    table = replace(table, columns=table.columns | blanked)
    others = [name for name, x in table.columns.items() if name not in columns and not holds_words(x)]
    decimal = find_decimal(table, [*columns, *others], decimal)
    y = np.stack([read_numbers(table, name, decimal) for name in columns], 1)
    return np.where(np.isin(y, pd.to_numeric(marks, errors="coerce")), np.nan, y)


def fit_columns(table: Table, names: Sequence[str], decimal: str | None, robust: bool = False) -> tuple[Column, ...]:
    words = {name for name in names if holds_words(table.columns[name])}
    decimal = find_decimal(table, [name for name in names if name not in words], decimal)
    return tuple(
        _of_words(table, name)
        if name in words
        else fit_numbers(name, read_numbers(table, name, decimal, np.float64), robust)
        for name in names
    )


def is_note(table: Table, name: str) -> bool:
    """Whether a column holds texts that are too many, or too different, to be categories."""
    if not holds_words(table.columns[name]):
        return False
    codes, categories = categories_of(table, name, plain_spelling)
    return len(categories) > MAX_CATEGORIES or len(categories) == (codes >= 0).sum() > 2


def _of_words(table: Table, name: str) -> Column:
    categories = categories_of(table, name, plain_spelling)[1]
    if is_note(table, name):
        raise DataError(
            f"{table.name}: column {quote(name)} holds {len(categories):,} different texts, so it is a name or a note "
            "and not a category. Leave it out with dataset.ignore=[<columns>], or delete it."
        )
    return Column(name, categories=tuple(categories))


def features_of(table: Table, columns: Sequence[Column], decimal: str | None, key: str | None = None) -> Tensor:
    """``[rows, channels]``. Columns are found by name, and those that are not asked for are passed over.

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

    decimal = find_decimal(table, [found[column.name] for column in columns if column.categories is None], decimal)
    x = np.zeros((len(table), sum(widths)), np.float32)
    starts = np.cumsum([0, *widths])[:-1]

    def describe(row: int) -> str:
        node = "the node" if key is None else f"node {quote(table.columns[key].iloc[row])}"
        return str(table.error(row, node))

    if numbers := [place for place, column in enumerate(columns) if column.categories is None]:
        values = np.stack([read_numbers(table, found[columns[k].name], decimal, np.float64) for k in numbers], 1)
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
