"""A forecaster for a series that has other opening hours than it was trained on."""

from dataclasses import replace

import torch

from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.seasons import calendar_seasons


def with_period(old: Forecaster, period: str | float) -> Forecaster:
    """``old`` on the grid of ``period``. No weight depends on how many steps a day or a week has."""
    metadata = old.metadata
    if period == metadata.clock.period:
        return old
    clock = replace(metadata.clock, period=period)
    now = calendar_seasons(clock)
    # Where the days now differ in their hours, only the same day of earlier weeks is in phase.
    lengths = {steps: now.get(name, now["week"]) for name, steps in calendar_seasons(metadata.clock).items()}
    seasons = tuple(replace(season, steps=lengths.get(season.steps, season.steps)) for season in metadata.seasons)
    blends = tuple(
        x.model_copy(update={"rule": x.rule and replace(x.rule, season=lengths.get(x.rule.season, x.rule.season))})
        for x in metadata.blends
    )
    metadata = metadata.model_copy(update={"clock": clock, "seasons": seasons, "blends": blends})
    with torch.random.fork_rng(devices=[]):
        new = type(old)(metadata, old.settings, old.options)
    new.load_state_dict(old.state_dict())
    return new.eval().to(old.mean.device)
