"""The network that forecasts from seasonal profiles, which it learns to follow."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.nn.features import Dropout
from graphmamba.nn.layer import Layer
from graphmamba.nn.mamba import BLOCK_DEFAULTS
from graphmamba.nn.updates import UpdateSettings, build_update
from graphmamba.ops.packing import Packing
from graphmamba.tasks.series.forecast.features import CYCLE_CUES, Features, SeasonFeatures, gap_count, step_cue_count
from graphmamba.tasks.series.statistics import squashed

PROFILES = 4  # of each season, from slow to fast
ADJUSTMENT_GAIN = 3  # lets the few weights that start at zero keep up with the rest


def running_mean_weights(delta: Tensor, dim: int) -> Tensor:
    """The weight of each step in the last output of a normalised selective scan along ``dim``.

    The scan is ``h[k] = exp(−delta[k])·h[k−1] + delta[k]·[u[k], 1]``, and its output the first part over the second.
    That is a mean of ``u`` in which a large ``delta`` replaces the past, and a ``delta`` of 0 skips the step.
    """
    passed = delta.cumsum(dim)
    weights = delta * (passed - passed.narrow(dim, -1, 1)).clamp(min=-30).exp()
    return weights / (weights.sum(dim, keepdim=True) + 1e-6)


class SeasonScan(nn.Module):
    """Runs the model's update along one season's cycles, apart for each node and target.

    At each cycle the update gives the step sizes of ``PROFILES`` running means. They average the readings themselves
    and not an embedding of them, which keeps their precision, and with the same weights how far the present lies
    above each cycle. One scan serves all steps ahead; a linear term then adjusts the step sizes for each of them.
    """

    def __init__(self, channels: int, cues: int, known: int, options: Mapping[str, Any]) -> None:
        super().__init__()
        backend = options["backend"]
        block: Any = {key: options[key] for key in BLOCK_DEFAULTS}
        settings = UpdateSettings(channels, block, options["zero_init"], backend)
        self.encoder = nn.Linear(CYCLE_CUES, channels)
        self.layer = Layer(
            channels,
            nn.Identity(),
            build_update(options["update"], settings, options.get("update_options") or {}),
            None,
            Dropout(0, backend),
            aggr_norm=None,
            aggr_dropout=Dropout(0, backend),
            skip=True,
            self_path=False,
            transform=False,
            edge_dim=None,
            backend=backend,
        )
        self.delta = nn.Linear(channels, PROFILES)
        self.adjustment = nn.Parameter(torch.zeros(PROFILES, cues + 2 * known))
        with torch.no_grad():
            self.delta.weight.mul_(0.3)
            self.delta.bias.copy_(torch.logspace(-1.3, 0, PROFILES).expm1().log())  # memories of 20 cycles to 1

    def forward(self, season: SeasonFeatures, known: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The last output ``[rows, channels]``, and the means ``[·, PROFILES, batch, ahead, nodes, targets]``.

        The means are of the season's ``values``, its ``gaps``, and then of ``known``, which is like the gaps.
        """
        shape = season.present.shape
        cues = squashed(torch.stack(torch.broadcast_tensors(*season.cycle_cues), 4))
        h = F.silu(self.encoder(cues.movedim(1, 3).flatten(0, 3)))  # each node's cycles become one sequence
        packing = Packing.equal(len(h) // shape[2], shape[2], h.device)
        h = self.layer(h, packing, iter(()), {}, False, False)[0]

        delta = self.delta(h).float().view(shape[0], 1, *shape[3:], shape[2], PROFILES).permute(5, 0, 1, 4, 2, 3)
        cues = squashed(torch.stack([x.expand(shape) for x in (*season.step_cues, *known, *map(torch.abs, known))]))
        delta = (ADJUSTMENT_GAIN * self.adjustment @ cues.flatten(1)).float().view(-1, *shape) + delta.contiguous()
        weights = running_mean_weights(F.softplus(delta) * season.present, 3)
        means = [(weights * x).sum(3) for x in (*season.values, *season.gaps, *known)]
        return packing.last(h), torch.stack(means)


class ProfileHead(nn.Module):
    """``z = Σ_c weight_c·(candidate_c + Σ_g share_g·gap_cg) + change``, apart for each step ahead.

    The candidates are the node's level, its latest reading, and every season's profiles. The gaps say how far the
    present lies above a profile, and their shares how much of that will last. A small MLP gives the weights, shares
    and change from the scans' outputs. It also gives the two scales that quantiles need.

    Args:
        channels: The MLP's width, which is that of the stack's output for each target.
        blocks: For each season, the ``model`` section that its update is built from.
        horizon: Steps of a forecast.
        timed: Channels that describe a step ahead: its calendar, and its known values.
        known: How many of those are known values.
    """

    def __init__(
        self, channels: int, blocks: Sequence[Mapping[str, Any]], horizon: int, timed: int, known: int
    ) -> None:
        super().__init__()
        narrow, self._gaps = max(channels // 4, 2), [gap_count(place) for place in range(len(blocks))]
        self.seasons = nn.ModuleList(
            SeasonScan(narrow, step_cue_count(place), known, block) for place, block in enumerate(blocks)
        )
        self.step_embedding = nn.Parameter(0.1 * torch.randn(horizon, channels))
        described = 2 + timed + sum(3 + PROFILES * (3 + gaps + known) for gaps in self._gaps)
        self.encoder = nn.Linear(described, channels)
        self.memories = nn.ModuleList(nn.Linear(narrow, channels, bias=False) for _ in blocks)
        self.hidden = nn.Linear(channels, channels)
        self._widths = [2 + PROFILES * len(blocks), 1, 2, *self._gaps]
        self.output = nn.Linear(channels, sum(self._widths))
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.bias.zero_()

    def forward(
        self, features: Features, ahead: Tensor, stack: Tensor, timed: list[Tensor], known: list[list[Tensor]]
    ) -> tuple[Tensor, Tensor]:
        """``z`` ``[batch, ahead, nodes, targets]``, and two such scales before their softplus.

        Args:
            features: Of the steps ``ahead`` ``[batch, ahead]``.
            ahead: Counted from 0.
            stack: ``[batch, nodes, targets, channels]``, the stack's output at the latest step.
            timed: Each broadcasts to the shape of ``z``.
            known: For each season, by how much each known value will differ from each cycle's.
        """
        last = features.last
        shape = (*ahead.shape, *last.shape[2:])
        described = [(1 + ahead[:, :, None, None]) / len(self.step_embedding), squashed(last), *timed]
        candidates, gaps = [torch.zeros_like(last).expand(1, *shape), last.expand(1, *shape)], []
        h, blocks = stack, []
        for index, season in enumerate(features.seasons):
            memory, means = self.seasons[index](season, known[index])
            h = h + self.memories[index](memory).view_as(h)
            median, count = season.median[:, :, 0], season.present.sum(2)
            scatter = season.values[0].abs().sum(2) / count.clamp(min=1)
            described += [squashed(median - last), squashed(scatter), count / season.present.shape[2]]
            blocks.append(squashed(means).flatten(0, 1))
            candidates.append(season.usual + means[0])
            gaps.append(means[3 : 3 + self._gaps[index]])
        inputs = torch.cat([torch.stack([x.expand(shape) for x in described]), *blocks])
        h = h[:, None] + self.step_embedding[ahead][:, :, None, None]
        h = F.silu(h.flatten(0, 3) + self.encoder(inputs.flatten(1).T))
        out = self.output(h + F.silu(self.hidden(h))).float().T.contiguous().view(-1, *shape)

        logits, change, scales, *shares = out.split(self._widths)
        for index, (share, gap) in enumerate(zip(shares, gaps, strict=True)):
            candidates[2 + index] = candidates[2 + index] + (share[:, None] * gap).sum(0)
        return (logits.softmax(0) * torch.cat(candidates)).sum(0) + change[0] / 2, scales
