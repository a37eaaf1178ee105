"""Reads the names of weeks, months, quarters and half years as the days on which they start."""

import re

import numpy as np
import pandas as pd

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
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
_FORMS = [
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


def names_period(text: str) -> bool:
    """A letter that stands for a quarter in some languages only, as in ``T1-2024``, may as well name a sensor."""
    found = _match(text)
    return found is not None and (text[:4].isdigit() or found["unit"].lower() not in ("t", "k", "s", "m"))


def periods_as_dates(texts: pd.Series) -> pd.Series:
    """Rewrites such texts as ``1998 Q1`` and ``2024-W05`` as ISO dates, and leaves the others."""
    texts = texts.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", regex=True)  # As pandas writes a week.
    texts = texts.str.replace(rf"(?i)^(\d{{4}}){_GAP}({MONTH})$", r"\2 \1", regex=True)
    texts = texts.str.replace(rf"(?i)^({MONTH}){_GAP}(\d{{4}})$", r"\1 \2", regex=True)
    short = texts.str.extract(rf"(?i)^({MONTH})[\s\-/']*(\d\d)$") if texts.iloc[0][:1].isalpha() else None
    # In Jan-24, Feb-24 the number is the year, since it changes less often than the month.
    if short is not None and short.notna().all(axis=None) and (short != short.shift()).sum().diff().iloc[1] < 0:
        return short[0] + " " + short[1].map(_year).astype(str)
    candidates = texts[texts.str.contains(rf"(?i)(?:^|[^a-z])(?:{_WORD})(?:$|[^a-z])") & ~texts.str.contains(r"\d:\d")]
    return texts.mask(texts.index.isin(candidates.index), candidates.map(lambda text: _start(text) or text))


def first_days(year: np.ndarray, number: np.ndarray, unit: str) -> np.ndarray:
    """Of the ``number``-th ``unit`` of each year; NaT if the year has fewer. Weeks are those of ISO 8601."""
    months = ((year - 1970) * 12).astype("datetime64[M]")
    if unit in _MONTHS:
        start = inside = (months + (number - 1) * _MONTHS[unit]).astype("datetime64[D]")
    else:
        inside = np.busday_offset(months.astype("datetime64[D]"), number - 1, "forward", "Thu")
        start = inside - 3
    return np.where(inside.astype("datetime64[Y]") == months, start, np.datetime64("NaT"))


def _match(text: str) -> re.Match[str] | None:
    return next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)


def _start(text: str) -> str | None:
    if (found := _match(text)) is None:
        return None
    unit = next(unit for unit, words in _UNITS.items() if found["unit"].lower() in words.split("|"))
    start = first_days(np.array([_year(found["year"])]), np.array([int(found["number"])]), unit)[0]
    return str(start + int(found.groupdict().get("weekday", 1)) - 1)


def _year(digits: str) -> int:
    return int(digits) + (0 if len(digits) > 2 else 2000 if int(digits) < 69 else 1900)  # As strptime reads %y.
