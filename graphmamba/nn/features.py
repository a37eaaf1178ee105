"""Dropout, and the first linear layer, for features that may be sparse."""

from typing import TypeVar

from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.ops.dropout import dropout
from graphmamba.ops.propagate import propagate
from graphmamba.ops.sparse import SparseMatrix

Features = TypeVar("Features", Tensor, SparseMatrix)


class Dropout(nn.Module):
    """``torch.nn.Dropout`` on the fused kernel. Of a sparse matrix, only the entries are drawn for."""

    def __init__(self, rate: float, backend: str = "auto") -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise SettingError(f"A dropout rate must be at least 0 and below 1, not {rate}.")
        self.rate, self.backend = rate, backend

    def forward(self, x: Features) -> Features:
        if not self.training or self.rate == 0:
            return x
        if isinstance(x, SparseMatrix):
            return SparseMatrix(x.pattern, dropout(x.values, self.rate, self.backend))
        return dropout(x, self.rate, self.backend)


def linear(x: Tensor | SparseMatrix, layer: nn.Linear, backend: str = "auto") -> Tensor:
    """``layer(x)``, in time proportional to the entries where ``x`` is sparse."""
    if isinstance(x, Tensor):
        return layer(x)
    product = propagate(x, layer.weight.T, backend)
    return product if layer.bias is None else product + layer.bias
