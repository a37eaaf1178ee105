"""Bounds what one far value can do to a model, without removing it or changing its rank."""

import torch
from torch import Tensor


def softly_bounded(x: Tensor, low: Tensor | float, high: Tensor | float, unit: Tensor | float = 1.0) -> Tensor:
    """``x`` itself from ``low`` to ``high``, and beyond them the ``asinh`` of the excess, measured in ``unit``.

    The result is smooth and strictly increasing, so a model can still tell 9,000 from 5,000 where the usual values
    end at 100. An excess of a million units becomes 14.5 of them. NaN stays NaN.
    """
    inside = x.clamp(min=low).clamp(max=high)
    return inside + unit * torch.asinh((x - inside) / unit)
