"""Errors of forecasts, summed so that every known target counts once, whatever the batches are."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from graphmamba.tasks.series.forecast.indexing import changes
from graphmamba.tasks.series.quantiles import pinball

SUMS = "absolute", "squared", "relative", "scaled", "known", "nonzero", "scalable", "volume"
INTERVAL_SUMS = "coverage", "width", "pinball"


def naive_errors(seen: Tensor, season: int) -> Tensor:
    """``[nodes, targets]``: the training MAE of repeating the reading one season back, which is MASE's unit."""
    total = count = torch.zeros(seen.shape[1:], dtype=torch.float64)
    for errors in changes(seen, season):
        total, count = total + errors.nansum(0), count + errors.isfinite().sum(0)
    return (total / count).where(total > 0, torch.nan)


class ErrorSums:
    """Sums ``[ahead, targets]`` of each kind of error, and of what it is divided by.

    ``naive`` ``[nodes, targets]`` is the unit of the scaled errors; a node whose unit is NaN has none.
    """

    def __init__(self, ahead: int, naive: Tensor) -> None:
        self._naive = naive
        self._sums = {name: naive.new_zeros(ahead, naive.shape[1]).double() for name in (*SUMS, *INTERVAL_SUMS)}

    def add(self, point: Tensor, targets: Tensor) -> None:
        """Both are ``[origins, ahead, nodes, targets]``."""
        known, volume = ~targets.isnan(), targets.abs().nan_to_num(0)
        error = (point - targets).where(known, 0).abs().double()
        scaled, nonzero = (error / self._naive).where(known, torch.nan), volume > 0
        self._add(absolute=error, squared=error.square(), known=known, volume=volume)
        self._add(relative=(error / volume).where(nonzero, 0), nonzero=nonzero)
        self._add(scaled=scaled.nan_to_num(0), scalable=scaled.isfinite())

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
