"""Simple forecasts. A model must beat them to be worth its cost, and they serve in its place where it does not."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor, nn

from data_pipelines.series.series import Series
from data_pipelines.series.steps import future_times
from graphmamba.scaling import block_length
from graphmamba.tasks.series.clock import FOLDS, Clock
from graphmamba.tasks.series.forecast.indexing import at_local_time, rows_at, steps_per_hour

CYCLES = 8
NAMES = {"day": "yesterday", "week": "last_week", "year": "last_year"}
RULES = (*NAMES.values(), "last_season", "seasonal_rule")  # those that model= can name


class SeasonalMean(nn.Module):
    """Each node's training mean by time of day and kind of day.

    A training step gets the means without its own fold of days, or a model would trust them more than it can
    on new data. Leaving out the one reading alone would give it away, as the difference between two means.
    """

    mean: Tensor
    without_fold: Tensor

    def __init__(self, seasons: int, nodes: int, targets: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(seasons, nodes, targets, dtype=torch.float64))
        self.register_buffer("without_fold", torch.zeros(0), persistent=False)

    def forward(self, season: Tensor, fold: Tensor | None = None) -> Tensor:
        """``[..., nodes, targets]``, for the labels that ``Clock`` gives to some steps."""
        return self.mean[season] if fold is None else self.without_fold[fold, season]


def seasonal_means(values: Tensor, times: pd.Index, clock: Clock, unseen: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's mean in each season, ``[seasons, nodes, variables]``; and the same without each fold in turn.

    A season without readings takes the same time on the other kind of day, failing that the node's mean, and
    for a node without readings ``unseen``.
    """
    cell, length = clock.fold(times) * clock.seasons + clock.season(times), block_length(values)
    totals = torch.zeros(2, FOLDS * clock.seasons, *values.shape[1:], dtype=torch.float64)
    for block, index in zip(values.split(length), cell.split(length), strict=True):
        totals.index_add_(1, index, torch.stack([block.nan_to_num(0), block.isfinite()]).double())
    by_fold = totals.unflatten(1, (FOLDS, clock.seasons))
    whole = by_fold.sum(1)
    overall = torch.div(*whole.sum(1))
    overall = overall.where(overall.isfinite(), unseen)

    def means(total: Tensor, count: Tensor) -> Tensor:
        mean = (total / count).where(count > 0, torch.nan)
        mean = mean.where(mean.isfinite(), mean.roll(clock.slots, 0))
        return mean.where(mean.isfinite(), overall).to(values.dtype)

    return means(*whole), torch.stack([means(*whole - fold) for fold in by_fold.unbind(1)])


def last_value(values: Tensor, lookback: int, seasonal: Tensor) -> Tensor:
    """The latest reading in each look-back, or ``seasonal`` ``[batch, outputs, horizon, nodes, targets]`` if none."""
    outputs = seasonal.shape[1]
    values = values[:, -(lookback - 1 + outputs) :, :, : seasonal.shape[-1]]
    steps = torch.arange(values.shape[1], device=values.device)[:, None, None]
    read = (~values.isnan() * steps).cummax(1).values[:, -outputs:]
    latest, too_old = values.gather(1, read), steps[-outputs:] - read >= lookback
    return seasonal.where((latest.isnan() | too_old)[:, :, None], latest[:, :, None])


@dataclass(frozen=True)
class Rule:
    """The median of the last ``cycles`` readings that lie whole ``season``s back, moved towards the latest readings.

    The move is ``strength`` times the gap between the last ``window`` readings and their own medians: as a power of
    their ratio, or for readings with a sign as a share of their difference. With one cycle the rule repeats the
    latest such reading that is present. ``signed`` lists the targets that have a sign even where none is in sight.
    """

    season: int
    cycles: int = 1
    window: int = 1
    strength: float = 0.0
    signed: tuple[int, ...] = ()

    @property
    def steps(self) -> int:
        """How many of the latest steps it reads."""
        return CYCLES * self.season + self.window + self.season // 24  # a clock change may add an hour

    def __str__(self) -> str:
        moved = f", moved by {self.strength:.0%} of the gap over the last {self.window} step{'s' * (self.window > 1)}"
        return f"the median of {self.cycles} cycles of {self.season} steps{moved if self.strength else ''}"


def rule_forecasts(
    series: Series, clock: Clock, rules: Mapping[str, Rule], origins: Tensor, horizon: int
) -> dict[str, Tensor]:
    """Each rule's forecasts ``[origins, horizon, nodes, targets]``; NaN where it has no reading to go by."""
    series, origins = series.in_usual_hours(origins)
    values, times = series.values[..., : series.num_targets], series.times
    if rules and clock.timezone is not None:
        times = times.append(future_times(times[-1], clock.period, horizon))
    longest = max((rule.window for rule in rules.values()), default=1)
    behind, at_once = origins[:, None] + torch.arange(1 - longest, 1), max(block_length(values) // CYCLES, 1)
    forecasts, profiles = {}, {}  # Rules that differ in their move alone share a profile.
    for name, rule in rules.items():
        if (key := (rule.season, rule.cycles)) not in profiles:
            # Steps beyond one season repeat the first season's.
            ahead = origins[:, None] + 1 + torch.arange(horizon) % rule.season
            rows, places = torch.cat([behind, ahead], 1).unique(return_inverse=True)
            earlier = _earlier(times, rows, rule.season, steps_per_hour(clock, rule.season))
            profiles[key] = torch.cat([_profile(rows_at(values, x), rule) for x in earlier.split(at_once)]), places
        profile, places = profiles[key]
        forecasts[name] = profile[places[:, longest:]]
        if rule.strength:
            window = slice(longest - rule.window, longest)
            latest, usual = rows_at(values, behind[:, window]), profile[places[:, window]]
            forecasts[name] = _moved(forecasts[name], latest, usual, rule)
    return forecasts


def _earlier(times: pd.Index, rows: Tensor, season: int, per_hour: int) -> Tensor:
    """``[rows, CYCLES]``, the latest first. One that a clock change brings within a season may lie ahead, and is -1."""
    earlier = at_local_time(times, rows[:, None] - season * torch.arange(CYCLES, -1, -1), per_hour)[:, :-1].flip(1)
    return earlier.masked_fill(earlier > rows[:, None] - season, -1)


def _profile(earlier: Tensor, rule: Rule) -> Tensor:
    if rule.cycles == 1:
        return earlier.gather(1, earlier.isfinite().byte().argmax(1, keepdim=True))[:, 0]
    return earlier[:, : rule.cycles].nanquantile(0.5, 1)


def _moved(forecast: Tensor, latest: Tensor, usual: Tensor, rule: Rule) -> Tensor:
    both = (latest + usual).isfinite()
    now, then = (x.where(both, torch.nan).nanmean(1, keepdim=True).nan_to_num(0) for x in (latest, usual))
    # The small addition keeps the ratio of two quiet hours near 1.
    small = 0.05 * forecast.nanmean(1, keepdim=True)
    ratio = ((now + small) / (then + small)).nan_to_num(1, 1, 1).clamp(min=0)
    signed = (now < 0) | (then < 0) | (forecast < 0).any(1, keepdim=True)
    signed[..., list(rule.signed)] = True
    return torch.where(signed, forecast + rule.strength * (now - then), forecast * ratio**rule.strength)
