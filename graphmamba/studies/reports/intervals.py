"""Differences between two arms, paired by seed, and by block of the scored data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95
LEAST_BLOCKS = 3


class Difference(NamedTuple):
    """A mean with Student's interval, whose ends are NaN below two pairs.

    Attributes:
        freedom: Its degrees of freedom, if they are not those of the pairs.
        from_data: The share of its variance that no number of seeds would remove.
    """

    pairs: int
    mean: float
    low: float
    high: float
    freedom: float | None = None
    from_data: float = math.nan


def paired(first: pd.Series, second: pd.Series) -> Difference:
    """``first − second`` over the seeds that both have."""
    differences = (first - second).dropna()
    pairs, mean = len(differences), differences.mean()
    half = stdtrit(pairs - 1, (1 + CONFIDENCE) / 2) * differences.sem()
    return Difference(pairs, mean, mean - half, mean + half)


def paired_over_blocks(differences: pd.Series, without_block: pd.DataFrame) -> Difference:
    """The mean of ``differences`` by seed, with an interval that also covers the choice of the scored data.

    ``without_block`` ``[seeds, blocks]`` holds the same differences with each block of those data left out. Seeds and
    blocks are crossed random effects in the jackknife's pseudo-values (Dorfman, Berbaum and Metz, 1992), with
    Satterthwaite's degrees of freedom. The interval is never narrower than that over seeds alone. Its ends are NaN
    below ``LEAST_BLOCKS``, and if a value is missing.
    """
    alone = paired(differences, 0 * differences)
    left = without_block.reindex(differences.dropna().index).to_numpy(float)
    (seeds, blocks), mean = left.shape, alone.mean
    if seeds < 2 or blocks < LEAST_BLOCKS or np.isnan(left).any():
        return Difference(seeds, mean, math.nan, math.nan)
    pseudo = (blocks - 1) * (left.mean(1, keepdims=True) - left)
    residual = np.square(pseudo - pseudo.mean(0)).sum() / ((seeds - 1) * (blocks - 1))
    of_seeds, of_blocks = differences.var() / seeds, max(pseudo.mean(0).var(ddof=1) - residual / seeds, 0) / blocks
    if not (variance := of_seeds + of_blocks):
        return alone
    share = of_blocks / variance
    freedom = 1 / ((1 - share) ** 2 / (seeds - 1) + share**2 / (blocks - 1))
    half = stdtrit(freedom, (1 + CONFIDENCE) / 2) * math.sqrt(variance)
    if half < alone.high - mean:
        return alone._replace(from_data=share)
    return Difference(seeds, mean, mean - half, mean + half, freedom, share)


def p_value(difference: Difference) -> float:
    """Of the two-sided paired t-test. NaN below two pairs, and where the differences show no spread."""
    pairs, mean, _, high = difference[:4]
    if not high - mean > 1e-12 * abs(mean):
        return 1.0 if pairs > 1 and mean == 0 else math.nan
    freedom = difference.freedom or pairs - 1
    return float(2 * stdtr(freedom, -abs(mean) / (high - mean) * stdtrit(freedom, (1 + CONFIDENCE) / 2)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjustment for the number of tests. NaN is no test, and stays NaN."""
    given = np.array(p_values, float)
    order = given.argsort()[: np.count_nonzero(~np.isnan(given))]
    given[order] = np.maximum.accumulate(given[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return given.tolist()
