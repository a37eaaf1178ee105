"""Turns a column of words into one variable for each of its categories, such as ``weather=rain``.

A model saves the names of its variables, and with them the categories that it was trained on.
"""

import re
import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from data_pipelines.tables.numbers import is_missing
from data_pipelines.tables.table import Table, clean_name, fold, plain_spelling, quote

MAX_CATEGORIES = 50


def is_category(variable: str) -> bool:
    return "=" in variable


def find_categories(table: Table, column: str, training: np.ndarray, nodes: np.ndarray | None) -> list[str]:
    """The variables for the words in the ``training`` rows; none if they are free text, or never change."""
    words = _words(table, column)[training]
    counts = words.value_counts()
    changes = words.groupby(np.zeros(len(words)) if nodes is None else nodes[training]).nunique().max() > 1
    if not changes or (counts > 0).sum() > min(MAX_CATEGORIES, counts.sum() / 2):
        return []
    return [f"{column}={word}" for word in sorted(counts.index[counts > 0])]


def trained_categories(column: str, variables: Iterable[str]) -> list[str]:
    """Those of a model's ``variables`` that came from a column with this heading."""
    return [name for name in variables if is_category(name) and fold(name.rpartition("=")[0]) == fold(column)]


def encode_categories(table: Table, column: str, variables: list[str]) -> dict[str, np.ndarray]:
    """For each variable, 1 in the rows with its word, NaN in empty ones, and otherwise 0."""
    words, known = _words(table, column), [name.rpartition("=")[2] for name in variables]
    if (unseen := words.notna() & ~words.isin(known)).any():
        row = int(unseen.argmax())
        warnings.warn(
            f"{table.name}, {table.place(row)}: {quote(table.columns[column][row])} in column {quote(column)} did not "
            f"occur in the training period. It counts as none of {', '.join(known)} ({unseen.sum():,} such rows).",
            stacklevel=3,
        )
    return {name: np.where(words.isna(), np.nan, words == word) for name, word in zip(variables, known, strict=True)}


def _words(table: Table, column: str) -> pd.Series:
    codes, values = table.distinct(column)
    spelled = [None if pd.isna(value) or is_missing(clean_name(value)) else _spelling(value) for value in values]
    return pd.Series(pd.Categorical(spelled)[codes])


def _spelling(value: object) -> str:
    """Variables are matched without regard to spaces and hyphens, so only a sign, as in ``A-``, is kept apart."""
    word = re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", plain_spelling(value))
    return word.replace("-", "\N{MINUS SIGN}").replace("=", "\N{FULLWIDTH EQUALS SIGN}")
