"""The usual range of a series, and the readings that lie far outside it or seem stuck. No model's input is changed.

A *far* value is one of a few that lie many times the usual range away from all others, as -999 or an overflow does.
Heavy tails, recurring peaks and rare flags have none: they have values in between, many distinct ones, or too few to
have a range of their own.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

GAP = 10  # In training, values beyond a gap of so many times the range of those before it are far.
MARGIN = 3  # Later, a value is far so many ranges beyond the ordinary values of training.
FEW = 10  # distinct values
TAIL, LEAST_TAIL = 0.01, 2  # the share and the count of the distinct values, at each end, that may be far


def _ordinary(column: np.ndarray, share: float) -> tuple[float, float, int]:
    """The lowest and the highest value that is not far, and the number of distinct values."""
    distinct = np.unique(column[~np.isnan(column)]).astype(np.float64)
    if len(distinct) < 3:
        return (distinct[0], distinct[-1], len(distinct)) if len(distinct) else (np.nan, np.nan, 0)
    # Distinct values count once, so a marker for an outage stays in the tail however long the outage lasts.
    tail = max(int(share * len(distinct)), LEAST_TAIL if len(distinct) >= FEW else 1)
    gap = GAP if len(distinct) >= FEW else GAP**2

    def end(values: np.ndarray) -> float:
        outer, start = values[-1 - tail :], values[tail]
        # Between a few small whole numbers, a range of 0 or 1 says nothing about their scale.
        reach = np.maximum(outer[:-1] - start, np.abs(outer[:-1]) * (len(distinct) < FEW))
        beyond = (np.diff(outer) > gap * reach) & (reach > 0)
        return outer[beyond.argmax()] if beyond.any() else outer[-1]

    return -end(-distinct[::-1]), end(distinct), len(distinct)


def ordinary_range(values: Tensor, tail: float = TAIL) -> Tensor:
    """``[2, nodes, variables]``: the ends of the values that are not far, from ``[steps, nodes, variables]``.

    A node with few distinct values gets at least a typical node's range, and at least the size of its values. One
    without readings gets NaN, beside which nothing is far. ``tail`` is the share of distinct values that may be far.
    """
    columns = values.flatten(1).numpy().T
    low, high, distinct = torch.tensor(np.array([_ordinary(x, tail) for x in columns])).T.view(3, *values.shape[1:])
    width = high - low
    least = torch.maximum(width.nanmedian(0).values, torch.maximum(low.abs(), high.abs()))
    lacking = (least.where(least > 0, torch.inf) - width).clamp(min=0).where(distinct < FEW, 0) / 2
    return torch.stack([low - lacking, high + lacking])


def is_far(values: Tensor, ordinary: Tensor) -> Tensor:
    """Which values are far outside ``ordinary``, the result of ``ordinary_range``."""
    low, high = ordinary
    return (values < low - MARGIN * (high - low)) | (values > high + MARGIN * (high - low))


def tempered(values: Tensor, ordinary: Tensor, season: Tensor | None = None) -> Tensor:
    """What means, deviations and least squares are computed from, since one far value would decide those.

    A far value counts as the nearer end of ``ordinary``. One that is usual for its ``season`` ``[steps]``, such as a
    daily peak, counts as it is.
    """
    far = is_far(values, ordinary)
    if not far.any():
        return values
    values = values.clone()
    for node, variable in far.any(0).nonzero().tolist():
        column, (low, high) = values[:, node, variable], ordinary[:, node, variable]
        usual = low
        if season is not None:
            medians = pd.Series(column.numpy()).groupby(season.numpy()).transform("median")
            usual = torch.tensor(medians.to_numpy())
        inside = column.clamp(low.fmin(usual), high.fmax(usual)).to(column.dtype)
        column.copy_(inside.where(far[:, node, variable] & ((column - usual).abs() > high - low), column))
    return values


def repeats(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal values starts, and how long it is. A missing value is a run of one."""
    starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
    return starts, np.diff(starts, append=len(column))


def longest_ordinary_repeat(values: Tensor) -> list[int]:
    """For each node of ``[steps, nodes]``, how many equal readings in a row do not yet mean that it is stuck.

    That follows its third longest run, so that nights of zeros count and an outage or two in training do not.
    """
    lengths = (np.sort(repeats(column)[1]) for column in values.numpy().T)
    return [3 * int(runs[-3] if len(runs) >= 3 else 1) + 6 for runs in lengths]
