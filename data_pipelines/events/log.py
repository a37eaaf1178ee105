"""The one form that every log is brought into, and how it is cut into snapshots."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more
from data_pipelines.events.stray_times import after_long_gaps, usual_span
from data_pipelines.tables.table import quote

MAX_EVENTS, MAX_PERIODS = 50_000_000, 1_000_000
ASSUMED_PERIODS = 100  # of training, for a saved model that does not record them
UNITS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
UNITS |= {"d": 86_400, "day": 86_400, "w": 604_800, "week": 604_800}
# Unix times from 1973 on. The two ranges do not meet, and no other likely count of time falls in them.
UNIX_RANGES = {1: (1e8, 9e9), 1000: (1e11, 9e12)}


NO_ZONE = "none"


@dataclass(frozen=True)
class TimeStyle:
    """How a table wrote its times, so that a later table can be read in the same way.

    Attributes:
        dated: Whether they are dates, and not the user's own numbers.
        timezone: The zone of the dates, ``NO_ZONE`` if they had none, or None if that is not known.
        day_first: The order of day and month, if any date showed it.
    """

    dated: bool
    timezone: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Rows:
    """Events as they were given, in any order.

    Attributes:
        name: What messages call them.
        source: ``[events]`` positions among ``source_names``, like ``target`` among ``target_names``.
        time: ``[events]`` float64: if ``dated``, seconds since 1970, and otherwise the user's own numbers.
        features: ``[events, columns]`` numbers; NaN is missing.
        timezone: As in ``TimeStyle``, like ``day_first``.
        written: The times as the table had them, with digits that float64 cannot hold.
    """

    name: str
    source: np.ndarray
    source_names: Sequence[str]
    target: np.ndarray
    target_names: Sequence[str]
    time: np.ndarray
    dated: bool
    features: np.ndarray
    columns: tuple[str, ...] = ()
    timezone: str | None = None
    day_first: bool | None = None
    written: pd.Index | None = None

    def without(self, codes: Sequence[float] | None) -> Self:
        """With the features that equal one of ``codes`` as missing. A table may have held them in float32."""
        if not codes:
            return self
        with np.errstate(over="ignore"):
            is_code = np.isin(self.features, [*codes, *np.array(codes, np.float32)])
        is_code[:, ["=" in name for name in self.columns]] = False  # flags and dates were not written as numbers
        return replace(self, features=np.where(is_code, np.nan, self.features))

    def only(self, kept: np.ndarray) -> Self:
        chosen = {key: getattr(self, key)[kept] for key in ("source", "target", "time", "features")}
        return replace(self, **chosen, written=None if self.written is None else self.written[kept])

    def __add__(self, later: Self) -> Self:
        """Both must be ``dated`` alike."""
        return replace(
            later,
            source=np.append(self.source, later.source + len(self.source_names)),
            source_names=[*self.source_names, *later.source_names],
            target=np.append(self.target, later.target + len(self.target_names)),
            target_names=[*self.target_names, *later.target_names],
            time=np.append(self.time, later.time),
            features=np.concatenate([self.features, later.features]),
            written=None,
        )

    def describe(self, row: int, cut: "Cut") -> str:
        """One event, as messages name it."""
        time = times_of(self.time[row : row + 1], self.dated, cut.dated, self.name)[0]
        source, target = self.source_names[self.source[row]], self.target_names[self.target[row]]
        return f"the event from {quote(source)} to {quote(target)} at {cut.shown(time)}"


def no_rows(columns: Sequence[str], name: str = "") -> Rows:
    none = np.zeros(0, int)
    return Rows(name, none, [], none, [], np.zeros(0), False, np.zeros((0, len(columns)), np.float32), tuple(columns))


@dataclass(frozen=True)
class Cut:
    """Snapshots of ``period`` each from ``origin`` on, or of ``count`` events each. If ``dated``, times are seconds.

    ``span`` holds the first and the last time of the log that was cut, apart from stray ones. It is None in models that
    were saved without it, like ``timezone`` and ``day_first``, which are those of ``TimeStyle``.
    """

    origin: float
    period: float | None
    count: int | None
    dated: bool
    timezone: str | None = None
    day_first: bool | None = None
    span: tuple[float, float] | None = None

    @classmethod
    def of(cls, rows: Rows, period: str | float | None, count: int | None) -> Self:
        if (period is None) == (count is None):
            raise DataError("Cut the events into snapshots with one of dataset.period, such as 7d, and dataset.count.")
        length = _seconds(period) if isinstance(period, str) else period
        if not (length or count or 0) > 0:
            raise DataError("dataset.period and dataset.count must be above 0.")
        if rows.dated and length is not None and not isinstance(period, str):
            raise DataError(f"{rows.name} has dates, so dataset.period={period} needs a unit: s, min, h, d or w.")
        dated = rows.dated or isinstance(period, str)
        time = np.sort(times_of(rows.time, rows.dated, dated, rows.name))
        return cls(float(time[0]), length, count, dated, rows.timezone, rows.day_first, usual_span(time))

    @property
    def style(self) -> TimeStyle:
        return TimeStyle(self.dated, self.timezone, self.day_first)

    def places(self, time: np.ndarray, first: int) -> np.ndarray:
        """The sorted times, counted in snapshots. Those by count start at ``first``, and keep ties together."""
        if self.count is not None:
            return first + np.searchsorted(time, time) / self.count
        places = np.round((time - self.origin) / self.period, 9)  # so that 0.3 / 0.1 is 3
        # The same for 1,000,000,000.3, which holds fewer decimals than that.
        rounding = np.spacing(np.maximum(np.abs(time), abs(self.origin))) / self.period
        return np.where(np.abs(places - places.round()) <= rounding, places.round(), places)

    def shown(self, time: float) -> object:
        zone = None if self.timezone == NO_ZONE else self.timezone
        return pd.Timestamp(round(time), unit="s", tz=zone) if self.dated else time

    def start_of(self, step: int) -> str:
        return f"snapshot {step + 1}" if self.period is None else str(self.shown(self.origin + step * self.period))


def _seconds(period: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?([a-z]+?)s?", period.strip().lower())
    if not found or found[2] not in UNITS:
        raise DataError(f"dataset.period={period} is not a number with one of the units s, min, h, d and w, as in 7d.")
    return float(found[1]) * UNITS[found[2]]


def times_of(time: np.ndarray, are_dates: bool, want_dates: bool, name: str) -> np.ndarray:
    """Where dates are wanted, numbers must be Unix times, in seconds or milliseconds."""
    if are_dates == want_dates or not len(time):
        return time
    if are_dates:
        raise DataError(f"{name} has dates for times, where numbers are expected.")
    for per_second, (low, high) in UNIX_RANGES.items():
        if low <= time.min() and time.max() < high:
            return time / per_second
    raise DataError(
        f"{name} has numbers for times, from {time.min():g} to {time.max():g}, where dates are expected. "
        "Give dataset.period as a number too, or set dataset.date_format to unix, unix_ms or excel."
    )


@dataclass(frozen=True)
class Nodes:
    """Names in the order in which they first appear, so those seen by any time are the first ones.

    In a bipartite log, ``is_target`` tells the two sides apart, and both may have one name.
    """

    names: tuple[str, ...]
    is_target: Tensor | None

    def __len__(self) -> int:
        return len(self.names)

    def find(self, names: Sequence[str], as_target: bool) -> np.ndarray:
        """The position of each name, or -1."""
        side = np.arange(len(self)) if self.is_target is None else np.flatnonzero(self.is_target == as_target)
        known = pd.Index(np.array(self.names, dtype=object)[side], dtype=object)
        return np.append(side, -1)[known.get_indexer(pd.Index(names, dtype=object))]

    @classmethod
    def none(cls, bipartite: bool) -> Self:
        return cls((), torch.zeros(0, dtype=torch.bool) if bipartite else None)


@dataclass(frozen=True)
class EventLog:
    """Events in the order of their times.

    Attributes:
        ends: ``[2, events]``, sources then targets.
        time: ``[events]`` float64.
        step: ``[events]``, the snapshot of each. Some snapshots may have none.
        phase: ``[events]``, how far through its snapshot each is, from 0 to 1.
        features: ``[events, columns]``, in the precision that they came in; NaN is missing.
        given: ``[events]``, the row that each had in its table.
    """

    ends: Tensor
    time: Tensor
    step: Tensor
    phase: Tensor
    features: Tensor
    columns: tuple[str, ...]
    nodes: Nodes
    cut: Cut
    given: np.ndarray | None = field(default=None, compare=False, repr=False)


def build_log(rows: Rows, cut: Cut, known: Nodes, first_step: int = 0, by_name: bool = False) -> EventLog:
    """``known`` are the nodes of earlier events, which keep their positions.

    Simultaneous events keep the order of their rows. ``by_name`` gives one log for every order of the rows.
    """
    if len(rows.time) > MAX_EVENTS:
        raise DataError(f"{rows.name} has more than the limit of {MAX_EVENTS:,} events. Use a part of it.")
    bipartite = known.is_target is not None
    # A code for each name of each column, in the order of the names.
    names = np.array([*rows.source_names, *rows.target_names], dtype=object)
    sides = np.arange(len(names)) >= len(rows.source_names)
    codes = 2 * pd.factorize(names, sort=True)[0] + (sides & bipartite)
    ends = np.stack([rows.source, len(rows.source_names) + rows.target])
    order = np.lexsort((*rows.features.T, *codes[ends][::-1], rows.time) if by_name else (rows.time,))
    ends, time = ends[:, order], times_of(rows.time, rows.dated, cut.dated, rows.name)[order]

    position = np.concatenate([known.find(rows.source_names, False), known.find(rows.target_names, True)])
    flat = ends.T.flatten()
    new = flat[position[flat] < 0]
    ranks, distinct = pd.factorize(codes[new])
    position[new] = len(known) + ranks
    example = np.zeros(len(distinct), int)
    example[ranks] = new
    is_target = None if known.is_target is None else torch.cat([known.is_target, torch.from_numpy(sides[example])])

    places = cut.places(time, first_step)
    if len(time) and max(places[-1], 0) - min(places[0], 0) > MAX_PERIODS:
        raise DataError(
            f"{rows.name} runs from {cut.shown(time[0])} to {cut.shown(time[-1])}: over {MAX_PERIODS:,} periods. "
            "Correct a stray time, or lengthen dataset.period."
        )
    return EventLog(
        torch.from_numpy(position[ends]),
        torch.from_numpy(time),
        torch.from_numpy(np.floor(places)).long(),
        torch.from_numpy(places % 1).float(),
        torch.from_numpy(rows.features[order]),
        rows.columns,
        Nodes((*known.names, *names[example]), is_target),
        cut,
        order,
    )


def new_log(rows: Rows, period: str | float | None, count: int | None, bipartite: bool = False) -> EventLog:
    if not len(rows.time):
        raise DataError(f"{rows.name} has no events.")
    cut = Cut.of(rows, period, count)
    log = build_log(rows, cut, Nodes.none(bipartite), by_name=True)
    assert cut.span is not None
    time = times_of(rows.time, rows.dated, cut.dated, rows.name)
    if len(strays := np.flatnonzero((time < cut.span[0]) | (time > cut.span[1]))):
        first, last = map(cut.shown, cut.span)
        warnings.warn(
            f"{rows.name}: {rows.describe(strays[0], cut)}{and_more(len(strays))} lies far from the other events, "
            f"which run from {first} to {last}. If its time is a mistake, correct it.",
            stacklevel=2,
        )
    return log


def long_pause(rows: Rows, cut: Cut, reached: float | None) -> str | None:
    """Names the last event that follows a gap longer than the whole history before it, as 2205 does 2025.

    ``reached`` is where earlier events ended, if there were any.
    """
    if cut.span is None and cut.period is None:
        return None
    order = rows.time.argsort(kind="stable")
    time = times_of(rows.time, rows.dated, cut.dated, rows.name)[order]
    span = cut.span or (cut.origin, cut.origin + ASSUMED_PERIODS * (cut.period or 0))
    if not len(jumps := after_long_gaps(time, span, reached)):
        return None
    event = f"{rows.describe(order[jumps[-1]], cut)}{and_more(len(time) - jumps[-1])}"
    return f"{rows.name}: {event} follows a gap that is longer than the whole history before it."


def split_by_time(step: Tensor, what: str) -> dict[str, range]:
    """The snapshots that hold the rows at 70 % and 85 % of the sorted ``step`` end training and validation."""
    train, val = (int(step[int(share * len(step))]) + 1 for share in (0.7, 0.85))
    first, end = int(step[0]), int(step[-1]) + 1
    if not first + 1 < train < val < end:
        raise DataError(
            f"The {what} fill {len(step.unique())} snapshots, too few or too unevenly to train, validate and test on "
            "70, 15 and 15 % of them. Make the snapshots shorter, or add rows."
        )
    return {"train": range(first, train), "val": range(train, val), "test": range(val, end)}
