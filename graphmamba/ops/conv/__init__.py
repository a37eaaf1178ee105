"""Mamba's causal depthwise convolution, with its SiLU, on packed rows."""

from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.conv import cpu, reference
from graphmamba.ops.conv.reference import next_state

__all__ = ["causal_conv", "next_state"]


def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    offsets: Tensor,
    state: Tensor | None,
    backend: str = "auto",
) -> Tensor:
    """``SiLU(bias + Σ_k weight[:, k]·x[t − width + 1 + k])`` within each sequence.

    Shapes: ``x`` and the result ``[cells, channels]``; ``weight`` ``[channels, width]``; ``state``, the steps
    before each sequence, ``[sequences, width − 1, channels]``, or None for zeros.
    """
    dtype = working_dtype(x)
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    state = None if state is None else state.to(dtype)
    conv = cpu.causal_conv if is_fused(x, backend) else reference.causal_conv
    return conv(x.to(dtype), weight.to(dtype), bias.to(dtype), offsets, state).to(x.dtype)
