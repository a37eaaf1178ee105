"""SiLU of a sum: the end of a layer, in one pass."""

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input_outside_autocast, require_shape
from graphmamba.ops.silu import cpu, reference


def silu_of_sum(x: Tensor, other: Tensor | None, bias: Tensor, backend: str = "auto") -> Tensor:
    """``SiLU(x + other + bias)``, for ``x`` and ``other`` ``[cells, channels]`` and ``bias`` ``[channels]``."""
    require_shape("x", x, x.shape[0], *bias.shape)
    require_shape("other", other, *x.shape)
    function = cpu.fused_silu if is_fused(x, backend) else reference.silu_of_sum
    return like_input_outside_autocast(function(*in_working_dtype(x, other, bias)), x)
