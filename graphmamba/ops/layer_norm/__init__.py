"""Layer normalisation. torch's CPU kernel is made for long rows, and is slow on a stack's short ones."""

from torch import Tensor

from graphmamba.ops.backends import as_real, is_fused, like_input_outside_autocast, require_shape, working_dtype
from graphmamba.ops.layer_norm import cpu, reference


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, backend: str = "auto") -> Tensor:
    """Standardises each row of ``[cells, channels]``, then scales and shifts each channel."""
    require_shape("x", x, x.shape[0], *weight.shape)
    require_shape("bias", bias, x.shape[1])
    dtype = working_dtype(x)
    function = cpu.fused_layer_norm if is_fused(x, backend) else reference.layer_norm
    return like_input_outside_autocast(function(as_real(x, dtype), as_real(weight, dtype), as_real(bias, dtype)), x)
