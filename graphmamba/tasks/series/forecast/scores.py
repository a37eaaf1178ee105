"""Scores a forecaster and the simple rules. Every known target counts once, whatever the batches are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from graphmamba.devices import to_device
from graphmamba.tasks.series.fine_tuning import FINE_TUNED, NOT_FINE_TUNED, TOO_SHORT
from graphmamba.tasks.series.forecast.calibration import References
from graphmamba.tasks.series.forecast.indexing import changes, thinned
from graphmamba.tasks.series.forecast.sampling import TRAINED_STEPS
from graphmamba.tasks.series.forecast.serving import Output, RollingForecasts
from graphmamba.tasks.series.quantiles import pinball
from graphmamba.tasks.training.breakdown import MODEL, Breakdown, error_columns, errors_without_each, stretches
from graphmamba.tasks.training.task import Scores

SUMS = "absolute", "squared", "relative", "scaled", "known", "nonzero", "scalable", "volume"
INTERVAL_SUMS = "coverage", "width", "pinball"
MAX_QUICK_CONTEXTS = 2000  # nodes × origins, for the pretrained network
MAX_QUICK_ROWS, MIN_QUICK_ORIGINS = 16_000, 16  # of the validation after an epoch, where a row is an origin and a node


def naive_errors(seen: Tensor, season: int) -> Tensor:
    """``[nodes, targets]``: the training MAE of repeating the reading one season back, which is MASE's unit."""
    total = count = torch.zeros(seen.shape[1:], dtype=torch.float64)
    for errors in changes(seen, season):
        total, count = total + errors.nansum(0), count + errors.isfinite().sum(0)
    return (total / count).where(total > 0, torch.nan)


class ErrorSums:
    """Sums ``[ahead, targets]`` of each kind of error, and of what it is divided by.

    ``naive`` ``[nodes, targets]`` is the unit of the scaled errors; a node whose unit is NaN has none.

    Attributes:
        by_node: ``[3, nodes]``, the sums that ``error_columns`` takes.
    """

    def __init__(self, ahead: int, naive: Tensor) -> None:
        self._naive = naive
        self._sums = {name: naive.new_zeros(ahead, naive.shape[1]).double() for name in (*SUMS, *INTERVAL_SUMS)}
        self.by_node = naive.new_zeros(3, len(naive)).double()

    def add(self, point: Tensor, targets: Tensor) -> Tensor:
        """Both are ``[origins, ahead, nodes, targets]``. Returns ``[3, origins]``, like ``by_node``."""
        known, volume = ~targets.isnan(), targets.abs().nan_to_num(0)
        error = (point - targets).where(known, 0).abs().double()
        scaled, nonzero = (error / self._naive).where(known, torch.nan), volume > 0
        plain = {"absolute": error, "squared": error.square(), "known": known}
        self._add(**plain, volume=volume)
        self._add(relative=(error / volume).where(nonzero, 0), nonzero=nonzero)
        self._add(scaled=scaled.nan_to_num(0), scalable=scaled.isfinite())
        sums = torch.stack([x.sum((1, 3), dtype=torch.float64) for x in plain.values()])
        self.by_node += sums.sum(1)
        return sums.sum(2)

    @property
    def by_step(self) -> Tensor:
        return torch.stack([self._sums[name].sum(1) for name in ("absolute", "squared", "known")])

    def add_quantiles(self, quantiles: Tensor, levels: Sequence[float], targets: Tensor) -> None:
        """A target is covered if it lies between the outer quantiles; or, if there is one alone, not above it."""
        low, high, known = quantiles[..., 0], quantiles[..., -1], ~targets.isnan()
        losses = pinball(targets[..., None] - quantiles, quantiles.new_tensor(levels)).mean(-1)
        covered = (targets <= high) & ((targets >= low) | (len(levels) == 1))
        self._add(coverage=covered, width=(high - low).where(known, 0), pinball=losses.where(known, 0))

    def _add(self, **terms: Tensor) -> None:
        for name, x in terms.items():
            self._sums[name] += x.sum((0, 2), dtype=torch.float64)

    def reduced(self, strategy: Any) -> Self:
        """Adds the sums of the other processes, if there is a ``strategy`` of Lightning's."""
        if strategy is not None:
            self._sums = {name: strategy.reduce(x, reduce_op="sum") for name, x in self._sums.items()}
            self.by_node = strategy.reduce(self.by_node, reduce_op="sum")
        return self

    def scores(self, mape: bool, targets: Sequence[str] = ()) -> dict[str, float]:
        """``mae`` and its kin. Given the names of the ``targets``, also ``mae_step_3`` and ``mae_of_speed``."""
        ahead, every = len(self._sums["known"]), slice(None)
        groups: dict[str, tuple[slice | int, slice | int]] = {"": (every, every)}
        groups |= {f"_step_{1 + step}": (step, every) for step in range(ahead) if targets and ahead > 1}
        groups |= {f"_of_{name}": (every, place) for place, name in enumerate(targets) if len(targets) > 1}
        scores: dict[str, float] = {}
        for ending, group in groups.items():
            sums, is_step = {name: float(x[group].sum()) for name, x in self._sums.items()}, ending.startswith("_step")
            if known := sums["known"]:
                mse = sums["squared"] / known
                scores |= {f"mae{ending}": sums["absolute"] / known, f"rmse{ending}": mse**0.5, f"mse{ending}": mse}
            if mape and sums["nonzero"]:
                scores[f"mape{ending}"] = sums["relative"] / sums["nonzero"]
            if sums["volume"] and not is_step:
                scores[f"wape{ending}"] = sums["absolute"] / sums["volume"]
            if sums["scalable"] and not is_step:
                scores[f"mase{ending}"] = sums["scaled"] / sums["scalable"]
        return scores

    def interval_scores(self) -> dict[str, float]:
        covered, known = (self._sums[name].sum(1).tolist() for name in ("coverage", "known"))
        scores = {name: float(self._sums[name].sum()) / sum(known) for name in INTERVAL_SUMS}
        return scores | {f"coverage_step_{1 + step}": covered[step] / x for step, x in enumerate(known) if x}


@dataclass(frozen=True)
class Evaluation:
    """Where several processes score together, ``strategy`` is Lightning's.

    Attributes:
        origins: For each part, the last steps that its forecasts read.
        actual: For each part, the targets that they are scored against.
        naive: The unit of MASE.
        scored: The latest scores of each part.
        scored_alone: Those of the network without its blend, if it has one.
        sums: For each part, those behind its latest scores, of ``MODEL`` and of each rule.
        by_block: For each part, the model's sums in each of its ``stretches``.
    """

    rolling: RollingForecasts
    origins: Mapping[str, Tensor]
    actual: Mapping[str, Tensor]
    naive: Tensor
    mape: bool
    scored: dict[str, Scores] = field(default_factory=dict)
    scored_alone: dict[str, Scores] = field(default_factory=dict)
    sums: dict[str, dict[str, ErrorSums]] = field(default_factory=lambda: defaultdict(dict))
    by_block: dict[str, Tensor] = field(default_factory=dict)

    def scores(self, part: str, strategy: Any, is_blended: bool, made: Sequence[Output] = ()) -> Scores:
        """Of what is served. ``made`` may hold the outputs from all of the part's origins."""
        rolling, quantiles, sums, alone = self.rolling, self.rolling.model.quantiles, self._sums(), self._sums()
        is_made = strategy is None and sum(len(x.origins) for x in made) == len(self.origins[part])
        outputs = made if is_made else rolling.outputs(self.origins[part], share=_share(strategy))
        block = stretches(len(self.origins[part]), rolling.horizon)
        by_block = sums.by_node.new_zeros(3, int(block[-1]) + 1)
        for output, columns in rolling.served(outputs):
            targets = rolling.after(output.origins, self.actual[part])
            blocks = block[torch.searchsorted(self.origins[part], output.origins)]
            by_block.index_add_(1, to_device(blocks, by_block.device), sums.add(columns[..., 0], targets))
            if quantiles is not None:
                sums.add_quantiles(columns[..., 1:], quantiles.levels, targets)
            if is_blended:
                alone.add(rolling.alone(output), targets)
        scores = sums.reduced(strategy).scores(self.mape, rolling.series.variables[: rolling.series.num_targets])
        self.scored[part] = scores | (sums.interval_scores() if quantiles else {})
        self.scored_alone[part] = alone.reduced(strategy).scores(self.mape)
        self.sums[part][MODEL] = sums
        self.by_block[part] = by_block if strategy is None else strategy.reduce(by_block, reduce_op="sum")
        return self.scored[part]

    def quick_scores(self, part: str, strategy: Any) -> Scores:
        """Of the network alone, on a sample. They pick the epoch, which one far reading must not decide."""
        rolling, model = self.rolling, self.rolling.model
        origins, steps = self._quick_sample(part)
        sums = self._sums(steps)
        for output in self.quick_outputs(origins, strategy, steps):
            targets = rolling.after(output.origins, self.actual[part], steps)
            sums.add(targets + model.softened(rolling.alone(output) - targets) * model.unit, targets)
        return sums.reduced(strategy).scores(self.mape)

    def quick_losses(self, part: str) -> Tensor:
        """``[origins]``: the summed loss of the network alone from each origin of a larger sample."""
        rolling, (origins, steps) = self.rolling, self._quick_sample(part, 5)
        pairs = (
            (rolling.alone(x), rolling.after(x.origins, self.actual[part], steps))
            for x in self.quick_outputs(origins, None, steps)
        )
        return torch.cat([rolling.model.losses(*pair).flatten(1).sum(1) for pair in pairs])

    def _quick_sample(self, part: str, times: int = 1) -> tuple[Tensor, int | None]:
        """Its origins, and how many steps of each horizon; None is all."""
        rolling, model, origins = self.rolling, self.rolling.model, self.origins[part]
        most, steps = model.settings.max_val_windows, None
        if rolling.windows.contexts is not None:
            most = min(most, times * max(MAX_QUICK_CONTEXTS // len(rolling.series.nodes), MIN_QUICK_ORIGINS))
        elif model.reader is not None:
            most = min(most, max(MAX_QUICK_ROWS // len(rolling.series.nodes), MIN_QUICK_ORIGINS))
            # Where the origins are a sample, a model that forecasts each step apart gives a sample of those too.
            steps = min(TRAINED_STEPS, rolling.horizon) if most < len(origins) else None
        return origins[: most * model.steps] if model.carries_state else thinned(origins, most), steps

    def quick_outputs(self, origins: Tensor, strategy: Any = None, steps: int | None = None) -> Iterator[Output]:
        """A carried state starts one look-back before the first origin, which is cheaper but not exact."""
        start = max(int(origins[0]) + 1 - self.rolling.windows.lookback, 0)
        return self.rolling.outputs(origins, start=start, share=_share(strategy), steps=steps)

    def reference_scores(self, part: str, references: References) -> dict[str, Scores]:
        sums = defaultdict[str, ErrorSums](self._sums)
        for name, forecast, targets in references.forecasts(self.origins[part], self.actual[part], references.rules):
            sums[name].add(forecast, targets)
        self.sums[part] |= sums
        scores = {name: x.scores(self.mape) for name, x in sums.items()}
        return scores | ({"model_alone": alone} if (alone := self.scored_alone.get(part)) else {})

    def breakdown(self, part: str) -> Breakdown:
        return Breakdown(
            blocks="stretches of time",
            without_block=errors_without_each(self.by_block[part]),
            nodes=self.rolling.series.nodes,
            by_node={name: error_columns(x.by_node) for name, x in self.sums[part].items()},
            by_step={name: error_columns(x.by_step) for name, x in self.sums[part].items() if name != MODEL},
        )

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
    if (tuned := metrics.get("fine_tuned")) is not None:
        lines.append(FINE_TUNED if tuned else NOT_FINE_TUNED if metrics["epochs"] else TOO_SHORT)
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
