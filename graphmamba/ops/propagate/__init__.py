"""The product of a sparse matrix and a dense one: fixed aggregation, and sparse input features."""

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, is_on_gpu, like_input, require_shape
from graphmamba.ops.propagate import cpu, gpu, reference
from graphmamba.ops.sparse import SparseMatrix


def propagate(matrix: SparseMatrix, x: Tensor, backend: str = "auto") -> Tensor:
    """``matrix @ x``. On a CPU, entries that need a gradient take the plain path, which has a tensor per entry."""
    require_shape("x", x, matrix.shape[1], x.shape[-1])
    (real,) = in_working_dtype(x)
    if is_fused(x, backend) and not matrix.values.requires_grad:
        return like_input(cpu.fused_propagate(real, *matrix.kernel_arguments(real.dtype)), x)
    return like_input((gpu if is_on_gpu(x, backend) else reference).propagate(matrix, real), x)
