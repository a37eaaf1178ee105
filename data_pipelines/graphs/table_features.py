"""Turns the columns of a user's table of nodes into features, in a way that can be repeated on another table."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, did_you_mean, quote
from data_pipelines.graphs.scaling import Column, fit_numbers, scaled
from data_pipelines.series.series import is_among
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.kinds import categories_of, input_kind, read_days
from data_pipelines.tables.names import plain_spelling
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.table import MAX_CELLS, Table
from data_pipelines.tables.times import shown_day_first


def without(values: np.ndarray, missing: Sequence[float]) -> np.ndarray:
    return np.where(is_among(values, missing), np.nan, values) if missing else values


def fit_columns(
    table: Table, names: Sequence[str], format: TableFormat, robust: bool, missing: Sequence[float] = ()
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
