"""Layer normalisation. torch's CPU kernel is made for long rows, and is slow on a stack's short ones."""

from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.layer_norm import cpu, reference


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, backend: str = "auto") -> Tensor:
    """Standardises each row of ``[cells, channels]``, then scales and shifts each channel."""
    dtype = working_dtype(x)
    function = cpu.fused_layer_norm if is_fused(x, backend) else reference.layer_norm
    return function(x.to(dtype), weight.to(dtype), bias.to(dtype))
