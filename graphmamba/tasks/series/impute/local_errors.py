"""What the errors at the readings around a gap tell of the error inside it.

The linear estimates leave out the reading at their own place, so each reading shows an error, at no further cost.
"""

from functools import cached_property

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.extremes import Extremes
from graphmamba.tasks.series.impute.features import SHORT, Residuals
from graphmamba.tasks.series.impute.kernels import decayed_sums
from graphmamba.tasks.series.impute.linear import LinearEstimates

BRIEF, RECENT = 2, 24  # steps: the time scales of the size of the errors
BURST = 3  # times the recent errors, from which those of the nearest steps count instead
PRIOR = 0.25  # the weight, in readings, of a node's usual error
WIDER = 0.4  # by this share of the nearby errors, those of fills that the model did not make are taken to be larger
HEAVY = 8  # usual errors, beyond which one counts with its logarithm
# The ranges over which the fills pass from the model to the nearby readings.
JUMP = 4, 8  # two errors in a row, in usual errors
BIAS = 0.6, 1.2  # the running mean of the errors, in usual errors
ONE_SIDED = 0.6, 0.9  # the same, over the running mean of their sizes
LARGE = 1, 2  # that mean of their sizes, in usual errors
WORSE = 1.25, 2  # the same, over that of the estimates that would take over
SHARPNESS = 4  # a candidate's weight falls with this power of its error


class LocalErrors:
    """Tensors are ``[nodes, targets, steps]`` in units of ``z``. ``unit`` is each node's usual error."""

    def __init__(self, extremes: Extremes, linear: LinearEstimates) -> None:
        self.extremes, self.linear, self.unit = extremes, linear, linear.statistics.noise
        self.readings, self.nearest = linear.readings, linear.nearest

    @cached_property
    def correction(self) -> tuple[Tensor, Tensor]:
        """A share from 0 to 1, and estimates that assume no level. They are to take that share of the model's place.

        The share is 0 unless the errors around a place lie on one side, or are unusually large and larger than those
        of these estimates. That is so at a new level of the node, or of one of its peers.
        """
        extremes, nearest = self.extremes, self.nearest
        error = extremes.errors(extremes.carried + self.linear.autoregression) / self.unit
        bias, size = (self._mean(x, 2) for x in (error, error.abs()))
        share = _ramp(bias.abs(), BIAS) * _ramp(bias.abs() / size.clamp(min=1e-9), ONE_SIDED)
        share, large = share.maximum(_ramp(nearest.borne_out(error, 1).abs(), JUMP)), _ramp(size, LARGE)
        if not ((share + large) > 0).any():
            return torch.zeros_like(share), extremes.shared

        estimates = self._mixed()
        share = share.maximum(large * _ramp(size / self._mean_size(estimates, 2).clamp(min=1e-9), WORSE))
        return nearest.interpolated(share).nan_to_num(0), estimates

    def size(self, estimates: Tensor, unchecked: Tensor, share: Tensor | float = 0) -> Tensor:
        """The size of the errors of ``estimates`` nearby, or at this time in other cycles; NaN without readings.

        Where ``unchecked``, those of an interpolation without the stray values stand in.
        Means are taken of square roots, which follow any change of scale and yet give a flood's edges little weight.
        """
        extremes = self.extremes
        estimates = self.nearest.interpolated(extremes.lasting).where(unchecked, estimates)
        roots = extremes.errors(estimates).abs().sqrt().float()
        sums = (decayed_sums(roots, (-self.readings.elapsed / steps).exp()) for steps in (RECENT, BRIEF))
        recent, brief = (((total + PRIOR * self.unit.sqrt()) / (count + PRIOR)).square() for total, count in sums)
        size = self.nearest.interpolated(recent.maximum(brief / BURST))
        for profile, _ in self.readings.profiles(roots)[:1]:
            size = size.maximum(profile.square() - size)
        return size * (1 + WIDER * (extremes.carried.abs() / self.unit + share).clamp(max=1))

    def _mixed(self) -> Tensor:
        """Several baselines, each plus the node's residual from it, weighted by how well they did nearby."""
        z, shared, candidates, errors = self.extremes.lasting.float(), self.extremes.shared, [], []
        residuals, depth = Residuals(z, self.nearest, self.readings.elapsed), 1 - 1 / self.nearest.distance.clamp(min=1)
        # The first of these know nothing of departures, and get those that other cycles or the peers show.
        blind = self.linear.baselines["mean"], *(x.value for x in self.linear.profiles[-1:])
        others = self.linear.baselines["regression"], *(x.value for x in self.readings.profiles(z)[:1])
        for baseline, added in [(x, shared) for x in blind] + [(x, torch.zeros_like(shared)) for x in others]:
            moved = residuals.added_to(baseline)
            candidates += [moved["line"] + added, moved["short"] + added]
            line, short = (self.nearest.interpolated(self._mean_size(x, 1e-3)) for x in candidates[-2:])
            errors += [line.lerp(short.maximum(line), depth), short]  # deep in a gap, the ends are no nearer than that
        weights = (-SHARPNESS * torch.stack(errors).nan_to_num(1).clamp(min=1e-9).log()).double().softmax(0)
        return (weights * torch.stack(candidates)).sum(0)

    def _mean_size(self, estimates: Tensor, zeros: float) -> Tensor:
        return self._mean(self.extremes.errors(estimates).abs() / self.unit, zeros)

    def _mean(self, x: Tensor, zeros: float) -> Tensor:
        """Of the other readings nearby, and of so many ``zeros``. It is taken of their asinh, so that none decides."""
        total, count = decayed_sums((x.float() / HEAVY).asinh(), (-self.readings.elapsed / SHORT).exp())
        return HEAVY * (total / (count + zeros)).sinh()


def _ramp(x: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((x - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)
