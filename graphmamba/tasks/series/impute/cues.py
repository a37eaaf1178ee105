"""What the network is told of each reading: many simple estimates of it, and how far each can be trusted.

A *guide* is a series that a node's own should follow: a constant, a seasonal profile, a regression on its peers, or its
neighbours' mean. The node's distance from a guide is known wherever it has a reading, and is carried into a gap from
both ends. A guide plus such a distance is a *candidate*.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from data_pipelines.influence import softly_bounded
from graphmamba.tasks.series.impute.kernels import decayed_sums
from graphmamba.tasks.series.impute.readings import Brackets, Readings, bridged
from graphmamba.tasks.series.impute.sensors import ANOMALIES, LEVELS, Sensors
from graphmamba.tasks.series.impute.settings import ImputeSettings
from graphmamba.tasks.series.statistics import squashed

SHORT, LONG = 6, 96  # steps: the time scales of the running means of a distance
SHARPNESS = 16  # an autoregression's weight in the first estimate falls with this power of its error
BLIND = 12  # steps from any reading of a node or its peers, at which only the profile is left to go by
WAYS = 4  # candidates of each guide
GAIN = 2  # makes the differences between candidates, which are small, about as large as the other inputs


def cue_counts(seasons: int, settings: ImputeSettings) -> tuple[int, int]:
    """The number of cues, and of the candidates among them."""
    if settings.readings_only:
        return 2, 0
    guides = 3 + seasons + (seasons > 0)
    candidates = WAYS * guides + 3 + (seasons > 0)
    return candidates + 2 * guides + seasons + 12, candidates


@dataclass(frozen=True)
class Cues:
    """Of some ``Readings``.

    Attributes:
        first: ``[nodes, targets, steps]``, a first estimate of ``z``.
        rows: ``[cues, nodes, targets, steps]``. The first are the candidates, as ``GAIN·(candidate − first)``.
        beside: ``[channels, nodes, steps]``, the variables that are only read, and where those are missing.
        linear: What the candidates were made of, if there are any.
    """

    first: Tensor
    rows: Tensor
    beside: Tensor
    linear: "Linear | None"


@dataclass(frozen=True)
class Linear:
    """The estimates that need no network, each ``[nodes, targets, steps]``.

    Attributes:
        regressions: On the peers: of the readings and, if there are seasons, of their distances from the profile.
        smoothed: What the autoregression of each of those gives.
        first: The mix of the latter.
        profile: That of the longest season, if there is one.
        around: The neighbours' mean.
        heard: The share of the neighbours that have a reading.
        left: The share of the variance that the first regression leaves.
    """

    regressions: list[Tensor]
    smoothed: list[Tensor]
    first: Tensor
    profile: list[Tensor]
    around: Tensor
    heard: Tensor
    left: Tensor

    @classmethod
    def of(
        cls,
        x: Tensor,
        profiles: list[tuple[Tensor, Tensor]],
        at: Tensor,
        sensors: Sensors,
        used: int,
        fold: Tensor | None,
    ) -> Self:
        """``x`` is ``z`` of all variables, and ``at`` the steps' positions."""
        targets = sensors.targets
        has_peers = (sensors.peers[LEVELS, :, 0] >= 0).view(-1, targets, 1) & sensors.familiar[:, None, None]
        around, heard = sensors.around(x[:, :targets])
        around = bridged(around, at)
        level, left = sensors.regressed(LEVELS, x, fold, used)
        blind = Brackets.of(~(level.isnan() & x[:, :targets].isnan()), at).nearest.sub_(1).div_(BLIND).clamp_(0, 1)
        level = bridged(level, at).where(has_peers, around)
        smooth = sensors.smoothed(LEVELS, x, level, at, fold)
        if not profiles:
            return cls([level], [smooth], smooth, [], around, heard, left)

        profile = profiles[-1][0]
        anomaly = bridged(sensors.regressed(ANOMALIES, x - profile, fold, used)[0], at)
        seasonal = anomaly, sensors.smoothed(ANOMALIES, x - profile, anomaly, at, fold)
        # A node without a profile of its own has nothing to add the anomaly to.
        usable = profiles[0][1][:, :targets] > 1e-3
        second = [(profile[:, :targets] + y).where(usable, z) for y, z in zip(seasonal, (level, smooth), strict=True)]
        errors = sensors.equations[:, 0, :, 0, -1].clamp(min=1e-9).reciprocal(), sensors.covariance[:, 0, :, -1, -1]
        near, far = ((-SHARPNESS * y.log()).softmax(0)[ANOMALIES].view(-1, targets, 1) for y in errors)
        share = near.lerp(far, blind) * sensors.familiar[:, None, None]
        first = smooth.lerp(second[1], share)
        return cls([level, second[0]], [smooth, second[1]], first, [profile[:, :targets]], around, heard, left)


@torch.autocast("cpu", enabled=False)  # a solver needs all its digits
def cues_of(readings: Readings, sensors: Sensors, settings: ImputeSettings, fold: Tensor | None = None) -> Cues:
    """In training, ``fold`` picks each step's regressions."""
    everything, targets = sensors.encoded(readings.values), sensors.targets
    z, inputs = everything[:, :targets], everything[:, targets:]
    present = ~z.isnan()
    beside = torch.cat([softly_bounded(inputs.nan_to_num(0), -5, 5), inputs.isnan()], 1).transpose(0, 1)
    if settings.readings_only:
        return Cues(torch.zeros_like(z), torch.stack([z.nan_to_num(0), present]), beside, None)

    profiles, distances = readings.profiles(everything), Distances(z, readings)
    linear = Linear.of(everything, profiles, readings.position, sensors, settings.peers, fold)
    first, seasonal = linear.first, [profile[:, :targets] for profile, _ in profiles]
    guides = [distances.around(x) for x in (*linear.regressions, linear.around, *seasonal, torch.zeros_like(z))]

    brackets, rows = distances.brackets, torch.empty(cue_counts(len(profiles), settings)[0], *z.shape)
    candidates = [x for guide in guides for x in (guide.itself, guide.line, guide.short, guide.long)]
    candidates += [end.where(~end.isnan(), first) for end in brackets.ends(z)]
    candidates += linear.smoothed
    for row, candidate in zip(rows, candidates, strict=False):
        torch.sub(candidate, first, out=row).mul_(GAIN)
    described = [x for guide in guides for x in (guide.rise, guide.scatter)]
    described += [weight[:, :targets].log1p() / 2 for _, weight in profiles]
    described += [(x.clamp(max=1e4).log1p() - 2) / 2 for x in (brackets.since, brackets.until)]
    described += [1 / brackets.since.clamp(min=1), 1 / brackets.until.clamp(min=1), brackets.later - 0.5]
    described += [present, squashed(GAIN * (z - first).nan_to_num(0)), z.where(present, first).clamp(-5, 5)]
    described += [linear.left.clamp(min=1e-3).log() / 3, linear.heard]
    described += [distances.weight / (2 * LONG), sensors.familiar[:, None, None]]
    for row, cue in zip(rows[len(candidates) :], described, strict=True):
        row.copy_(cue)
    return Cues(first, rows, beside, linear)


@dataclass(frozen=True)
class Guide:
    """The guide itself; plus the distance as interpolated, and as its two running means; and how it moves."""

    itself: Tensor
    line: Tensor
    short: Tensor
    long: Tensor
    rise: Tensor
    scatter: Tensor


class Distances:
    """Carries the distance of ``z`` from a guide to every step. A reading has no part in what its own step gets."""

    def __init__(self, z: Tensor, readings: Readings) -> None:
        self.z, self.brackets = z, Brackets.of(~z.isnan(), readings.position)
        self._alone = self.brackets.nearest.isinf()
        self._short, self._long = ((-readings.elapsed / steps).exp() for steps in (SHORT, LONG))
        self.weight = decayed_sums(z, self._long)[1]

    def around(self, guide: Tensor) -> Guide:
        distance = self.z - guide
        before, after = (x.nan_to_num_(0).masked_fill_(self._alone, 0) for x in self.brackets.ends(distance))
        long = decayed_sums(distance, self._long)[0] / (self.weight + 1)
        total, weight = decayed_sums(distance, self._short)
        short = (total + 0.01 * long) / (weight + 0.01)
        scatter = decayed_sums((distance - long).abs(), self._long)[0] / (self.weight + 1)
        line = torch.lerp(before, after, self.brackets.later)
        rise = squashed(after - before)
        return Guide(guide, guide + line, guide + short, guide + long, rise, (scatter + 0.02).log() / 2 + 0.7)
