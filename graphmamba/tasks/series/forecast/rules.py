"""Seasonal rules that a model must beat to be worth its cost, and that serve in its place where it does not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.series import Series
from data_pipelines.series.times import future_times
from graphmamba.tasks.series.clock import Clock
from graphmamba.tasks.series.forecast.cycles import at_local_time, steps_per_hour
from graphmamba.tasks.series.seasons import calendar_seasons

CYCLES = 8
BLOCK = 1 << 22  # readings at a time
NAMES = {"day": "yesterday", "week": "last_week", "year": "last_year"}
RULES = (*NAMES.values(), "last_season", "seasonal_rule")  # those that model= can name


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


def repeating_rules(seasons: Sequence[int], clock: Clock) -> dict[str, Rule]:
    """The same time yesterday and last week, by the names under which they are printed."""
    names = {steps: NAMES[name] for name, steps in calendar_seasons(clock).items()}
    return {names.get(steps, f"{steps}_steps_ago"): Rule(steps) for steps in seasons}


def candidate_rules(seasons: Sequence[int], signed: tuple[int, ...]) -> list[Rule]:
    moves = [(1, 0.0), *product({1, 4, *seasons[:1]}, (0.5, 1.0))]
    return [Rule(season, CYCLES, *move, signed) for season in seasons for move in sorted(moves)]


def rule_forecasts(
    series: Series, clock: Clock, rules: Sequence[Rule], origins: Tensor, horizon: int
) -> Iterator[list[Tensor]]:
    """For some of the ``origins`` at a time, each rule's forecasts ``[origins, horizon, nodes, targets]``.

    A forecast is NaN where the rule has no reading to go by.
    """
    series, origins = series.in_usual_hours(origins)
    values, times = series.values[..., : series.num_targets], series.times
    if clock.timezone is not None:
        times = times.append(future_times(times[-1], clock.period, horizon))
    for some in origins.split(max(BLOCK // (horizon * values[0].numel()), 1)):
        forecasts, longest = [], max((rule.window for rule in rules), default=1)
        behind, profiles = some[:, None] + torch.arange(1 - longest, 1), {}
        for rule in rules:
            if (key := (rule.season, rule.cycles)) not in profiles:
                # Steps beyond one season repeat the first season's.
                ahead = some[:, None] + 1 + torch.arange(horizon) % rule.season
                rows, places = torch.cat([behind, ahead], 1).unique(return_inverse=True)
                earlier = _earlier(times, rows, rule.season, steps_per_hour(clock, rule.season))
                parts = [_profile(values, x, rule) for x in earlier.split(_rows_at_once(values))]
                profiles[key] = torch.cat(parts), places
            profile, places = profiles[key]
            forecast = profile[places[:, longest:]]
            if rule.strength:
                window = slice(longest - rule.window, longest)
                forecast = _moved(forecast, _at(values, behind[:, window]), profile[places[:, window]], rule)
            forecasts.append(forecast)
        yield forecasts


def _rows_at_once(values: Tensor) -> int:
    return max(BLOCK // (CYCLES * values[0].numel()), 1)


def _at(values: Tensor, rows: Tensor) -> Tensor:
    return values[rows.clamp(min=0)].masked_fill_((rows < 0)[..., None, None], torch.nan)


def _earlier(times: pd.Index, rows: Tensor, season: int, per_hour: int) -> Tensor:
    """``[rows, CYCLES]``, the latest first. One that a clock change brings within a season may lie ahead, and is -1."""
    earlier = at_local_time(times, rows[:, None] - season * torch.arange(CYCLES, -1, -1), per_hour)[:, :-1].flip(1)
    return earlier.masked_fill(earlier > rows[:, None] - season, -1)


def _profile(values: Tensor, rows: Tensor, rule: Rule) -> Tensor:
    earlier = _at(values, rows)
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


def naive_errors(series: Series, train_end: int, season: int) -> Tensor:
    """``[nodes, targets]``: the training MAE of repeating the reading one season back, which is MASE's unit."""
    values = series.values[:train_end, :, : series.num_targets]
    total = count = torch.zeros(values.shape[1:], dtype=torch.float64)
    for now, then in zip(*(x.split(_rows_at_once(values)) for x in (values[season:], values[:-season])), strict=True):
        errors = (now - then).abs()
        total, count = total + errors.nansum(0), count + errors.isfinite().sum(0)
    return (total / count).where(total > 0, torch.nan)
