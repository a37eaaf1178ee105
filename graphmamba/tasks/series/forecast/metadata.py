"""What a forecaster keeps of its training and its validation, beside its weights."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from graphmamba.tasks.series.forecast.rules import Rule
from graphmamba.tasks.series.metadata import SeriesMetadata, as_time
from graphmamba.tasks.series.seasons import calendar_seasons
from graphmamba.validation import Settings


class Blend(Settings):
    """A simple rule's part in the forecast: ``network + share·(rule − network)``.

    Attributes:
        name: The name under which a run prints the rule.
        rule: None for ``last_value`` and ``seasonal``, which every forecaster can compute.
        share: 1 serves the rule alone.
        reach: ``[nodes][targets]``, the most that the difference counts; None is no limit. It is the largest that
            validation saw. A rule that won there may still know nothing of a new level, which the network follows.
        new_nodes: Whether it also serves nodes that validation did not see, for which it has no limit.
    """

    name: str
    rule: Rule | None
    share: float
    reach: list[list[float]] | None = None
    new_nodes: bool = False


class ForecastMetadata(SeriesMetadata):
    """What forecasts need beyond that of any series.

    Attributes:
        intermittent: ``[nodes][targets]``, or empty for none: the series that are often zero, and so are forecast by
            their mean.
        blends: The rules that validation found better than the network, each for other series.
        trained_until: The last time whose errors the training has made small. Intervals follow only later errors.
    """

    intermittent: list[list[bool]] = []
    blends: tuple[Blend, ...] = ()
    trained_until: str | float | None = None

    def learned_places(self, nodes: Sequence[str]) -> Tensor:
        """Where it has each of ``nodes``; -1 for one that the model has learned nothing of."""
        return self.places_of(nodes).masked_fill(torch.from_numpy(pd.Index(nodes).isin(self.unseen)), -1)

    def continuing(self, old: "ForecastMetadata") -> Self:
        """For a run that goes on from ``old``. Its weights depend on the scalers, so its nodes keep those."""
        new, places = self.with_inputs_of(old), old.learned_places(self.nodes).tolist()
        learned = {node for node, place in zip(self.nodes, places, strict=True) if place >= 0}

        def kept(own: list[list[float]], earlier: list[list[float]]) -> list[list[float]]:
            return [earlier[place] if place >= 0 else row for place, row in zip(places, own, strict=True)]

        def later(*times: str | float | None) -> str | float:
            return max(filter(None, times), key=as_time, default=0.0)

        return new.replace(
            mean=kept(self.mean, old.mean),
            deviation=kept(self.deviation, old.deviation),
            multiplicative=old.multiplicative,
            day_first=old.day_first if self.day_first is None else self.day_first,
            unseen=[node for node in self.unseen if node not in learned],
            train_steps=max(self.train_steps or 0, old.train_steps or 0),
            seen_until=later(self.seen_until, old.seen_until),
            trained_until=later(self.trained_until, old.trained_until),
        )

    def on_period(self, period: str | float) -> Self:
        """For the grid of other opening hours, on which a day and a week have other numbers of steps."""
        clock = replace(self.clock, period=period)
        now = calendar_seasons(clock)
        # Where the days now differ in their hours, only the same day of earlier weeks is in phase.
        lengths = {steps: now.get(name, now["week"]) for name, steps in calendar_seasons(self.clock).items()}
        seasons = tuple(replace(season, steps=lengths.get(season.steps, season.steps)) for season in self.seasons)
        blends = tuple(
            x.model_copy(update={"rule": x.rule and replace(x.rule, season=lengths.get(x.rule.season, x.rule.season))})
            for x in self.blends
        )
        return self.replace(clock=clock, seasons=seasons, blends=blends)
