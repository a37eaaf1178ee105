"""The steps from which the forecasts of training, validation and the test start."""

import math

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from data_pipelines.series.series import Series
from data_pipelines.series.splits import Parts, split_steps


def origins_of(series: Series, lookback: int, horizon: int, parts: Parts | None = None) -> dict[str, Tensor]:
    """For each part, the last input steps of the forecasts whose targets all lie in it.

    Where validation or the test is shorter than the horizon, as with a few years of months, each part has instead
    all forecasts that reach into it, to be scored on those targets alone. A test's are not made before it.
    """
    steps, needs = len(series.values), f"dataset.lookback={lookback} and dataset.horizon={horizon}"
    parts = parts or split_steps(steps)
    if len(parts["train"]) < lookback + horizon or not all(parts.values()):
        if parts != split_steps(steps):
            end = series.times[parts["train"].stop - 1]
            raise DataError(f"The train part, up to {end}, is too short for {needs}. Move its dates.")
        least = max(math.ceil((lookback + horizon) / 0.7) + 1, 10)
        raise DataError(
            f"The series has {steps} steps: too few to train, validate and test with {needs}. "
            f"That takes {least}. Add rows, or lower those settings."
        )
    for name, part in parts.items():
        if series.values[part.start : part.stop, :, : series.num_targets].isnan().all():
            span = f"from {series.times[part.start]} to {series.times[part.stop - 1]}"
            raise DataError(f"The series has no readings {span}, which is its {name} part.")
    partly = is_short(parts, horizon)
    return {
        name: torch.arange(
            max(part.start - (horizon - 1) * (partly and name == "val"), lookback) - 1,
            part.stop - (1 if partly else horizon),
        )
        for name, part in parts.items()
    }


def is_short(parts: Parts, horizon: int) -> bool:
    """Whether a part holds no whole horizon."""
    return min(map(len, parts.values())) < horizon
