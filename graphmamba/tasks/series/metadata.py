"""What a model keeps of the series that it was trained on."""

from typing import Any, Self

import pandas as pd

from data_pipelines.series.clock import Clock
from data_pipelines.series.series import KnownColumn, Series
from data_pipelines.series.statistics import mean_and_deviation
from graphmamba.validation import Settings


class SeriesMetadata(Settings):
    """What a model keeps of its training data, beside its edges, static features and seasonal means.

    Attributes:
        num_edges: None where edges change.
        mean: ``[nodes][variables]``, like ``deviation``.
        known: The variables that are known ahead; ``known_mean`` and ``known_deviation`` have a number for each.
        unseen: The nodes that had no readings in training.
        train_steps: How many steps it was trained on.
        seen_until: The last time that had any part in making it, validation included.
        day_first: What the dates of the training table showed, if they did.
    """

    nodes: list[str]
    variables: list[str]
    num_targets: int
    past_targets: bool
    lookback: int
    horizon: int
    clock: Clock
    num_edges: int | None
    mean: list[list[float]]
    deviation: list[list[float]]
    known: tuple[KnownColumn, ...] = ()
    known_mean: list[float] = []
    known_deviation: list[float] = []
    static_channels: int = 0
    unseen: list[str] = []
    train_steps: int | None = None
    seen_until: str | float | None = None
    day_first: bool | None = None

    @classmethod
    def of(cls, series: Series, train_end: int, seen_end: int, lookback: int, horizon: int, per_node: bool) -> Self:
        seen, last = series.values[:train_end], series.times[min(seen_end, len(series.times)) - 1]
        mean, deviation = mean_and_deviation(seen, per_node)
        unseen = seen[..., : series.num_targets].isnan().all(2).all(0)
        known: dict[str, Any] = {}
        if series.known is not None:
            scaler = (x[0].tolist() for x in mean_and_deviation(series.known.values[:train_end], per_node=False))
            known = dict(zip(("known_mean", "known_deviation", "known"), (*scaler, series.known.columns), strict=True))
        return cls(
            nodes=list(series.nodes),
            variables=list(series.variables),
            num_targets=series.num_targets,
            past_targets=series.past_targets,
            lookback=lookback,
            horizon=horizon,
            clock=Clock.of(series.times, series.period, len(seen)),
            num_edges=len(series.edges.weight) if series.edges.step is None else None,
            mean=mean.tolist(),
            deviation=deviation.tolist(),
            static_channels=0 if series.places is None else series.places.features.shape[1],
            unseen=[node for node, flag in zip(series.nodes, unseen, strict=True) if flag],
            train_steps=len(seen),
            seen_until=last.isoformat() if isinstance(last, pd.Timestamp) else float(last),
            day_first=series.day_first,
            **known,
        )
