"""Layer normalisation. torch's CPU kernel is made for long rows, and is slow on a stack's short ones."""

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input_outside_autocast, require_shape
from graphmamba.ops.layer_norm import cpu, reference


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, backend: str = "auto") -> Tensor:
    """Standardises each row of ``[cells, channels]``, then scales and shifts each channel."""
    require_shape("x", x, x.shape[0], *weight.shape)
    require_shape("bias", bias, x.shape[1])
    function = cpu.fused_layer_norm if is_fused(x, backend) else reference.layer_norm
    return like_input_outside_autocast(function(*in_working_dtype(x, weight, bias)), x)
