"""The SDF residual's move from the first layer's output towards, or away from, a later one's."""

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input_outside_autocast, require_shape
from graphmamba.ops.blend import cpu, reference


def blend(first: Tensor, update: Tensor, amount: Tensor, backend: str = "auto") -> Tensor:
    """``first + amount·(update − first)``, for as many leading rows as the vector ``amount`` has."""
    if len(amount) > min(len(first), len(update)) or first.shape[1:] != update.shape[1:] or first.dim() != 2:
        raise ValueError(f"Cannot blend {len(amount)} rows of {list(first.shape)} and {list(update.shape)}.")
    require_shape("amount", amount, amount.shape[0])
    function = cpu.fused_blend if is_fused(first, backend) else reference.blend
    return like_input_outside_autocast(function(*in_working_dtype(first, update, amount)), first)
