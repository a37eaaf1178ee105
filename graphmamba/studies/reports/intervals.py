"""Differences between two arms, paired by seed."""

from typing import NamedTuple

import pandas as pd
from scipy.special import stdtrit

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
