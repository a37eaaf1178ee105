"""Brings numbers to a scale that a network can read."""

import torch
from torch import Tensor

from data_pipelines.influence import softly_bounded

BLOCK = 1 << 22  # numbers at a time, so that float64 copies stay small
CLIP = 10  # deviations


def block_length(values: Tensor) -> int:
    """How many rows of ``values`` hold about ``BLOCK`` numbers."""
    return max(BLOCK // max(values[0].numel(), 1), 1)


def mean_and_deviation(values: Tensor, per_node: bool, narrow_constants: bool = False) -> tuple[Tensor, Tensor]:
    """Both ``[nodes, variables]``, in the type of ``values``. An unseen node gets the figures of all nodes together.

    So does a constant one, unless ``narrow_constants`` gives it a thousandth of its own size.
    """
    blocks = values.split(block_length(values))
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
