"""Events and queries in the order in which a model reads them."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_pipelines.events.ties import changes

LEAST_CHUNKS = 8  # in an epoch, however short the log


@dataclass(frozen=True)
class Queries:
    """Pairs of nodes, each at a time. The times are float64, and do not fall."""

    source: np.ndarray
    target: np.ndarray
    time: np.ndarray

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    def __add__(self, later: Self) -> Self:
        return replace(self, **{name: np.concatenate([x, getattr(later, name)]) for name, x in vars(self).items()})


@dataclass(frozen=True)
class Events(Queries):
    """Events as they were given, each with a row of standardised ``features`` in float32."""

    features: np.ndarray

    def distinct(self) -> "DistinctEvents":
        rows = self[np.lexsort((self.target, self.source, self.time))]
        starts = np.flatnonzero(changes(rows.time, rows.source, rows.target))
        count, first = np.diff(starts, append=len(rows)), rows[starts]
        mean = np.add.reduceat(rows.features.astype(np.float64), starts) / count[:, None]
        return DistinctEvents(first.source, first.target, first.time, mean.astype(np.float32), count)


@dataclass(frozen=True)
class DistinctEvents(Events):
    """Events with the same source, target and time are one, with their ``count`` and the mean of their features."""

    count: np.ndarray

    def inputs(self) -> Tensor:
        """What a network reads of each: the logarithm of its count, and its features."""
        return torch.cat([torch.from_numpy(self.count).log()[:, None], torch.from_numpy(self.features)], 1)

    def end_of_time(self, row: int) -> int:
        """The first event from ``row`` on that is later than the one before ``row``."""
        return len(self) if row >= len(self) else int(np.searchsorted(self.time, self.time[row - 1], "right"))

    def chunks(self, length: int) -> list[slice]:
        """For training. Simultaneous events stay in one chunk."""
        length, ends = min(length, max(len(self) // LEAST_CHUNKS, 1)), [0]
        while ends[-1] < len(self):
            ends.append(self.end_of_time(ends[-1] + length))
        return [slice(*pair) for pair in pairwise(ends)]


NO_QUERIES = Queries(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
