"""Dropout in plain torch."""

import torch.nn.functional as F
from torch import Tensor


def dropout(x: Tensor, rate: float) -> Tensor:
    return F.dropout(x, rate, training=True)
