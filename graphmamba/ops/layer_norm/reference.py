"""Layer normalisation in plain torch."""

import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, EPSILON)
