"""All rounds of blended propagation at once, for gates that are known beforehand."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from graphmamba.ops.backends import as_real, is_fused, like_input_outside_autocast, require_shape, working_dtype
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
    dtype = working_dtype(x)
    tensors = as_real(x, dtype), as_real(logits, dtype)
    if not is_fused(x, backend) or matrices[0].values.requires_grad:
        product = partial(propagate, backend=backend)
        return like_input_outside_autocast(reference.blended_hops(matrices, *tensors, product), x)
    sizes = [len(x), *(matrix.shape[0] for matrix in matrices)]
    return like_input_outside_autocast(cpu.fused_hops(*tensors, *matrices[0].kernel_arguments(dtype), sizes)[0], x)
