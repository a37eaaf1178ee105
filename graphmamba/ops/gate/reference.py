"""The gated SiLU in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor


def gated_silu(x: Tensor, shift: Tensor, gate: Tensor, offsets: Tensor) -> Tensor:
    run = torch.repeat_interleave(offsets.diff(), output_size=len(x))
    return F.silu(x + shift.index_select(0, run)) * (1 + gate).index_select(0, run)
