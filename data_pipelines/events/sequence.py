"""Events and queries in the order in which a model reads them."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Queries:
    """Pairs of nodes, each at a time. The times are float64, and do not fall."""

    source: np.ndarray
    target: np.ndarray
    time: np.ndarray

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})


@dataclass(frozen=True)
class Records(Queries):
    """Events as they were given, each with a row of ``features`` in float32."""

    features: np.ndarray

    def __add__(self, later: "Records") -> "Records":
        return Records(*(np.concatenate([getattr(self, x.name), getattr(later, x.name)]) for x in fields(Records)))


@dataclass(frozen=True)
class Events(Records):
    """Distinct events. Records with the same source, target and time are one, with their ``count`` and their mean."""

    count: np.ndarray

    @classmethod
    def of(cls, records: Records) -> Self:
        records = records[np.lexsort((records.target, records.source, records.time))]
        starts = np.flatnonzero(changes(records.time, records.source, records.target))
        count, distinct = np.diff(starts, append=len(records)), records[starts]
        mean = np.add.reduceat(records.features.astype(np.float64), starts) / count[:, None]
        return cls(distinct.source, distinct.target, distinct.time, mean.astype(np.float32), count)

    def end_of_time(self, row: int) -> int:
        """The first event from ``row`` on that is later than the one before ``row``."""
        return len(self) if row >= len(self) else int(np.searchsorted(self.time, self.time[row - 1], "right"))


def changes(*columns: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before it. The first does."""
    changed = np.ones(len(columns[0]), bool)
    changed[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return changed
