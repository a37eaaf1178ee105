"""Additive attention over each node's neighbours (Veličković et al., 2018)."""

from torch import Tensor

from graphmamba.ops.attend import cpu, reference
from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.sparse import SparseMatrix


def attend(bias: SparseMatrix, x: Tensor, source: Tensor, target: Tensor, backend: str = "auto") -> Tensor:
    """``y[i] = Σ_j softmax_j(LeakyReLU(source[j] + target[i]) + bias[i, j])·x[j]``, for each group of columns.

    Shapes: ``x`` ``[sources, groups·width]``; ``source`` ``[sources, groups]``; ``target`` ``[targets, groups]``.
    Each row of ``bias`` has an entry at least.
    """
    dtype = working_dtype(x)
    tensors = x.to(dtype), source.to(dtype), target.to(dtype)
    if is_fused(x, backend):
        return cpu.fused_attend(*tensors, *bias.kernel_arguments(dtype))[0].to(x.dtype)
    return reference.attend(bias, *tensors).to(x.dtype)
