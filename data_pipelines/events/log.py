"""The one form that every log is brought into."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, and_more, quote
from data_pipelines.events.stray_times import after_long_gaps
from data_pipelines.events.times import TimeAxis, TimeStyle

MAX_EVENTS, MAX_PERIODS = 50_000_000, 1_000_000
UNCUT = None, MAX_EVENTS
"""The period and the count that leave a log in one piece."""


@dataclass(frozen=True)
class EventRows:
    """Events as they were given, in any order.

    Attributes:
        name: What messages call them.
        codes: ``[2, events]``, where the sources and the targets stand among ``names``, which may repeat.
        time: ``[events]`` float64, in ``style``.
        features: ``[events, columns]`` numbers; NaN is missing.
        written: The times as the table had them, with digits that float64 cannot hold.
    """

    name: str
    codes: np.ndarray
    names: np.ndarray
    time: np.ndarray
    style: TimeStyle
    features: np.ndarray
    columns: tuple[str, ...] = ()
    written: pd.Index | None = None

    @classmethod
    def none(cls, columns: Sequence[str], style: TimeStyle, name: str = "") -> Self:
        features = np.zeros((0, len(columns)), np.float32)
        return cls(name, np.zeros((2, 0), int), np.zeros(0, object), np.zeros(0), style, features, tuple(columns))

    @property
    def ends(self) -> np.ndarray:
        """``[2, events]``, the names of the sources and of the targets."""
        return self.names[self.codes]

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray) -> Self:
        codes, time, features = self.codes[:, rows], self.time[rows], self.features[rows]
        return replace(self, codes=codes, time=time, features=features, written=None)

    def __add__(self, later: Self) -> Self:
        """Of the earlier names, only those in use are kept."""
        codes = np.hstack([np.arange(self.codes.size).reshape(2, -1), self.codes.size + later.codes])
        names, time = np.append(self.ends, later.names), np.append(self.time, later.time)
        features = np.vstack([self.features, later.features])
        return replace(later, codes=codes, names=names, time=time, features=features, written=None)

    def without(self, codes: Sequence[float] | None) -> Self:
        """With the features that equal one of ``codes`` as missing. A table may have held them in float32."""
        if not codes:
            return self
        with np.errstate(over="ignore"):
            is_code = np.isin(self.features, [*codes, *np.array(codes, np.float32)])
        is_code[:, ["=" in name for name in self.columns]] = False  # flags and dates were not written as numbers
        return replace(self, features=np.where(is_code, np.nan, self.features))

    def describe(self, row: int) -> str:
        return _described(self.names[self.codes[:, row]], self.style.shown(self.time[row]))


def _described(ends: Iterable[str], time: object) -> str:
    """One event, as messages name it."""
    return f"event from {' to '.join(map(quote, ends))} at {time}"


def numbers_as_names(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ``codes`` and ``names`` of nodes that are named by ``numbers``."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    return codes, np.array(list(map(str, distinct)), object)


@dataclass(frozen=True)
class Nodes:
    """Names in the order in which they first appear, so those seen by any time are the first ones.

    In a bipartite log, ``is_target`` tells the two sides apart, and both may have one name.
    """

    names: tuple[str, ...]
    is_target: Tensor | None

    @classmethod
    def none(cls, bipartite: bool) -> Self:
        return cls((), torch.zeros(0, dtype=torch.bool) if bipartite else None)

    def __len__(self) -> int:
        return len(self.names)

    def can_be(self, target: bool) -> Tensor:
        """``[nodes]``, whether each can be a target, or else a source."""
        return torch.ones(len(self), dtype=torch.bool) if self.is_target is None else self.is_target == target


class NodeIndex:
    """Finds nodes by their names, and numbers new ones as they appear. Neither costs more as it grows."""

    def __init__(self, known: Nodes) -> None:
        self._listed, self._bipartite = known, known.is_target is not None
        keys = zip(known.names, (~known.can_be(target=False)).tolist(), strict=True)
        self._numbers = {key: number for number, key in enumerate(keys)}

    def __len__(self) -> int:
        return len(self._numbers)

    def find(self, names: Iterable[str], as_target: bool = False) -> np.ndarray:
        """Each name's node, or -1."""
        return np.array([self._numbers.get((name, as_target and self._bipartite), -1) for name in names], np.int64)

    def find_pairs(self, ends: np.ndarray) -> np.ndarray:
        return np.stack([self.find(ends[0]), self.find(ends[1], as_target=True)])

    def enter(self, rows: EventRows) -> np.ndarray:
        """``[2, events]`` nodes, of which some may be new."""
        codes, keys = pd.factorize((2 * rows.codes.T + [0, self._bipartite]).flatten())
        numbers = [self._numbers.setdefault((rows.names[key // 2], key % 2 == 1), len(self)) for key in keys.tolist()]
        return np.array(numbers, np.int64)[codes].reshape(-1, 2).T.copy()

    def nodes(self) -> Nodes:
        if len(self._listed) < len(self):
            names, is_target = zip(*self._numbers, strict=True)
            self._listed = Nodes(names, torch.tensor(is_target) if self._bipartite else None)
        return self._listed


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
    axis: TimeAxis
    given: np.ndarray = field(compare=False, repr=False)

    def names_of(self, row: int) -> list[str]:
        return [self.nodes.names[end] for end in self.ends[:, row]]

    def describe(self, row: int) -> str:
        return _described(self.names_of(row), self.axis.shown(float(self.time[row])))

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame({"source": self.ends[0].numpy(), "target": self.ends[1].numpy(), "time": self.time.numpy()})


def build_log(rows: EventRows, axis: TimeAxis, known: Nodes, first_step: int = 0, by_name: bool = False) -> EventLog:
    """``known`` are the nodes of earlier events, which keep their positions.

    Simultaneous events keep the order of their rows. ``by_name`` gives one log for every order of the rows.
    """
    if len(rows) > MAX_EVENTS:
        raise DataError(f"{rows.name} has more than the limit of {MAX_EVENTS:,} events. Use a part of it.")
    ties = [*rows.features.T, *pd.factorize(rows.names, sort=True)[0][rows.codes[::-1]]] if by_name else []
    order, index = np.lexsort((*ties, rows.time)), NodeIndex(known)
    rows = rows[order]
    places = axis.places(rows.time, first_step)
    if len(rows) and max(places[-1], 0) - min(places[0], 0) > MAX_PERIODS:
        raise DataError(
            f"{rows.name} runs from {axis.shown(rows.time[0])} to {axis.shown(rows.time[-1])}: over {MAX_PERIODS:,} "
            "periods. Correct a stray time, or lengthen dataset.period."
        )
    ends, time, features = map(torch.from_numpy, (index.enter(rows), rows.time, rows.features))
    step, phase = torch.from_numpy(np.floor(places)).long(), torch.from_numpy(places % 1).float()
    return EventLog(ends, time, step, phase, features, rows.columns, index.nodes(), axis, order)


def new_log(rows: EventRows, period: str | float | None, count: int | None, bipartite: bool = False) -> EventLog:
    """A log to train on, in snapshots of a ``period`` or of a ``count`` of events."""
    if not len(rows):
        raise DataError(f"{rows.name} has no events.")
    axis = TimeAxis.of(rows.time, rows.style, period, count, rows.name)
    rows = replace(rows, time=axis.converted(rows.time, rows.style.dated, rows.name), style=axis)
    log = build_log(rows, axis, Nodes.none(bipartite), by_name=True)
    assert axis.span is not None
    if len(strays := np.flatnonzero(rows.time != rows.time.clip(*axis.span))):
        first, last = map(axis.shown, axis.span)
        warnings.warn(
            f"{rows.name}: the {rows.describe(strays[0])}{and_more(len(strays))} lies far from the other events, "
            f"which run from {first} to {last}. If its time is a mistake, correct it.",
            stacklevel=2,
        )
    return log


def long_pause(rows: EventRows, axis: TimeAxis, reached: float | None) -> str | None:
    """Names the last event that follows a gap longer than the whole history before it, as 2205 does 2025.

    ``reached`` is where earlier events ended, if there were any.
    """
    order = rows.time.argsort(kind="stable")
    if axis.span is None or not len(jumps := after_long_gaps(rows.time[order], axis.span, reached)):
        return None
    event = f"{rows.describe(order[jumps[-1]])}{and_more(len(rows) - jumps[-1])}"
    return f"{rows.name}: the {event} follows a gap that is longer than the whole history before it."
