"""Errors of forecasts, summed so that every known target counts once, whatever the batches are."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphmamba.tasks.series.quantiles import pinball

ERROR_SUMS = 8


def error_sums(forecast: Tensor, targets: Tensor, naive: Tensor | None = None) -> Tensor:
    """``[ERROR_SUMS, horizon, targets]``: absolute, squared, relative and scaled errors, and what each is divided by.

    ``naive`` ``[nodes, targets]`` is the unit of the scaled errors; a node whose unit is NaN has none.
    """
    known = ~targets.isnan()
    error = (forecast - targets).where(known, 0).abs().double()
    nonzero = known & (targets != 0)
    scaled = (error / (torch.nan if naive is None else naive[:, None, None])).where(known, torch.nan)
    parts = [error, error.square(), (error / targets.abs()).where(nonzero, 0), scaled.nan_to_num(0)]
    parts += [known, nonzero, scaled.isfinite(), targets.abs().nan_to_num(0)]
    return torch.stack([part.sum((0, 1, 2), dtype=torch.float64) for part in parts])


def error_scores(sums: Tensor, variables: Sequence[str], mape: bool, detailed: bool = True) -> dict[str, float]:
    """``mae`` and its kin over the horizon; ``mae_step_3`` for a step; ``mae_of_speed`` for one of many targets."""
    groups = {"": sums}
    if detailed and sums.shape[1] > 1:
        groups |= {f"_step_{step + 1}": sums[:, step] for step in range(sums.shape[1])}
    if detailed and sums.shape[2] > 1:
        groups |= {f"_of_{variables[target]}": sums[:, :, target] for target in range(sums.shape[2])}
    scores: dict[str, float] = {}
    for ending, group in groups.items():
        absolute, squared, relative, scaled, known, nonzero, scalable, volume = (
            group.reshape(ERROR_SUMS, -1).sum(1).tolist()
        )
        if known:
            mse = squared / known
            scores |= {f"mae{ending}": absolute / known, f"rmse{ending}": mse**0.5, f"mse{ending}": mse}
        if mape and nonzero:
            scores[f"mape{ending}"] = relative / nonzero
        if volume and not ending.startswith("_step"):
            scores[f"wape{ending}"] = absolute / volume
        if scalable and not ending.startswith("_step"):
            scores[f"mase{ending}"] = scaled / scalable
    return scores


def covered(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Whether each target lies between the outer quantiles; or, if there is one alone, not above it."""
    return (targets <= quantiles[..., -1]) & ((targets >= quantiles[..., 0]) | (quantiles.shape[-1] == 1))


def interval_sums(quantiles: Tensor, targets: Tensor, levels: Sequence[float]) -> Tensor:
    """``[4, horizon, targets]``: targets covered, widths, pinball losses, and the count that goes with them."""
    known = ~targets.isnan()
    losses = pinball(targets[..., None] - quantiles, quantiles.new_tensor(levels)).mean(-1)
    parts = covered(quantiles, targets), quantiles[..., -1] - quantiles[..., 0], losses, known
    return torch.stack([(part.where(known, 0)).sum((0, 1, 2), dtype=torch.float64) for part in parts])


def interval_scores(sums: Tensor) -> dict[str, float]:
    *totals, count = sums.sum((1, 2)).tolist()
    scores = {name: total / count for name, total in zip(("coverage", "width", "pinball"), totals, strict=True)}
    by_step = sums.sum(2).T.tolist()
    return scores | {f"coverage_step_{step}": row[0] / row[-1] for step, row in enumerate(by_step, 1) if row[-1]}
