"""The hours of the week at which a series has readings, such as a shop's opening hours."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

DAY = 86_400
WEEK = 7 * DAY
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
ALL_DAY = ((0, DAY - 1),)
RARE = 0.1  # A closed hour has readings on at most this share of its days.
SIGNIFICANCE = 0.05
LATELY = 3  # So many weeks, or days of one kind, tell whether new hours have become the rule.


@dataclass(frozen=True)
class ServiceCalendar:
    """For each day from Monday on, the first and last step of each open stretch, in seconds of local time.

    As text: ``Mon-Fri 09:00-12:00,14:00-17:00; Sat 10:00-13:00``. A day without hours is open throughout.
    """

    hours: tuple[tuple[tuple[int, int], ...], ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        hours: list[tuple[tuple[int, int], ...]] = [()] * 7
        for days, _, stretches in (part.partition(" ") for part in text.split("; ")):
            clocks = [stretch.split("-") for stretch in stretches.split(",") if stretch]
            for day in range(WEEKDAYS.index(days[:3]), WEEKDAYS.index(days[-3:]) + 1):
                hours[day] = tuple((_seconds(ends[0]), _seconds(ends[-1])) for ends in clocks) or ALL_DAY
        return cls(tuple(hours))

    def __str__(self) -> str:
        parts, first = [], 0
        for day, hours in enumerate(self.hours):
            if self.hours[day + 1 : day + 2] != (hours,):
                clocks = ",".join(_span(map(_clock, ends)) for ends in hours if hours != ALL_DAY)
                parts += [f"{_span([WEEKDAYS[first], WEEKDAYS[day]])} {clocks}".strip()] * bool(hours)
                first = day + 1
        return "; ".join(parts)

    def is_open(self, times: pd.Index) -> np.ndarray:
        return self._is_open(*_weekday_and_second(times))

    def _is_open(self, weekday: np.ndarray, second: np.ndarray) -> np.ndarray:
        # Open stretches start at the even places of this list, and end at the odd ones.
        bounds = [day * DAY + x for day, hours in enumerate(self.hours) for a, b in hours for x in (a, b + 1)]
        return np.searchsorted(bounds, weekday * DAY + second, side="right") % 2 == 1

    def steps_by_day(self, step: float) -> list[int]:
        """How many steps of ``step`` seconds each day of the week has."""
        return [sum(int((last - first) // step) + 1 for first, last in hours) for hours in self.hours]

    @classmethod
    def learn(cls, grid: pd.Index, seen: np.ndarray) -> Self | None:
        """The calendar of a ``grid`` of times, of which ``seen`` marks those with readings; None if always open.

        Days of the week are judged first, then times of day on the days that have readings, then each pair of both.
        So a holiday or an outage says nothing about the hours. Nor does one opening in four or more.
        """
        weekday, second = _weekday_and_second(grid)
        dates = pd.DatetimeIndex(grid).tz_localize(None).normalize()
        days = pd.Series(seen).groupby(dates).any()
        closed_days = _closed(days.to_numpy(), pd.DatetimeIndex(days.index).day_of_week.to_numpy(), 2)
        judged = days[dates].to_numpy() & ~np.isin(weekday, closed_days)
        closed_clocks = _closed(seen[judged], second[judged], 3)
        judged &= ~np.isin(second, closed_clocks)
        closed_pairs = _closed(seen[judged], (weekday * DAY + second)[judged], 3)

        clocks = np.unique(second)
        closed = np.isin(np.arange(7)[:, None] * DAY + clocks, closed_pairs) | np.isin(clocks, closed_clocks)
        closed[closed_days] = True
        return cls._without(closed, clocks)

    def widened(self, seen: pd.Index, step: float, goes_on: bool) -> Self | None:
        """With the hours that have lately become the rule among the rising times ``seen``; None if that is all hours.

        Those had readings in two of the last three weeks, or on each of the last three days that have the same hours.
        With ``goes_on``, a closed day whose readings have just begun gets the usual hours too.
        """
        weekday, second = _weekday_and_second(seen)
        local = pd.DatetimeIndex(seen).tz_localize(None).as_unit("us").asi8 // 10**6
        new = (local > local[-1] - LATELY * WEEK) & ~self._is_open(weekday, second)
        if not new.any():
            return self
        clocks = np.unique([np.arange(0, DAY, int(step)) + phase for phase in np.unique(second % int(step))])
        days = np.arange(7)[:, None]
        is_open = self._is_open(days, clocks)
        # For each time of the week, when it came last and the weeks before that.
        ago = (weekday[-1] * DAY + second[-1] - days * DAY - clocks) % WEEK + WEEK * np.arange(LATELY)[:, None, None]
        had = np.isin(local[-1] - ago, local[new])
        opened = had.sum(0) >= 2
        for hours in set(filter(None, self.hours)):
            alike = [day for day in range(7) if self.hours[day] == hours]
            latest = ago[:, alike].reshape(-1, len(clocks)).argsort(0)[:LATELY]
            opened[alike] |= np.take_along_axis(had[:, alike].reshape(-1, len(clocks)), latest, 0).all(0)
        usual = is_open[is_open.sum(1).argmax()]
        if goes_on and not (is_open | opened)[weekday[-1]].any() and second[-1] in clocks[usual][:-1]:
            opened[weekday[-1]] = usual
        return self._without(~(is_open | opened), clocks) if opened.any() else self

    @classmethod
    def _without(cls, closed: np.ndarray, clocks: np.ndarray) -> Self | None:
        """From the ``closed`` ones among ``[days, clocks]``."""
        if closed.all() or not closed.any():
            return None
        changes = (np.flatnonzero(np.diff(day, prepend=True, append=True)) for day in closed)
        hours = (tuple(zip(clocks[at[::2]].tolist(), clocks[at[1::2] - 1].tolist(), strict=True)) for at in changes)
        return cls(tuple(each if day.any() else ALL_DAY for day, each in zip(closed, hours, strict=True)))


def _closed(seen: np.ndarray, keys: np.ndarray, least: int) -> np.ndarray:
    """The keys that came ``least`` times or more, and lack readings too regularly for that to be chance."""
    groups = pd.Series(seen).groupby(keys).agg(["sum", "size"])
    rare = groups["sum"] <= np.maximum(RARE * groups["size"], groups["size"] >= 4)
    hits, chances = groups[~rare].sum()
    usual = (hits + 1) / (chances + 2)
    from scipy.special import bdtr  # slow to import, and prediction seldom needs it

    chance = bdtr(groups["sum"].to_numpy(float), groups["size"].to_numpy(), usual) * len(groups)
    return groups.index[rare & (groups["size"] >= least) & (chance < SIGNIFICANCE) & (usual > 0.5)].to_numpy(int)


def _weekday_and_second(times: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    days, second = np.divmod(pd.DatetimeIndex(times).tz_localize(None).as_unit("us").asi8 // 10**6, DAY)
    return (days + 3) % 7, second  # 1970 began on a Thursday.


def _span(ends: Iterable[str]) -> str:
    return "-".join(dict.fromkeys(ends))


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}".removesuffix(":00")


def _seconds(clock: str) -> int:
    return sum(int(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=False))
