"""Cuts histories by season from a series: the steps that lie whole days, or weeks, before a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.period import period_length
from data_pipelines.series.series import Series
from graphmamba.tasks.series.clock import DAY, Clock
from graphmamba.tasks.series.forecast.disturbances import Disturbances
from graphmamba.tasks.series.forecast.indexing import at_local_time, rows_at, scattered, steps_per_hour
from graphmamba.tasks.series.seasons import Season

MARGIN = 4  # steps on either side of the horizon, over which a cycle's readings can be smoothed
SAMPLE, LATEST, SAMPLED_STEPS = 48, 8, 200
MAX_INNER = 7  # cycles of the shorter season that are read before each cycle of the longer
BORROWING_DISTANCE = 10  # in look-backs and horizons


@dataclass(frozen=True)
class Cycles:
    """One season's earlier cycles, the oldest first. NaN is a reading that is missing, or not yet known.

    Attributes:
        values: ``[batch, cycles, steps, nodes, targets]``: the look-back, or ``MARGIN`` steps if that is more, then
            the horizon and ``MARGIN`` steps, each moved back by whole seasons.
        alike: ``[batch, cycles, 1 + horizon]``: whether that day and the present one are both working days or not.
        before: ``[batch, cycles + 1, inner, ahead, nodes, targets]``: for each cycle and then the present, the
            readings 1 to ``inner`` shorter seasons before each step ahead. None for the shortest season.
        known: ``[batch, cycles, ahead, nodes or 1, columns]``: the known values then.
    """

    values: Tensor
    alike: Tensor
    before: Tensor | None
    known: Tensor


@dataclass(frozen=True)
class History:
    """What a forecast reads beyond its look-back.

    Attributes:
        ahead: ``[batch, ahead]``, the steps of the horizon that are forecast, counted from 0.
        sample: ``[batch, ·, nodes, targets]``, readings from the last two cycles, to tell a node's level and spread.
        seasons: The shortest first.
    """

    ahead: Tensor
    sample: Tensor
    seasons: tuple[Cycles, ...]


def known_values(series: Series, horizon: int) -> Tensor:
    """``[steps + horizon, nodes or 1, columns]``, with no columns if nothing is known ahead."""
    return torch.zeros(len(series.times) + horizon, 1, 0) if series.known is None else series.known.values


class CycleReader:
    """Reads a fixed number of rows for a forecast, however long the series is."""

    def __init__(self, clock: Clock, seasons: Sequence[Season], lookback: int, horizon: int) -> None:
        self.clock, self.seasons, self.lookback, self.horizon = clock, seasons, lookback, horizon
        self._segment = torch.arange(1 - max(lookback, MARGIN), 1 + horizon + MARGIN)
        sampled = 2 * seasons[-1].steps if seasons else SAMPLED_STEPS
        self._sample = -torch.cat([torch.arange(LATEST), scattered(torch.arange(1, 1 + SAMPLE), sampled)])
        self._inner: list[Tensor | None] = [None]
        for short, long in pairwise(seasons):
            self._inner.append(-short.steps * torch.arange(1, 1 + min(long.steps // short.steps, MAX_INNER)))

    @property
    def steps(self) -> int:
        """How many of the latest steps a forecast can read from."""
        furthest = [1 - int(self._sample.min()), self.lookback]
        for season, inner in zip(self.seasons, self._inner, strict=False):
            around = max(len(self._segment) - self.horizon - MARGIN, 0 if inner is None else -int(inner[-1]))
            furthest.append(season.cycles * season.steps + around + steps_per_hour(self.clock, season.steps))
        return max(furthest)

    def read(
        self, series: Series, origins: Tensor, ahead: Tensor, train_end: int | None, changes: Disturbances | None
    ) -> History:
        """The histories of forecasts from ``origins``.

        With ``train_end``, a cycle from before the series' start is borrowed from the end of the training period.
        A short series would otherwise never show a model as many cycles as it is later served with.
        """
        usual, origins = series.in_usual_hours(origins)
        if usual is not series:  # Each step in closed hours would put all earlier cycles out of phase.
            train_end = train_end and int(series.in_usual_hours(torch.tensor(train_end - 1))[1]) + 1
            if changes is not None:
                marks = changes.first, changes.start, changes.stop
                first, start, stop = (series.in_usual_hours(x)[1].minimum(x) for x in marks)
                changes = replace(changes, first=first, start=start, stop=stop)
        times, known, now = usual.times, known_values(usual, self.horizon), origins[:, None]
        earliest = torch.zeros_like(now) if changes is None else changes.first[:, None]

        def readings(steps: Tensor, first: Tensor, last: Tensor) -> Tensor:
            rows = rows_at(usual.values[..., : usual.num_targets], steps, first, last)
            if changes is not None:
                changes.apply(rows, steps, origins)
            return rows

        seasons = []
        for season, inner in zip(self.seasons, self._inner, strict=False):
            starts, *limits = self._starts(season, now, earliest, train_end)
            starts = at_local_time(times, starts, steps_per_hour(self.clock, season.steps))
            steps = starts[:, :, None] + 1 + ahead[:, None]  # [batch, cycles + 1, ahead]
            first, last = (x[:, :, None] for x in limits)
            values = readings(starts[:, :-1, None] + self._segment, first[:, :-1], last[:, :-1])
            before = None
            if inner is not None:
                before = readings(steps[:, :, None] + inner[:, None], first[..., None], last[..., None])
            known_then = rows_at(known, steps[:, :-1], first[:, :-1], last[:, :-1])
            seasons.append(Cycles(values, self._alike(times, starts), before, known_then))
        return History(ahead, readings(now + self._sample, earliest, now), tuple(seasons))

    def _starts(self, season: Season, now: Tensor, earliest: Tensor, train_end: int | None) -> tuple[Tensor, ...]:
        """Each ``[batch, cycles + 1]``: the origin in each cycle, and the first and last step that it may read."""
        starts = now - season.steps * torch.arange(season.cycles, -1, -1)
        first, last = earliest.expand_as(starts), now.expand_as(starts)
        if train_end is None:
            return starts, first, last
        later = starts + season.steps * (train_end // season.steps + 1)
        # So far from the targets that it tells nothing of them but their season.
        distant = now + BORROWING_DISTANCE * (self.lookback + self.horizon)
        borrowed = (starts < 0) & (later > distant) & (earliest == 0)
        return later.where(borrowed, starts), distant.where(borrowed, first), last.masked_fill(borrowed, train_end - 1)

    def _alike(self, times: pd.Index, starts: Tensor) -> Tensor:
        steps = torch.arange(1 + self.horizon)
        if not self.clock.steps_per_week or not isinstance(times, pd.DatetimeIndex):
            return torch.ones(len(starts), starts.shape[1] - 1, len(steps), dtype=torch.bool)
        known = starts.clamp(0, len(times) - 1)
        dates = times[known.flatten().numpy()].tz_localize(None).to_numpy().astype("datetime64[s]")
        seconds = torch.tensor(dates.astype(np.int64)).view(starts.shape)[:, :, None]
        seconds = seconds + ((starts - known)[:, :, None] + steps) * round(period_length(self.clock.period))
        weekend = (seconds // DAY + 3) % 7 >= 5  # 1970 began on a Thursday
        return weekend[:, :-1] == weekend[:, -1:]
