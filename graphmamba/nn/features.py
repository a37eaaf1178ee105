"""Weights, dropout and the first linear layer, for features that may be sparse."""

from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.ops.dropout import dropout
from graphmamba.ops.propagate import propagate
from graphmamba.ops.sparse import SparseMatrix

Features = TypeVar("Features", Tensor, SparseMatrix)


@dataclass(frozen=True, eq=False)
class _Weighted(SparseMatrix):
    """Features whose columns ``project`` has yet to multiply: entries without a gradient stay on the fused kernel."""

    weights: Tensor


class FeatureWeights(nn.Module):
    """Scales each feature to a root mean square of 1, and multiplies it by a learned weight.

    Decay of that weight and of the first layer together is a group lasso, which drives unhelpful features to zero.
    """

    size: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.register_buffer("size", torch.ones(channels))

    def measure(self, x: Tensor) -> None:
        size = x.norm(dim=0) / len(x) ** 0.5
        self.size.copy_(size.where(size > 0, 1))

    def forward(self, x: Tensor | SparseMatrix) -> Tensor | SparseMatrix:
        weights = self.weight / self.size
        return x * weights if isinstance(x, Tensor) else _Weighted(x.pattern, x.values, weights)


class Dropout(nn.Module):
    """``torch.nn.Dropout`` on the fused kernel. On a sparse matrix, it visits only the stored entries."""

    def __init__(self, rate: float, backend: str = "auto") -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise SettingError(f"A dropout rate must be at least 0 and below 1, not {rate}.")
        self.rate, self.backend = rate, backend

    def forward(self, x: Features) -> Features:
        if not self.training or self.rate == 0:
            return x
        if isinstance(x, SparseMatrix):
            return replace(x, values=dropout(x.values, self.rate, self.backend))
        return dropout(x, self.rate, self.backend)


def project(x: SparseMatrix, weight: Tensor, backend: str = "auto") -> Tensor:
    """``x @ weight.T``. It is the only way for a network to read sparse features."""
    return propagate(x, (weight * x.weights if isinstance(x, _Weighted) else weight).T, backend)


def linear(x: Tensor | SparseMatrix, layer: nn.Linear, backend: str = "auto") -> Tensor:
    """``layer(x)``, in time proportional to the entries where ``x`` is sparse."""
    if isinstance(x, Tensor):
        return layer(x)
    product = project(x, layer.weight, backend)
    return product if layer.bias is None else product + layer.bias
