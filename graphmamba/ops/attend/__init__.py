"""Additive attention over each node's neighbours (Veličković et al., 2018)."""

from torch import Tensor

from graphmamba.ops.attend import cpu, gpu, reference
from graphmamba.ops.backends import in_working_dtype, is_fused, is_on_gpu, like_input, require_shape, working_dtype
from graphmamba.ops.sparse import SparseMatrix


def attend(bias: SparseMatrix, x: Tensor, source: Tensor, target: Tensor, backend: str = "auto") -> Tensor:
    """``y[i] = Σ_j softmax_j(LeakyReLU(source[j] + target[i]) + bias[i, j])·x[j]``, for each group of columns.

    Shapes: ``x`` ``[sources, groups·width]``; ``source`` ``[sources, groups]``; ``target`` ``[targets, groups]``.
    Each row of ``bias`` has an entry at least.
    """
    (targets, sources), groups = bias.shape, source.shape[-1]
    require_shape("x", x, sources, x.shape[-1] // max(groups, 1) * groups)
    require_shape("source", source, sources, groups)
    require_shape("target", target, targets, groups)
    tensors = in_working_dtype(x, source, target)
    if is_fused(x, backend):
        return like_input(cpu.fused_attend(*tensors, *bias.kernel_arguments(working_dtype(x)))[0], x)
    return like_input((gpu if is_on_gpu(x, backend) else reference).attend(bias, *tensors), x)
