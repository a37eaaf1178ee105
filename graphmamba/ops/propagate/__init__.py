"""The product of a sparse matrix and a dense one: fixed aggregation, and sparse input features."""

from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.propagate import cpu, reference
from graphmamba.ops.sparse import SparseMatrix


def propagate(matrix: SparseMatrix, x: Tensor, backend: str = "auto") -> Tensor:
    """``matrix @ x``. Entries that need a gradient take the plain path, which has a tensor per entry."""
    dtype = working_dtype(x)
    if is_fused(x, backend) and not matrix.values.requires_grad:
        return cpu.fused_propagate(x.to(dtype), *matrix.kernel_arguments(dtype)).to(x.dtype)
    return reference.propagate(matrix, x.to(dtype)).to(x.dtype)
