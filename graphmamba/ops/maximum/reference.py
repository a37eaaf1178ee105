"""The neighbourhood maximum in plain torch."""

import torch
from torch import Tensor

from graphmamba.ops.sparse import SparseMatrix


def maximum(matrix: SparseMatrix, x: Tensor) -> Tensor:
    messages = x.index_select(0, matrix.pattern.columns) * matrix.values.to(x.dtype)[:, None]
    rows = matrix.pattern.rows[:, None].expand_as(messages)
    return x.new_full((matrix.shape[0], x.shape[1]), -torch.inf).scatter_reduce(0, rows, messages, "amax")
