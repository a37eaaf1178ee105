"""Widens and narrows a forecast's interval after its recent errors: adaptive conformal prediction.

The update is that of Gibbs and Candès (2021), on the logarithm of each half of the interval, so that it also follows a
drift. It is run anew over a fixed number of earlier forecasts. An interval then depends on the latest readings alone,
and not on how they were served.
"""

import torch
from torch import Tensor

EARLIER = 16  # forecasts
NARROWING = 0.7  # the power on a factor below 1, since a quiet spell ends without notice


def lags(horizon: int) -> Tensor:
    """How many steps before a forecast the earlier ones were made, the oldest first."""
    return torch.arange(EARLIER, 0, -1) * max(horizon // 4, 1)


def stretch(needed: Tensor, allowed: tuple[float, float], rate: float) -> Tensor:
    """``[..., nodes, targets, 2]``: the factors on the lower and the upper half of an interval.

    Args:
        needed: ``[EARLIER, ..., nodes, horizon, targets, 2]``: the factors with which each earlier interval would just
            have held its reading; NaN where that is not known.
        allowed: The shares of readings that should lie below and above.
        rate: By how much a factor's logarithm follows the share that did.
    """
    factor, shares = torch.ones_like(needed[0, ..., :1, :, :]), needed.new_tensor(allowed)
    for each in needed:
        misses = (each > factor).sum(-3, keepdim=True) - shares * (~each.isnan()).sum(-3, keepdim=True)
        factor = factor * (rate * misses / each.shape[-3]).exp()
    return factor.maximum(factor**NARROWING).squeeze(-3)
