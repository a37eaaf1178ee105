"""SiLU of a sum in plain torch."""

import torch.nn.functional as F
from torch import Tensor


def silu_of_sum(x: Tensor, other: Tensor | None, bias: Tensor) -> Tensor:
    return F.silu(x + bias if other is None else x + other + bias)
