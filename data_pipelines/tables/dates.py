"""Reads the ways in which dates are spelled. A week, month, quarter or half year is the day on which it starts."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from data_pipelines.errors import DataError, quote
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.time_zones import zone_of_offsets

_YEAR_FIRST = r"\d{4}[-/.](0?[1-9]|1[0-2])([-/.]\d\d?)?"
_YEAR_LAST = r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAME = r"(?i:(jan|febr?)(uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?)"
COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])(T?([01]\d|2[0-3])([0-5]\d){0,2})?)?"
# Given less than these, pandas takes the rest from today's date, or swaps the day and the month.
_COMPLETE = (
    rf"({_YEAR_FIRST}|{COMPACT}Z?|\d\d?/\d{{4}}|\d\d?[- ]{_MONTH}[- ]\d\d)([ T,].*)?"
    rf"|.*{_MONTH}.*\b\d{{4}}\b.*|\d{{4}}[- ]{_MONTH}.*"
)
_OFFSET = r"\d:?\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])? ?(?:Z|UTC|GMT|[+-]\d\d?(?::?\d\d)?)$"
_MAX_CHANGES = 40

_GAP = r"[\s\-_/.:,]*"
_UNITS = {
    "quarter": "q|qtr|quarter|quartal|t|k",
    "half": "h|hy|half|s|sem|semester",
    "month": "m|month",
    "week": "w|wk|week|cw|kw",
}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}
_WORD = "|".join(_UNITS.values())
_YEAR, _SHORT_YEAR = r"(?P<year>(?:1[6-9]|2[0-2])\d\d)", r"'?(?P<year>\d\d)"
_NUMBER, _UNIT = r"(?P<number>\d\d?)", rf"(?P<unit>{_WORD})"
_PERIODS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_YEAR}{_GAP}{_UNIT}{_GAP}{_NUMBER}",
        rf"{_UNIT}{_GAP}{_NUMBER}{_GAP}(?:of )?{_YEAR}",
        rf"{_NUMBER}(?:st|nd|rd|th|\.)? ?{_UNIT}{_GAP}(?:of )?{_YEAR}",
        rf"{_YEAR}[\s\-_/.]+{_NUMBER}(?:st|nd|rd|th)? ?(?P<unit>q|qtr|quarter|half)",
        rf"{_YEAR}-?(?P<unit>w)(?P<number>\d\d)-(?P<weekday>[1-7])",
        rf"(?P<unit>[qh])(?P<number>\d)[\s\-/']+{_SHORT_YEAR}",
        rf"(?P<number>\d)(?P<unit>q){_SHORT_YEAR}",
    )
]


def looks_like_date(text: str) -> bool:
    pattern = rf"\d{{4}}[-/]\d.*|\d+([-/.]) ?\d\d?\1 ?\d+\b.*|.*\b{_MONTH_NAME}\W+\d.*"
    pattern += rf"|\d{{4}}\W*{_MONTH_NAME}|{_MONTH_NAME}\d{{4}}|(0?[1-9]|1[0-2])/(19|20)\d\d"
    if re.fullmatch(pattern, text := text.strip()):
        return True
    # A letter that stands for a quarter in some languages only, as in T1-2024, may as well name a sensor.
    found = _match_period(text)
    return found is not None and (text[:4].isdigit() or found["unit"].lower() not in ("t", "k", "s", "m"))


def read_dates(written: pd.Series, format: TableFormat, refuse: Callable[[int, str], DataError]) -> pd.DatetimeIndex:
    """Parses texts. If they have offsets, the result is in ``format.timezone``, or else in a zone that has them.

    ``refuse(position, cause)`` makes the error for one text.
    """

    def check(faulty: pd.Series | np.ndarray, cause: str) -> None:
        if faulty.any():
            position = int(np.argmax(faulty))
            raise refuse(position, f"{quote(written.iloc[position])} {cause}")

    unreadable = "is not a date. Correct it, or describe it as in dataset.date_format='%d.%m.%Y %H:%M'."
    texts = written.str.replace("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]", " ", regex=True)
    if format.date_format:
        unreadable = f"does not match dataset.date_format={format.date_format}. Correct one of them."
        aware = "%z" in format.date_format.lower()
    else:
        texts = _year_first(_periods_as_dates(texts), format.day_first, check)
        check(~texts.str.fullmatch(_COMPLETE), unreadable)
        # "GMT+1" would be read in the POSIX way, as one hour west.
        texts = texts.str.replace(r"(?:UTC|GMT)([+-])", r"\1", regex=True)
        texts = texts.str.replace(r"^(\d{4})(\d\d)$", r"\1-\2", regex=True)
        texts = texts.str.replace(r"^(\d{8})(\d\d)$", r"\1 \2:00", regex=True)
        offsets = texts.str.contains(_OFFSET) & texts.str.contains(r":|\dT\d")
        aware = bool(offsets.iloc[0])
        check(offsets != aware, "and the first time differ in having an offset. Give one to all, or to none.")
    pattern = format.date_format or "mixed"
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(texts, format=pattern, errors="coerce", utc=True))
    except (ValueError, re.error) as error:
        raise DataError(f"dataset.date_format={pattern} is not a strptime pattern: {error}") from error
    check(np.asarray(dates.isna()), unreadable)
    if not aware:
        return dates.tz_localize(None)
    if format.timezone:
        return dates.tz_convert(format.timezone)
    # The first and the last time of each stretch that is written with one offset tell all that the others do.
    order = dates.argsort()
    endings = texts.str.replace(r"^.*?(Z|[A-Z]{3,}|[+-]\d\d?:?(?:\d\d)?)?$", r"\1", regex=True).to_numpy()[order]
    changes = np.flatnonzero(endings[1:] != endings[:-1])[-_MAX_CHANGES:]
    rows = order[np.unique([0, *changes, *(changes + 1), len(order) - 1])]
    shown = [pd.to_datetime(text, format=pattern) for text in texts.iloc[rows]]
    return dates.tz_convert(zone_of_offsets(shown) or shown[-1].tz)


def day_comes_first(texts: pd.Series) -> bool | None:
    """By the first date such as 31/01/2024 that can be read in one way only."""
    first, second = (texts.str.extract(rf"^\s*{_YEAR_LAST}")[[0, 2]].astype(float) > 12).to_numpy().T
    return bool(first[(first != second).argmax()]) if (first != second).any() else None


def _year_first(texts: pd.Series, day_first: bool | None, check: Callable[[pd.Series, str], None]) -> pd.Series:
    """Rewrites dates such as 31/01/2024 and 1/31/24, with one order of day and month for the whole column."""
    found = texts.str.match(_YEAR_LAST)
    if not found.any():
        return texts
    parts = texts[found].str.extract(f"^{_YEAR_LAST}(.*)")
    first, second, year = (parts[group].astype(int) for group in (0, 2, 3))
    short = parts[3].str.len() == 2
    if day_first is None:
        if short.any() and ((parts[1] == "-").any() or year.nunique() > first.nunique()):
            check(found, "could start or end with its year. Describe it as in dataset.date_format=%y-%m-%d.")
        if (day_first := day_comes_first(texts)) is None:
            cause = "could have the day or the month first. Set dataset.day_first=true or false."
            check((first != second).reindex(texts.index, fill_value=False), cause)
    day, month = (first, second) if day_first else (second, first)
    cause = f"is not a date with the {'day' if day_first else 'month'} first, as the column is read. Correct it."
    check((month > 12).reindex(texts.index, fill_value=False), cause)
    year += short * np.where(year < 69, 2000, 1900)  # As strptime reads %y.
    return texts.mask(found, year.astype(str) + "-" + month.astype(str) + "-" + day.astype(str) + parts[4])


def _periods_as_dates(texts: pd.Series) -> pd.Series:
    """Rewrites such texts as ``1998 Q1`` and ``2024-W05`` as ISO dates, and leaves the others."""
    texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", regex=True)  # As pandas writes a week.
    texts = texts.str.replace(rf"(?i)^(\d{{4}}){_GAP}({_MONTH}\.?)$", r"\2 \1", regex=True)
    texts = texts.str.replace(rf"(?i)^({_MONTH}\.?){_GAP}(\d{{4}})$", r"\1 \2", regex=True)
    short = texts.str.extract(rf"(?i)^({_MONTH}\.?)[\s\-/']*(\d\d)$") if texts.iloc[0][:1].isalpha() else None
    # In Jan-24, Feb-24 the number is the year, since it changes less often than the month.
    if short is not None and short.notna().all(axis=None) and (short != short.shift()).sum().diff().iloc[1] < 0:
        return short[0] + " " + short[1].map(_year).astype(str)
    candidates = texts[texts.str.contains(rf"(?i)(?:^|[^a-z])(?:{_WORD})(?:$|[^a-z])") & ~texts.str.contains(r"\d:\d")]
    return texts.mask(texts.index.isin(candidates.index), candidates.map(lambda text: _period_start(text) or text))


def first_days(year: np.ndarray, number: np.ndarray, unit: str) -> np.ndarray:
    """Of the ``number``-th ``unit`` of each year; NaT if the year has fewer. Weeks are those of ISO 8601."""
    months = ((year - 1970) * 12).astype("datetime64[M]")
    if unit in _MONTHS:
        start = inside = (months + (number - 1) * _MONTHS[unit]).astype("datetime64[D]")
    else:
        inside = np.busday_offset(months.astype("datetime64[D]"), number - 1, "forward", "Thu")
        start = inside - 3
    return np.where(inside.astype("datetime64[Y]") == months, start, np.datetime64("NaT"))


def _match_period(text: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text) for form in _PERIODS)), None)


def _period_start(text: str) -> str | None:
    if (found := _match_period(text)) is None:
        return None
    unit = next(unit for unit, words in _UNITS.items() if found["unit"].lower() in words.split("|"))
    start = first_days(np.array([_year(found["year"])]), np.array([int(found["number"])]), unit)[0]
    return str(start + int(found.groupdict().get("weekday", 1)) - 1)


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) > 2 else 2000 if int(digits) < 69 else 1900)  # As strptime reads %y.
