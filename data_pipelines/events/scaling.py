"""Scales the inputs of the tasks on events, so that a far value is read and yet cannot swamp the others."""

import numpy as np
from torch import Tensor

from data_pipelines.influence import softly_bounded

LINEAR = 10  # deviations, beyond which an input grows with its logarithm
FAR = 10  # times the range of the usual values
TAIL, FEW = 0.05, 10  # of the distinct values at each end; and so few of them that they have no range to go by


def standardised(values: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Float32, and 0 where missing."""
    return softly_bounded((values.double() - mean) / deviation, -LINEAR, LINEAR).nan_to_num(0).float()


def is_far(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values < low - FAR * (high - low)) | (values > high + FAR * (high - low))


def usual_values(column: np.ndarray) -> np.ndarray:
    """Those that a robust scale is measured on. Equal values count once in the range, however many they are."""
    known = np.sort(column[~np.isnan(column)])
    if len(distinct := np.unique(known)) < FEW:
        return known
    tail = int(np.ceil(TAIL * len(distinct)))
    return known[~is_far(known, distinct[tail], distinct[-1 - tail])]
