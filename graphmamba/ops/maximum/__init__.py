"""The largest weighted value among each node's neighbours."""

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input, require_shape
from graphmamba.ops.maximum import cpu, reference
from graphmamba.ops.sparse import SparseMatrix


def maximum(matrix: SparseMatrix, x: Tensor, backend: str = "auto") -> Tensor:
    """``max_j matrix[i, j]·x[j]`` over the entries of row ``i``, of which there is one at least.

    Ties share the gradient equally, so the order of the edges does not matter.
    """
    require_shape("x", x, matrix.shape[1], x.shape[-1])
    (real,) = in_working_dtype(x)
    if is_fused(x, backend) and not matrix.values.requires_grad:
        return like_input(cpu.fused_maximum(real, *matrix.kernel_arguments(real.dtype)), x)
    return like_input(reference.maximum(matrix, real), x)
