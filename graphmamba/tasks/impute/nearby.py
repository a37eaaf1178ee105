"""What the errors at the readings around a gap tell of the error inside it.

The linear estimates leave out the reading at their own place, so each reading shows an error, at no further cost.
"""

import torch
from torch import Tensor

from graphmamba.tasks.impute.cues import SHORT, Distances, Linear
from graphmamba.tasks.impute.departures import Departures
from graphmamba.tasks.impute.kernels import decayed_sums
from graphmamba.tasks.impute.readings import Brackets

BRIEF, RECENT = 2, 24  # steps: the time scales of the size of the errors
BURST = 3  # times the recent errors, from which those of the nearest steps count instead
WIDER = 0.4  # by this share of the nearby errors, those of fills that the model did not make are taken to be larger
HEAVY = 8  # usual errors, beyond which one counts with its logarithm
# The ranges over which the fills pass from the model to the nearby readings. In usual errors: two errors in a row, and
# the running means of the errors and of their sizes. Then the share of one mean in the other, and the model's errors
# over those of the nearby readings.
JUMP, BIAS, LARGE, ONE_SIDED, WORSE = (4, 8), (0.6, 1.2), (1, 2), (0.6, 0.9), (1.25, 2)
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
        bias, size = (self._mean(x, SHORT, 0, 2) for x in (error, error.abs()))
        share = _ramp(bias.abs(), BIAS) * _ramp(bias.abs() / size.clamp(min=1e-9), ONE_SIDED)
        share, large = share.maximum(_ramp(brackets.borne_out(error, 1).abs(), JUMP)), _ramp(size, LARGE)
        if not ((share + large) > 0).any():
            return torch.zeros_like(share), departures.shared

        estimates = self._mixed(linear)
        share = share.maximum(large * _ramp(size / self._size(estimates, SHORT, 0, 2).clamp(min=1e-9), WORSE))
        return brackets.interpolated(share).nan_to_num(0), estimates

    def error(self, estimates: Tensor, share: Tensor | float = 0) -> Tensor:
        """The size of the recent errors of ``estimates`` on both sides; NaN for a node without readings."""
        recent, brief = (self._size(estimates, steps, 0.5, 0.5) for steps in (RECENT, BRIEF))
        unusual = (self.departures.carried.abs() / self.unit + share).clamp(max=1)
        return self.unit * self.brackets.interpolated(recent.maximum(brief / BURST)) * (1 + WIDER * unusual)

    def _mixed(self, linear: Linear) -> Tensor:
        """Several guides, each plus the node's distance from it, weighted by how well they did nearby."""
        z, shared, candidates, errors = self.departures.lasting.float(), self.departures.shared, [], []
        distances, depth = Distances(z, self.readings), 1 - 1 / self.brackets.nearest.clamp(min=1)
        guides = [(x, shared) for x in (torch.zeros_like(z), *linear.profile)]
        own = [profile for profile, _ in self.readings.profiles(z)[:1]]
        for series, added in guides + [(x, torch.zeros_like(shared)) for x in (linear.regressions[0], *own)]:
            guide = distances.around(series)
            candidates += [guide.line + added, guide.short + added]
            line, short = (self.brackets.interpolated(self._size(x, SHORT, 0, 1e-3)) for x in candidates[-2:])
            errors += [line.lerp(short.maximum(line), depth), short]  # deep in a gap, the ends are no nearer than that
        weights = (-SHARPNESS * torch.stack(errors).nan_to_num(1).clamp(min=1e-9).log()).double().softmax(0)
        return (weights * torch.stack(candidates)).sum(0)

    def _size(self, estimates: Tensor, steps: int, prior: float, weight: float) -> Tensor:
        return self._mean(self.departures.errors(estimates).abs() / self.unit, steps, prior, weight)

    def _mean(self, x: Tensor, steps: int, prior: float, weight: float) -> Tensor:
        """Of the other readings, which fade over so many ``steps``, and of a ``prior`` that weighs as ``weight`` do.

        It is taken of their asinh, so that the edges of one flood do not widen a week of intervals.
        """
        total, count = decayed_sums((x.float() / HEAVY).asinh(), (-self.readings.elapsed / steps).exp())
        return HEAVY * ((total + weight * prior / HEAVY) / (count + weight)).sinh()


def _ramp(x: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((x - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)
