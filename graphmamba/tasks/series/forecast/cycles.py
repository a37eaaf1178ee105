"""Cuts histories by season from a series: the steps that lie whole days, or weeks, before a forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.series import Series
from data_pipelines.series.times import period_length
from graphmamba.tasks.series.clock import DAY, Clock
from graphmamba.tasks.series.forecast.disturbances import Disturbances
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
        known: ``[batch, cycles, ahead, nodes or 1, columns]``: the known values then, if there are any.
    """

    values: Tensor
    alike: Tensor
    before: Tensor | None
    known: Tensor | None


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


class CycleReader:
    """Reads a fixed number of rows for a forecast, however long the series is."""

    def __init__(self, clock: Clock, seasons: Sequence[Season], lookback: int, horizon: int) -> None:
        self.clock, self.seasons, self.lookback, self.horizon = clock, seasons, lookback, horizon
        self._segment = torch.arange(1 - max(lookback, MARGIN), 1 + horizon + MARGIN)
        # Steps of the golden ratio cover the span evenly without falling into step with a season.
        span = 2 * seasons[-1].steps if seasons else SAMPLED_STEPS
        spread = torch.arange(1, 1 + SAMPLE, dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * span
        self._sample = -torch.cat([torch.arange(LATEST), spread.long()])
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
                steps = {name: getattr(changes, name) for name in ("first", "start", "stop")}
                changes = replace(
                    changes, **{name: series.in_usual_hours(x)[1].minimum(x) for name, x in steps.items()}
                )
        series = usual
        values, now = series.values[..., : series.num_targets], origins[:, None]
        earliest = torch.zeros_like(now) if changes is None else changes.first[:, None]

        def readings(index: Tensor, low: Tensor, high: Tensor) -> Tensor:
            rows = _rows(values, index, low, high)
            if changes is not None:
                changes.apply(rows, index, origins)
            return rows

        seasons = []
        for season, inner in zip(self.seasons, self._inner, strict=False):
            starts = now - season.steps * torch.arange(season.cycles, -1, -1)  # [batch, cycles + 1]
            low, high = earliest.expand_as(starts), now.expand_as(starts)
            if train_end is not None:
                later = starts + season.steps * (train_end // season.steps + 1)
                # So far from the targets that it tells nothing of them but their season.
                distant = now + BORROWING_DISTANCE * (self.lookback + self.horizon)
                borrowed = (starts < 0) & (later > distant) & (earliest == 0)
                starts, low, high = (
                    later.where(borrowed, starts),
                    distant.where(borrowed, low),
                    high.masked_fill(borrowed, train_end - 1),
                )
            starts = at_local_time(series.times, starts, steps_per_hour(self.clock, season.steps))
            rows = starts[:, :, None] + 1 + ahead[:, None]  # [batch, cycles + 1, ahead]
            known = None if series.known is None else series.known.values
            seasons.append(
                Cycles(
                    readings(starts[:, :-1, None] + self._segment, low[:, :-1], high[:, :-1]),
                    self._alike(series.times, starts),
                    None if inner is None else readings(rows[:, :, None] + inner[:, None], low, high),
                    None if known is None else _rows(known, rows[:, :-1], low[:, :-1], high[:, :-1]),
                )
            )
        return History(ahead, readings(now + self._sample, earliest, now), tuple(seasons))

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


def steps_per_hour(clock: Clock, season: int) -> int:
    """By how much a clock change can move this season's cycles. Opening hours follow the local time already."""
    period = clock.period
    if clock.timezone is None or not isinstance(period, str) or not (day := clock.steps_per_day):
        return 0
    return day // 24 if day % 24 == season % day == 0 and round(day * period_length(period)) == DAY else 0


def at_local_time(times: pd.Index, starts: Tensor, per_hour: int) -> Tensor:
    """Moves ``starts`` ``[·, cycles + 1]`` to the local time of the last in each row.

    People keep to the clock, so last week's eight o'clock is 167 or 169 hours ago after a clock change.
    """
    if not per_hour:
        return starts
    dates = pd.DatetimeIndex(times[starts.clamp(0, len(times) - 1).flatten().numpy()])
    hours = np.asarray((dates.tz_localize(None) - dates.tz_convert(None)) / pd.Timedelta(hours=1))
    offsets = torch.tensor(hours).view(starts.shape)
    return starts + (per_hour * (offsets[:, -1:] - offsets).clamp(-1, 1)).round().long()


def _rows(values: Tensor, index: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """``values[index]``, with NaN outside ``low`` and ``high``, whose axes are the first of ``index``."""
    low, high = (x.reshape(*x.shape, *[1] * (index.dim() - x.dim())) for x in (low, high))
    hidden = ((index < low) | (index > high)).flatten().nonzero()[:, 0]
    rows = values.index_select(0, index.clamp(0, len(values) - 1).flatten())
    return rows.index_fill_(0, hidden, torch.nan).unflatten(0, index.shape)
