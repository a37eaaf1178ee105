"""Differences between two arms, paired by seed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95


class Difference(NamedTuple):
    """A mean with Student's interval, whose ends are NaN below two pairs."""

    pairs: int
    mean: float
    low: float
    high: float


def paired(first: pd.Series, second: pd.Series) -> Difference:
    """``first − second`` over the seeds that both have."""
    differences = (first - second).dropna()
    pairs, mean = len(differences), differences.mean()
    half = stdtrit(pairs - 1, (1 + CONFIDENCE) / 2) * differences.sem()
    return Difference(pairs, mean, mean - half, mean + half)


def p_value(difference: Difference) -> float:
    """Of the two-sided paired t-test. NaN below two pairs, and where the differences show no spread."""
    pairs, mean, _, high = difference
    if not high - mean > 1e-12 * abs(mean):
        return 1.0 if pairs > 1 and mean == 0 else math.nan
    return float(2 * stdtr(pairs - 1, -abs(mean) / (high - mean) * stdtrit(pairs - 1, (1 + CONFIDENCE) / 2)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjustment for the number of tests. NaN is no test, and stays NaN."""
    given = np.array(p_values, float)
    order = given.argsort()[: np.count_nonzero(~np.isnan(given))]
    given[order] = np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return given.tolist()
