"""The one form that every source of readings is brought into."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.period import is_open

READINGS = torch.float64  # The type in which users' readings and covariates are kept.
MAX_READINGS = 250_000_000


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
class RowPattern:
    """How the rows of a training table came within its stated steps. Lengths are in seconds, or units of time.

    Attributes:
        margins: The longest that a whole step goes without rows at its start and at its end; None if it has one row.
        absent_is_zero: Whether the rows are transactions that are summed, so that there is none where nothing happened.
        gap: Between the rows of the fastest meter, if those are summed.
        hours: The ``ServiceCalendar`` of such rows, if they have one.
        summed: How many of the series' variables are sums of its rows. The rest came from further tables.
    """

    margins: tuple[float, float] | None = None
    absent_is_zero: bool = False
    gap: float | None = None
    hours: str | None = None
    summed: int | None = None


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
        node_columns: If several columns named a node, their headings, and whether each held integers.
        pattern: How its rows came, if they were combined into stated steps.
        unfinished: Whether the rows of its last step stop short of that step's end.
        tail: In a table for a trained model, the rows of the last steps that have readings, as they were written: a
            column for each variable, under an index of ``step``, ``time`` and ``node``.
        strays: The same for the rows that were averaged because one of them lay between two steps.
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
    node_columns: dict[str, bool] = field(default_factory=dict)
    pattern: RowPattern | None = None
    unfinished: bool = False
    tail: pd.DataFrame | None = None
    strays: pd.DataFrame | None = None

    def up_to_last_reading(self) -> Self:
        """Without the steps at its end that are still to be forecast: empty ones, and one that is not over."""
        readings = self.values[
            : len(self.times) - self.unfinished, :, : self.num_targets if self.past_targets else None
        ]
        steps = (~readings.isnan()).flatten(1).any(1).nonzero()
        if not len(steps) or (stop := int(steps[-1]) + 1) == len(self.times):
            return self
        return replace(self.until(stop), unfinished=False)

    def in_usual_hours(self, steps: Tensor) -> tuple["Series", Tensor]:
        """The series without its steps in closed hours, so that a week always has as many; and ``steps`` in that."""
        if self._usual is None:
            return self, steps
        series, position = self._usual
        return series, position[steps.clamp(0, len(position) - 1)]

    @cached_property
    def _usual(self) -> tuple["Series", Tensor] | None:
        if (usual := is_open(self.times, self.period)).all() or not usual.any():
            return None
        kept, known = torch.from_numpy(usual), self.known
        if known is not None:
            known = replace(known, values=torch.cat([known.values[: len(kept)][kept], known.values[len(kept) :]]))
        series = replace(self, values=self.values[kept], times=self.times[usual], known=known)
        return series, (kept.cumsum(0) - 1).clamp(min=0)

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
