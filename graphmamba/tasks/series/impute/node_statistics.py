"""What training found out about each node: its scale, its peers and its neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.influence import softly_bounded
from data_pipelines.series.faults import ordinary_range, tempered
from data_pipelines.series.series import Edges
from graphmamba.scaling import mean_and_deviation
from graphmamba.tasks.series.impute.autoregression import LAGS
from graphmamba.tasks.series.impute.peers import peer_count
from graphmamba.tasks.series.impute.readings import Mean, or_else
from graphmamba.tasks.series.metadata import SeriesMetadata

LEVELS, ANOMALIES = REGRESSIONS = range(2)  # what is regressed: the readings, or their distances from a profile
KNEE = 0.5  # of a node's mean, above which a multiplicative variable is read in logarithms
MAX_Z = 30
MIN_READINGS = 8  # from which a node that training did not see gets a scale of its own
ROUNDS = 8  # over which a node without readings takes after others


@dataclass(frozen=True)
class NodeStatistics:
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
        ordinary: ``[2, nodes, variables]``, the lowest and the highest reading that is not far, or NaN.
        used_peers: How many of the peers a regression reads.
    """

    scale: Tensor
    familiar: Tensor
    peers: Tensor
    covariance: Tensor
    equations: Tensor
    edge_index: Tensor
    edge_weight: Tensor
    static: Tensor
    ordinary: Tensor
    used_peers: int

    @staticmethod
    def buffers(metadata: SeriesMetadata, used_peers: int) -> dict[str, Tensor]:
        """Zeros for the fields that a model saves among its weights. The metadata and the settings have the others."""
        nodes, variables, edges = len(metadata.nodes), len(metadata.variables), metadata.num_edges or 0
        rows, peers = nodes * metadata.num_targets, peer_count(nodes, variables, used_peers)
        return {
            "scale": torch.zeros(nodes, variables, 3, dtype=torch.float64),
            "familiar": torch.zeros(nodes, dtype=torch.bool),
            "peers": torch.zeros(len(REGRESSIONS), rows, peers, dtype=torch.long),
            "covariance": torch.zeros(len(REGRESSIONS), 1, rows, peers + 1, peers + 1),
            "equations": torch.zeros(len(REGRESSIONS), 1, rows, 1 + LAGS, peers + 1),
            "edge_index": torch.zeros(2, edges, dtype=torch.long),
            "edge_weight": torch.zeros(edges),
            "static": torch.zeros(nodes, metadata.static_channels),
        }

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

    def tempered(self, values: Tensor) -> Tensor:
        """``values`` ``[nodes, variables or targets, steps]``, each far one as the nearer end of ``ordinary``."""
        return tempered(values.permute(2, 0, 1), self.ordinary[..., : values.shape[1]]).permute(1, 2, 0)

    def for_readings(self, values: Tensor) -> Self:
        """Scales each unfamiliar node to its readings among ``values``, or if it has none, like its neighbours."""
        if self.familiar.all():
            return self
        new, ordinary = ~self.familiar, self.ordinary.clone()
        read = (~values.isnan()).sum(2) >= MIN_READINGS
        ordinary[:, new] = ordinary_range(values[new].permute(2, 0, 1)).where(read[new], torch.nan)
        ranged = replace(self, ordinary=ordinary)
        own = scale_of(ranged.tempered(values), (self.scale[:, :, 0] > 0).any(0))
        scale = self._spread_out(own.where(new[:, None, None], self.scale), (read | ~new[:, None])[..., None])
        return replace(ranged, scale=scale)

    def with_nodes(self, count: int, edges: Edges) -> Self:
        """With so many unfamiliar nodes after its own. ``edges`` are added to those that it has."""

        def longer(x: Tensor, dim: int, more: int) -> Tensor:
            return torch.cat([x, x.index_select(dim, torch.zeros(more, dtype=torch.long))], dim)

        grown = replace(
            self,
            scale=longer(self.scale, 0, count),
            familiar=F.pad(self.familiar, (0, count)),
            peers=longer(self.peers, 1, count * self.targets),
            covariance=longer(self.covariance, 2, count * self.targets),
            equations=F.pad(self.equations, (0, 0, 0, 0, 0, count * self.targets)),
            edge_index=torch.cat([self.edge_index, edges.index], 1),
            edge_weight=torch.cat([self.edge_weight, edges.weight]),
            static=longer(self.static, 0, count),
            ordinary=longer(self.ordinary, 1, count),
        )
        old = torch.arange(len(grown.scale))[:, None] < len(self.scale)
        return replace(grown, static=grown._spread_out(grown.static, old)) if self.static.shape[1] else grown  # noqa: SLF001

    def neighbours_mean(self, x: Tensor) -> Mean:
        """Of ``x`` ``[nodes, ...]``, or NaN. Its weight is the share of the neighbours that have a number."""
        rows, matrix = x.flatten(1), self._shares.to(x.dtype)
        total, weight = matrix @ rows.nan_to_num(0), matrix @ (~rows.isnan()).to(x.dtype)
        return Mean((total / weight).view(x.shape), weight.view(x.shape))

    def _spread_out(self, x: Tensor, known: Tensor) -> Tensor:
        """``x`` ``[nodes, ...]``, with the neighbours' mean where it is not ``known``; or else the mean of all."""
        holed = x.masked_fill(~known, torch.nan)
        everywhere = holed.nanmean(0)
        for _ in range(ROUNDS):
            holed = or_else(holed, self.neighbours_mean(holed).value)
        return or_else(or_else(holed, everywhere), x)

    @cached_property
    def _shares(self) -> Tensor:
        (source, target), nodes = self.edge_index, len(self.scale)
        shares = self.edge_weight / torch.zeros(nodes).index_add(0, target, self.edge_weight)[target]
        index = torch.stack([target, source])
        return torch.sparse_coo_tensor(index, shares, (nodes, nodes), check_invariants=True).coalesce()


def scale_of(values: Tensor, multiplicative: Tensor) -> Tensor:
    """``NodeStatistics.scale``, from ``[nodes, variables, steps]`` and a flag for each variable."""
    size = mean_and_deviation(values.abs().permute(2, 0, 1), per_node=True)[0]
    typical = size.mean(0).clamp(min=1e-30)
    knee = KNEE * size.where(size > 0, typical) * multiplicative
    bent = _bent(values, knee[:, :, None]).permute(2, 0, 1)
    return torch.stack([knee, *mean_and_deviation(bent, per_node=True, narrow_constants=True)], 2)


def restored(z: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The readings that ``z`` stands for, and their slopes by ``z``. ``scale`` is ``[..., 3]``."""
    knee, centre, spread = scale.unbind(-1)
    y = centre + spread * z
    bent = y.clamp(-MAX_Z, MAX_Z)
    return (knee * bent.sinh()).where(knee > 0, y), spread * (knee * bent.detach().cosh()).where(knee > 0, 1)


def _bent(values: Tensor, knee: Tensor) -> Tensor:
    return (values / knee).asinh().where(knee > 0, values) if knee.any() else values
