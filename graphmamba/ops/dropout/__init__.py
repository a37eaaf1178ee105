"""Dropout. On a CPU, torch's random numbers cost more than a graph layer, so the kernel hashes instead."""

import torch
from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.dropout import cpu, reference


def dropout(x: Tensor, rate: float, backend: str = "auto") -> Tensor:
    """Zeroes each number with probability ``rate`` < 1 and rescales the rest. Follows torch's seed."""
    if not is_fused(x, backend):
        return reference.dropout(x, rate)
    seed = torch.randint(1 << 62, (1,))
    return cpu.fused_dropout(x.to(working_dtype(x)), seed, rate).to(x.dtype)
