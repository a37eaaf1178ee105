"""The sparse product in plain torch."""

from torch import Tensor

from graphmamba.ops.sparse import SparseMatrix


def propagate(matrix: SparseMatrix, x: Tensor) -> Tensor:
    messages = x.index_select(0, matrix.pattern.columns) * matrix.values.to(x.dtype)[:, None]
    return x.new_zeros(matrix.shape[0], x.shape[1]).index_add(0, matrix.pattern.rows, messages)
