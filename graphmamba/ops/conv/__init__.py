"""Mamba's causal depthwise convolution, with its SiLU, on packed rows."""

from typing import Any

from torch import Tensor

from graphmamba.ops.backends import (
    in_working_dtype,
    is_fused,
    is_on_gpu,
    like_input,
    require_shape,
    resolve_backend,
    triton_or_reference,
)
from graphmamba.ops.conv import cpu, reference
from graphmamba.ops.conv.reference import lagged, next_state

__all__ = ["causal_conv", "lagged", "next_state"]


def causal_conv(
    x: Tensor, weight: Tensor, bias: Tensor | None, offsets: Tensor, state: Tensor | None, backend: str = "auto"
) -> Tensor:
    """``SiLU(bias + Σ_k weight[:, k]·x[t − width + 1 + k])`` within each sequence.

    Shapes: ``x`` and the result ``[cells, channels]``; ``weight`` ``[channels, width]``; ``state``, the steps
    before each sequence, ``[sequences, width − 1, channels]``, or None for zeros.
    """
    channels, width = weight.shape
    require_shape("x", x, x.shape[0], channels)
    require_shape("bias", bias, channels)
    require_shape("state", state, offsets.shape[0] - 1, width - 1, channels)
    *floats, state = in_working_dtype(x, weight, weight.new_zeros(channels) if bias is None else bias, state)
    arguments: Any = *floats, offsets, state

    def kernel() -> Tensor:
        from graphmamba.ops.conv import triton

        return triton.causal_conv(*arguments)

    if is_on_gpu(x, backend) and resolve_backend(backend, x.device) == "triton":
        return like_input(triton_or_reference(backend, x, kernel, lambda: reference.causal_conv(*arguments)), x)
    return like_input((cpu if is_fused(x, backend) else reference).causal_conv(*arguments), x)
