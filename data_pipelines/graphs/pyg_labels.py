"""Reads the ``y`` and the masks of PyG's objects."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.columns import MAX_CLASSES
from data_pipelines.graphs.splits import PARTS

OR_QUANTITIES = "If it holds quantities, set task.objective=regression."
LEFT_OUT = "They count as unlabelled, and are left out. If they are a class, number the classes from 0."
Labels = tuple[Tensor, tuple[int, ...] | None]


def node_labels(data: Any, count: int, regression: bool) -> Labels:
    return (quantities if regression else classes)(getattr(data, "y", None), count, "node")


def graph_labels(members: Sequence[Any], regression: bool) -> Labels:
    """Each ``y`` is a class, a row of flags, or quantities."""
    given = [getattr(data, "y", None) for data in members]
    rows = [torch.as_tensor(y, dtype=torch.float64).detach().cpu().flatten() for y in given if y is not None]
    if len(rows) < len(members) or len(set(map(len, rows))) != 1:
        raise DataError("Every graph needs a y: one class, or as many numbers as the others have.")
    y = torch.stack(rows)
    if regression or y.shape[1] == 1:
        return (quantities if regression else classes)(y, len(y), "graph")
    if not ((y == 0) | (y == 1)).all():
        raise DataError(f"A graph's y of several numbers must be flags: 0 or 1. {OR_QUANTITIES}")
    return y.float(), None


def masked_parts(data: Any, known: Tensor, split: int) -> dict[str, Tensor] | None:
    """The ``known`` nodes that each mask marks; None without masks. Of several columns, ``split`` picks one."""
    masks = {part: getattr(data, f"{part}_mask", None) for part in PARTS}
    if all(mask is None for mask in masks.values()):
        return None
    parts, left_out, columns = {}, 0, 0
    for part, mask in masks.items():
        if mask is None or len(mask) != len(known) or mask.dim() > 2:
            raise DataError(f"The graph needs a {part}_mask with a flag for each node, or no masks at all.")
        if mask.dim() == 2 and not 0 <= split < (columns := mask.shape[1]):
            raise DataError(f"The graph has the splits 0 to {columns - 1}, not {split}.")
        marked = (mask[:, split] if mask.dim() == 2 else mask).cpu().bool()
        parts[part] = (marked & known).nonzero()[:, 0]
        left_out += int(marked.sum()) - len(parts[part])
        if not len(parts[part]):
            raise DataError(f"The graph's {part}_mask marks no labelled node.")
    if torch.cat(list(parts.values())).bincount().max() > 1:
        raise DataError("The graph's masks overlap, so a score would be taken on nodes that were trained or chosen on.")
    if left_out:
        warnings.warn(f"The masks mark {left_out:,} nodes whose y is negative or NaN. {LEFT_OUT}", stacklevel=3)
    if split and not columns:
        warnings.warn(f"dataset.split={split} changes nothing, because the masks hold one split.", stacklevel=3)
    return parts


def output_count(y: Tensor) -> int:
    return int(y.max()) + 1 if y.dim() == 1 else y.shape[1]


def quantities(y: Tensor | None, count: int, owner: str) -> Labels:
    """``[count, targets]`` in float64, and the targets' numbers. NaN is no label."""
    if y is None or y.dim() not in (1, 2) or len(y) != count or not y.numel() or y.is_complex() or y.isinf().any():
        found = None if y is None else list(y.shape)
        raise DataError(f"y must hold finite numbers or NaN, as [{owner}s] or [{owner}s, targets]; it is {found}.")
    y = y.detach().cpu().double().reshape(count, -1)
    return y, tuple(range(y.shape[1]))


def classes(y: Tensor | None, count: int, owner: str) -> Labels:
    """Classes from 0, with -1 for a negative label or NaN. Labels of -1 and +1 alone are two classes of those names."""
    if y is None or y.numel() != count:
        found = None if y is None else list(y.shape)
        raise DataError(f"y must hold one class for each {owner}; it is {found}." + f" {OR_QUANTITIES}" * bool(found))
    y = y.detach().cpu().flatten().double()
    labels = y[~y.isnan()].unique()
    if labels.tolist() == [-1, 1]:
        return ((y + 1) / 2).nan_to_num(-1).long(), (-1, 1)
    if (labels != labels.round()).any() or (labels >= 0).sum() < 2 or labels.max() >= MAX_CLASSES:
        raise DataError(
            f"y must hold two classes or more, as whole numbers from 0 to {MAX_CLASSES - 1}. {OR_QUANTITIES}"
        )
    # One negative number is the usual mark of a node without a label.
    if (labels < 0).sum() > (owner == "node"):
        warnings.warn(f"{int((y < 0).sum()):,} {owner}s have a negative y. {LEFT_OUT}", stacklevel=4)
    return y.nan_to_num(-1).clamp(min=-1).long(), None
