"""The default forecaster, which reads weeks of history by season."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphmamba.nn.mamba import State
from graphmamba.tasks.series.forecast.cycles import CycleReader
from graphmamba.tasks.series.forecast.features import Features, features_of, recent_count
from graphmamba.tasks.series.forecast.local_scale import Training
from graphmamba.tasks.series.forecast.model import MIN_SCALE, Forecaster
from graphmamba.tasks.series.forecast.profiles import ProfileHead
from graphmamba.tasks.series.forecast.windows import Batch
from graphmamba.tasks.series.statistics import squashed, standardised

ERROR_UNIT = 0.25  # spreads
SMALL_BLOCK = {"d_state": 4, "zero_init": False, "rotate": False, "shared_decay": False, "running_mean": False}


class HistoryForecaster(Forecaster):
    """A forecaster that reads earlier cycles of the series' seasons, in each node's local scale."""

    multiplicative: Tensor

    def _build(self, model: Mapping[str, Any]) -> None:
        metadata = self.metadata
        self.reader = CycleReader(metadata.clock, metadata.seasons, self.steps, metadata.horizon)
        self.register_buffer("multiplicative", torch.tensor(metadata.multiplicative), persistent=False)

    def _as_typical(self, batch: Batch) -> tuple[Batch, tuple[Any, Any]]:
        return batch, (None, None)  # the local scale serves a new node like any other

    def _features(self, batch: Batch) -> Features:
        assert batch.history is not None
        targets = self.metadata.num_targets
        training = Training(
            self.mean[:, 0, :targets], self.deviation[:, 0, :targets], self.trained[:, None], self.multiplicative
        )
        readings = batch.values[:, :, -self.steps :, :targets].transpose(1, 2).contiguous()
        return features_of(readings, batch.history, training, self.options.get("aggr") != "none")

    def _beside(self, batch: Batch) -> list[Tensor]:
        """The other inputs of the look-back, each broadcasting to ``[batch, nodes, steps, ·]``."""
        targets = self.metadata.num_targets
        past = batch.values[:, :, -self.steps :, targets:]
        parts = [standardised(past, self.mean[..., targets:], self.deviation[..., targets:]), past.isnan()]
        parts += [batch.calendar[:, None]] * self.settings.calendar + [self.static[:, None]]
        return parts + ([self._known(batch)[:, :, : self.steps]] if self.metadata.known else [])

    def _timed(self, batch: Batch) -> tuple[list[Tensor], list[list[Tensor]]]:
        """The calendar and the known values of the steps ahead, and how far those values lie above each cycle's."""
        assert batch.history is not None and batch.calendar_ahead is not None
        ahead, seasons = batch.history.ahead, batch.history.seasons
        index = torch.arange(len(ahead), device=ahead.device)[:, None], self.steps + ahead
        timed = [*batch.calendar_ahead[index][:, :, None, None].unbind(4)] if self._dated_ahead else []
        if not self.metadata.known:
            return timed, [[] for _ in seasons]
        known = self._known(batch).transpose(1, 2)[index].float()  # [batch, ahead, nodes or 1, columns]
        changes = [
            (known[:, None] - standardised(cycles.known, *self.known_scaler).float()) * cycles.known.isfinite()
            for cycles in seasons
            if cycles.known is not None
        ]
        return [*timed, *known.split(1, 3)], [[*x.transpose(1, 2).split(1, 4)] for x in changes]

    @property
    def _dated_ahead(self) -> bool:
        """Between uneven steps, the times of the horizon are not known."""
        return self.settings.calendar and self.metadata.clock.even

    def _output(self, features: Features, z: Tensor, scales: Tensor) -> Tensor:
        """From ``[batch, ahead, nodes, targets]`` to what ``forward`` gives."""
        forecast, slope = features.scale.restored(z)
        forecast = forecast.transpose(1, 2)[:, :, None]
        if self.quantiles is None:
            return forecast
        reaches = (F.softplus(scales) + MIN_SCALE) * ERROR_UNIT * slope
        return torch.cat([forecast, *reaches.transpose(2, 3)[:, :, :, None]], 4)


class ProfileForecaster(HistoryForecaster):
    """Three kinds of scan feed a head that mixes seasonal profiles.

    The stack reads the latest steps and passes messages over the graph. The same kind of update reads the same time
    of day on earlier days, and the same time of the week in earlier weeks: one ``SeasonScan`` for each season.
    """

    def _build(self, model: Mapping[str, Any]) -> None:
        super()._build(model)
        metadata, settings = self.metadata, self.settings
        targets, known, width = metadata.num_targets, len(metadata.known), 2 * model["hidden_channels"]
        embeddings = self._build_embeddings()
        channels = recent_count(len(metadata.seasons)) * targets + 2 * (len(metadata.variables) - targets)
        channels += metadata.clock.channels * settings.calendar + known + metadata.static_channels + embeddings
        self._build_network(model, channels, width * targets, embeddings)
        timed = metadata.clock.channels * self._dated_ahead + known
        blocks = [
            model if settings.season_blocks == "model" else {**model, **SMALL_BLOCK, "memory": (1, 2 * season.cycles)}
            for season in metadata.seasons
        ]
        self.head = ProfileHead(width, blocks, metadata.horizon, timed, known)

    def forward(self, batch: Batch, state: State | None = None) -> tuple[Tensor, State]:
        assert self.network is not None and batch.history is not None
        features, (size, nodes) = self._features(batch), batch.values.shape[:2]
        recent = squashed(torch.stack(features.recent, 4)).flatten(3).transpose(1, 2)
        parts = [recent, *self._beside(batch), *self._embeddings(batch)]
        inputs = self._inputs(batch, [part.expand(size, nodes, self.steps, -1) for part in parts])
        stack = self.network.run(inputs, last_only=True)[0].view(size, nodes, self.metadata.num_targets, -1)
        z, scales = self.head(features, batch.history.ahead, stack, *self._timed(batch))
        return self._output(features, z, scales), {}
