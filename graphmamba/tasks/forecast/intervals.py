"""Widens and narrows a forecast's interval after its recent errors: adaptive conformal prediction.

The update is that of Gibbs and Candès (2021), on the logarithm of the interval's width. It is run anew over a fixed
number of earlier forecasts, so an interval depends on the latest readings alone, and not on how they were served.
"""

import torch
from torch import Tensor

EARLIER = 16  # forecasts


def lags(horizon: int) -> Tensor:
    """How many steps before a forecast the earlier ones were made, the oldest first."""
    return torch.arange(EARLIER, 0, -1) * max(horizon // 4, 1)


def stretch(needed: Tensor, allowed: float, rate: float) -> Tensor:
    """``[..., nodes, targets]``: the factor on an interval's width.

    Args:
        needed: ``[EARLIER, ..., nodes, horizon, targets]``: the factor with which each earlier interval would just have
            held its reading; NaN where that is not known.
        allowed: The share of readings that should lie outside.
        rate: By how much the factor's logarithm follows the share that did.
    """
    factor = torch.ones_like(needed[0, ..., :1, :])
    for each in needed:
        misses = (each > factor).sum(-2, keepdim=True) - allowed * (~each.isnan()).sum(-2, keepdim=True)
        factor = factor * (rate * misses / each.shape[-2]).exp()
    return factor.squeeze(-2)
