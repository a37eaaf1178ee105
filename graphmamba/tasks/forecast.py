"""Forecasting on a graph."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor

from data_pipelines.series.series import Series
from data_pipelines.series.statistics import seasonal_means
from data_pipelines.series.windows import Batch, Windows, origins_of, split_steps
from graphmamba.models.baselines.dyngesn import DynGESN
from graphmamba.models.forecaster import Forecaster, ForecastSettings, SeriesFacts
from graphmamba.models.serving import forecasts
from graphmamba.plots import plot_against_truth
from graphmamba.tasks.forecast_errors import error_scores, error_sums
from graphmamba.tasks.task import OptimizerSettings, Scores, Task
from graphmamba.validation import Settings

MAX_RIDGE_ROWS = 1_000_000
MAX_PLOTTED_STEPS = 400


class Protocol(Settings):
    """The keys of a data set's config that say what is forecast and how it is scored."""

    lookback: PositiveInt
    horizon: PositiveInt
    mape: bool


class ForecastTask(Task):
    model: Forecaster

    def __init__(
        self,
        series: Series,
        protocol: Protocol,
        settings: ForecastSettings,
        model: Mapping[str, Any],
        optimizer: OptimizerSettings,
    ) -> None:
        super().__init__(optimizer)
        self.series, self.protocol, self.settings = series, protocol, settings
        self.monitor, self.steps_per_epoch = settings.loss, settings.batches_per_epoch
        self.origins = origins_of(series, protocol.lookback, protocol.horizon)
        self.train_end = split_steps(len(series.values))["train"].stop

        seen, fixed = series.values[: self.train_end], series.edges.step is None
        facts = SeriesFacts.of(series, self.train_end, protocol.lookback, protocol.horizon, settings.scale == "node")
        clock, mean, deviation = facts.clock, torch.tensor(facts.mean), torch.tensor(facts.deviation)
        self.model = Forecaster(facts, settings, model)
        if fixed:
            self.model.edge_index.copy_(series.edges.index)
            self.model.edge_weight.copy_(series.edges.weight)
        targets = series.num_targets
        means = seasonal_means(seen[..., :targets], series.times[: self.train_end], clock, mean[:, :targets])
        self.model.seasonal.mean, self.model.seasonal.without_fold = means
        self.windows = Windows(series, clock, protocol.lookback, protocol.horizon)
        # One unit per variable, not per node: the loss then weighs nodes as the scores do.
        self._unit = deviation[:, :targets].square().mean(0).sqrt()

    def fit_closed_forms(self) -> bool:
        def batches(part: str) -> Iterator[Batch]:
            origins = _thinned(self.origins[part], max(MAX_RIDGE_ROWS // len(self.series.nodes), 1))
            for some in origins.split(self.settings.batch_size):
                yield self.windows.batch(some, self.model.steps, 1, self.train_end if part == "train" else None)

        self.model.fit_closed_forms(batches)
        return self.model.network is not None and not isinstance(self.model.network, DynGESN)

    def loss(self, step: int) -> Tensor:
        origins, steps = self.origins["train"], self.model.steps
        origins = origins[torch.randint(len(origins), (self.settings.batch_size,))]
        batch = self.windows.batch(origins, steps, steps, self.train_end).to(self.device)
        forecast = self.model(batch)[0]
        targets = batch.targets[:, :, -forecast.shape[2] :]
        known = ~targets.isnan()
        error = (forecast - targets.nan_to_num(0)) * (known / self._unit.to(self.device))
        return (error.abs() if self.settings.loss == "mae" else error.square()).sum() / known.sum().clamp(min=1)

    def scores(self, part: str, quick: bool = False) -> Scores:
        origins = self.origins[part]
        if quick and self.model.carries_state:
            origins = origins[: self.settings.max_val_windows * self.model.steps]
        elif quick:
            origins = _thinned(origins, self.settings.max_val_windows)
        rank, processes = (self.global_rank, self.trainer.world_size) if self._trainer else (0, 1)
        sums = self._no_errors()
        for forecast, batch in forecasts(self.model, self.windows, origins, slice(rank, None, processes)):
            sums += error_sums(forecast, batch.targets)
        if processes > 1:
            sums = self.trainer.strategy.reduce(sums, reduce_op="sum")
        return error_scores(sums, self.series.variables, self.protocol.mape, detailed=not quick)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        sums: dict[str, Tensor] = {}
        for origins in self.origins[part].split(8 * self.settings.batch_size):
            batch = self.windows.batch(origins, 1).to(self.device)
            for name, forecast in self.model.references(batch).items():
                sums[name] = sums.get(name, 0) + error_sums(forecast, batch.targets)
        return {name: error_scores(x, self.series.variables, self.protocol.mape, False) for name, x in sums.items()}

    def probe(self) -> None:
        next(forecasts(self.model, self.windows, self.origins["val"]))

    def draw(self, part: str, folder: Path) -> None:
        horizon = self.protocol.horizon
        origins = self.origins[part][: max(MAX_PLOTTED_STEPS * 200 // max(len(self.series.nodes), 200), 50)]
        furthest = [
            x[..., -1, 0].transpose(1, 2).flatten(0, 1) for x, _ in forecasts(self.model, self.windows, origins)
        ]
        title = f"{self.series.variables[0]}: forecasts {horizon} step{'s' * (horizon > 1)} ahead, {part} period"
        plot_against_truth(self.series, origins + horizon, torch.cat(furthest).cpu(), title, folder / "forecast.png")

    def _no_errors(self) -> Tensor:
        return torch.zeros(5, self.protocol.horizon, self.series.num_targets, dtype=torch.float64, device=self.device)


def _thinned(origins: Tensor, most: int) -> Tensor:
    """At most ``most`` origins, spread evenly without falling into step with a daily cycle."""
    if len(origins) <= most:
        return origins
    return origins[
        (torch.arange(most, dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * len(origins)).long().unique()
    ]
