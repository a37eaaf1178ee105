"""Cuts batches of windows from a series."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from data_pipelines.series.series import Edges, Series
from data_pipelines.series.times import future_times
from graphmamba.devices import to_device
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.forecast.cycles import CycleReader, History
from graphmamba.tasks.series.forecast.disturbances import Disturbances


@dataclass(frozen=True)
class Batch:
    """Chunks of ``steps`` steps, with a forecast from each of the last ``outputs``. NaN is a missing reading.

    Attributes:
        values: ``[batch, nodes, ·, variables]``: the chunk, and as much before it as the outputs look back.
        calendar: ``[batch, steps, channels]``.
        season: ``[batch, steps, 1 + horizon]``, of each step and of those expected after it.
        elapsed: ``[batch, steps]``, or None for even steps.
        edges: Those of all chunks' graphs side by side, with steps counted within a chunk; None if fixed.
        targets: ``[batch, nodes, outputs, horizon, targets]``.
        fold: Like ``season``, in training only.
        known: ``[batch, nodes or 1, steps + horizon, columns]``, if anything is known ahead.
        calendar_ahead: ``[batch, steps + horizon, channels]``, beside ``known`` or ``history``.
        history: The earlier cycles, for a model that reads by season. ``targets`` then holds its steps ahead alone.
    """

    values: Tensor
    outputs: int
    calendar: Tensor
    season: Tensor
    elapsed: Tensor | None
    edges: Edges | None
    targets: Tensor
    fold: Tensor | None
    known: Tensor | None = None
    calendar_ahead: Tensor | None = None
    history: History | None = None

    @property
    def steps(self) -> int:
        return self.calendar.shape[1]

    def to(self, device: torch.device) -> Self:
        """The edges stay on the CPU, where their graph is laid out."""
        return replace(to_device(replace(self, edges=None), device), edges=self.edges)


class Windows:
    """Cuts batches from the series' one array. Only a batch's own steps are ever copied."""

    def __init__(
        self, series: Series, clock: Clock, lookback: int, horizon: int, reader: CycleReader | None = None
    ) -> None:
        self.series, self.lookback, self.horizon, self.reader = series, lookback, horizon, reader
        ahead = series.times.append(future_times(series.times[-1], clock.period, horizon))
        self._calendar, self._elapsed = clock.features(ahead), clock.elapsed(series.times)
        self._season, self._fold = (clock.ahead(label, series.times, horizon) for label in (clock.season, clock.fold))

    def batch(
        self,
        origins: Tensor,
        steps: int,
        outputs: int = 1,
        train_end: int | None = None,
        *,
        chosen: Tensor | None = None,
        disturbances: Disturbances | None = None,
    ) -> Batch:
        """Chunks that end at ``origins``. With ``train_end`` they are for training, and hold nothing from there on.

        ``chosen`` ``[batch, ·]`` picks steps of the horizon. With a reader, ``disturbances`` change the histories.
        """
        series, end = self.series, train_end or len(self.series.values)
        chunk = (origins[:, None] + torch.arange(1 - steps, 1)).clamp(min=0)
        values = self._rows(origins, 1 - max(steps, self.lookback - 1 + outputs), 1, end)
        if disturbances is not None:
            rows = origins[:, None] + torch.arange(1 - values.shape[2], 1)
            disturbances.apply(values[..., : series.num_targets].transpose(1, 2), rows, origins)
        if not series.past_targets:
            values[..., : series.num_targets] = torch.nan
        targets = self._rows(origins, 2 - outputs, 1 + self.horizon, end)[..., : series.num_targets]
        ahead, known = (origins[:, None] + torch.arange(1 - steps, 1 + self.horizon)).clamp(min=0), series.known
        targets, history = targets.unfold(2, self.horizon, 1).transpose(3, 4), None
        if chosen is not None:
            targets = targets.take_along_dim(chosen[:, None, None, :, None], 3)
        if self.reader is not None:
            chosen = torch.arange(self.horizon).expand(len(origins), -1) if chosen is None else chosen
            history = self.reader.read(series, origins, chosen, train_end, disturbances)
        return Batch(
            values,
            outputs,
            self._calendar[chunk],
            self._season[chunk],
            None if self._elapsed is None else self._elapsed[chunk],
            None if series.edges.step is None else self._edges(origins, steps),
            targets,
            None if train_end is None else self._fold[chunk],
            None if known is None else known.values[ahead].transpose(1, 2),
            None if known is None and history is None else self._calendar[ahead],
            history,
        )

    def signed(self, origins: Tensor, steps: int) -> Tensor:
        """``[origins, nodes, targets]``: whether any of so many steps up to each origin has a negative reading."""
        if (latest := self._latest_negative) is None:
            return torch.zeros(len(origins), len(self.series.nodes), self.series.num_targets, dtype=torch.bool)
        return latest[origins] > (origins + 1 - steps).clamp(min=0)[:, None, None]

    @cached_property
    def _latest_negative(self) -> Tensor | None:
        """For each step, that of the latest negative reading, counted from 1; None if there is none at all."""
        negative = self.series.values[..., : self.series.num_targets] < 0
        steps = torch.arange(1, len(negative) + 1, dtype=torch.int32)[:, None, None]
        return (negative * steps).cummax(0).values if negative.any() else None

    def _rows(self, origins: Tensor, start: int, stop: int, end: int) -> Tensor:
        index = origins[:, None] + torch.arange(start, stop)
        rows = self.series.values[index.clamp(0, end - 1)]
        rows[(index < 0) | (index >= end)] = torch.nan
        return rows.transpose(1, 2).contiguous()

    def _edges(self, origins: Tensor, steps: int) -> Edges:
        edges, nodes = self.series.edges, len(self.series.nodes)
        assert edges.step is not None
        firsts = origins + 1 - steps
        bounds = torch.searchsorted(edges.step, torch.stack([firsts, origins + 1], 1)).tolist()
        chosen = torch.cat([torch.arange(*bound) for bound in bounds])
        chunk = torch.repeat_interleave(torch.tensor([stop - start for start, stop in bounds]))
        return Edges(edges.index[:, chosen] + chunk * nodes, edges.weight[chosen], edges.step[chosen] - firsts[chunk])
