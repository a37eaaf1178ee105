"""All rounds of blended propagation at once, for gates that are known beforehand."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from graphmamba.ops.backends import in_working_dtype, is_fused, like_input_outside_autocast, require_shape
from graphmamba.ops.hops import cpu, reference
from graphmamba.ops.propagate import propagate
from graphmamba.ops.sparse import SparseMatrix


def blended_hops(matrices: Sequence[SparseMatrix], x: Tensor, logits: Tensor, backend: str = "auto") -> Tensor:
    """``h_0 = x`` and ``h_k = x + sigmoid(logits[k − 1])·(matrices[k − 1] @ h_{k-1} − x)``.

    Each matrix is the leading rows of the one before, and ``logits`` is ``[hops, len(x)]``. Returns
    ``[rows of the last matrix, hops + 1, channels]``.
    """
    require_shape("x", x, matrices[0].shape[1], x.shape[-1])
    require_shape("logits", logits, len(matrices), x.shape[0])
    real, logits = in_working_dtype(x, logits)
    if is_fused(x, backend) and not matrices[0].values.requires_grad:
        sizes = [len(x), *(matrix.shape[0] for matrix in matrices)]
        y = cpu.fused_hops(real, logits, *matrices[0].kernel_arguments(real.dtype), sizes)[0]
    else:
        y = reference.blended_hops(matrices, real, logits, partial(propagate, backend=backend))
    return like_input_outside_autocast(y, x)
