"""A network with all that it needs to turn readings into forecasts, both in the user's units."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from data_pipelines.series.clock import Clock
from data_pipelines.series.series import Series
from data_pipelines.series.statistics import mean_and_deviation
from data_pipelines.series.windows import Batch
from graphmamba.errors import SettingError
from graphmamba.models.anchors import SeasonalMean, lags, last_value
from graphmamba.models.baselines.dyngesn import DynGESN
from graphmamba.models.networks import build_network
from graphmamba.models.ridge import Ridge
from graphmamba.nn.cells import Edges, Inputs
from graphmamba.nn.graph import Graph
from graphmamba.nn.mamba import State
from graphmamba.validation import Settings

ANCHORS = ("last_value", "seasonal", "ridge")
MAX_RIDGE_NUMBERS = 1 << 27  # of its float64 Gram matrices: 1 GiB


class ForecastSettings(Settings):
    name: Literal["forecast"]
    steps: PositiveInt | None
    serving: Literal["window", "state"]
    anchor: Literal["last_value", "seasonal", "ridge", "none"]
    calendar: bool
    node_embedding: NonNegativeInt
    time_embedding: NonNegativeInt
    scale: Literal["node", "global"]
    loss: Literal["mae", "mse"]
    batch_size: PositiveInt
    batches_per_epoch: PositiveInt
    max_val_windows: PositiveInt


class SeriesFacts(Settings):
    """What a forecaster keeps of its training data, beside its edges and seasonal means.

    ``num_edges`` is None where edges change. ``mean`` and ``deviation`` are ``[nodes][variables]``.
    """

    nodes: list[str]
    variables: list[str]
    num_targets: int
    past_targets: bool
    lookback: int
    horizon: int
    clock: Clock
    num_edges: int | None
    mean: list[list[float]]
    deviation: list[list[float]]

    @classmethod
    def of(cls, series: Series, train_end: int, lookback: int, horizon: int, per_node: bool) -> Self:
        mean, deviation = mean_and_deviation(series.values[:train_end], per_node)
        return cls(
            nodes=list(series.nodes),
            variables=list(series.variables),
            num_targets=series.num_targets,
            past_targets=series.past_targets,
            lookback=lookback,
            horizon=horizon,
            clock=Clock.of(series.times, series.period, min(train_end, len(series.times))),
            num_edges=len(series.edges.weight) if series.edges.step is None else None,
            mean=mean.tolist(),
            deviation=deviation.tolist(),
        )


class Forecaster(nn.Module):
    """``forecast = anchor + network(inputs)``, in standardised units. The anchors alone are models too.

    Every network gets the same inputs at each step: the readings, whether they are missing, the calendar, the
    seasonal means of this step and the horizon, and embeddings of the node and the time of day.
    """

    mean: Tensor
    deviation: Tensor
    edge_index: Tensor
    edge_weight: Tensor

    def __init__(self, facts: SeriesFacts, settings: ForecastSettings, model: Mapping[str, Any]) -> None:
        super().__init__()
        self.facts, self.settings = facts, settings
        self.steps = settings.steps or facts.lookback
        if self.steps > facts.lookback:
            raise SettingError(f"task.steps={self.steps} cannot exceed dataset.lookback={facts.lookback}.")
        nodes, variables, targets = len(facts.nodes), len(facts.variables), facts.num_targets
        self.register_buffer("mean", torch.tensor(facts.mean)[:, None], persistent=False)
        self.register_buffer("deviation", torch.tensor(facts.deviation)[:, None], persistent=False)
        self.register_buffer("edge_index", torch.zeros(2, facts.num_edges or 0, dtype=torch.long))
        self.register_buffer("edge_weight", torch.zeros(facts.num_edges or 0))
        self._graphs: dict[tuple[int, torch.device], Graph] = {}

        self.seasonal = SeasonalMean(facts.clock.seasons, nodes, targets)
        self.daily = settings.calendar and facts.clock.slots > 0
        calendar = facts.clock.channels * settings.calendar + (1 + facts.horizon) * targets * self.daily
        outputs = facts.horizon * targets
        self.anchor = model["name"] if model["name"] in ANCHORS else settings.anchor
        self.ridge = self.network = self.node_embedding = self.time_embedding = None
        if self.anchor == "ridge":
            if outputs * (facts.lookback * variables + calendar) ** 2 > MAX_RIDGE_NUMBERS:
                raise SettingError("Ridge regression would need over 1 GiB. Lower dataset.lookback or dataset.horizon.")
            self.ridge = Ridge(facts.lookback * variables + calendar, outputs)
        if model["name"] in ANCHORS:
            return

        time_channels = settings.time_embedding * self.daily
        embeddings = settings.node_embedding + time_channels
        if settings.node_embedding:
            self.node_embedding = nn.Parameter(0.1 * torch.randn(nodes, settings.node_embedding))
        if time_channels:
            self.time_embedding = nn.Parameter(0.1 * torch.randn(facts.clock.slots, time_channels))
        self.network = build_network(
            "forecast",
            model,
            ANCHORS,
            in_channels=2 * variables + calendar + embeddings,
            out_channels=outputs,
            num_nodes=nodes,
            window=self.steps,
            embedding_channels=embeddings,
        )
        if not self.network._takes_steps:
            raise SettingError(f"model.history={model['history']} is for static graphs. Use time, single or flat.")
        if any(isinstance(part, nn.BatchNorm1d) for part in self.network.modules()):
            raise SettingError("Batch norm would let a chunk see the future through later chunks. Use norm=layer.")
        if settings.serving == "state" and not self.network._carries_state:
            raise SettingError("task.serving=state needs GraphMamba with model.history=time.")
        if self.anchor != "none" and isinstance(head := getattr(self.network, "head", None), nn.Linear):
            # Training then starts at the anchor's error.
            nn.init.zeros_(head.weight)
            nn.init.zeros_(head.bias)

    @property
    def carries_state(self) -> bool:
        return self.network is not None and self.settings.serving == "state"

    def forward(self, batch: Batch, state: State | None = None) -> tuple[Tensor, State]:
        """``[batch, nodes, outputs, horizon, targets]``; one output where the network has no more."""
        anchor, inputs = self._prepare(batch)
        if self.network is None or inputs is None:
            return self._to_units(anchor), {}
        out, state = self.network._run(inputs, state, last_only=batch.outputs == 1)
        out = out[:, -batch.outputs :].float().unflatten(0, anchor.shape[:2]).unflatten(3, anchor.shape[3:])
        return self._to_units(anchor[:, :, -out.shape[2] :] + out), state

    def references(self, batch: Batch) -> dict[str, Tensor]:
        """The forecasts that any model's error is printed beside."""
        seasonal = self.seasonal(batch, batch.outputs)[:, :, :, 1:]
        return {
            "last_value": last_value(batch.values, batch.outputs, self.facts.lookback, seasonal),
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
            anchor = self._to_standard(last_value(batch.values, outputs, self.facts.lookback, ahead))
        else:
            anchor = self._to_standard(ahead) if self.anchor == "seasonal" else torch.zeros_like(ahead)
        if self.network is None:
            return anchor, None

        readings = (batch.values[:, :, -batch.steps :] - self.mean) / self.deviation
        size, nodes, steps, _ = readings.shape
        parts = [readings.nan_to_num(0), readings.isnan(), *calendar]
        if self.node_embedding is not None:
            parts.append(self.node_embedding[:, None].expand(size, -1, steps, -1))
        if self.time_embedding is not None:
            times = self.time_embedding[batch.season[:, None, :, 0] % len(self.time_embedding)]
            parts.append(times.expand(-1, nodes, -1, -1))
        return anchor, Inputs(
            torch.cat([part.float() for part in parts], 3).flatten(0, 1),
            self._edges(batch),
            elapsed=None if batch.elapsed is None else batch.elapsed.repeat_interleave(nodes, 0),
            node_id=torch.arange(nodes, device=readings.device).repeat(size),
        )

    def _calendar(self, batch: Batch, seasonal: Tensor) -> list[Tensor]:
        """The calendar's inputs for as many last steps as ``seasonal`` has, each ``[batch, nodes, steps, ·]``."""
        _, nodes, steps = seasonal.shape[:3]
        waves = [batch.calendar[:, None, -steps:].expand(-1, nodes, -1, -1)] * self.settings.calendar
        return waves + [seasonal.flatten(3)] * self.daily

    def _lagged(self, batch: Batch, calendar: list[Tensor]) -> Tensor:
        readings = lags((batch.values - self.mean) / self.deviation, batch.outputs, self.facts.lookback)
        return torch.cat([readings.flatten(3).nan_to_num(0), *(x[:, :, -batch.outputs :] for x in calendar)], 3)

    def _edges(self, batch: Batch) -> Edges:
        size, nodes, device = *batch.values.shape[:2], self.mean.device
        if batch.edges is not None:
            edges = batch.edges
            assert edges.step is not None
            return Edges(edges.index.to(device), edges.weight.to(device), step=edges.step.to(device))
        if (size, device) not in self._graphs:
            copies = self.edge_index[:, None] + nodes * torch.arange(size, device=device)[:, None]
            self._graphs[size, device] = Graph(copies.flatten(1), size * nodes, self.edge_weight.repeat(size))
        return Edges(self._graphs[size, device])

    def _scaler(self) -> tuple[Tensor, Tensor]:
        targets = self.facts.num_targets
        return self.mean[:, :, None, :targets], self.deviation[:, :, None, :targets]

    def _to_standard(self, targets: Tensor) -> Tensor:
        mean, deviation = self._scaler()
        return (targets - mean) / deviation

    def _to_units(self, targets: Tensor) -> Tensor:
        mean, deviation = self._scaler()
        return targets * deviation + mean
