"""The sparse product on a GPU. ``embedding_bag`` sums each row's weighted neighbours with no tensor of messages."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.ops.backends import full_precision
from graphmamba.ops.propagate import reference
from graphmamba.ops.sparse import SparseMatrix
from graphmamba.ops.uncompiled import uncompiled


def row_sums(x: Tensor, starts: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """``Σ values·x[columns]`` over the entries from each of ``starts`` to the next."""
    with full_precision(x):
        return F.embedding_bag(columns, x.contiguous(), starts, mode="sum", per_sample_weights=values.contiguous())


@uncompiled
def propagate(matrix: SparseMatrix, x: Tensor) -> Tensor:
    if x.numel() == 0 or matrix.values.numel() == 0:
        return reference.propagate(matrix, x)
    if matrix.values.requires_grad:
        return row_sums(x, matrix.pattern.offsets[:-1], matrix.pattern.columns, matrix.values.to(x.dtype))
    return _Product.apply(x, *matrix.kernel_arguments(x.dtype))


class _Product(torch.autograd.Function):
    """Its gradient is the product with the transposed matrix, where torch's own would sort the entries every time."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, values: Tensor, offsets: Tensor, columns: Tensor, *transposed: Tensor) -> Tensor:
        ctx.save_for_backward(*transposed, values, offsets, columns)
        return row_sums(x, offsets[:-1], columns, values)

    @staticmethod
    def backward(ctx: Any, *d_y: Tensor) -> tuple[Tensor | None, ...]:
        return _Product.apply(d_y[0], *ctx.saved_tensors), *[None] * 6
