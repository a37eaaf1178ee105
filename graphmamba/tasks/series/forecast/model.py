"""A network with all that it needs to turn readings into forecasts, both in the user's units."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from data_pipelines.influence import softly_bounded
from graphmamba.errors import SettingError
from graphmamba.models.baselines.echo_state import DynGESN
from graphmamba.models.baselines.recurrent import DCRNN, TGCN, EvolveGCN
from graphmamba.models.baselines.stid import STID
from graphmamba.models.graph_mamba import GraphMamba
from graphmamba.models.network import Network
from graphmamba.models.networks import build_network
from graphmamba.models.ridge import Ridge
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.graph import Graph
from graphmamba.nn.mamba import State
from graphmamba.tasks.series.forecast import intervals
from graphmamba.tasks.series.forecast.anchors import SeasonalMean, lags, last_value
from graphmamba.tasks.series.forecast.bounds import Bounds
from graphmamba.tasks.series.forecast.cycles import CycleReader
from graphmamba.tasks.series.forecast.known_effect import RANK, KnownEffect
from graphmamba.tasks.series.forecast.metadata import ForecastMetadata
from graphmamba.tasks.series.forecast.rules import RULES
from graphmamba.tasks.series.forecast.settings import ForecastSettings
from graphmamba.tasks.series.forecast.windows import Batch
from graphmamba.tasks.series.quantiles import Quantiles
from graphmamba.tasks.series.statistics import CLIP, standardised

ANCHORS = ("last_value", "seasonal", "ridge")
NETWORKS: dict[str, Callable[..., Network]] = {
    "graphmamba": GraphMamba,
    "original": GraphMamba,
    "stid": STID,
    "dyngesn": DynGESN,
    "dcrnn": DCRNN,
    "tgcn": TGCN,
    "evolvegcn": EvolveGCN,
}
MAX_RIDGE_NUMBERS = 1 << 27  # of its float64 Gram matrices: 1 GiB
CHUNKS = 4  # in a batch
BATCH_ROWS, MAX_ORIGINS = 500, 16  # a batch of histories has about so many nodes, from at most so many origins
MAX_SERVED = 64  # origins
MIN_READINGS = 24  # from which an unseen node's own deviation is taken
MIN_SCALE = 1e-3  # of an error, in deviations


class Forecaster(nn.Module):
    """``forecast = anchor + network(inputs)``, in standardised units. The anchors alone are models too.

    Every network gets the same inputs at each step: the readings, whether they are missing, the calendar, the
    seasonal means and known values of this step and the horizon, the node's static features, and embeddings of the
    node and the time of day.
    """

    mean: Tensor
    deviation: Tensor
    edge_index: Tensor
    edge_weight: Tensor
    static: Tensor
    trained: Tensor
    known_scaler: Tensor
    intermittent: Tensor

    def __init__(self, metadata: ForecastMetadata, settings: ForecastSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.metadata, self.settings, self.options = metadata, settings, model
        self.steps = settings.steps or metadata.lookback
        if self.steps > metadata.lookback:
            raise SettingError(f"task.steps={self.steps} cannot exceed dataset.lookback={metadata.lookback}.")
        nodes, targets = len(metadata.nodes), metadata.num_targets
        self.register_buffer("mean", metadata.scaler()[0][:, None], persistent=False)
        self.register_buffer("deviation", metadata.scaler()[1][:, None], persistent=False)
        self.register_buffer("edge_index", torch.zeros(2, metadata.num_edges or 0, dtype=torch.long))
        self.register_buffer("edge_weight", torch.zeros(metadata.num_edges or 0))
        self.register_buffer(
            "static", torch.zeros(nodes, metadata.static_channels), persistent=metadata.static_channels > 0
        )
        unseen = set(metadata.unseen)
        self.register_buffer("trained", torch.tensor([node not in unseen for node in metadata.nodes]), persistent=False)
        self.register_buffer(
            "known_scaler",
            torch.tensor([metadata.known_mean, metadata.known_deviation], dtype=torch.float64),
            persistent=False,
        )
        flags = torch.tensor(metadata.intermittent, dtype=torch.bool).view(-1, targets)
        self.register_buffer("intermittent", F.pad(flags, (0, 0, 0, nodes - len(flags))), persistent=False)
        self.quantiles = Quantiles(settings.quantiles, metadata.horizon, targets) if settings.quantiles else None
        self.bounds = Bounds(metadata, settings)
        self._graphs: dict[tuple[int, torch.device], Graph] = {}

        self.seasonal = SeasonalMean(metadata.clock.seasons, nodes, targets)
        self.daily = settings.calendar and metadata.clock.slots > 0
        self.ridge: Ridge | None = None
        self.network: Network | None = None
        self.known_effect: KnownEffect | None = None
        self.node_embedding: nn.Parameter | None = None
        self.time_embedding: nn.Parameter | None = None
        self.reader: CycleReader | None = None
        self._build(model)

    def _build(self, model: Mapping[str, Any]) -> None:
        metadata, settings = self.metadata, self.settings
        variables, targets = len(metadata.variables), metadata.num_targets
        calendar = metadata.clock.channels * settings.calendar + (1 + metadata.horizon) * targets * self.daily
        calendar += (1 + metadata.horizon) * len(metadata.known)
        outputs = metadata.horizon * targets
        self.anchor = model["name"] if model["name"] in ANCHORS else settings.anchor
        self.anchor = "last_value" if self.anchor == "auto" or model["name"] in RULES else self.anchor
        if self.anchor == "ridge":
            if outputs * (metadata.lookback * variables + calendar) ** 2 > MAX_RIDGE_NUMBERS:
                raise SettingError("Ridge regression would need over 1 GiB. Lower dataset.lookback or dataset.horizon.")
            self.ridge = Ridge(metadata.lookback * variables + calendar, outputs)
        if model["name"] in (*ANCHORS, *RULES):
            return

        embeddings = self._build_embeddings()
        by_gradient = model["name"] != "dyngesn"
        self._widths = [outputs, 2 * outputs * bool(by_gradient and self.quantiles), 0]
        if metadata.known and by_gradient:
            self.known_effect = KnownEffect(
                len(metadata.known) + metadata.clock.channels * settings.calendar, metadata.horizon
            )
            self._widths[2] = targets * RANK
        channels = 2 * variables + calendar + metadata.static_channels + embeddings
        self._build_network(model, channels, sum(self._widths), embeddings)
        if self.anchor != "none" and isinstance(head := getattr(self.network, "head", None), nn.Linear):
            # Training then starts at the anchor's error.
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)

    def _build_embeddings(self) -> int:
        """Returns their channels."""
        metadata, settings, nodes = self.metadata, self.settings, len(self.metadata.nodes)
        time_channels = settings.time_embedding * self.daily
        embeddings = settings.node_embedding + time_channels
        if settings.node_embedding:
            self.node_embedding = nn.Parameter(0.1 * torch.randn(nodes, settings.node_embedding))
        if time_channels:
            self.time_embedding = nn.Parameter(0.1 * torch.randn(metadata.clock.slots, time_channels))
        return embeddings

    def _build_network(self, model: Mapping[str, Any], channels: int, outputs: int, embeddings: int) -> None:
        self.network = build_network(
            model,
            NETWORKS,
            "do task=forecast",
            (*ANCHORS, *RULES, "lightgbm"),
            causal=True,
            in_channels=channels,
            out_channels=outputs,
            num_nodes=len(self.metadata.nodes),
            window=self.steps,
            embedding_channels=embeddings,
        )
        if not self.network.takes_steps:
            raise SettingError(f"model.history={model['history']} is for static graphs. Use time, single or flat.")
        if {model.get("norm"), model.get("aggr_norm")} & {"pair"} or any(
            isinstance(part, nn.BatchNorm1d) for part in self.network.modules()
        ):
            raise SettingError("Batch norm, or any that pools rows, would let a chunk see the future. Use norm=layer.")
        if self.settings.serving == "window" and model.get("history") == "time" and model.get("history_length"):
            raise SettingError("model.history_length needs task.serving=state. To shorten a window, set task.steps.")
        if self.settings.serving == "state" and not self.network.carries_state:
            raise SettingError("task.serving=state needs GraphMamba with model.history=time.")

    @property
    def input_steps(self) -> int:
        """How many of the latest steps the network can read from."""
        return max(self.metadata.lookback, 0 if self.reader is None else self.reader.steps)

    @property
    def forecast_steps(self) -> int:
        """The same for a forecast, which may be blended with a rule."""
        return max([self.input_steps, *(blend.rule.steps for blend in self.metadata.blends if blend.rule)])

    @property
    def adapts(self) -> bool:
        """Whether its intervals follow the recent errors. Targets that it may not read show none."""
        return self.quantiles is not None and self.settings.adaptation > 0 and self.metadata.past_targets

    @property
    def history(self) -> int:
        """How many of the latest steps a forecast and its interval can depend on."""
        return self.forecast_steps + int(intervals.lags(self.metadata.horizon)[0]) * self.adapts

    @property
    def loss(self) -> str:
        """The error that is made small for most of the series: ``mae`` or ``mse``."""
        if self.settings.loss != "auto":
            return self.settings.loss
        flags = [flag for node in self.metadata.intermittent for flag in node]
        return "mse" if 2 * sum(flags) > len(flags) else "mae"

    @property
    def batch_size(self) -> int:
        if self.settings.batch_size or self.reader is None:
            return self.settings.batch_size or CHUNKS
        return min(max(round(BATCH_ROWS / len(self.metadata.nodes) / self.metadata.num_targets), 1), MAX_ORIGINS)

    @property
    def serving_size(self) -> int:
        """Origins that are forecast together. Few nodes allow more than training takes."""
        rows = len(self.metadata.nodes) * self.metadata.num_targets
        return self.settings.batch_size or max(self.batch_size, min(BATCH_ROWS // rows, MAX_SERVED))

    @property
    def unit(self) -> Tensor:
        """``[targets]``. One unit per variable, not per node: a loss then weighs nodes as the scores do."""
        return self.deviation[:, 0, : self.metadata.num_targets].square().mean(0).sqrt()

    @property
    def carries_state(self) -> bool:
        return self.network is not None and self.settings.serving == "state"

    def forward(self, batch: Batch, state: State | None = None) -> tuple[Tensor, State]:
        """``[batch, nodes, outputs, horizon, targets]``; one output where the network has no more.

        With quantiles, the last axis goes on with the two scales that ``Quantiles`` reads.
        """
        batch, (shift, stretch) = self._as_typical(batch)
        anchor, inputs = self._prepare(batch)
        scales = None
        if self.network is not None and inputs is not None:
            out, state = self.network.run(inputs, state, last_only=batch.outputs == 1)
            change, scales, weights = (
                out[:, -batch.outputs :].float().unflatten(0, anchor.shape[:2]).split(self._widths, 3)
            )
            anchor = anchor[:, :, -change.shape[2] :] + change.unflatten(3, anchor.shape[3:])
            if self.known_effect is not None:
                anchor = anchor + self.known_effect(weights, self._ahead(batch))
        forecast = self._to_units(anchor)
        forecast = forecast if shift is None else forecast * stretch + shift
        if self.quantiles is None:
            return forecast, state or {}
        if scales is None or not scales.shape[3]:
            scales = anchor.new_zeros(*anchor.shape[:3], 2 * self.metadata.horizon * self.metadata.num_targets)
        unit = self._scaler()[1] if shift is None else self._scaler()[1] * stretch
        down, up = (F.softplus(scales) + MIN_SCALE).unflatten(3, (2, *anchor.shape[3:])).unbind(3)
        return torch.cat([forecast, down * unit, up * unit], 4), state or {}

    def softened(self, errors: Tensor) -> Tensor:
        """Errors ``[batch, nodes, outputs, horizon, targets]`` in ``unit``, so bounded that no few decide a loss."""
        unit = self.unit
        limit = (CLIP * self._scaler()[1] / unit).clamp(min=CLIP)
        return softly_bounded(errors / unit, -limit, limit, limit) if self.settings.robust else errors / unit

    def losses(self, forecast: Tensor, targets: Tensor) -> Tensor:
        """Of each forecast; 0 where its target is missing."""
        errors = self.softened((forecast - targets).where(~targets.isnan(), 0))
        if self.settings.loss == "mse":
            return errors.square()
        if not self.metadata.intermittent:
            return errors.abs()
        # Over the series' own deviation, a squared error pulls about as hard as an absolute one.
        return (errors.square() * self.unit / self._scaler()[1]).where(self.intermittent[:, None, None], errors.abs())

    def point(self, output: Tensor) -> Tensor:
        """The forecasts among what ``forward`` gives."""
        return output if self.quantiles is None else output[..., : self.metadata.num_targets]

    @property
    def column_names(self) -> list[str]:
        return ["forecast", *(self.quantiles.names if self.quantiles else ())]

    def columns(self, output: Tensor, signed: Tensor, stretch: Tensor | None = None) -> Tensor:
        """What ``forward`` gives as ``[..., horizon, targets, 1 + quantiles]``.

        ``signed`` is that of ``Bounds``, and ``stretch`` that of ``Quantiles``.
        """
        point = self.bounds(self.point(output), signed)
        if self.quantiles is None:
            return point[..., None]
        output = torch.cat([point, output[..., point.shape[-1] :]], -1)
        quantiles = self.bounds(self.quantiles(output, stretch).movedim(-1, 0), signed).movedim(0, -1)
        # The mean of an item that seldom sells may well lie above most of its sales.
        point = point.where(self.intermittent[:, None, None], self.quantiles.centred(point, quantiles))
        return torch.cat([point[..., None], quantiles], -1)

    @torch.no_grad()
    def make_unseen_typical(self) -> None:
        """Gives the nodes that training did not see the mean standardised seasons of those that it did."""
        mean, deviation = (x[:, 0, 0] for x in self._scaler())
        typical = ((self.seasonal.mean - mean) / deviation)[:, self.trained].mean(1, keepdim=True)
        self.seasonal.mean[:, ~self.trained] = (typical * deviation + mean)[:, ~self.trained]

    def _as_typical(self, batch: Batch) -> tuple[Batch, tuple[Any, Any]]:
        """Shifts and stretches an unseen node's readings to its scaler, by its look-back; and gives the way back."""
        if not self.metadata.unseen or batch.outputs > 1 or self.carries_state:
            return batch, (None, None)
        targets, (mean, deviation) = self.metadata.num_targets, (x[:, 0] for x in self._scaler())
        window = batch.values[:, :, -self.metadata.lookback :, :targets]
        own, count = window.nanmean(2, keepdim=True), window.isfinite().sum(2, keepdim=True)
        spread = (window - own).square().nanmean(2, keepdim=True).sqrt()
        unseen = ~self.trained[:, None, None]
        stretch = (spread / deviation).where(unseen & (count >= MIN_READINGS) & (spread > 0), 1)
        shift = (own - mean * stretch).where(unseen & (count > 0), 0)
        values = torch.cat([(batch.values[..., :targets] - shift) / stretch, batch.values[..., targets:]], 3)
        return replace(batch, values=values), (shift[:, :, None], stretch[:, :, None])

    def references(self, batch: Batch) -> dict[str, Tensor]:
        """The forecasts that any model's error is printed beside."""
        shift, stretch = self._as_typical(batch)[1]
        seasonal = self.seasonal(batch, batch.outputs)[:, :, :, 1:]
        seasonal = seasonal if shift is None else seasonal * stretch + shift
        return {
            "last_value": last_value(batch.values, batch.outputs, self.metadata.lookback, seasonal),
            "seasonal": seasonal,
        }

    @torch.no_grad()
    def fit_closed_forms(self, batches: Callable[[str], Iterable[Batch]]) -> None:
        """Fits the ridge regressions. ``batches`` gives those of ``train`` or ``val``, with one output."""
        if self.ridge is not None:

            def lagged(batch: Batch) -> tuple[Tensor, Tensor]:
                calendar = self._calendar(batch, self._to_standard(self.seasonal(batch, 1)))
                return self._lagged(batch, calendar), self._to_standard(batch.targets)

            self.ridge.fit(map(lagged, batches("train")), map(lagged, batches("val")))
        if isinstance(reservoir := self.network, DynGESN):

            def echoes(batch: Batch) -> tuple[Tensor, Tensor]:
                anchor, inputs = self._prepare(batch)
                assert inputs is not None
                return reservoir.features(inputs), self._to_standard(batch.targets) - anchor

            reservoir.head.fit(map(echoes, batches("train")), map(echoes, batches("val")))

    def _prepare(self, batch: Batch) -> tuple[Tensor, Inputs | None]:
        """The standardised anchor, and the network's inputs."""
        outputs = batch.outputs
        seasonal = self.seasonal(batch, outputs if self.network is None else batch.steps)
        calendar = self._calendar(batch, self._to_standard(seasonal))
        ahead = seasonal[:, :, -outputs:, 1:]
        if self.ridge is not None:
            anchor = self.ridge(self._lagged(batch, calendar)).float().view(ahead.shape)
        elif self.anchor == "last_value":
            anchor = self._to_standard(last_value(batch.values, outputs, self.metadata.lookback, ahead))
        else:
            anchor = self._to_standard(ahead) if self.anchor == "seasonal" else torch.zeros_like(ahead).float()
        if self.network is None:
            return anchor, None

        readings = batch.values[:, :, -batch.steps :]
        scaler = self.mean, self.deviation
        scaled = standardised(readings, *scaler) if self.settings.robust else (readings - scaler[0]) / scaler[1]
        size, _, steps, _ = readings.shape
        parts = [scaled.nan_to_num(0), readings.isnan(), *calendar, self.static[:, None].expand(size, -1, steps, -1)]
        return anchor, self._inputs(batch, [*parts, *self._embeddings(batch)])

    def _embeddings(self, batch: Batch) -> list[Tensor]:
        parts: list[Tensor] = [] if self.node_embedding is None else [self.node_embedding[:, None]]
        if self.time_embedding is not None:
            parts.append(self.time_embedding[batch.season[:, None, :, 0] % len(self.time_embedding)])
        return [part.expand(*batch.values.shape[:2], batch.steps, -1) for part in parts]

    def _inputs(self, batch: Batch, parts: list[Tensor]) -> Inputs:
        """Joins ``parts``, each ``[batch, nodes, steps, ·]``, into the inputs of one graph of all chunks."""
        size, nodes = batch.values.shape[:2]
        return Inputs(
            torch.cat([part.float() for part in parts], 3).flatten(0, 1),
            self._edges(batch),
            elapsed=None if batch.elapsed is None else batch.elapsed.repeat_interleave(nodes, 0),
            node_id=torch.arange(nodes, device=batch.values.device).repeat(size),
            checked=True,
        )

    def _calendar(self, batch: Batch, seasonal: Tensor) -> list[Tensor]:
        """The calendar and the known values, ``[batch, nodes, steps, ·]``, at the last steps of ``seasonal``."""
        _, nodes, steps = seasonal.shape[:3]
        waves = [batch.calendar[:, None, -steps:].expand(-1, nodes, -1, -1)] * self.settings.calendar
        parts = waves + [seasonal.flatten(3)] * self.daily
        if self.metadata.known:
            known = self._known(batch).unfold(2, 1 + self.metadata.horizon, 1)[:, :, -steps:]
            parts.append(known.flatten(3).expand(-1, nodes, -1, -1))
        return parts

    def _known(self, batch: Batch) -> Tensor:
        assert batch.known is not None
        return standardised(batch.known, *self.known_scaler)

    def _ahead(self, batch: Batch) -> Tensor:
        known = self._known(batch)
        if not self.settings.calendar or batch.calendar_ahead is None:
            return known
        return torch.cat([known, batch.calendar_ahead[:, None].expand(-1, known.shape[1], -1, -1)], 3)

    def _lagged(self, batch: Batch, calendar: list[Tensor]) -> Tensor:
        readings = lags(((batch.values - self.mean) / self.deviation).float(), batch.outputs, self.metadata.lookback)
        return torch.cat([readings.flatten(3).nan_to_num(0), *(x[:, :, -batch.outputs :] for x in calendar)], 3)

    def _edges(self, batch: Batch) -> Edges:
        size, nodes, device = *batch.values.shape[:2], self.mean.device
        if batch.edges is not None:
            edges = batch.edges
            assert edges.step is not None
            return Edges(edges.index, edges.weight, step=edges.step, device=device)
        if (size, device) not in self._graphs:
            copies = self.edge_index[:, None] + nodes * torch.arange(size, device=device)[:, None]
            self._graphs[size, device] = Graph(copies.flatten(1), size * nodes, self.edge_weight.repeat(size))
        return Edges(self._graphs[size, device])

    def _scaler(self) -> tuple[Tensor, Tensor]:
        targets = self.metadata.num_targets
        return self.mean[:, :, None, :targets], self.deviation[:, :, None, :targets]

    def _to_standard(self, targets: Tensor) -> Tensor:
        mean, deviation = self._scaler()
        return ((targets - mean) / deviation).float()

    def _to_units(self, targets: Tensor) -> Tensor:
        mean, deviation = self._scaler()
        return targets * deviation + mean
