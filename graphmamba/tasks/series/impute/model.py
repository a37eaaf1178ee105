"""The model that fills gaps."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.graph_mamba import GraphMamba
from graphmamba.models.networks import build_network
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.graph import Graph
from graphmamba.tasks.series.impute.autoregression import LAGS
from graphmamba.tasks.series.impute.cues import GAIN, Cues, cue_counts
from graphmamba.tasks.series.impute.metadata import ImputeMetadata
from graphmamba.tasks.series.impute.peers import peer_count
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.rules import RULES
from graphmamba.tasks.series.impute.sensors import REGRESSIONS, Sensors, usual_of
from graphmamba.tasks.series.impute.settings import ImputeSettings
from graphmamba.tasks.series.quantiles import Quantiles
from graphmamba.tasks.series.statistics import squashed

SHORT_GAP, MEDIUM_GAP, LONG_GAP, UNSENSED = KINDS = range(4)  # whose errors are calibrated apart
MIN_SCALE, ERROR_UNIT = 1e-3, 0.4  # of an error in z
OUTPUT_GAIN = 0.25  # there are many candidates, and their weights add up
SAVED = [field.name for field in fields(Sensors) if field.name != "usual"]  # as buffers


@dataclass(frozen=True)
class Batch:
    """Windows of a few steps, side by side as one graph whose ``rows`` are each window's nodes.

    Attributes:
        cues: ``[rows, steps, targets, cues]``.
        first: ``[rows, steps, targets]``, the first estimate.
        beside: ``[rows, steps, channels]``, all other inputs but the embedding.
        node: ``[rows]``, each one's place among the embeddings; -1 for an unfamiliar node.
        edge_index: Between rows, like ``edge_weight``.
        elapsed: ``[rows, steps]``, if the steps are uneven.
    """

    cues: Tensor
    first: Tensor
    beside: Tensor
    node: Tensor
    edge_index: Tensor
    edge_weight: Tensor
    elapsed: Tensor | None

    @classmethod
    def of(cls, cues: Cues, readings: Readings, sensors: Sensors, steps: Tensor, nodes: Tensor, even: bool) -> Self:
        """The windows ``steps`` ``[windows, steps]``, each of consecutive steps, on the graph among ``nodes``."""
        count, length, everywhere = len(nodes), steps.shape[1], len(nodes) == len(sensors.scale)

        def cut(x: Tensor) -> Tensor:
            """From ``[channels, nodes, ..., steps]`` to ``[rows, steps, ..., channels]``."""
            windows = [x.narrow(-1, start, length) for start in steps[:, 0].tolist()]
            windows = windows if everywhere else [window.index_select(1, nodes) for window in windows]
            return torch.cat([window.movedim(-1, 2).movedim(0, -1) for window in windows])

        nodes = torch.arange(count) if everywhere else nodes
        place = torch.full((len(sensors.scale),), -1).index_put((nodes,), torch.arange(count))
        index = place[sensors.edge_index]
        kept = (index >= 0).all(0)
        timed = readings.timed.expand(len(place), -1, -1).permute(2, 0, 1)
        static = sensors.static.T[:, :, None].expand(-1, -1, len(readings))
        return cls(
            cut(cues.rows),
            cut(cues.first[None])[..., 0],
            torch.cat([cut(cues.beside), cut(timed), cut(static)], 2),
            nodes.where(sensors.familiar[nodes], -1).repeat(len(steps)),
            (index[:, None, kept] + count * torch.arange(len(steps))[:, None]).flatten(1),
            sensors.edge_weight[kept].repeat(len(steps)),
            None if even else readings.elapsed[steps].float().repeat_interleave(count, 0),
        )


class Head(nn.Module):
    """``z = first + Σ_c weight_c·(candidate_c − first) + change``. An MLP gives the weights and the change.

    It also gives two scales, of the error downwards and upwards.
    """

    def __init__(self, channels: int, cues: int, candidates: int) -> None:
        super().__init__()
        self.candidates = candidates
        self.encoder = nn.Linear(channels + cues, 2 * channels)
        self.hidden = nn.Linear(2 * channels, 2 * channels)
        self.output = nn.Linear(2 * channels, candidates + 3)
        with torch.no_grad():
            self.output.weight.mul_(0.1)
            self.output.bias.zero_()

    def forward(self, stack: Tensor, cues: Tensor, first: Tensor) -> Tensor:
        """``[cells, 3]``, from a row of each for every cell."""
        h = F.silu(self.encoder(torch.cat([stack, squashed(cues / GAIN)], 1)))
        weights, change, scales = self.output(h + F.silu(self.hidden(h))).float().split([self.candidates, 1, 2], 1)
        moved = (weights * cues[:, : self.candidates]).sum(1, keepdim=True) / GAIN + change
        return torch.cat([first[:, None] + OUTPUT_GAIN * moved, ERROR_UNIT * F.softplus(scales) + MIN_SCALE], 1)


class Imputer(nn.Module):
    """A stack reads the cues of a window both ways and over the graph, and a head mixes each cell's candidates.

    With ``model=`` one of ``RULES`` there is no network.

    Attributes:
        typical: ``[kinds, targets]``, the mean size of an error over its scale, on the validation data.
    """

    typical: Tensor
    familiar: Tensor

    def __init__(self, metadata: ImputeMetadata, settings: ImputeSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings = metadata, settings
        nodes, variables, targets = len(metadata.nodes), len(metadata.variables), metadata.num_targets
        peers, edges = peer_count(nodes, variables, settings.peers), metadata.num_edges or 0
        empty = Sensors(
            torch.zeros(nodes, variables, 3, dtype=torch.float64),
            torch.zeros(nodes, dtype=torch.bool),
            torch.zeros(len(REGRESSIONS), nodes * targets, peers, dtype=torch.long),
            torch.zeros(len(REGRESSIONS), 1, nodes * targets, peers + 1, peers + 1),
            torch.zeros(len(REGRESSIONS), 1, nodes * targets, 1 + LAGS, peers + 1),
            torch.zeros(2, edges, dtype=torch.long),
            torch.zeros(edges),
            torch.zeros(nodes, metadata.static_channels),
            usual_of(metadata),
        )
        for name in SAVED:
            self.register_buffer(name, getattr(empty, name))
        self.register_buffer("typical", torch.ones(len(KINDS), targets))
        self.quantiles = Quantiles(settings.quantiles, len(KINDS), targets) if settings.quantiles else None
        self.rule = model["name"] if model["name"] in RULES else None
        if self.rule is not None:
            return

        (cues, candidates), width = cue_counts(len(metadata.seasons), settings), model.get("hidden_channels", 32)
        channels = cues * targets + 2 * (variables - targets) + metadata.clock.channels + len(metadata.known)
        if model.get("history", "time") != "time":
            raise SettingError(f"model.history={model['history']} gives no output at each step. Use time.")
        self.network = build_network(
            model,
            {"graphmamba": GraphMamba},
            "do task=impute",
            RULES,
            hindsight=True,
            in_channels=channels + metadata.static_channels + settings.node_embedding,
            out_channels=width * targets,
        )
        self.node_embedding = nn.Parameter(0.1 * torch.randn(nodes, settings.node_embedding))
        self.head = Head(width, cues, candidates)

    @property
    def sensors(self) -> Sensors:
        return Sensors(**{name: getattr(self, name).cpu() for name in SAVED}, usual=usual_of(self.metadata))

    def keep(self, sensors: Sensors) -> None:
        kept = replace(sensors, covariance=sensors.covariance[:, :1], equations=sensors.equations[:, :1])
        for name in SAVED:
            getattr(self, name).copy_(getattr(kept, name))

    def forward(self, batch: Batch, wanted: Tensor) -> Tensor:
        """``[cells, 3]``: ``z`` and its two scales, at the places that ``wanted`` ``[rows, steps, targets]`` marks."""
        device, (rows, steps, targets) = self.typical.device, batch.first.shape
        cues, first, beside, node, elapsed, cells = to_device(
            (batch.cues, batch.first, batch.beside, batch.node, batch.elapsed, wanted.flatten().nonzero()[:, 0]), device
        )
        embedding = self.node_embedding[node] * (node >= 0)[:, None]
        x = torch.cat([cues.flatten(2).clamp(-4, 4), beside, embedding[:, None].expand(-1, steps, -1)], 2)
        edges = Edges(Graph(batch.edge_index, rows, batch.edge_weight, device=device))
        stack = self.network.run(Inputs(x, edges, elapsed=elapsed, checked=True))[0]
        if stack.shape[1] != steps:
            raise SettingError("task=impute needs a model with an output at every step.")
        chosen = (each.reshape(rows * steps * targets, -1).index_select(0, cells) for each in (stack, cues))
        return self.head(*chosen, first.flatten()[cells])
