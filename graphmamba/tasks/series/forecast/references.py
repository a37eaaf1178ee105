"""The simple rules that a run is compared with."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.tasks.series.forecast.metadata import Blend
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.rules import BLOCK, NAMES, Rule, candidate_rules, repeating_rules
from graphmamba.tasks.series.forecast.serving import by_rules
from graphmamba.tasks.series.forecast.windows import Windows
from graphmamba.tasks.series.seasons import calendar_seasons


class References:
    """``inputs`` is what the rules read. ``sample`` has the origins and the actual values that pick the best one."""

    def __init__(
        self, model: Forecaster, inputs: Windows, seasons: Sequence[int], sample: tuple[Tensor, Windows]
    ) -> None:
        self._model, self._sample = model, sample
        self._inputs = Windows(inputs.series, model.metadata.clock, inputs.lookback, inputs.horizon)
        self._seasons = seasons if inputs.series.past_targets else []

    @cached_property
    def rules(self) -> dict[str, Rule]:
        """By their printed names. ``last_value`` and ``seasonal`` come beside them."""
        model, series = self._model, self._inputs.series
        seen = series.values[: model.metadata.train_steps, :, : series.num_targets]
        signed = tuple((seen < 0).any(0).any(0).nonzero()[:, 0].tolist())
        rules = repeating_rules(self._seasons, model.metadata.clock)
        if candidates := {str(rule): rule for rule in candidate_rules(self._seasons, signed)}:
            rules["seasonal_rule"] = candidates[min(candidates, key=self._losses(candidates).__getitem__)]
        return rules

    @cached_property
    def best(self) -> str:
        """The name of the best but for ``seasonal``, which was fitted to the training period."""
        losses = self._losses(self.rules)
        del losses["seasonal"]
        return min(losses, key=losses.__getitem__)

    def _losses(self, rules: dict[str, Rule]) -> dict[str, float]:
        losses: dict[str, float] = {}
        for found, targets in self.forecasts(*self._sample, rules):
            for name, forecast in found.items():
                losses[name] = losses.get(name, 0) + float(self._model.losses(forecast, targets).sum())
        return losses

    def forecasts(
        self, origins: Tensor, actual: Windows, rules: dict[str, Rule]
    ) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        """Those of ``rules``, ``last_value`` and ``seasonal``, with the actual values; some origins at a time."""
        series = self._inputs.series
        each = self._inputs.horizon * math.prod(series.values.shape[1:])
        for some in origins.split(max(BLOCK // each, 1)):
            batch, targets = (x.batch(some, 1).to(self._model.mean.device) for x in (self._inputs, actual))
            yield by_rules(self._model, series, batch, some[:, None], rules), targets.targets

    def alone(self, name: str) -> Blend:
        """What serves ``model=<name>``."""
        rules = {NAMES[season]: Rule(steps) for season, steps in calendar_seasons(self._model.metadata.clock).items()}
        rules |= ({"last_season": Rule(self._seasons[0])} if self._seasons else {}) | self.rules
        if name not in rules or not self._inputs.series.past_targets:
            raise SettingError(
                f"model={name} repeats a season that this series does not have. Use model=last_value, or name a "
                "season, as in model=last_season task.seasons=[24]."
            )
        return Blend(name=name, rule=rules[name], share=1.0)
