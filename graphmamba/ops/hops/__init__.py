"""All rounds of blended propagation at once, for gates that are known beforehand."""

from collections.abc import Sequence

from torch import Tensor

from graphmamba.ops.backends import is_fused, working_dtype
from graphmamba.ops.hops import cpu, reference
from graphmamba.ops.sparse import SparseMatrix


def blended_hops(matrices: Sequence[SparseMatrix], x: Tensor, logits: Tensor, backend: str = "auto") -> Tensor:
    """``h_0 = x`` and ``h_k = x + sigmoid(logits[k − 1])·(matrices[k − 1] @ h_{k-1} − x)``.

    Each matrix is the leading rows of the one before, and ``logits`` is ``[hops, len(x)]``. Returns
    ``[rows of the last matrix, hops + 1, channels]``.
    """
    dtype = working_dtype(x)
    x, logits = x.to(dtype), logits.to(dtype)
    if not is_fused(x, backend) or matrices[0].values.requires_grad:
        return reference.blended_hops(matrices, x, logits)
    sizes = [len(x), *(matrix.shape[0] for matrix in matrices)]
    return cpu.fused_hops(x, logits, *matrices[0].kernel_arguments(dtype), sizes)[0]
