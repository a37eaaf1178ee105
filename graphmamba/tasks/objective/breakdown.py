"""The ``Breakdown`` of predicted labels."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from graphmamba.tasks.objective.base import Objective, Scores
from graphmamba.tasks.objective.classes import Classes
from graphmamba.tasks.objective.outputs import Calibration
from graphmamba.tasks.training.breakdown import MAX_BLOCKS, Breakdown, columns_of

MAX_CLASSES = 100  # of a confusion matrix


def label_breakdown(
    objective: Objective, part: str, outputs: Tensor, calibration: Calibration, groups: Tensor | None = None
) -> Breakdown:
    """``outputs`` are those of the ``part``. Labels that share a number in ``groups`` ``[labels]`` share a block."""
    rows = torch.arange(len(objective.y))[objective.parts[part]]
    kinds, group = (rows if groups is None else groups[rows]).unique(return_inverse=True)
    block = torch.randperm(len(kinds), generator=torch.Generator().manual_seed(0))[group] % MAX_BLOCKS

    def scores_of(kept: Tensor) -> Scores:
        rest = copy.copy(objective)
        rest.parts = {**objective.parts, part: rows[kept]}
        return rest.scores(outputs[kept], part, calibration)

    without = [scores_of(block != x) for x in block.unique()] if len(kinds) > 1 else []
    names = dict.fromkeys(name for scores in without for name in scores)
    columns = {name: torch.tensor([x.get(name, torch.nan) for x in without], dtype=torch.float64) for name in names}
    found = Breakdown("sets of labels", columns_of(columns))
    if not isinstance(objective, Classes) or (count := len(objective.names)) > MAX_CLASSES:
        return found
    cells = objective.y[rows] * count + calibration.decided(calibration.blended(outputs))
    confusion = cells.bincount(minlength=count**2).view(count, count)
    return replace(found, classes=list(map(str, objective.names)), confusion=confusion.tolist())
