"""Means and deviations of a series. They are given the training steps only."""

import pandas as pd
import torch
from torch import Tensor

from data_pipelines.influence import softly_bounded
from graphmamba.tasks.series.clock import FOLDS, Clock

BLOCK = 1 << 22  # numbers at a time, so that float64 copies stay small
CLIP = 10  # deviations


def _blocks(values: Tensor) -> int:
    return max(BLOCK // max(values[0].numel(), 1), 1)


def mean_and_deviation(values: Tensor, per_node: bool, narrow_constants: bool = False) -> tuple[Tensor, Tensor]:
    """Both ``[nodes, variables]``, in the type of ``values``. An unseen node gets the figures of all nodes together.

    So does a constant one, unless ``narrow_constants`` gives it a thousandth of its own size.
    """
    blocks = values.split(_blocks(values))
    count = sum((block.isfinite().sum(0) for block in blocks), torch.zeros(()))
    own = sum(block.double().nansum(0) for block in blocks) / count.clamp(min=1)
    squares = sum((block - own).square().nansum(0) for block in blocks)

    everywhere = count.sum(0).clamp(min=1)
    mean = (own * count).sum(0) / everywhere
    deviation = ((squares + count * (own - mean).square()).sum(0) / everywhere).sqrt()
    deviation = deviation.where(deviation > 0, 1)
    if not per_node:
        return mean.expand_as(own).to(values.dtype), deviation.expand_as(own).to(values.dtype)
    spread = (squares / count.clamp(min=1)).sqrt()
    varies = spread > 8 * torch.finfo(values.dtype).eps * own.abs()
    if narrow_constants:
        size = own.abs().where(own != 0, spread.where(varies, deviation).amin(0))
        deviation = (1e-3 * size).where(count > 1, deviation)
    return own.where(count > 0, mean).to(values.dtype), spread.where(varies, deviation).to(values.dtype)


def standardised(values: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    """Float32, and 0 where missing. Beyond ``CLIP`` deviations a value grows only with its logarithm."""
    return softly_bounded(((values - mean) / deviation).nan_to_num(0), -CLIP, CLIP).float()


def squashed(x: Tensor) -> Tensor:
    """Nearly ``2x`` for small differences, and a square root for large ones."""
    return x * x.abs().mul_(0.5).add_(0.25).rsqrt_()


def seasonal_means(values: Tensor, times: pd.Index, clock: Clock, unseen: Tensor) -> tuple[Tensor, Tensor]:
    """Each node's mean in each season, ``[seasons, nodes, variables]``; and the same without each fold in turn.

    A season without readings takes the same time on the other kind of day, failing that the node's mean, and
    for a node without readings ``unseen``.
    """
    cell = clock.fold(times) * clock.seasons + clock.season(times)
    totals = torch.zeros(2, FOLDS * clock.seasons, *values.shape[1:], dtype=torch.float64)
    for block, index in zip(values.split(_blocks(values)), cell.split(_blocks(values)), strict=True):
        totals.index_add_(1, index, torch.stack([block.nan_to_num(0), block.isfinite()]).double())
    by_fold = totals.unflatten(1, (FOLDS, clock.seasons))
    whole = by_fold.sum(1)
    overall = torch.div(*whole.sum(1))
    overall = overall.where(overall.isfinite(), unseen)

    def means(total: Tensor, count: Tensor) -> Tensor:
        mean = (total / count).where(count > 0, torch.nan)
        mean = mean.where(mean.isfinite(), mean.roll(clock.slots, 0))
        return mean.where(mean.isfinite(), overall).to(values.dtype)

    return means(*whole), torch.stack([means(*whole - fold) for fold in by_fold.unbind(1)])
