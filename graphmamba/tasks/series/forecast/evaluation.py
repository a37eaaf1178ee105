"""Scores a forecaster and the simple rules on each part of its series, and says what the scores mean."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from graphmamba.tasks.series.forecast.indexing import thinned
from graphmamba.tasks.series.forecast.references import References
from graphmamba.tasks.series.forecast.sampling import TRAINED_STEPS
from graphmamba.tasks.series.forecast.scores import ErrorSums
from graphmamba.tasks.series.forecast.serving import Output, RollingForecasts
from graphmamba.tasks.training.task import Scores

MAX_QUICK_ROWS, MIN_QUICK_ORIGINS = 16_000, 16  # of the validation after an epoch, where a row is an origin and a node


@dataclass(frozen=True)
class Evaluation:
    """Where several processes score together, ``strategy`` is Lightning's.

    Attributes:
        origins: For each part, the last steps that its forecasts read.
        actual: For each part, the targets that they are scored against.
        naive: The unit of MASE.
        scored: The latest scores of each part.
        scored_alone: Those of the network without its blend, if it has one.
    """

    rolling: RollingForecasts
    origins: Mapping[str, Tensor]
    actual: Mapping[str, Tensor]
    naive: Tensor
    mape: bool
    scored: dict[str, Scores] = field(default_factory=dict)
    scored_alone: dict[str, Scores] = field(default_factory=dict)

    def scores(self, part: str, strategy: Any, is_blended: bool) -> Scores:
        """Of what is served."""
        rolling, quantiles, sums, alone = self.rolling, self.rolling.model.quantiles, self._sums(), self._sums()
        for output, columns in rolling.columns(self.origins[part], share=_share(strategy)):
            targets = rolling.after(output.origins, self.actual[part])
            sums.add(columns[..., 0], targets)
            if quantiles is not None:
                sums.add_quantiles(columns[..., 1:], quantiles.levels, targets)
            if is_blended:
                alone.add(rolling.alone(output), targets)
        scores = sums.reduced(strategy).scores(self.mape, rolling.series.variables[: rolling.series.num_targets])
        self.scored[part] = scores | (sums.interval_scores() if quantiles else {})
        self.scored_alone[part] = alone.reduced(strategy).scores(self.mape)
        return self.scored[part]

    def quick_scores(self, part: str, strategy: Any) -> Scores:
        """Of the network alone, on a sample. They pick the epoch, which one far reading must not decide."""
        rolling, model, origins = self.rolling, self.rolling.model, self.origins[part]
        most, steps = model.settings.max_val_windows, None
        if model.reader is not None:
            most = min(most, max(MAX_QUICK_ROWS // len(rolling.series.nodes), MIN_QUICK_ORIGINS))
            # Where the origins are a sample, a model that forecasts each step apart gives a sample of those too.
            steps = min(TRAINED_STEPS, rolling.horizon) if most < len(origins) else None
        origins = origins[: most * model.steps] if model.carries_state else thinned(origins, most)
        sums = self._sums(steps)
        for output in self.quick_outputs(origins, strategy, steps):
            targets = rolling.after(output.origins, self.actual[part], steps)
            sums.add(targets + model.softened(rolling.alone(output) - targets) * model.unit, targets)
        return sums.reduced(strategy).scores(self.mape)

    def quick_outputs(self, origins: Tensor, strategy: Any = None, steps: int | None = None) -> Iterator[Output]:
        """A carried state starts one look-back before the first origin, which is cheaper but not exact."""
        start = max(int(origins[0]) + 1 - self.rolling.windows.lookback, 0)
        return self.rolling.outputs(origins, start=start, share=_share(strategy), steps=steps)

    def reference_scores(self, part: str, references: References) -> dict[str, Scores]:
        sums = defaultdict[str, ErrorSums](self._sums)
        for name, forecast, targets in references.forecasts(self.origins[part], self.actual[part], references.rules):
            sums[name].add(forecast, targets)
        scores = {name: x.scores(self.mape) for name, x in sums.items()}
        return scores | ({"model_alone": alone} if (alone := self.scored_alone.get(part)) else {})

    def _sums(self, steps: int | None = None) -> ErrorSums:
        return ErrorSums(steps or self.rolling.horizon, self.naive.to(self.rolling.model.device))


def _share(strategy: Any) -> tuple[int, int]:
    return (0, 1) if strategy is None else (strategy.global_rank, strategy.world_size)


def remarks(metrics: Mapping[str, Any], monitor: str, model: str) -> list[str]:
    """Lines below a run's scores, from its ``metrics.json``, the score that picks its epoch, and its model's name."""
    lines = []
    if seasons := metrics.get("seasons"):
        read = " and ".join(f"{season['cycles']} cycles of {season['steps']} steps" for season in seasons)
        lines.append(f"The model reads {read}: {metrics['history']:,} steps of history.")
    if rule := metrics.get("seasonal_rule"):
        lines.append(f"seasonal_rule is the best simple rule on validation: {rule}.")
    if count := metrics.get("intermittent"):
        lines.append(f"{count:,} series are often zero, so their forecast is the mean. Judge it by rmse, not mae.")
    lines += [
        f"Served: {blend['share']:.0%} {blend['rule']} and {1 - blend['share']:.0%} the model, which "
        "is better on validation than the model alone."
        for blend in metrics.get("blend", ())
    ]
    own, references = metrics["val"][monitor], metrics["references"]["val"]
    better = [name for name, scores in references.items() if scores[monitor] < own * (1 - 1e-6)]
    if better and model not in references:
        scores = ", ".join(f"{name} ({references[name][monitor]:#.4g})" for name in better)
        lines.append(f"Warning: this run's validation {monitor} of {own:#.4g} loses to {scores}.")
    return lines
