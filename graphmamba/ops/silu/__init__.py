"""SiLU of a sum: the end of a layer, in one pass."""

from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.silu import cpu, reference


def silu_of_sum(x: Tensor, other: Tensor | None, bias: Tensor, backend: str = "auto") -> Tensor:
    """``SiLU(x + other + bias)``, for ``x`` and ``other`` ``[cells, channels]`` and ``bias`` ``[channels]``."""
    dtype = working_dtype(x)
    function = cpu.fused_silu if is_fused(x, backend) else reference.silu_of_sum
    return function(x.to(dtype), None if other is None else other.to(dtype), bias.to(dtype))
