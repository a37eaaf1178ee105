"""Turns a column of words into one variable for each of its categories, such as ``weather=rain``.

Where an empty cell is a value, as in a calendar that names only its holidays, ``holiday=*`` marks the rows with any
word. A model saves the names of its variables, and with them each column's type and categories.
"""

import re
import warnings
from collections.abc import Callable, Collection, Iterable

import numpy as np
import pandas as pd

from data_pipelines.errors import listed, quote
from data_pipelines.series.rows import Stamps
from data_pipelines.tables.kinds import BLANK_SHARE, Kind, categories_of, input_kind, kind_of
from data_pipelines.tables.names import fold, plain_spelling, positions
from data_pipelines.tables.table import Table

MAX_FLAGS = 50  # Each costs a number at every step and node, so the rarest of more words share "none of them".
ANY_WORD = "*"


def holds_words(table: Table, column: str, trained: Collection[str], judge: Callable[..., Kind] = input_kind) -> bool:
    """Whether a column is no number. One that gave any of a model's ``trained`` variables keeps the type it had."""
    if trained_categories(column, trained):
        return True
    return fold(column) not in map(fold, trained) and judge(table, column) != "number"


def choose_categories(
    stamps: Stamps, columns: Iterable[str], trained: Collection[str] | None, training: np.ndarray
) -> dict[str, list[str]]:
    """The variables of those ``columns`` that give any: a model's ``trained`` ones, or else by ``find_categories``."""
    if trained is None:
        found = {name: find_categories(stamps.table, name, training, stamps.nodes) for name in columns}
    else:
        found = {name: trained_categories(name, trained) for name in columns}
    return {name: variables for name, variables in found.items() if variables}


def find_categories(table: Table, column: str, training: np.ndarray, nodes: np.ndarray | None) -> list[str]:
    """The variables for the words in the ``training`` rows; none if they tell no row of a node from another."""
    codes, words = categories_of(table, column, _spelling)
    codes, nodes = codes[training], np.zeros(training.sum()) if nodes is None else nodes[training]
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(words)), words).loc[lambda count: count > 0]

    def changes(values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> bool:
        return bool(pd.Series(values[rows]).groupby(nodes[rows]).nunique().max() > 1)

    kind = kind_of(table.take(np.flatnonzero(training), [column]), column)
    chosen = sorted(counts.nlargest(MAX_FLAGS).index) if kind == "category" and changes(codes, codes >= 0) else []
    is_marked = changes(codes >= 0) and kind != "date" and (len(counts) == 1 or (codes < 0).mean() > BLANK_SHARE)
    if is_marked:  # A holiday that training saw once is just a holiday.
        chosen = [ANY_WORD, *(word for word in chosen if counts[word] > 1)]
    return [f"{column}={word}" for word in chosen]


def trained_categories(column: str, variables: Iterable[str]) -> list[str]:
    """Those of a model's ``variables`` that came from a column with this heading."""
    return [name for name in variables if "=" in name and fold(name.rpartition("=")[0]) == fold(column)]


def encode_categories(table: Table, column: str, variables: list[str]) -> dict[str, np.ndarray]:
    """For each variable, 1 in the rows with its word and otherwise 0; NaN in empty rows, unless those are a value."""
    codes, words = categories_of(table, column, _spelling)
    known = [name.rpartition("=")[2] for name in variables]
    channel = np.append(positions(words, known), -1)[codes]
    if ANY_WORD in known:
        is_marked = np.array([*(word in known or word not in ("0", "false") for word in words), False])[codes]
        flags = [is_marked if word == ANY_WORD else channel == at for at, word in enumerate(known)]
        return {name: flag.astype(np.float64) for name, flag in zip(variables, flags, strict=True)}
    if (unseen := (codes >= 0) & (channel < 0)).any():
        row = int(unseen.argmax())
        cause = "did not occur in the training period" if len(known) < MAX_FLAGS else "is new, or too rare for a flag"
        warnings.warn(
            f"{table.name}, {table.place(row)}: {quote(table.columns[column][row])} in column {quote(column)} {cause}. "
            f"It counts as none of {listed(known)} ({unseen.sum():,} such rows).",
            stacklevel=3,
        )
    return {name: np.where(codes < 0, np.nan, channel == at) for at, name in enumerate(variables)}


def _spelling(value: object) -> str:
    """Variables are matched without regard to spaces and hyphens, so only a sign, as in ``A-``, is kept apart."""
    word = re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", plain_spelling(value))
    word = "\N{ASTERISK OPERATOR}" if word == ANY_WORD else word
    return word.replace("-", "\N{MINUS SIGN}").replace("=", "\N{FULLWIDTH EQUALS SIGN}")
