"""Splits of labelled things. Random ones depend on their own seed alone, not on torch's."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError

PARTS = ("train", "val", "test")
UNUSED = len(PARTS)  # the place of what is in no part; the parts' places are 0, 1 and 2
PART_NAMES = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "testing": 2}


def places_in(parts: Mapping[str, Tensor], count: int) -> Tensor:
    places = torch.full((count,), UNUSED)
    for place, part in enumerate(PARTS):
        places[parts[part]] = place
    return places


def parts_from(places: Tensor) -> dict[str, Tensor]:
    return {part: (places == place).nonzero()[:, 0] for place, part in enumerate(PARTS)}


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
    groups = torch.zeros(len(y), dtype=torch.long) if y.dtype == torch.float64 else y.nan_to_num(0).argmax(1)
    return groups.masked_fill(y.isnan().all(1), -1)


def drawn_parts(y: Tensor, seed: int) -> dict[str, Tensor]:
    """60 / 20 / 20 % of each class, leaving out -1. A class of one or two is all in ``train``."""
    order = by_class(y, seed)
    order = order[y[order] >= 0]
    place = (torch.arange(len(order)) - torch.searchsorted(y[order], y[order])) % 5
    parts = {"train": order[(place != 2) & (place != 4)], "val": order[place == 2], "test": order[place == 4]}
    return {part: members.sort().values for part, members in parts.items()}


def stratified_split(y: Tensor, seed: int, name: str) -> dict[str, Tensor]:
    """``drawn_parts``, none of them empty."""
    if not len((parts := drawn_parts(y, seed))["test"]):
        count = int((y >= 0).sum())
        raise DataError(f"{name} has {count} labels, too few to split. It needs five, of one class if it has any.")
    return parts


def with_validation(y: Tensor, train: Tensor, seed: int = 0) -> dict[str, Tensor]:
    """Cuts a fifth of each class from the rows of ``train``, as ``val``."""
    parts = drawn_parts(y[train], seed)
    if not len(parts["val"]):
        raise DataError("The training part has too few labels to spare any for validation. Give a validation part.")
    return {"train": train[torch.cat([parts["train"], parts["test"]]).sort().values], "val": train[parts["val"]]}


def fold_split(y: Tensor, fold: int, folds: int) -> dict[str, Tensor]:
    """One of the stratified ``folds`` to test on, and a tenth of the others to validate on."""
    order = by_class(y, 0)
    tested = torch.arange(len(y)) % folds == fold
    return _with_a_tenth(y, order[~tested], 1 + fold) | {"test": order[tested]}


def _with_a_tenth(y: Tensor, rows: Tensor, seed: int) -> dict[str, Tensor]:
    rows = rows[by_class(y[rows], seed)]
    validating = torch.arange(len(rows)) % 10 == 0
    return {"train": rows[~validating], "val": rows[validating]}


def chosen_split(y: Tensor, name: str, split: int, folds: int | None, splits: Any) -> dict[str, Tensor]:
    """Number ``split`` of the user's ``splits``, or of ``folds``, or else a random one with that seed.

    A user's split maps the parts' names to positions or masks, or lists them in order. Without a validation part, a
    tenth of the training part becomes one. ``splits`` is one such split or several. A ``y`` of -1 is left out.
    """
    if folds is None and splits is None:
        return stratified_split(y, split, name)
    if folds is not None and splits is not None:
        raise DataError("splits and dataset.folds both choose the split. Leave one out.")
    if folds is not None:
        if not 0 <= split < folds:
            raise DataError(f"dataset.folds={folds} gives the splits 0 to {folds - 1}, not {split}.")
        known = (y >= 0).nonzero()[:, 0]
        parts = {part: known[rows] for part, rows in fold_split(y[known], split, folds).items()}
    else:
        parts = stated_parts(y, splits, split)
        parts |= {} if "val" in parts else _with_a_tenth(y, parts["train"], 0)
    if empty := [part for part in PARTS if not len(parts[part])]:
        raise DataError(f"{name} has no label in the {empty[0]} part of this split.")
    return {part: parts[part].sort().values for part in PARTS}


def _one_of(splits: Any, number: int) -> Mapping[Any, Any]:
    several = [splits] if isinstance(splits, Mapping) else list(splits)
    if several and not isinstance(several[0], Mapping) and not _lists_parts(several[0]):
        several = [several]
    if not 0 <= number < len(several):
        raise DataError(f"splits holds {len(several)} split(s), so dataset.split cannot be {number}.")
    if isinstance(chosen := several[number], Mapping):
        return chosen
    if not _lists_parts(chosen) or len(chosen) not in (2, 3):
        raise DataError("A split is a dict of train, val and test, or a tuple of those, or of train and test.")
    return dict(zip(PARTS if len(chosen) == 3 else ("train", "test"), chosen, strict=True))


def _lists_parts(split: Any) -> bool:
    return isinstance(split, Sequence) and len(split) > 0 and torch.as_tensor(split[0]).dim() > 0


def stated_parts(y: Tensor, splits: Any, number: int) -> dict[str, Tensor]:
    """The labelled rows of one of the user's ``splits``, which may lack ``val``."""
    parts = {}
    for key, given in _one_of(splits, number).items():
        if key not in PART_NAMES:
            raise DataError(f"A split has the part {key!r}, which is not train, val or test.")
        rows = torch.as_tensor(given).cpu()
        rows = rows.nonzero()[:, 0] if rows.dtype == torch.bool and rows.shape == y.shape else rows
        is_numbered = not len(rows) or not (rows.is_floating_point() or rows.dtype == torch.bool)
        if rows.dim() != 1 or not is_numbered or ((rows.long() < 0) | (rows.long() >= len(y))).any():
            raise DataError(f"A split's {key} must be positions from 0 to {len(y) - 1}, or {len(y)} booleans.")
        parts[PARTS[PART_NAMES[key]]] = rows.long()[y[rows.long()] >= 0]
    if not {"train", "test"} <= parts.keys():
        raise DataError("A split needs a train and a test part.")
    if (torch.cat(list(parts.values())).bincount() > 1).any():
        raise DataError("A split names a position twice, so a score could be taken on what was trained or chosen on.")
    return parts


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
