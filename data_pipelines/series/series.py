"""The one form that every source of readings is brought into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

READINGS = torch.float64  # The type in which users' readings and covariates are kept.


@dataclass(frozen=True)
class Edges:
    """Links between nodes; messages go from source to target.

    Attributes:
        index: ``[2, edges]`` int64, sources then targets, as positions among the nodes.
        weight: ``[edges]`` float32, finite and not negative.
        step: ``[edges]`` int64 in rising order, the one step at which each edge exists; None for fixed edges.
    """

    index: Tensor
    weight: Tensor
    step: Tensor | None = None


@dataclass(frozen=True)
class KnownColumn:
    """A row of its table holds for ``hold`` seconds, or units of time. None: a list of days, and 0 on all others."""

    name: str
    hold: float | None


@dataclass(frozen=True)
class Known:
    """Values that are known ahead: ``[steps + horizon, nodes or 1, columns]``; NaN is missing."""

    values: Tensor
    columns: tuple[KnownColumn, ...]


@dataclass(frozen=True)
class Places:
    """``features`` is ``[nodes, channels]``. ``coordinates`` may be NaN; ``on_earth``, they are degrees."""

    source: str
    features: Tensor
    coordinates: Tensor | None
    on_earth: bool


@dataclass(frozen=True)
class Series:
    """Readings on named nodes over time.

    Attributes:
        values: ``[steps, nodes, variables]`` in the file's units; NaN is a missing reading.
        nodes: The nodes' names.
        variables: The variables' names. The first ``num_targets`` are forecast; the rest are inputs only.
        num_targets: How many variables are forecast.
        times: The steps' times, strictly rising: a ``DatetimeIndex``, or numbers where there is no calendar.
        period: The usual gap between steps: the text of a ``Period`` (``"5min"``, ``"MS"``) for dates, or a number.
        edges: The links; there may be none.
        past_targets: Whether a model may read the targets' earlier values.
        known: What is known ahead.
        places: What never changes about each node.
        day_first: Whether its table's dates had the day before the month, if any of them showed that.
    """

    values: Tensor
    nodes: tuple[str, ...]
    variables: tuple[str, ...]
    num_targets: int
    times: pd.Index
    period: str | float
    edges: Edges
    past_targets: bool = True
    known: Known | None = None
    places: Places | None = None
    day_first: bool | None = None

    def without(self, sentinels: Sequence[float]) -> Self:
        """Counts these values as missing. 0 does so in the targets alone."""
        if not sentinels:
            return self
        blank = torch.from_numpy(is_among(self.values.numpy(), sentinels))
        blank[..., self.num_targets :] &= self.values[..., self.num_targets :] != 0
        return replace(self, values=self.values.masked_fill(blank, torch.nan))

    def since(self, start: int) -> Self:
        """The steps from ``start`` on."""
        edges, known = self.edges, self.known
        if edges.step is not None:
            kept = edges.step >= start
            edges = Edges(edges.index[:, kept], edges.weight[kept], edges.step[kept] - start)
        known = None if known is None else replace(known, values=known.values[start:])
        return replace(self, values=self.values[start:], times=self.times[start:], edges=edges, known=known)

    def until(self, stop: int) -> Self:
        """The steps before ``stop``, with what was known ahead then."""
        edges, known = self.edges, self.known
        if edges.step is not None:
            kept = edges.step < stop
            edges = Edges(edges.index[:, kept], edges.weight[kept], edges.step[kept])
        if known is not None:
            known = replace(known, values=known.values[: stop + len(known.values) - len(self.times)])
        return replace(self, values=self.values[:stop], times=self.times[:stop], edges=edges, known=known)


def is_among(values: np.ndarray, sentinels: Sequence[float]) -> np.ndarray:
    """Marks the values that equal a sentinel, also where they were stored as float32 and so are rounded."""
    with np.errstate(over="ignore"):
        return np.isin(values, [*sentinels, *np.array(sentinels, np.float32).tolist()])
