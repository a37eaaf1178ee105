"""Dropout. On a CPU, torch's random numbers cost more than a graph layer, so the kernel hashes instead."""

import torch
from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input
from graphmamba.ops.dropout import cpu, reference


def dropout(x: Tensor, rate: float, backend: str = "auto") -> Tensor:
    """Zeroes each number with probability ``rate`` < 1 and rescales the rest. Follows torch's seed."""
    (real,) = in_working_dtype(x)
    if not is_fused(x, backend):
        return like_input(reference.dropout(real, rate), x)
    seed = torch.randint(1 << 62, (1,))
    return like_input(cpu.fused_dropout(real, seed, rate), x)
