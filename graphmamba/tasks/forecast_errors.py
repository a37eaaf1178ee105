"""Errors of forecasts, summed so that every known target counts once, whatever the batches are."""

from collections.abc import Sequence

import torch
from torch import Tensor


def error_sums(forecast: Tensor, targets: Tensor) -> Tensor:
    """``[5, horizon, targets]``: absolute, squared and relative errors, and the counts that go with them."""
    known = ~targets.isnan()
    error = (forecast - targets).where(known, 0).abs().double()
    nonzero = known & (targets != 0)
    parts = error, error.square(), (error / targets.abs()).where(nonzero, 0), known, nonzero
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
        absolute, squared, relative, known, nonzero = group.reshape(5, -1).sum(1).tolist()
        if known:
            mse = squared / known
            scores |= {f"mae{ending}": absolute / known, f"rmse{ending}": mse**0.5, f"mse{ending}": mse}
        if mape and nonzero:
            scores[f"mape{ending}"] = relative / nonzero
    return scores
