"""Random splits of labelled things. They depend on their own seed alone, not on torch's."""

import torch
from torch import Tensor

from data_pipelines.errors import DataError

PARTS = ("train", "val", "test")


def shuffled(count: int, seed: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


def by_class(y: Tensor, seed: int) -> Tensor:
    """The positions of ``y``, class after class and at random within each. Every n-th is then a stratified sample."""
    order = shuffled(len(y), seed)
    return order[y[order].argsort(stable=True)]


def strata(y: Tensor) -> Tensor:
    """The group in which each row is split: its class, its first flag, 0 for quantities, or -1 without a label."""
    if y.dim() == 1:
        return y
    return -y.isnan().all(1).long() if y.dtype == torch.float64 else y.argmax(1)


def stratified_split(y: Tensor, seed: int, name: str) -> dict[str, Tensor]:
    """60 / 20 / 20 % of each class, leaving out -1. A class of one or two is all in ``train``."""
    order = by_class(y, seed)
    order = order[y[order] >= 0]
    place = (torch.arange(len(order)) - torch.searchsorted(y[order], y[order])) % 5
    parts = {"train": order[(place != 2) & (place != 4)], "val": order[place == 2], "test": order[place == 4]}
    if not len(parts["test"]):
        raise DataError(f"{name} has {len(order)} labels, too few to split. A class needs five at least.")
    return {part: members.sort().values for part, members in parts.items()}


def fold_split(y: Tensor, fold: int, folds: int) -> dict[str, Tensor]:
    """One of the stratified ``folds`` to test on, and a tenth of the others to validate on."""
    order = by_class(y, 0)
    tested = torch.arange(len(y)) % folds == fold
    rest = order[~tested]
    rest = rest[by_class(y[rest], 1 + fold)]
    validating = torch.arange(len(rest)) % 10 == 0
    return {"train": rest[~validating], "val": rest[validating], "test": order[tested]}
