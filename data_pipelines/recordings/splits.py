"""Splits recordings so that a group, such as a patient, is whole in one part."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.errors import DataError, quote
from data_pipelines.graphs.splits import PARTS, UNUSED, by_class, chosen_split, places_in

IN_TURN = torch.tensor([0, 1, 2, 0, 0])  # 60 / 20 / 20 %, and a group in each part as soon as there are three


def split_places(
    y: Tensor, groups: Sequence[str] | None, stated: Tensor | None, split: int, folds: int | None, name: str
) -> Tensor:
    """Each recording's part. ``y`` are the ``strata``, and ``stated`` the user's parts, which may lack ``val``.

    Groups are spread by their class where each has only one.
    """
    if stated is not None and folds is not None:
        raise DataError("dataset.folds and your own split both choose the parts. Leave one out.")
    if groups is None and stated is None:
        return places_in(chosen_split(y, name, split, folds, None), len(y))
    used = (y >= 0) if stated is None else (y >= 0) & (stated < UNUSED)
    names = np.arange(len(y)) if groups is None else np.array(groups, dtype=object)
    codes, labels = pd.factorize(names[used.numpy()], sort=True)
    group = torch.from_numpy(codes)
    kinds, highest = extremes(y[used], group)
    kinds = kinds if kinds.equal(highest) else torch.zeros_like(kinds)
    if stated is not None:
        places, latest = extremes(stated[used], group)
        for number in (places != latest).nonzero()[:, 0].tolist():
            raise DataError(
                f"{name}: group {quote(labels[number])} has recordings in {PARTS[places[number]]} and in "
                f"{PARTS[latest[number]]}, which would flatter the scores. Give each group one part."
            )
        if not (places == 1).any():
            train = (places == 0).nonzero()[:, 0]
            places[train[_dealt(kinds[train], split) == 1]] = 1
    elif len(kinds) < max(len(PARTS), folds or 0):
        raise DataError(
            f"{name} has {len(kinds)} group(s) with a label, and needs {max(len(PARTS), folds or 0)}: no group is "
            "in two parts. Add groups, or if the model is meant for these groups alone, leave the groups out."
        )
    elif folds is None:
        places = _dealt(kinds, split)
    else:
        places = places_in(chosen_split(kinds, name, split, folds, None), len(kinds))
    if empty := [part for place, part in enumerate(PARTS) if not (places == place).any()]:
        raise DataError(f"{name} has no labelled recording for {empty[0]} in this split. Add some.")
    return torch.full_like(y, UNUSED).masked_scatter(used, places[group])


def _dealt(kinds: Tensor, seed: int) -> Tensor:
    return IN_TURN[by_class(kinds, seed).argsort() % len(IN_TURN)]


def extremes(numbers: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and the highest of ``numbers`` in each group."""
    empty = numbers.new_zeros(len(group.unique()))
    low, high = (empty.scatter_reduce(0, group, numbers, way, include_self=False) for way in ("amin", "amax"))
    return low, high
