"""Decides what a column holds, by one rule for series, covariates, nodes and events."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, quote
from data_pipelines.tables.dates import looks_like_date
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import clean_name, plain_spelling, without_decimals
from data_pipelines.tables.numbers import ANY_NUMBER, amounts, filled, is_currency, is_missing, plain_numbers
from data_pipelines.tables.table import TEXT, Table
from data_pipelines.tables.times import as_numbers, read_times, with_day_first

Kind = Literal["number", "date", "category", "text"]
MAX_CATEGORIES = 200
FEW_NUMBERS = 10  # So many different numbers may be categories among words, as 1, 2 and "studio" are.
BLANK_SHARE = 0.1  # Fewer empty cells than this are gaps, and more may be a value.
_SAMPLE = 2000
_CLOCK = r"\d{1,3}:[0-5]\d(:[0-5]\d(\.\d+)?)?"


def kind_of(table: Table, column: str) -> Kind:
    """A few words among numbers or dates are mistakes, which reading the column refuses.

    Words are categories, unless they are too many or none of them repeats.
    """
    cells = table.columns[column]
    if cells.dtype != TEXT:
        is_dated = cells.dtype.kind in "mM" or pd.api.types.infer_dtype(cells) in ("date", "datetime", "time")
        return "date" if is_dated else "number"
    if plain_numbers(cells) is not None:
        return "number"
    texts = filled(cells)
    if 2 * texts.str.fullmatch(ANY_NUMBER).sum() >= len(texts):
        return "number"
    if _holds_amounts(counts := _sample(texts)):
        return "number"
    if 2 * sum(map(_is_date, (first := counts.index[:: len(counts) // 20 + 1]))) > len(first):
        return "date"
    codes, words = categories_of(table, column, plain_spelling)
    return "text" if len(words) > MAX_CATEGORIES or len(words) == (codes >= 0).sum() > 2 else "category"


def input_kind(table: Table, column: str) -> Kind:
    """``kind_of``, for a column that is not predicted. There, a 1 in some rows and nothing in the rest is a tick."""
    kind = kind_of(table, column)
    if kind != "number" or table.columns[column].head(_SAMPLE).nunique() > 2:
        return kind
    codes, words = categories_of(table, column, plain_spelling)
    return "category" if words in (["1"], ["true"]) and (codes < 0).mean() > BLANK_SHARE else kind


def _sample(texts: pd.Series) -> pd.Series:
    """How often each text occurs. Of many texts, an even sample in their sorted order stands for all."""
    counts = texts.value_counts(sort=False).sort_index()
    return counts.iloc[:: len(counts) // _SAMPLE + 1]


def _holds_amounts(counts: pd.Series) -> bool:
    number, unit = amounts(pd.Series(counts.index, dtype=TEXT))
    # "12 kg" is a quantity where most values have that unit, and "1 low" beside "2 high" is a category.
    is_usual = (2 * unit.map(unit.value_counts()) > len(unit)) & (len(unit) > 1)
    is_unit = unit.isin(["", "%"]) | is_currency(unit) | is_usual
    is_number = (number.str.fullmatch(ANY_NUMBER) & is_unit).to_numpy(bool)
    return bool(2 * counts[is_number].sum() >= counts.sum() or is_number.sum() > max(FEW_NUMBERS, len(counts) / 2))


def _is_date(text: str) -> bool:
    """Versions, seasons and telephone numbers look like dates too."""
    if re.fullmatch(_CLOCK, text):
        return True
    if not looks_like_date(text) or re.fullmatch(r"\d{4}[-/](\d{4}|1[3-9]|[2-9]\d)|\d(\.\d\d?){2}", text):
        return False
    return not pd.isna(pd.to_datetime(pd.Series([text]), format="mixed", errors="coerce", utc=True)[0])


def categories_of(
    table: Table,
    column: str,
    spelling: Callable[[object], str] = clean_name,
    is_empty: Callable[[str], bool] = is_missing,
) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the column's sorted values, or -1 where it is empty, and those values."""
    codes, values = table.distinct(column)
    texts = [None if pd.isna(x) or is_empty(clean_name(x)) else spelling(without_decimals(x)) for x in values]
    positions, names = pd.factorize(np.array(texts, dtype=object), sort=True)
    return positions[codes], names.tolist()


def read_days(table: Table, column: str, format: TableFormat, day_first: bool | None = None) -> np.ndarray:
    """A column of dates as days since 1970, or of durations or times of day in days. NaN is an empty cell.

    ``day_first`` counts where neither ``format`` nor any date tells the order of day and month.
    """
    format = with_day_first(table, column, format, day_first)
    return np.concatenate([_days(file, column, format) for file in table.files])


def _days(file: Table, column: str, format: TableFormat) -> np.ndarray:
    days, cells = np.full(len(file), np.nan), file.columns.get(column, pd.Series())
    cells = filled(cells) if cells.dtype == TEXT else cells.dropna()
    if not len(rows := cells.index.to_numpy()):
        return days
    if cells.dtype.kind == "m":
        days[rows] = cells / pd.Timedelta(days=1)
    elif cells.dtype.kind != "M" and (texts := cells.astype(TEXT)).str.fullmatch(_CLOCK).all():
        days[rows] = pd.to_timedelta(texts.str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)) / pd.Timedelta(days=1)
    else:
        codes, times = _dates(file.take(rows, [column]), format)
        if not isinstance(times, pd.DatetimeIndex):
            cause = f"{quote(cells.iloc[0])} in column {quote(column)} is a number, and the column needs dates."
            raise file.error(rows[0], f"{cause} Write them as in 2024-03-01.")
        days[rows] = as_numbers(times)[codes] / 86_400
    return days


def _dates(table: Table, format: TableFormat) -> tuple[np.ndarray, pd.Index]:
    """The user's pattern may be meant for another column, so dates that do not match it are read as they come."""
    if "%" in (format.date_format or ""):
        with suppress(DataError):
            return read_times(table, list(table.columns), TableFormat(date_format=format.date_format))
    return read_times(table, list(table.columns), TableFormat(day_first=format.day_first))
