"""Turns the columns that describe an event into numbers.

A feature's name holds its type, and a model saves it: ``amount`` is a number, ``channel=web`` the flag of a category,
and ``due=(date)`` a date in days.
"""

from collections.abc import Sequence

import numpy as np

from data_pipelines.errors import DataError, quote
from data_pipelines.events.columns import Column
from data_pipelines.series.categories import encode_categories, find_categories
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.kinds import input_kind, read_days
from data_pipelines.tables.names import fold
from data_pipelines.tables.numbers import find_decimal, read_numbers
from data_pipelines.tables.table import MAX_CELLS, Table

DATE = "=(date)"
Features = list[tuple[str, str]]
"""Each feature's name, and the heading of the column that it comes from."""


def feature_columns(table: Table, features: Sequence[Column], trained: bool) -> Features:
    """``features`` are the user's headings or positions, or the names that a ``trained`` model has saved."""
    found = []
    for name in features:
        is_derived = trained and isinstance(name, str) and "=" in name and not table.find([name])
        column = table.require(str(name).rpartition("=")[0] if is_derived else name, "features")
        found.append((name if isinstance(name, str) else column, column))
    return found


def fit_feature(table: Table, name: str, column: str, training: np.ndarray) -> list[str]:
    """The names of the features that a column gives. ``training`` marks the rows that categories are learned from."""
    if (kind := input_kind(table, column)) in ("number", "date"):
        return [name + DATE * (kind == "date")]
    if not (flags := find_categories(table, column, training, None)):
        cause = "is a name or a note, and no category" if kind == "text" else "does not vary in the training period"
        raise DataError(f"{table.name}: column {quote(column)} {cause}. Leave it out of dataset.features.")
    return flags


def read_features(table: Table, features: Features, format: TableFormat, day_first: bool | None) -> np.ndarray:
    """``[events, features]``; NaN is missing."""
    if len(table) * len(features) > MAX_CELLS:
        raise DataError(f"{table.name} gives more than the limit of {MAX_CELLS:,} features. Use fewer columns.")
    numbers = {name: column for name, column in features if "=" not in name or fold(name) == fold(column)}
    marks = find_decimal(table, list(numbers.values()), format.decimal)
    found = {name: read_numbers(table, column, marks) for name, column in numbers.items()}
    for name, column in features:
        if name.endswith(DATE):
            found[name] = read_days(table, column, format, day_first)
        elif name not in found:
            found |= encode_categories(table, column, [flag for flag, source in features if source == column])
    return np.stack([found[name] for name, _ in features], 1) if features else np.zeros((len(table), 0))
