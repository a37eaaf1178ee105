"""Scales the features of nodes as they were scaled in training, and bounds the influence of far values."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import and_more, quote
from data_pipelines.influence import softly_bounded
from data_pipelines.series.faults import MARGIN, is_far, ordinary_range

BLOCK = 1 << 22  # numbers at a time, so that float64 copies stay small
SPARSE_BELOW = 0.2  # share of a column's numbers that are not zero
LARGEST, NARROWEST = 10, 0.01  # the size and the deviation of a channel that a network reads well unscaled
TAIL = 0.05  # the share of distinct values that may be far: a rare class must not flatten the scale of the rest


@dataclass(frozen=True)
class Column:
    """Numbers become ``(value − mean) / deviation``, and 0 where missing. Text gets a channel for each category.

    Attributes:
        ordinary: The lowest and the highest value of training, but for any that lie far from all others.
        robust: Whether values far outside that range are drawn in by ``softly_bounded``. They keep their order.
        dated: Whether the values are dates, counted in days. ``day_first`` is the order that those of training showed.
        missing: The numbers that the user has declared to mean no value.
    """

    name: str
    mean: float = 0.0
    deviation: float = 1.0
    categories: tuple[str, ...] | None = None
    # A run's hash of its data covers the repr, which must therefore stay as it is.
    ordinary: tuple[float, float] | None = field(default=None, repr=False)
    robust: bool = field(default=False, repr=False)
    dated: bool = field(default=False, repr=False)
    day_first: bool | None = field(default=None, repr=False)
    missing: tuple[float, ...] = field(default=(), repr=False)


def fit_numbers(name: str, values: np.ndarray, robust: bool) -> Column:
    """With ``robust``, a few far values do not decide the mean and the deviation."""
    known = np.sort(values[~np.isnan(values)])  # sorted, so that the order of the rows changes no digit
    ends = ordinary_range(torch.from_numpy(known)[:, None, None], TAIL).flatten()
    if robust:
        known = known[~is_far(torch.from_numpy(known), ends).numpy()]
    # Of a column of zeros, or an empty one, training shows no range.
    low, high = ends.tolist() if ends.isfinite().all() else (-LARGEST, LARGEST)
    if np.count_nonzero(known) <= SPARSE_BELOW * len(known):  # flags and counts of words stay sparse
        mean, deviation = 0.0, float(np.abs(known).max(initial=0)) or 1.0
    else:
        mean, deviation = float(known.mean()), float(known.std()) if known[0] < known[-1] else 1.0
    return Column(name, mean, deviation, None, (low, high), robust)


def fit_channels(x: Tensor, name: str = "x") -> tuple[Column, ...]:
    """For the ``x`` of a graph. Channels of a usual size, such as flags and embeddings, are left as they are."""
    channels = []
    for number, values in enumerate(x.numpy().T):
        column = fit_numbers(f"{name}[:, {number}]", values.astype(np.float64), robust=True)
        is_narrow = column.mean != 0 and column.deviation < NARROWEST
        is_usual = abs(column.mean) + column.deviation <= LARGEST and not is_narrow
        channels.append(replace(column, mean=0.0, deviation=1.0) if is_usual else column)
    return tuple(channels)


def scaled(x: Tensor, columns: Sequence[Column], describe: Callable[[int], str]) -> Tensor:
    """``[rows, columns]`` in float32, with a warning of any far values. ``describe`` names a row."""
    numbers = [(column.mean, column.deviation, *(column.ordinary or (-np.inf, np.inf))) for column in columns]
    mean, deviation, low, high = torch.tensor(numbers, dtype=torch.float64).T
    margin = (MARGIN * (high - low)).where(torch.tensor([column.robust for column in columns]), torch.inf)
    least, most = (low - margin - mean) / deviation, (high + margin - mean) / deviation
    out, found = torch.empty(x.shape), []
    for rows in torch.arange(len(x)).split(max(BLOCK // len(columns), 1)):
        block = x[rows].double()
        out[rows] = softly_bounded((block - mean) / deviation, least, most).nan_to_num(0).float()
        found.append(is_far(block, torch.stack([low, high])).nonzero() + torch.tensor([rows[0], 0]))
    if len(places := torch.cat(found)):
        row, place = places[0].tolist()
        warnings.warn(
            f"{describe(row)} has {float(x[row, place]):.10g} for {quote(columns[place].name)}, far outside the usual "
            f"values of training{and_more(len(places))}. It is used as it is. If it is a mistake or marks a gap, "
            "correct it.",
            stacklevel=2,
        )
    return out
