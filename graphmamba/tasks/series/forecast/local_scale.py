"""Frees readings of their unit and level, by each node's own recent past."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_pipelines.influence import softly_bounded

OFFSET = 0.3  # of a node's level, added before the logarithm so that the noise of small counts does not dominate
TYPICAL_LOG_SPREAD = 0.5
BOUND = 12  # spreads, beyond which a reading counts only by its logarithm
MAX_LOG = 10  # a forecast is at most 22,000 times the level


def present(x: Tensor) -> Tensor:
    """1 where ``x`` is not NaN, and else 0. On a CPU, booleans would take several times as long."""
    return torch.eq(x, x, out=torch.empty_like(x))


def present_mean(x: Tensor, dim: int) -> Tensor:
    """The mean of what is not NaN, which keeps ``dim``. It is several times faster than ``nanmean``."""
    return x.nan_to_num(0).sum(dim, keepdim=True) / present(x).sum(dim, keepdim=True)


@dataclass(frozen=True)
class LocalScale:
    """``z = (g((x − origin) / unit) − centre) / spread``, where ``g`` is a logarithm or does nothing.

    Below zero, the logarithm goes on as a straight line.

    Each part is ``[batch, nodes, targets]``, and is taken from a sample of that node's readings before the forecast.
    So the network sees the same numbers whatever the unit is, and after the level has changed.

    Attributes:
        relative_size: What ``z`` has lost: the node's size beside the others', like ``relative_spread``.
    """

    origin: Tensor
    unit: Tensor
    centre: Tensor
    spread: Tensor
    logged: Tensor
    relative_size: Tensor
    relative_spread: Tensor

    @classmethod
    def of(cls, sample: Tensor, mean: Tensor, deviation: Tensor, seen: Tensor, multiplicative: Tensor) -> Self:
        """``sample`` is ``[batch, ·, nodes, targets]``, the latest first. A node without readings is as in training.

        Training gave ``mean`` and ``deviation`` ``[nodes, targets]``, and has ``seen`` ``[nodes, 1]`` some nodes. A
        target that is ``multiplicative`` ``[targets]`` changes by factors, as counts do, and is read in logarithms.
        """
        typical_mean, typical_deviation = (x.where(seen, torch.nan).nanmedian(0).values for x in (mean, deviation))
        reach = (BOUND * deviation).where(seen, torch.inf)
        sample = _trimmed(sample.detach().double(), reach)  # an explanation holds the scale fixed
        logged = multiplicative & ~(sample < 0).any(1)  # summer's temperatures only look like counts
        level = present_mean(sample, 1)[:, 0]
        variance = present_mean((sample - level[:, None]).square(), 1)[:, 0].nan_to_num(0)
        level = level.where(level.isfinite(), mean)

        # A quiet spell says little of how far a node can move, so half of the variance is what nodes usually have.
        usual = typical_deviation.clamp(deviation / 3, deviation * 3).square()
        usual = usual.where(seen | (variance == 0), variance)
        width = ((variance + usual) / 2).sqrt()
        unit = level.clamp(min=mean.abs() * (seen * 0.02 + 1e-9)).clamp(min=1e-30).where(logged, width)

        logs = (sample.clamp(min=0) / unit[:, None] + OFFSET).log()
        centre = present_mean(logs, 1)
        spread = ((present_mean((logs - centre).square(), 1)[:, 0].nan_to_num(0) + TYPICAL_LOG_SPREAD**2) / 2).sqrt()
        size = (unit / typical_mean).log().where(logged, (level - mean) / deviation)
        relative_spread = spread.where(logged, width / typical_deviation).log()
        return cls(
            level.masked_fill(logged, 0),
            unit,
            centre[:, 0].nan_to_num(0).masked_fill(~logged, 0).float(),
            spread.masked_fill(~logged, 1).float(),
            logged,
            *(x.nan_to_num(0).clamp(-3, 3).float() / 2 for x in (size, relative_spread)),
        )

    def scaled(self, x: Tensor) -> Tensor:
        """``z``, softly bounded, of readings ``[batch, ..., nodes, targets]``."""
        origin, unit, centre, spread, logged = self._like(x)
        # The usual cases take fewer passes, but a GPU would have to be waited for to tell them.
        if x.is_cpu and logged.all() and _lowest(z := x.to(torch.float32, copy=True)) >= 0:
            z = z.mul_(unit.reciprocal().float()).add_(OFFSET).log_()
        else:
            z = (x - origin).div_(unit).float()
            if not x.is_cpu or logged.any():
                z = ((z.clamp(min=0) + OFFSET).log() + z.clamp(max=0) / OFFSET).where(logged, z)
        z = z.sub_(centre).mul_(spread.reciprocal())
        if x.is_cpu and _lowest(z) >= -BOUND and np.fmax.reduce(z.detach().numpy(), None, initial=0) <= BOUND:
            return z
        return softly_bounded(z.clamp(-1e30, 1e30), -BOUND, BOUND)

    def restored(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The readings that have this ``z`` before it is bounded, in float64, and how much they grow with it."""
        origin, unit, centre, spread, logged = self._like(z)
        inner = z * spread + centre
        grown = inner.clamp(math.log(OFFSET), MAX_LOG).exp()
        slope = grown.where(logged, 1).detach() * spread * unit
        below = (inner - math.log(OFFSET)).clamp(max=0) * OFFSET
        return (grown - OFFSET + below).where(logged, inner) * unit + origin, slope

    def _like(self, x: Tensor) -> list[Tensor]:
        shape = len(x), *[1] * (x.dim() - 3), *x.shape[-2:]
        return [part.view(shape) for part in (self.origin, self.unit, self.centre, self.spread, self.logged)]


def _lowest(x: Tensor) -> float:
    """At most 0, and without the NaN. On a CPU this is one pass, and torch would take two and a copy."""
    return np.fmin.reduce(x.detach().numpy(), None, initial=0)


def excess(z: Tensor) -> Tensor:
    """What the bound of ``LocalScale.scaled`` has taken from ``z``."""
    beyond = z - z.clamp(-BOUND, BOUND)
    return beyond.sinh() - beyond


def _trimmed(sample: Tensor, reach: Tensor) -> Tensor:
    """Keeps stray readings from setting the scale. They still reach the network, on the scale of the others.

    The highest and the lowest count as the next ones, and none as further than ``reach`` from the median. Only a level
    on which two of the latest three readings agree may lie anywhere.
    """
    high, low = (sign * _second_highest((sign * sample).nan_to_num(-torch.inf)) for sign in (1, -1))
    median, now = (x.nanmedian(1, keepdim=True).values for x in (sample, sample[:, :3]))
    trimmed = sample.clamp(low, high).where(low <= high, sample)
    return trimmed.clamp((median - reach).fmin(now), (median + reach).fmax(now))


def _second_highest(x: Tensor) -> Tensor:
    return x.scatter(1, x.max(1, keepdim=True).indices, -torch.inf).amax(1, keepdim=True)
