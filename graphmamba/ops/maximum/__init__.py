"""The largest weighted value among each node's neighbours."""

from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.maximum import cpu, reference
from graphmamba.ops.sparse import SparseMatrix


def maximum(matrix: SparseMatrix, x: Tensor, backend: str = "auto") -> Tensor:
    """``max_j matrix[i, j]·x[j]`` over the entries of row ``i``, of which there is one at least.

    Ties share the gradient equally, so the order of the edges does not matter.
    """
    dtype = working_dtype(x)
    if is_fused(x, backend) and not matrix.values.requires_grad:
        return cpu.fused_maximum(x.to(dtype), *matrix.kernel_arguments(dtype)).to(x.dtype)
    return reference.maximum(matrix, x.to(dtype)).to(x.dtype)
