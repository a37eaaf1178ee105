"""A gated SiLU whose shift and gate are shared by runs of rows, as a source's are by its targets."""

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input_outside_autocast, require_shape
from graphmamba.ops.gate import cpu, reference


def gated_silu(x: Tensor, shift: Tensor, gate: Tensor, offsets: Tensor, backend: str = "auto") -> Tensor:
    """``SiLU(x + shift[i])·(1 + gate[i])`` on the rows ``offsets[i]:offsets[i + 1]`` of ``x`` ``[rows, channels]``."""
    require_shape("x", x, x.shape[0], x.shape[-1])
    require_shape("shift", shift, len(offsets) - 1, x.shape[1])
    require_shape("gate", gate, *shift.shape)
    function = cpu.fused_gate if is_fused(x, backend) else reference.gated_silu
    real, shift, gate = in_working_dtype(x, shift, gate)
    return like_input_outside_autocast(function(real, shift, gate, offsets), x)
