"""Places local times in their zone, across clock changes."""

from collections.abc import Sequence
from datetime import tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from data_pipelines.tables.table import Table

# Many zones change their clocks alike. Those that most people live in are tried first.
_USUAL_ZONES = (
    *(f"Europe/{city}" for city in ("London", "Berlin", "Athens")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles", "Anchorage", "Halifax")),
    *("America/St_Johns", "America/Santiago", "Atlantic/Azores"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def zone_of_offsets(times: Sequence[pd.Timestamp], any_zone: bool = True) -> str | None:
    """A zone whose clocks show ``times`` as they are written; None if there is none, or all have one offset."""
    if len({time.utcoffset() for time in times}) < 2:
        return None
    written = [time.to_pydatetime(warn=False) for time in times]

    def fits(zone: str) -> bool:
        return all(time.astimezone(ZoneInfo(zone)).utcoffset() == time.utcoffset() for time in written)

    usual = next(filter(fits, _USUAL_ZONES), None)
    return usual or next(filter(fits, sorted(available_timezones()) if any_zone else ()), None)


def is_offset(zone: str | None) -> bool:
    """Whether it is ``UTC`` or such as ``UTC+01:00``, which says nothing of summer time."""
    return zone is not None and zone.startswith("UTC")


def named_zone(zone: str | None) -> str | None:
    """A model's zone, if further tables are to be read in it. An offset would hide their clock changes."""
    return None if is_offset(zone) else zone


def in_followed_zone(times: pd.DatetimeIndex, zone: str, seen: object) -> pd.DatetimeIndex:
    """``times`` in ``zone``, which earlier data had at the time ``seen``.

    If that is a mere offset, and a clock change explains why ``times`` have another, they keep to their local clock.
    """
    if not isinstance(seen, pd.Timestamp) or not is_offset(zone):
        return times.tz_convert(zone)
    then = seen.tz_convert(zone)
    if not is_offset(str(times.tz)) and then.tz_convert(times.tz).utcoffset() == then.utcoffset():
        return times
    return times.tz_convert(zone_of_offsets([then, times[0], times[-1]], any_zone=False) or zone)


def in_zone(local: pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    """A time that comes twice is its first pass, and one that the clocks skip is the next that exists."""
    return local if zone is None else local.tz_localize(zone, np.ones(len(local), bool), "shift_forward")


def localize(table: Table, local: pd.DatetimeIndex, zone: str, groups: np.ndarray | None) -> pd.DatetimeIndex:
    """Gives the ``local`` time of each row in ``zone``.

    The two passes through an hour that the clocks repeat are told apart by the order of each group's rows. pandas'
    own inference would refuse a lone pass, rows that run backwards, and nodes that take turns.
    """
    early, late = (local.tz_localize(zone, np.full(len(local), summer), "NaT") for summer in (True, False))
    for row in np.flatnonzero(early.isna()):
        cause = f"{local[row]} does not exist in {zone}: the clocks skipped it."
        raise table.error(row, f"{cause} Correct it, or dataset.timezone.")
    rows = pd.DataFrame({"early": early, "late": late, "group": 0 if groups is None else groups})
    days, second = local.normalize(), np.zeros(len(local), dtype=bool)
    for _, day in rows[(changing := days.isin(days[early != late]))].groupby(days[changing]):
        if (passes := _second_pass(day)) is not None or (passes := _second_pass(day[::-1])) is not None:
            second[passes] = True
        elif (twice := day.duplicated() & (day.early != day.late)).any():
            raise table.error(
                int(twice.idxmax()),
                f"{local[twice.idxmax()]} comes twice in {zone}, and the rows are not in an order that tells "
                "which is which. Put that day's rows in the order of recording, or write times with offsets.",
            )
    return early.where(~second, late)


def _second_pass(day: pd.DataFrame) -> pd.Index | None:
    """The rows from where each group's clock steps back; None if time does not then rise throughout."""
    ambiguous, zero = day[day.early != day.late], pd.Timedelta(0)
    rows = ambiguous.index[(ambiguous.groupby("group").early.diff() <= zero).groupby(ambiguous.group).cummax()]
    times = day.early.mask(day.index.isin(rows), day.late)
    return None if (times.groupby(day.group).diff() < zero).any() else rows
