"""Blended propagation in plain torch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from graphmamba.ops.blend.reference import blend
from graphmamba.ops.sparse import SparseMatrix


def blended_hops(
    matrices: Sequence[SparseMatrix], x: Tensor, logits: Tensor, propagate: Callable[[SparseMatrix, Tensor], Tensor]
) -> Tensor:
    hops = [x]
    for matrix, logit in zip(matrices, logits, strict=True):
        hops.append(blend(x, propagate(matrix, hops[-1]), logit[: matrix.shape[0]].sigmoid()))
    return torch.stack([hop[: len(hops[-1])] for hop in hops], 1)
