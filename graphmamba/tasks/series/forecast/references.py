"""Chooses the simple rules that a run is compared with."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.scaling import block_length
from graphmamba.tasks.series.forecast.metadata import Blend
from graphmamba.tasks.series.forecast.rules import CYCLES, NAMES, Rule
from graphmamba.tasks.series.forecast.serving import RollingForecasts
from graphmamba.tasks.series.seasons import calendar_seasons


class References:
    """The rules for some ``seasons``. The ``actual`` targets after the validation ``origins`` pick the best one."""

    def __init__(self, rolling: RollingForecasts, seasons: Sequence[int], origins: Tensor, actual: Tensor) -> None:
        self._rolling, self._sample, series, metadata = (
            rolling,
            (origins, actual),
            rolling.series,
            rolling.model.metadata,
        )
        self._seasons = seasons = seasons if series.past_targets else []
        self._by_calendar = {steps: NAMES[name] for name, steps in calendar_seasons(metadata.clock).items()}
        self._repeating = {self._by_calendar.get(steps, f"{steps}_steps_ago"): Rule(steps) for steps in seasons}
        seen = series.values[: metadata.train_steps, :, : series.num_targets]
        signed = tuple((seen < 0).any(0).any(0).nonzero()[:, 0].tolist())
        moves = sorted([(1, 0.0), *product({1, 4, *seasons[:1]}, (0.5, 1.0))])
        candidates = (Rule(season, CYCLES, *move, signed) for season in seasons for move in moves)
        self._candidates = {str(rule): rule for rule in candidates}

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """By their printed names. ``last_value`` and ``seasonal`` come beside them."""
        if not self._candidates:
            return {}
        return self._repeating | {
            "seasonal_rule": self._candidates[min(self._candidates, key=self._losses.__getitem__)]
        }

    @property
    def best(self) -> str:
        """The name of the best but for ``seasonal``, which was fitted to the training period."""
        name = min(["last_value", *self._repeating, *self._candidates], key=self._losses.__getitem__)
        return "seasonal_rule" if name in self._candidates else name

    @cached_property
    def _losses(self) -> dict[str, float]:
        losses: dict[str, float] = {}
        for name, forecast, targets in self.forecasts(*self._sample, self._repeating | self._candidates):
            losses[name] = losses.get(name, 0) + float(self._rolling.model.losses(forecast, targets).sum())
        return losses

    def forecasts(
        self, origins: Tensor, actual: Tensor, rules: Mapping[str, Rule]
    ) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each rule's name and forecasts, with their targets; some origins at a time."""
        rolling = self._rolling
        for some in origins.split(max(block_length(rolling.series.values) // rolling.horizon, 1)):
            targets = rolling.after(some, actual)
            yield from ((name, forecast, targets) for name, forecast in rolling.by_rules(some, rules).items())

    def alone(self, name: str) -> Blend:
        """What serves ``model=<name>``."""
        rules = {name: Rule(steps) for steps, name in self._by_calendar.items()}
        rules |= ({"last_season": Rule(self._seasons[0])} if self._seasons else {}) | self.rules
        if name not in rules or not self._rolling.series.past_targets:
            raise SettingError(
                f"model={name} repeats a season that this series does not have. Use model=last_value, or name a "
                "season, as in model=last_season task.seasons=[24]."
            )
        return Blend(name=name, rule=rules[name], share=1.0)
