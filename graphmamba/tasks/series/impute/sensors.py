"""What is known of each node: its scale, its peers and its neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.influence import softly_bounded
from data_pipelines.series.faults import ordinary_range, tempered
from data_pipelines.series.series import Edges
from graphmamba.tasks.series.impute.autoregression import fit_equations, smoothed
from graphmamba.tasks.series.impute.kernels import regressed
from graphmamba.tasks.series.impute.peers import covariances, find_peers
from graphmamba.tasks.series.impute.readings import Brackets, Readings, bridged
from graphmamba.tasks.series.metadata import SeriesMetadata
from graphmamba.tasks.series.statistics import mean_and_deviation

LEVELS, ANOMALIES = REGRESSIONS = range(2)  # what is regressed: the readings, or their distances from a profile
NEAR = 2  # steps into a long gap at which the first guess lies halfway between interpolation and regression
KNEE = 0.5  # of a node's mean, above which a multiplicative variable is read in logarithms
MAX_Z = 30
MIN_READINGS = 8  # from which a node that training did not see gets a scale of its own
ROUNDS = 8  # over which a node without readings takes after others
UNLINKED = "no readings, and neither edges nor coordinates, so filled with the mean of all nodes"


@dataclass(frozen=True)
class Sensors:
    """The model reads ``z = (y − centre) / spread``, where ``y`` is ``asinh(x / knee)``, or ``x`` if the knee is 0.

    All tensors are on the CPU.

    Attributes:
        scale: ``[nodes, variables, 3]`` in float64: the knee, the centre and the spread.
        familiar: ``[nodes]``: whether training saw the node, so that it has peers and an embedding.
        peers: ``[regressions, nodes·targets, peers]``, as ``find_peers`` gives them.
        covariance: ``[regressions, folds, nodes·targets, ·, ·]``. A saved model keeps only the one over all folds.
        equations: ``[regressions, folds, nodes·targets, ·, ·]``, of the autoregression; saved like ``covariance``.
        edge_index: ``[2, edges]``, without self-loops.
        edge_weight: ``[edges]``.
        static: ``[nodes, channels]``, the features that never change.
        usual: ``[nodes, variables, 2]``, the ordinary range of the readings, or NaN. The metadata saves it.
    """

    scale: Tensor
    familiar: Tensor
    peers: Tensor
    covariance: Tensor
    equations: Tensor
    edge_index: Tensor
    edge_weight: Tensor
    static: Tensor
    usual: Tensor

    @classmethod
    def fit(cls, readings: Readings, edges: Edges, static: Tensor, metadata: SeriesMetadata, used: int) -> Self:
        targets, usual = metadata.num_targets, usual_of(metadata)
        familiar = ~readings.values[:, :targets].isnan().all(2).all(1)
        scale, none = _scale_of(readings.values, torch.tensor(metadata.multiplicative)), torch.zeros(0)
        sensors = cls(scale, familiar, none, none, none, edges.index, edges.weight, static, usual)
        z = sensors.encoded(readings.values)
        profiles = readings.profiles(z)
        kinds = z, z - profiles[-1][0] if profiles else z
        peers = [find_peers(x, targets, used) for x in kinds]
        covariance = [covariances(x, found) for x, found in zip(kinds, peers, strict=True)]
        sensors, equations = replace(sensors, peers=torch.stack(peers), covariance=torch.stack(covariance)), []
        for kind, x in enumerate(kinds):
            guide = bridged(sensors.regressed(kind, x, None, used)[0], readings.position)
            equations.append(fit_equations(_guessed(x, guide, readings.position), ~x.isnan(), peers[kind], targets))
        return replace(sensors, equations=torch.stack(equations))

    @property
    def targets(self) -> int:
        return self.peers.shape[1] // len(self.scale)

    @property
    def linked(self) -> Tensor:
        """``[nodes]``, whether an edge leads into each."""
        return torch.zeros_like(self.familiar).index_fill(0, self.edge_index[1], True)

    @property
    def noise(self) -> Tensor:
        """``[nodes, targets, 1]``: the deviation of the better autoregression's noise, in units of ``z``."""
        noise = self.equations[:, 0, :, 0, -1].amax(0).clamp(min=1).reciprocal().view(-1, self.targets, 1)
        return noise.where(self.familiar[:, None, None], 1)

    def scaled(self, values: Tensor) -> Tensor:
        """``z`` in float64, from ``[nodes, variables or targets, steps]``."""
        knee, centre, spread = self.scale[:, : values.shape[1], :, None].unbind(2)
        return (_bent(values, knee) - centre) / spread

    def encoded(self, values: Tensor) -> Tensor:
        """``z`` as the regressions and the network read it."""
        z = self.scaled(values)
        return (softly_bounded(z, -MAX_Z, MAX_Z) if (z.abs() > MAX_Z).any() else z).float().contiguous()

    def for_readings(self, values: Tensor) -> Self:
        """Scales each unfamiliar node to its readings among ``values``, or if it has none, like its neighbours."""
        if self.familiar.all():
            return self
        read = (~values.isnan()).sum(2, keepdim=True) >= MIN_READINGS
        known, usual = self.familiar[:, None, None] | read, self.usual.clone()
        ranges = ordinary_range(values[~self.familiar].permute(2, 0, 1)).permute(1, 2, 0)
        usual[~self.familiar] = ranges.where(read[~self.familiar], torch.nan)
        own = _scale_of(tempered_to(values, usual), (self.scale[:, :, 0] > 0).any(0))
        scale = self.spread_out(self.scale.where(self.familiar[:, None, None], own), known)
        return replace(self, scale=scale, usual=usual)

    def spread_out(self, x: Tensor, known: Tensor) -> Tensor:
        """``x`` ``[nodes, ...]``, with the neighbours' mean where it is not ``known``; or else the mean of all."""
        holed = x.masked_fill(~known, torch.nan)
        everywhere = holed.nanmean(0)
        for _ in range(ROUNDS):
            holed = holed.where(~holed.isnan(), self.neighbours_mean(holed)[0])
        holed = holed.where(~holed.isnan(), everywhere)
        return holed.where(~holed.isnan(), x)

    def neighbours_mean(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The weighted mean over those that have a number, or NaN; and their share of the weight of all neighbours."""
        rows, matrix = x.flatten(1), self._shares.to(x.dtype)
        total, weight = matrix @ rows.nan_to_num(0), matrix @ (~rows.isnan()).to(x.dtype)
        return (total / weight).view(x.shape), weight.view(x.shape)

    def around(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """As ``neighbours_mean``, and a node whose neighbours have no readings at all takes after theirs."""
        mean, share = self.neighbours_mean(z)
        for _ in range(ROUNDS):
            lacking = mean.isnan().all(2, keepdim=True)
            if not (lacking[:, 0, 0] & self.linked).any():
                break
            mean = self.neighbours_mean(mean)[0].where(lacking, mean)
        return mean, share

    @cached_property
    def _shares(self) -> Tensor:
        nodes, target = len(self.scale), self.edge_index[1]
        shares = self.edge_weight / torch.zeros(nodes).index_add(0, target, self.edge_weight)[target]
        return torch.sparse_coo_tensor(
            self.edge_index.flip(0), shares, (nodes, nodes), check_invariants=True
        ).coalesce()

    def regressed(self, kind: int, x: Tensor, fold: Tensor | None, used: int) -> tuple[Tensor, Tensor]:
        """As ``kernels.regressed``, from ``[nodes, variables, steps]`` to ``[nodes, targets, steps]``."""
        nodes, variables, steps = x.shape
        peers = self.peers[kind]
        usable = self.familiar.repeat_interleave(self.targets)[:, None] & self.familiar[peers // variables]
        fold = torch.zeros(steps, dtype=torch.long) if fold is None else fold
        estimate, left = regressed(x.flatten(0, 1), peers.where(usable, -1), self.covariance[kind], fold, used)
        return estimate.view(nodes, -1, steps), left.view(nodes, -1, steps)

    def smoothed(self, kind: int, x: Tensor, guide: Tensor, position: Tensor, fold: Tensor | None) -> Tensor:
        """The autoregression's estimates, shaped as in ``regressed``. It starts from interpolation and ``guide``."""
        guess, familiar, targets = _guessed(x, guide, position), self.familiar[:, None, None], self.targets
        missing = (x.isnan() | ~familiar) & (torch.arange(x.shape[1]) < targets)[:, None]
        fold = torch.zeros(len(position), dtype=torch.long) if fold is None else fold
        return smoothed(guess, missing, self.peers[kind], self.equations[kind], fold).where(familiar, guess)[
            :, :targets
        ]

    def with_nodes(self, count: int, edges: Edges) -> Self:
        """With so many unfamiliar nodes after its own. ``edges`` are added to those that it has."""

        def longer(x: Tensor, dim: int, more: int) -> Tensor:
            return torch.cat([x, x.index_select(dim, torch.zeros(more, dtype=torch.long))], dim)

        grown = type(self)(
            longer(self.scale, 0, count),
            torch.cat([self.familiar, torch.zeros(count, dtype=torch.bool)]),
            longer(self.peers, 1, count * self.targets),
            longer(self.covariance, 2, count * self.targets),
            F.pad(self.equations, (0, 0, 0, 0, 0, count * self.targets)),
            torch.cat([self.edge_index, edges.index], 1),
            torch.cat([self.edge_weight, edges.weight]),
            longer(self.static, 0, count),
            longer(self.usual, 0, count),
        )
        old = torch.arange(len(grown.scale))[:, None] < len(self.scale)
        return replace(grown, static=grown.spread_out(grown.static, old)) if self.static.shape[1] else grown


def usual_of(metadata: SeriesMetadata) -> Tensor:
    return metadata.ordinary_ranges()[0].permute(1, 2, 0)


def tempered_to(values: Tensor, usual: Tensor) -> Tensor:
    """``values`` ``[nodes, variables, steps]`` as scales are computed from them."""
    return tempered(values.permute(2, 0, 1), usual.permute(2, 0, 1)).permute(1, 2, 0)


def restored(z: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The readings that ``z`` stands for, and their slopes by ``z``. ``scale`` is ``[..., 3]``, as in ``Sensors``."""
    knee, centre, spread = scale.unbind(-1)
    y = centre + spread * z
    bent = y.clamp(-MAX_Z, MAX_Z)
    return (knee * bent.sinh()).where(knee > 0, y), spread * (knee * bent.detach().cosh()).where(knee > 0, 1)


def _guessed(x: Tensor, guide: Tensor, position: Tensor) -> Tensor:
    """``x`` with its gaps interpolated. Deep inside a gap, a target is its ``guide`` instead."""
    guess, own = bridged(x, position), x[:, : guide.shape[1]]
    brackets = Brackets.of(~own.isnan(), position)
    far = 1 / (1 + NEAR / brackets.since + NEAR / brackets.until)
    guess[:, : guide.shape[1]].lerp_(guide, far * own.isnan())
    return guess


def _bent(values: Tensor, knee: Tensor) -> Tensor:
    return (values / knee).asinh().where(knee > 0, values) if knee.any() else values


def _scale_of(values: Tensor, multiplicative: Tensor) -> Tensor:
    size = mean_and_deviation(values.abs().permute(2, 0, 1), per_node=True)[0]
    typical = size.mean(0).clamp(min=1e-30)
    knee = KNEE * size.where(size > 0, typical) * multiplicative
    bent = _bent(values, knee[:, :, None]).permute(2, 0, 1)
    return torch.stack([knee, *mean_and_deviation(bent, per_node=True, narrow_constants=True)], 2)
