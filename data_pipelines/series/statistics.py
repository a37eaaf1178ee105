"""Means and deviations of a series. They are given the training steps only."""

import torch
from torch import Tensor

BLOCK = 1 << 22  # numbers at a time, so that float64 copies stay small


def _blocks(values: Tensor) -> int:
    return max(BLOCK // max(values[0].numel(), 1), 1)


def mean_and_deviation(values: Tensor, per_node: bool) -> tuple[Tensor, Tensor]:
    """Both ``[nodes, variables]``. A constant or unseen node gets the figures of all nodes together."""
    blocks = values.split(_blocks(values))
    count = sum((block.isfinite().sum(0) for block in blocks), torch.zeros(()))
    own = sum(block.double().nansum(0) for block in blocks) / count.clamp(min=1)
    squares = sum((block - own).square().nansum(0) for block in blocks)

    everywhere = count.sum(0).clamp(min=1)
    mean = (own * count).sum(0) / everywhere
    deviation = ((squares + count * (own - mean).square()).sum(0) / everywhere).sqrt()
    deviation = deviation.where(deviation > 0, 1)
    if not per_node:
        return mean.expand_as(own).float(), deviation.expand_as(own).float()
    spread = (squares / count.clamp(min=1)).sqrt()
    return own.where(count > 0, mean).float(), spread.where(spread > 1e-6 * own.abs(), deviation).float()


def seasonal_totals(values: Tensor, season: Tensor, seasons: int) -> tuple[Tensor, Tensor]:
    """The sum and the count of each node's readings in each season, ``[seasons, nodes, variables]``."""
    total, count = torch.zeros(2, seasons, *values.shape[1:], dtype=torch.float64)
    for block, index in zip(values.split(_blocks(values)), season.split(_blocks(values)), strict=True):
        total.index_add_(0, index, block.double().nan_to_num(0))
        count.index_add_(0, index, block.isfinite().double())
    return total, count
