"""Reads the ``y`` and the masks of PyG's objects."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.graphs.hetero import is_hetero
from data_pipelines.graphs.quantities import MAX_CLASSES, are_quantities
from data_pipelines.graphs.splits import PARTS, drawn_parts, with_validation

OR_QUANTITIES = "If it holds quantities, set task.objective=regression."
Labels = tuple[Tensor, tuple[int, ...] | None]
Missing = Sequence[float] | None


def labels_nodes(members: Sequence[Any]) -> bool:
    """Whether a list of graphs has a label on each node. A graph's own row of flags or targets is ``[1, labels]``."""
    if any(is_hetero(data) and "y" not in data for data in members):
        return any("y" in store for data in members for store in data.node_stores)
    shapes: list[Sequence[int]] = [getattr(getattr(data, "y", None), "shape", ()) for data in members]
    sizes = [getattr(data, "num_nodes", None) for data in members]
    return all(x and x[0] == size for x, size in zip(shapes, sizes, strict=True)) and any(x[0] > 1 for x in shapes)


def node_labels(y: Any, count: int, regression: bool | None, missing: Missing = None) -> Labels:
    """With ``regression=None``, the labels decide. Unless ``missing`` is given, one negative class means no label."""
    y = None if y is None else torch.as_tensor(y)
    if y is None or y.dim() not in (1, 2) or len(y) != count or not y.numel() or y.is_complex() or y.isinf().any():
        found = None if y is None else list(y.shape)
        raise DataError(f"y must hold finite numbers or NaN, as [nodes] or [nodes, targets]; it is {found}.")
    y = _without(y.detach().cpu().double().reshape(count, -1), missing)
    labels = y[~y.isnan()].unique()
    is_marked = missing is None and (labels < 0).sum() == 1 and labels.tolist() != [-1, 1]
    codes = y.masked_fill(y < 0, torch.nan) if is_marked else y
    if regression or (regression is None and _are_quantities(codes)):
        return y, tuple(range(y.shape[1]))
    if y.shape[1] > 1:
        raise DataError(f"y must hold one class for each node; it is {list(y.shape)}. {OR_QUANTITIES}")
    return _classes(codes[:, 0])


def graph_labels(members: Sequence[Any], regression: bool | None, missing: Missing = None) -> Labels:
    """Each ``y`` is a class, a row of flags, or quantities."""
    if labels_nodes(members):
        raise DataError(
            "These graphs have a label on each node, which is task=node. If y holds the flags or the targets of a "
            "whole graph, give it the shape [1, labels]."
        )
    given = [getattr(data, "y", None) for data in members]
    rows = [torch.as_tensor(y, dtype=torch.float64).detach().cpu().flatten() for y in given if y is not None]
    if len(rows) < len(members) or len(set(map(len, rows))) != 1 or not len(rows[0]):
        raise DataError("Every graph needs a y: a class, as many numbers as the others have, or a label on each node.")
    y = _without(torch.stack(rows), missing)
    if y.isinf().any():
        raise DataError(f"Graph {int(y.isinf().nonzero()[0, 0])} has an infinite y. Correct it, or make it NaN.")
    if regression or (regression is None and _are_quantities(y)):
        return y, tuple(range(y.shape[1]))
    if y.shape[1] == 1:
        return _classes(y[:, 0])
    if not ((y == 0) | (y == 1)).all():
        raise DataError(f"A graph's y of several numbers must be flags: 0 or 1. {OR_QUANTITIES}")
    return y.float(), None


def _without(y: Tensor, missing: Missing) -> Tensor:
    """A code such as -999.9 is met in float32 too."""
    codes = y.new_tensor(missing or [])
    return y.masked_fill(torch.isin(y, torch.cat([codes, codes.float().double()])), torch.nan)


def _are_quantities(y: Tensor) -> bool:
    """Several columns are flags or quantities."""
    if y.shape[1] > 1:
        return bool((y.isfinite() & (y != 0) & (y != 1)).any())
    return are_quantities(y[:, 0].numpy()) or bool((y[y.isfinite()] % 1).any())


def _classes(y: Tensor) -> Labels:
    """Each label's position among the sorted classes, or -1 for NaN, and the classes unless they count from 0."""
    labels = y[~y.isnan()].unique()
    if (labels % 1).any() or not 2 <= len(labels) <= MAX_CLASSES:
        raise DataError(
            f"y must hold two classes or more, and at most {MAX_CLASSES:,}, as whole numbers. {OR_QUANTITIES}"
        )
    classes = tuple(map(int, labels.tolist()))
    codes = torch.searchsorted(labels, y.contiguous()).masked_fill(y.isnan(), -1)
    return codes, None if classes == tuple(range(len(classes))) else classes


def masks_of(data: Any, nodes: int, split: int) -> dict[str, Tensor]:
    """The masks that a graph has, as ``[nodes]`` booleans. Of several columns, ``split`` picks one."""
    given = {part: getattr(data, f"{part}_mask", None) for part in PARTS}
    given["val"] = getattr(data, "valid_mask", None) if given["val"] is None else given["val"]
    masks, columns = {}, 0
    for part, mask in ((part, torch.as_tensor(x).cpu()) for part, x in given.items() if x is not None):
        if mask.dim() not in (1, 2) or len(mask) != nodes or not ((mask == 0) | (mask == 1)).all():
            raise DataError(f"The graph's {part}_mask must have a flag for each node. Give positions as splits=.")
        if mask.dim() == 2 and not 0 <= split < (columns := mask.shape[1]):
            raise DataError(f"The graph has the splits 0 to {columns - 1}, not {split}.")
        masks[part] = (mask[:, split] if mask.dim() == 2 else mask).bool()
    if split and len(masks) == len(PARTS) and not columns:
        warnings.warn(f"dataset.split={split} changes nothing, because the masks hold one split.", stacklevel=3)
    return masks


def masked_parts(masks: Mapping[str, Tensor], groups: Tensor, seed: int) -> dict[str, Tensor]:
    """The labelled nodes that each mask marks. ``groups`` are their ``strata``.

    A part without a mask takes the labelled nodes that no mask marks, or else is cut from the training nodes.
    Validation is always cut from those.
    """
    known, marks = groups >= 0, torch.stack(list(masks.values())).sum(0)
    if (marks[known] > 1).any():
        raise DataError("The graph's masks overlap, so a score would be taken on nodes that were trained or chosen on.")
    parts = {part: (mask & known).nonzero()[:, 0] for part, mask in masks.items()}
    if empty := [part for part, rows in parts.items() if not len(rows)]:
        raise DataError(f"The graph's {empty[0]}_mask marks no labelled node.")
    if left_out := int(marks[~known].sum()):
        warnings.warn(
            f"The masks mark {left_out:,} nodes without a label, which are left out. If a negative y is a class, set "
            "dataset.missing_labels=[].",
            stacklevel=3,
        )
    if len(rest := (known & (marks == 0)).nonzero()[:, 0]):
        parts.setdefault("test" if "train" in parts else "train", rest)
    if "train" in parts and "test" not in parts:
        train, drawn = parts["train"], drawn_parts(groups[parts["train"]], seed)
        parts |= {"train": train[torch.cat([drawn["train"], drawn["val"]]).sort().values], "test": train[drawn["test"]]}
    if lacking := [part for part in ("train", "test") if not len(parts.get(part, ()))]:
        raise DataError(f"The graph's masks leave no labelled node for {lacking[0]}. Add a {lacking[0]}_mask.")
    parts |= {} if "val" in parts else with_validation(groups, parts["train"], seed)
    return {part: parts[part] for part in PARTS}


def output_count(y: Tensor) -> int:
    return int(y.max()) + 1 if y.dim() == 1 else y.shape[1]
