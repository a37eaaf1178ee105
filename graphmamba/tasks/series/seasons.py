"""Finds the seasons of a series: the numbers of steps after which its readings repeat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from data_pipelines.series.period import MONTHLY, parse_period
from data_pipelines.series.series import Series
from graphmamba.errors import SettingError
from graphmamba.tasks.series.clock import Clock

MAX_SEASONS = 2
MIN_CYCLES = 2  # of a season in the training period
MAX_NODES, MAX_STEPS = 64, 50_000  # that the search by autocorrelation reads
MIN_PROMINENCE = 0.2  # of a peak of the autocorrelation
MAX_MULTIPLE = 14


@dataclass(frozen=True)
class Season:
    """Readings repeat after ``steps`` steps, and a model reads so many earlier ``cycles``."""

    steps: int
    cycles: int


def find_seasons(series: Series, clock: Clock, train_end: int, stated: list[int] | None = None) -> list[int]:
    """The seasons that the training period holds twice, in steps and the shortest first. Uneven steps have none.

    They are among those that ``task.seasons`` has ``stated``, or else the calendar or the autocorrelation shows them.
    """
    if stated and not clock.even:
        raise SettingError("task.seasons counts steps, and this series' steps are uneven. Set dataset.step.")
    if stated is not None:
        return [steps for steps in sorted(set(stated)) if MIN_CYCLES * steps <= train_end]
    if not clock.even:
        return []
    if isinstance(clock.period, str):
        found = list(calendar_seasons(clock).values())
    else:
        every = -(-len(series.nodes) // MAX_NODES)
        found = autocorrelation_seasons(series.values[max(train_end - MAX_STEPS, 0) : train_end, ::every, 0])
    return [steps for steps in found if MIN_CYCLES * steps <= train_end][:MAX_SEASONS]


def calendar_seasons(clock: Clock) -> dict[str, int]:
    """The steps in a day, a week and a year, as far as those are whole numbers above 1. Closed hours have no steps."""
    if not (clock.even and isinstance(clock.period, str)):
        return {}
    day, week = clock.steps_per_day, clock.steps_per_week
    year, offset = 52 * (week or 0), parse_period(clock.period).offset  # 52 weeks keep the day of the week
    if offset.rule_code in MONTHLY and 12 % offset.n == 0:
        year = 12 // offset.n
    return {name: steps for name, steps in (("day", day), ("week", week), ("year", year)) if steps and steps > 1}


def autocorrelation_seasons(readings: Tensor) -> list[int]:
    """From ``[steps, nodes]``: the first high peak of the autocorrelation, and a multiple of it that stands out."""
    from scipy.signal import find_peaks  # slow to import, and prediction does not need it

    correlation = _autocorrelation(readings)[: len(readings) // MIN_CYCLES + 2]
    noise = 6 / max(int(readings.isfinite().sum()), 1) ** 0.5
    peaks = find_peaks(correlation, height=noise, prominence=max(MIN_PROMINENCE, noise))[0]
    if not len(peaks):
        return []
    # Morning and evening rush hours give a lower peak within the day.
    short = int(peaks[correlation[peaks] >= 0.7 * correlation[peaks].max()][0])
    # A broad peak can be a step or two off, and that error grows with each cycle. Its multiples tell the exact length.
    near = np.arange(max(short - 1 - short // 20, 2), short + 2 + short // 20)
    multiples = np.arange(1, 1 + min((len(correlation) - 1) // near[-1], MAX_MULTIPLE))
    short = int(near[correlation[near[:, None] * multiples].sum(1).argmax()]) if len(multiples) else short
    unlike = 1 - correlation[short::short][: MAX_MULTIPLE + 1]
    dips = np.flatnonzero(unlike[1:-1] < 0.8 * np.minimum(unlike[:-2], unlike[2:]))
    return [short, *(short * (2 + int(dip)) for dip in dips[:1])]


def _autocorrelation(readings: Tensor) -> np.ndarray:
    """By lag, over all nodes. It is taken of ranks, so that neither units nor far readings count."""
    ranks = torch.from_numpy(pd.DataFrame(readings.numpy()).rank(pct=True).to_numpy(np.float64, copy=True))
    known, x = ranks.isfinite().double(), (ranks - ranks.nanmean(0)).nan_to_num(0)

    def lagged_sums(a: Tensor, b: Tensor) -> Tensor:
        first, second = (torch.fft.rfft(each, 2 * len(x), 0) for each in (a, b))
        return torch.fft.irfft((first.conj() * second).sum(1), 2 * len(x))[: len(x)]

    squares = lagged_sums(x.square(), known) + lagged_sums(known, x.square())
    return (2 * lagged_sums(x, x) / squares.clamp(min=1e-6)).numpy()
