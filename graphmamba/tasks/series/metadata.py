"""What a model keeps of the series that it was trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.faults import longest_ordinary_repeat, ordinary_range, tempered
from data_pipelines.series.series import KnownColumn, RowPattern, Series
from data_pipelines.tables.format import TableFormat
from data_pipelines.tables.names import fold
from graphmamba.scaling import mean_and_deviation
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.seasons import Season
from graphmamba.validation import Settings

MIN_VARIATION = 1 / 3  # deviation over mean, from which a variable that is never negative is read in logarithms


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
        node_columns: As in ``Series``, like ``pattern``.
        ordinary: ``[2][nodes][variables]``, the lowest and highest readings that were not far; None is no limit.
        known_ordinary: The same for the known values, with one row for all nodes.
        longest_repeat: For each node, how many equal readings in a row are still ordinary.
        counts: For each variable, whether it cannot be negative: it is a count, or piles up at zero as rain does.
        seasons: Those that the model reads, the shortest first.
        multiplicative: For each target, whether such a model reads it in logarithms.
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
    known: tuple[KnownColumn, ...]
    known_mean: list[float]
    known_deviation: list[float]
    static_channels: int
    unseen: list[str]
    train_steps: int | None
    seen_until: str | float | None
    day_first: bool | None
    node_columns: dict[str, bool]
    pattern: RowPattern | None
    ordinary: list[list[list[float | None]]] | None
    known_ordinary: list[list[list[float | None]]] | None
    longest_repeat: list[int]
    counts: list[bool]
    seasons: tuple[Season, ...]
    multiplicative: list[bool]

    @classmethod
    def of(
        cls, series: Series, train_end: int, seen_end: int, lookback: int, horizon: int, per_node: bool, robust: bool
    ) -> Self:
        """With ``robust``, a few far readings do not decide the scalers."""
        seen, last = series.values[:train_end], series.times[min(seen_end, len(series.times)) - 1]
        clock, ordinary = Clock.of(series.times, series.period, len(seen)), ordinary_range(seen)
        repeats = longest_ordinary_repeat(seen[:, :, 0])
        seen = tempered(seen, ordinary, clock.season(series.times[: len(seen)])) if robust else seen
        mean, deviation = mean_and_deviation(seen, per_node, narrow_constants=robust)
        unseen = seen[..., : series.num_targets].isnan().all(2).all(0)
        known: dict[str, Any] = {"known": (), "known_mean": [], "known_deviation": [], "known_ordinary": None}
        if series.known is not None:
            values = series.known.values[:train_end].flatten(0, 1)[:, None]
            known_ordinary = ordinary_range(values)
            values = tempered(values, known_ordinary) if robust else values
            known["known_mean"], known["known_deviation"] = (x[0].tolist() for x in mean_and_deviation(values, False))
            known |= {"known": series.known.columns, "known_ordinary": _as_lists(known_ordinary)}
        return cls(
            nodes=list(series.nodes),
            variables=list(series.variables),
            num_targets=series.num_targets,
            past_targets=series.past_targets,
            lookback=lookback,
            horizon=horizon,
            clock=clock,
            num_edges=len(series.edges.weight) if series.edges.step is None else None,
            mean=mean.tolist(),
            deviation=deviation.tolist(),
            static_channels=0 if series.places is None else series.places.features.shape[1],
            unseen=[node for node, flag in zip(series.nodes, unseen, strict=True) if flag],
            train_steps=len(seen),
            seen_until=as_saved(last),
            day_first=series.day_first,
            node_columns=series.node_columns,
            pattern=series.pattern,
            ordinary=_as_lists(ordinary),
            longest_repeat=repeats,
            counts=[_cannot_be_negative(variable) for variable in seen.unbind(2)],
            seasons=(),
            multiplicative=[],
            **known,
        )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def inputs(self) -> list[str]:
        """The variables that are read, and are no targets."""
        return self.variables[self.num_targets :]

    def dated_like(self, format: TableFormat) -> TableFormat:
        """``format`` with the order of day and month that training showed, which a short table may not."""
        return format if format.day_first is not None else replace(format, day_first=self.day_first)

    def scaler(self) -> tuple[Tensor, Tensor]:
        """The means and the deviations, ``[nodes, variables]`` in float64."""
        return torch.tensor(self.mean, dtype=torch.float64), torch.tensor(self.deviation, dtype=torch.float64)

    def known_scaler(self) -> Tensor:
        """``[2, columns]``: the same of the known values."""
        return torch.tensor([self.known_mean, self.known_deviation], dtype=torch.float64)

    def changes_by_factors(self, readings: Tensor) -> list[bool]:
        """Which of the first variables are ``multiplicative``: they vary widely, and no reading is negative."""
        mean, deviation = (x.sum(0)[: readings.shape[2]] for x in self.scaler())
        return (~(readings < 0).any(0).any(0) & (mean > 0) & (deviation > MIN_VARIATION * mean)).tolist()

    def ordinary_ranges(self) -> tuple[Tensor, Tensor]:
        """Of the readings and of the known values. A model that did not record them allows five deviations."""

        def restored(ends: list[Any] | None, mean: list[Any], deviation: list[Any]) -> Tensor:
            guessed = np.add(mean, np.multiply.outer([-5, 5], deviation))
            return torch.from_numpy(np.array(guessed if ends is None else ends, np.float64))

        known = restored(self.known_ordinary, [self.known_mean], [self.known_deviation])
        return restored(self.ordinary, self.mean, self.deviation), known

    def tempered(self, series: Series) -> Series:
        """``series`` for fitting means, correlations and least squares, which one far reading would decide."""
        season = self.clock.season(series.times)
        return replace(series, values=tempered(series.values, self.ordinary_ranges()[0], season))

    def with_nodes(self, names: Sequence[str]) -> Self:
        """With further nodes after its own, of which nothing is known."""
        changes: dict[str, Any] = {key: [*getattr(self, key), *names] for key in ("nodes", "unseen")}
        for key in ("mean", "deviation"):
            changes[key] = getattr(self, key) + getattr(self, key)[:1] * len(names)
        unlimited = [[None] * len(self.variables)] * len(names)
        changes["ordinary"] = [end + unlimited for end in _as_lists(self.ordinary_ranges()[0])]
        return self.replace(**changes)

    def places_of(self, nodes: Sequence[str]) -> Tensor:
        """Where it has each of ``nodes``; -1 for one that it lacks."""
        return torch.from_numpy(pd.Index(self.nodes).get_indexer(pd.Index(nodes)))

    def with_inputs_of(self, old: "SeriesMetadata") -> Self:
        """For weights from ``init_from``, which depend on its calendar, its seasons and its known values' units."""
        described = {
            "variables": lambda x: [fold(name) for name in x.variables],
            "targets": lambda x: x.num_targets,
            "known values": lambda x: [fold(column.name) for column in x.known],
            "static features": lambda x: x.static_channels,
            "even steps": lambda x: x.clock.even,
            "horizon": lambda x: x.horizon,
        }
        for what, of in described.items():
            if of(old) != of(self):
                raise DataError(f"init_from needs the same {what} as that model had: {of(old)}, not {of(self)}.")
        return self.replace(**{key: getattr(old, key) for key in ("clock", "seasons", "known_mean", "known_deviation")})


def as_saved(time: Any) -> str | float:
    """A time of a series as JSON holds it."""
    return time.isoformat() if isinstance(time, pd.Timestamp) else float(time)


def as_time(time: Any) -> Any:
    """A time of a series, or one that was saved as text, in a form that compares with the other."""
    return pd.to_datetime(time, utc=True) if isinstance(time, str | pd.Timestamp | pd.DatetimeIndex) else time


def steps_up_to(times: pd.Index, saved: str | float | None) -> int:
    """How many of ``times`` are not after a saved one."""
    return 0 if saved is None else int(as_time(times).searchsorted(as_time(saved), "right"))


def _as_lists(ends: Tensor) -> list[list[list[float | None]]]:
    return np.where(ends.isfinite(), ends, None).tolist()  # type: ignore[call-overload]


def _cannot_be_negative(values: Tensor) -> bool:
    values = values[~values.isnan()]
    at_zero = int((values == 0).sum()) > len(values) / 100
    return bool(len(values) and values.min() >= 0 and (at_zero or (values % 1 == 0).all()))
