"""The errors of filled readings, in the file's units."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.estimates import Estimates
from graphmamba.tasks.series.impute.model import LONG_GAP, MEDIUM_GAP, SHORT_GAP

GAPS = {"short": SHORT_GAP, "medium": MEDIUM_GAP, "long": LONG_GAP}


def error_scores(estimates: Estimates, actual: Tensor, variables: Sequence[str]) -> dict[str, float]:
    """Over all cells, and the MAE also by the kind of gap and, if there are several, by variable."""
    error = (estimates.value - actual).abs()
    scores = {"mae": error.mean(), "rmse": error.square().mean().sqrt(), "mse": error.square().mean()}
    scores["mre"] = error.sum() / actual.abs().sum()
    scores |= {f"mae_{name}": error[estimates.kind == kind].mean() for name, kind in GAPS.items()}
    if len(variables) > 1:
        scores |= {f"mae_of_{name}": error[estimates.target == place].mean() for place, name in enumerate(variables)}
    return _finite(scores)


def interval_scores(estimates: Estimates, actual: Tensor, quantiles: Tensor) -> dict[str, float]:
    """Of the interval between the outermost quantiles, or below a single one."""
    low, high = quantiles[:, 0] if quantiles.shape[1] > 1 else torch.tensor(-torch.inf), quantiles[:, -1]
    inside = ((low <= actual) & (actual <= high)).double()
    scores = {"coverage": inside.mean(), "width": (high - low).mean()}
    return _finite(scores | {f"coverage_{name}": inside[estimates.kind == kind].mean() for name, kind in GAPS.items()})


def _finite(scores: dict[str, Tensor]) -> dict[str, float]:
    return {name: float(x) for name, x in scores.items() if x.isfinite()}
