"""Whether labels are classes or quantities, and how a model's outputs become a table in either case."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import torch
from torch import Tensor

from graphmamba.tasks.tables import class_table, numbered
from graphmamba.validation import Settings

Objective = Literal["classification", "regression"] | None
RegressionScore = Literal["mae", "rmse", "r2"]


class Target(Settings):
    """A quantity that a model predicts as ``(value − mean) / deviation``. One that was never negative stays so."""

    name: str
    mean: float
    deviation: float
    non_negative: bool


def in_units(outputs: Tensor, targets: Sequence[Target]) -> Tensor:
    """``[rows, targets]`` in float64, on the CPU."""
    rows = [[x.mean, x.deviation, 0 if x.non_negative else -torch.inf] for x in targets]
    mean, deviation, least = torch.tensor(rows, dtype=torch.float64).T
    return (outputs.cpu().double() * deviation + mean).maximum(least)


def label_table(
    nodes: pd.Index, outputs: Tensor, classes: Sequence[object] | None, targets: Sequence[Target] | None
) -> pd.DataFrame:
    """Classes with their probabilities, or ``prediction``, or for several targets ``prediction_<name>``."""
    if targets is None:
        return class_table(nodes, outputs.softmax(1), classes)
    values = in_units(outputs, targets)
    if len(targets) == 1:
        return pd.DataFrame({"node": nodes, "prediction": values[:, 0].numpy()})
    return pd.DataFrame({"node": nodes} | numbered("prediction", values, [target.name for target in targets]))
