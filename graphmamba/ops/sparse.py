"""A sparse matrix that is ready to be read by rows, for a forward pass, and by columns, for a backward one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.ops.backends import require_shape

T = TypeVar("T")


def _once(method: Callable[[Any], T]) -> Callable[[Any], T]:
    """As ``functools.cached_property``, whose lock ``torch.compile`` cannot trace. Compiled code keeps nothing."""
    key = f"_{method.__name__}"

    @wraps(method)
    def cached(self: Any) -> T:
        if hasattr(self, key):
            return getattr(self, key)
        value = method(self)
        if not torch.compiler.is_compiling():
            vars(self)[key] = value
        return value

    return cached


def offsets_of(index: Tensor, count: int) -> Tensor:
    """Where each of the values ``0..count - 1`` starts once ``index`` is sorted, and where the last ends."""
    if torch.compiler.is_compiling():  # which cannot know how long bincount's result is
        return index.new_zeros(count + 1).index_add(0, index + 1, torch.ones_like(index)).cumsum(0)
    # bincount would make a GPU's host wait for the largest index.
    return F.pad(index.new_zeros(count).index_add_(0, index, torch.ones_like(index)).cumsum(0), (1, 0))


@dataclass(frozen=True, eq=False)
class Pattern:
    """The places of a matrix's entries, sorted by row. A place may occur more than once."""

    rows: Tensor
    columns: Tensor
    offsets: Tensor
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> Self:
        return cls(rows, columns, offsets_of(rows, shape[0]), shape)

    @property
    @_once
    def by_column(self) -> tuple[Tensor, Tensor, Tensor]:
        """The transposed pattern's offsets and columns, and where its entries stand in this one."""
        order = self.columns.argsort(stable=True)
        return offsets_of(self.columns, self.shape[1]), self.rows[order], order


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    pattern: Pattern
    values: Tensor

    def __post_init__(self) -> None:
        require_shape("values", self.values, *self.pattern.columns.shape)
        if self.values.is_complex():
            raise ValueError(f"The operators take real numbers only, but a sparse matrix is {self.values.dtype}.")

    @classmethod
    def from_dense(cls, x: Tensor) -> Self:
        rows, columns = x.nonzero().T.contiguous()
        return cls(Pattern.of(rows, columns, (x.shape[0], x.shape[1])), x[rows, columns])

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    @_once
    def values_by_column(self) -> Tensor:
        return self.values.detach().index_select(0, self.pattern.by_column[2])

    def kernel_arguments(self, dtype: torch.dtype) -> tuple[Tensor | None, ...]:
        """Values, offsets and indices by row, then by column. The latter are None with gradients off."""
        by_row = self.values.to(dtype), self.pattern.offsets, self.pattern.columns
        if not torch.is_grad_enabled():
            return *by_row, None, None, None
        return *by_row, self.values_by_column.to(dtype), *self.pattern.by_column[:2]
