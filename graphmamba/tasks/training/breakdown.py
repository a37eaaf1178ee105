"""Where a model's errors lie. A run keeps this as ``breakdown.json``, for reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # reading run folders needs no torch
    from torch import Tensor

MAX_BLOCKS = 10
LEAST_STEPS = 4  # of a stretch of time
MODEL = "model"  # beside the names of the simple rules
Columns = dict[str, list[float | None]]  # by the name of a score; None where there is nothing to score


@dataclass(frozen=True)
class Breakdown:
    """Of one part. Whatever a task has no meaning for stays empty.

    Attributes:
        blocks: What the part is cut into, such as ``stretches of time``. They are taken to be independent, and depend
            on neither the model nor the seed.
        without_block: The scores with each block left out in turn, from which a jackknife tells how much they owe to
            chance in the choice of the part.
        by_node: The scores at each of ``nodes``, of ``MODEL`` and of each rule.
        by_step: Those of each rule at each step of the horizon. The model's own are among its scores.
        confusion: How often each of ``classes`` (a row) is taken for each other (a column).
    """

    blocks: str = ""
    without_block: Columns = field(default_factory=dict)
    nodes: Sequence[str] = ()
    by_node: dict[str, Columns] = field(default_factory=dict)
    by_step: dict[str, Columns] = field(default_factory=dict)
    classes: Sequence[str] = ()
    confusion: Sequence[Sequence[int]] = ()

    def __post_init__(self) -> None:
        if any(len(x) != len(self.nodes) for columns in self.by_node.values() for x in columns.values()):
            raise ValueError("by_node must hold a score for each of nodes.")


def stretches(steps: int, least: int = 1) -> Tensor:
    """``[steps]``: the block of each, for blocks in time of at least ``least`` steps, if there are so many."""
    import torch

    count = min(max(steps // max(least, LEAST_STEPS), 1), MAX_BLOCKS)
    return torch.arange(steps) * count // steps


def error_columns(sums: Tensor) -> Columns:
    """From ``[3, items]``: the sums of the absolute and the squared errors, and their number."""
    return columns_of({"mae": sums[0] / sums[2], "rmse": (sums[1] / sums[2]).sqrt()})


def errors_without_each(sums: Tensor) -> Columns:
    """``sums`` are as in ``error_columns``, by block. One without targets is no sample, and does not count."""
    rest = (sums.sum(1, keepdim=True) - sums)[:, sums[2] > 0]
    return error_columns(rest) | columns_of({"mse": rest[1] / rest[2]})


def columns_of(scores: Mapping[str, Tensor]) -> Columns:
    """With fewer digits, since there may be very many nodes."""
    return {name: [float(f"{x:.7g}") if isfinite(x) else None for x in row.tolist()] for name, row in scores.items()}
