"""Splits each reading into an ordinary part, which the model reads, and a departure, which is carried into gaps.

Regressions and a network that were fitted to river levels around 2 m make nothing sensible of 9 m, or of -999. So the
farther a reading lies outside the range of training, the more of its distance from the expected value goes around
them. That part is added to the fills wherever other readings bear it out: its neighbours in time, the same time in
other cycles, or its peers. The two parts add up to the reading.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.tasks.series.impute.linear import LinearEstimates
from graphmamba.tasks.series.impute.node_statistics import LEVELS, NodeStatistics, restored
from graphmamba.tasks.series.impute.readings import NearestReadings, Readings, filled_linearly

MARGIN = 0.25  # of the range of training: so far outside it a reading is read whole, and twice as far by half
BORNE_OUT = 3  # times the departure of a reading's neighbour in time, up to which its own is carried
CYCLES, PEERS = 3, 5  # whose departures a node may share: cycles on either side, and its closest peers
MISLEADING = 0.25  # the share of their departures that may add to a node's errors before it shares none of them


@dataclass(frozen=True)
class Extremes:
    """The tensors are ``[nodes, targets, steps]``, in float64 and in units of ``z``.

    Attributes:
        ordinary: What the model reads.
        whole: The readings. NaN is missing.
        lasting: Their ordinary part, plus as much of the departure as a neighbour in time bears out.
        shared: What other cycles or the peers show at each place, beyond an interpolation of their departures.
        carried: That, plus the interpolation of the node's own. It is added to the model's estimates.
    """

    ordinary: Readings
    whole: Tensor
    lasting: Tensor
    shared: Tensor
    carried: Tensor

    @classmethod
    @torch.autocast("cpu", enabled=False)
    def of(cls, readings: Readings, statistics: NodeStatistics) -> Self:
        z, targets, at = statistics.scaled(readings.values), statistics.targets, readings.position
        low, high = statistics.scaled(statistics.ordinary.permute(1, 2, 0)).split(1, 2)
        excess = ((low - z).maximum(z - high) / (MARGIN * (high - low)) - 1).nan_to_num(0, 0, 0).clamp(min=0)
        if not (outside := excess > 0).any():
            none = torch.zeros_like(z[:, :targets])
            return cls(readings, z[:, :targets], z[:, :targets], none, none)

        inside = LinearEstimates(readings.without(outside), statistics)
        expected = filled_linearly(inside.variables, at)
        expected[:, :targets] = inside.autoregression
        read = z.where(~outside, expected + (z - expected) / (1 + excess**4))
        far = z - read
        lasting = read + NearestReadings.of(z, at).borne_out(far, BORNE_OUT)
        read[:, targets:] = lasting[:, targets:]  # a variable that is not filled has no way around the model
        ordinary = restored(read, statistics.scale[:, :, None])[0].where(outside, readings.values)

        far = far[:, :targets].flatten(0, 1)
        shared = _shared(far, readings, _closest(statistics))
        carried = shared + _interpolated(far, NearestReadings.of(far, at))
        parts = (x.view(len(z), targets, -1) for x in (shared, carried))
        return cls(replace(readings, values=ordinary), z[:, :targets], lasting[:, :targets], *parts)

    def errors(self, estimates: Tensor) -> Tensor:
        """Those of ``estimates`` at the readings, without the part of a departure that nothing bears out."""
        borne_out = _between(self.lasting + self.shared, self.lasting, self.whole)
        return _between(estimates, borne_out, self.whole) - estimates


def _between(x: Tensor, one: Tensor, other: Tensor) -> Tensor:
    return x.clamp(one.minimum(other), one.maximum(other))


def _interpolated(far: Tensor, nearest: NearestReadings) -> Tensor:
    return nearest.interpolated(nearest.borne_out(far, BORNE_OUT)).nan_to_num(0)


def _shared(far: Tensor, readings: Readings, closest: Tensor) -> Tensor:
    """From ``[series, steps]``, by the peers or by a season: whichever shows most at a place."""
    departs, steps, shared = (far.abs() > 0).any(1), far.shape[1], torch.zeros_like(far)
    both = torch.stack([far, far.nan_to_num(0).index_put((departs,), filled_linearly(far[departs], readings.position))])

    def take(rows: Tensor, others: list[Tensor]) -> None:
        """Each of ``others`` has a series' departures, with its gaps and without. It needs a reading at both ends."""
        own = far[rows]
        nearest = NearestReadings.of(own, readings.position)
        inner = torch.stack([x - _interpolated(whole, nearest) for x, whole in others])
        unread = torch.stack([nearest.interpolated(x).isnan() for x, _ in others]) & nearest.distance.isfinite()
        found = _majority(inner.masked_fill(unread, torch.nan))
        error = own - _interpolated(own, nearest)
        harm = ((error - found).abs() - error.abs()).nansum(1, keepdim=True)
        found *= harm <= MISLEADING * found.abs().sum(1, keepdim=True)
        shared[rows] = found.where(found.abs() > shared[rows].abs(), shared[rows])

    for length in set(readings.seasons) if departs.any() else ():
        padded = F.pad(both[:, departs], (CYCLES * length,) * 2, value=torch.nan)
        take(departs, [padded.narrow(2, x * length, steps) for x in range(2 * CYCLES + 1) if x != CYCLES])
    if (rows := (departs[closest] & (closest >= 0)).sum(1) > 1).any():
        take(rows, [both[:, peer].masked_fill(peer[:, None] < 0, torch.nan) for peer in closest[rows].T])
    return shared


def _closest(statistics: NodeStatistics) -> Tensor:
    """``[nodes·targets, PEERS]``: the same variable at a node's peers, or else at its neighbours; -1 is none."""
    (nodes, variables), targets = statistics.scale.shape[:2], statistics.targets
    peers, target = statistics.peers[LEVELS].view(nodes, targets, -1), torch.arange(targets)[:, None]
    peers = F.pad(peers.where(peers % variables == target, -1) // variables, (0, PEERS), value=-1)
    peers = peers.gather(2, (peers < 0).byte().argsort(dim=2, stable=True)[..., :PEERS])
    peers[~statistics.familiar] = -1
    source, owner = statistics.edge_index[
        :, np.lexsort((-statistics.edge_weight.numpy(), statistics.edge_index[1].numpy()))
    ]
    rank = torch.arange(len(owner)) - torch.searchsorted(owner.contiguous(), owner.contiguous())
    kept = (rank < PEERS) & ~statistics.familiar[owner]
    peers[owner[kept], :, rank[kept]] = source[kept, None]
    return (peers * targets + target).where(peers >= 0, -1).flatten(0, 1)


def _majority(x: Tensor) -> Tensor:
    """Along the first axis, the median that is nearer to 0. It is 0 without two numbers, so none decides alone."""
    lower, upper = x.nanmedian(0).values, -(-x).nanmedian(0).values
    return (lower.clamp(min=0) + upper.clamp(max=0)).where((~x.isnan()).sum(0) > 1, 0)
