"""What the errors at the readings around a gap tell of the error inside it.

The linear estimates leave out the reading at their own place, so each reading shows an error, at no further cost.
"""

import torch
from torch import Tensor

from graphmamba.tasks.series.impute.cues import SHORT, Distances, Linear
from graphmamba.tasks.series.impute.departures import Departures
from graphmamba.tasks.series.impute.kernels import decayed_sums
from graphmamba.tasks.series.impute.readings import Brackets

BRIEF, RECENT = 2, 24  # steps: the time scales of the size of the errors
BURST = 3  # times the recent errors, from which those of the nearest steps count instead
PRIOR = 0.25  # the weight, in readings, of a node's usual error
WIDER = 0.4  # by this share of the nearby errors, those of fills that the model did not make are taken to be larger
HEAVY = 8  # usual errors, beyond which one counts with its logarithm
# The ranges over which the fills pass from the model to the nearby readings.
JUMP = 4, 8  # two errors in a row, in usual errors
BIAS, ONE_SIDED = (
    (0.6, 1.2),
    (0.6, 0.9),
)  # the running mean of the errors: in usual errors, and over that of their sizes
LARGE, WORSE = (1, 2), (1.25, 2)  # the latter: in usual errors, and over that of the estimates that would take over
SHARPNESS = 4  # a candidate's weight falls with this power of its error


class Nearby:
    """Tensors are ``[nodes, targets, steps]`` in units of ``z``. ``unit`` is each node's usual error."""

    def __init__(self, departures: Departures, unit: Tensor) -> None:
        self.departures, self.readings, self.unit = departures, departures.ordinary, unit
        self.brackets = Brackets.of(~departures.lasting.isnan(), self.readings.position)

    def correction(self, linear: Linear) -> tuple[Tensor, Tensor]:
        """A share from 0 to 1, and estimates that assume no level. They are to take that share of the model's place.

        The share is 0 unless the errors around a place lie on one side, or are unusually large and larger than those
        of these estimates. That is so at a new level of the node, or of one of its peers.
        """
        departures, brackets = self.departures, self.brackets
        error = departures.errors(departures.carried + linear.first) / self.unit
        bias, size = (self._mean(x, 2) for x in (error, error.abs()))
        share = _ramp(bias.abs(), BIAS) * _ramp(bias.abs() / size.clamp(min=1e-9), ONE_SIDED)
        share, large = share.maximum(_ramp(brackets.borne_out(error, 1).abs(), JUMP)), _ramp(size, LARGE)
        if not ((share + large) > 0).any():
            return torch.zeros_like(share), departures.shared

        estimates = self._mixed(linear)
        share = share.maximum(large * _ramp(size / self._size(estimates, 2).clamp(min=1e-9), WORSE))
        return brackets.interpolated(share).nan_to_num(0), estimates

    def error(self, estimates: Tensor, unchecked: Tensor, share: Tensor | float = 0) -> Tensor:
        """The size of the errors of ``estimates`` nearby, or at this time in other cycles; NaN without readings.

        Where ``unchecked``, those of an interpolation without the stray values stand in.
        Means are taken of square roots, which follow any change of scale and yet give a flood's edges little weight.
        """
        departures = self.departures
        estimates = self.brackets.interpolated(departures.lasting).where(unchecked, estimates)
        roots = departures.errors(estimates).abs().sqrt().float()
        sums = (decayed_sums(roots, (-self.readings.elapsed / steps).exp()) for steps in (RECENT, BRIEF))
        recent, brief = (((total + PRIOR * self.unit.sqrt()) / (count + PRIOR)).square() for total, count in sums)
        size = self.brackets.interpolated(recent.maximum(brief / BURST))
        for profile, _ in self.readings.profiles(roots)[:1]:
            size = size.maximum(profile.square() - size)
        return size * (1 + WIDER * (departures.carried.abs() / self.unit + share).clamp(max=1))

    def _mixed(self, linear: Linear) -> Tensor:
        """Several guides, each plus the node's distance from it, weighted by how well they did nearby."""
        z, shared, candidates, errors = self.departures.lasting.float(), self.departures.shared, [], []
        distances, depth = Distances(z, self.readings), 1 - 1 / self.brackets.nearest.clamp(min=1)
        guides = [(x, shared) for x in (torch.zeros_like(z), *linear.profile)]
        own = [profile for profile, _ in self.readings.profiles(z)[:1]]
        for series, added in guides + [(x, torch.zeros_like(shared)) for x in (linear.regressions[0], *own)]:
            guide = distances.around(series)
            candidates += [guide.line + added, guide.short + added]
            line, short = (self.brackets.interpolated(self._size(x, 1e-3)) for x in candidates[-2:])
            errors += [line.lerp(short.maximum(line), depth), short]  # deep in a gap, the ends are no nearer than that
        weights = (-SHARPNESS * torch.stack(errors).nan_to_num(1).clamp(min=1e-9).log()).double().softmax(0)
        return (weights * torch.stack(candidates)).sum(0)

    def _size(self, estimates: Tensor, zeros: float) -> Tensor:
        return self._mean(self.departures.errors(estimates).abs() / self.unit, zeros)

    def _mean(self, x: Tensor, zeros: float) -> Tensor:
        """Of the other readings nearby, and of so many ``zeros``. It is taken of their asinh, so that none decides."""
        total, count = decayed_sums((x.float() / HEAVY).asinh(), (-self.readings.elapsed / SHORT).exp())
        return HEAVY * (total / (count + zeros)).sinh()


def _ramp(x: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((x - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)
