"""Forecasting on a graph."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_pipelines.series.series import Series
from data_pipelines.series.splits import origins_of, split_by_date
from data_pipelines.series.windows import Batch, Windows
from data_pipelines.tables.table import listed
from graphmamba.models.baselines.dyngesn import DynGESN
from graphmamba.tasks.forecast.building import as_time, build_forecaster, describe_series, with_derived_edges
from graphmamba.tasks.forecast.model import Forecaster
from graphmamba.tasks.forecast.plots import plot_against_truth, plot_coverage
from graphmamba.tasks.forecast.scores import error_scores, error_sums, interval_scores, interval_sums
from graphmamba.tasks.forecast.serving import forecasts
from graphmamba.tasks.forecast.settings import Protocol
from graphmamba.tasks.series.matching import on_clock
from graphmamba.tasks.series.screening import screened
from graphmamba.tasks.training import Scores, Setup, Task
from graphmamba.validation import parse

MAX_RIDGE_ROWS = 1_000_000
MAX_CALIBRATION_ERRORS = 5_000_000
MAX_PLOTTED_STEPS = 400


class ForecastTask(Task):
    """With ``refit``, it trains on all steps, and only ridge's penalty is still chosen on the validation period."""

    model: Forecaster

    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup)
        settings, keys = setup.task, Protocol.model_fields
        self.protocol = protocol = parse(Protocol, {k: x for k, x in setup.dataset.items() if k in keys}, "dataset")
        self.steps_per_epoch = settings.batches_per_epoch
        if (start := setup.init_from) is not None:
            series = on_clock(series, start.metadata.clock, "The series")
            series = replace(series, period=start.metadata.clock.period)
        self.parts = split_by_date(series, protocol.val_start, protocol.test_start)
        if setup.refit:
            self.parts["train"] = range(len(series.times))
        self.origins = origins_of(series, protocol.lookback, protocol.horizon, self.parts)
        self.train_end = self.parts["train"].stop
        ends = self.train_end, max(self.train_end, self.parts["val"].stop)
        metadata = describe_series(series, protocol, settings, ends, start)
        self.series = series
        series, self._faults = screened(series, metadata, bool(settings.robust), self.train_end)
        series = with_derived_edges(series, protocol, self.train_end)
        self.model = build_forecaster(series, metadata, setup, self.train_end)
        # Reported scores are against the readings as they came, wild ones included.
        self.windows, self._actual = (
            Windows(x, metadata.clock, protocol.lookback, protocol.horizon) for x in (series, self.series)
        )
        # One unit per variable, not per node: the loss then weighs nodes as the scores do.
        self._unit = metadata.scaler()[1][:, : series.num_targets].square().mean(0).sqrt()
        self._scored: dict[str, Scores] = {}

    def warnings(self, refit: bool) -> list[str]:
        found, times, start = [*self._faults], self.series.times, self.run_setup.init_from
        if unseen := self.model.metadata.unseen:
            found.append(
                f"{listed(unseen)}: no readings by {times[self.train_end - 1]}, where training ends. The forecasts "
                "there are those of a typical node, scaled to the latest readings."
                + (" The refit then trains on them." if refit else " refit=true trains on all rows.")
            )
        first = times[self.parts["test"].start]
        if start and start.metadata.seen_until and as_time(start.metadata.seen_until) >= as_time(first):
            found.append(
                f"The model of init_from has seen data up to {start.metadata.seen_until}, and the test period "
                f"starts at {first}, so its scores flatter. Set dataset.test_start later."
            )
        return found

    def fit_closed_forms(self) -> bool:
        def batches(part: str) -> Iterator[Batch]:
            origins = _thinned(self.origins[part], max(MAX_RIDGE_ROWS // len(self.series.nodes), 1))
            for some in origins.split(self.settings.batch_size):
                yield self.windows.batch(some, self.model.steps, 1, self.train_end if part == "train" else None)

        by_gradient = self.model.network is not None and not isinstance(self.model.network, DynGESN)
        if not (
            by_gradient and self.run_setup.init_from
        ):  # a network that goes on has learned the errors of its own anchor
            self.model.fit_closed_forms(batches)
        return by_gradient

    def loss(self, step: int) -> Tensor:
        origins, steps = self.origins["train"], self.model.steps
        origins = origins[torch.randint(len(origins), (self.settings.batch_size,))]
        batch = self.windows.batch(origins, steps, steps, self.train_end).to(self.device)
        output = self.model(batch)[0]
        targets = batch.targets[:, :, -output.shape[2] :]
        known = ~targets.isnan()
        targets, weights = targets.nan_to_num(0), known / self._unit.to(self.device)
        error = (self.model.point(output) - targets) * weights
        total = (error.abs() if self.settings.loss == "mae" else error.square()).sum()
        if self.model.quantiles is not None:
            total = total + (self.model.quantiles.loss(output, targets) * weights).sum()
        return (total / known.sum().clamp(min=1)).float()

    def calibrate(self) -> None:
        if (quantiles := self.model.quantiles) is None:
            return
        origins = self.origins["val"]
        if not self.model.carries_state:
            origins = _thinned(
                origins, max(MAX_CALIBRATION_ERRORS // (quantiles.z[..., 0].numel() * len(self.model.trained)), 1)
            )
        errors = [
            quantiles.scaled_errors(x, batch.targets) for x, batch in forecasts(self.model, self.windows, origins)
        ]
        quantiles.calibrate(torch.cat(errors))

    def scored_on(self) -> list[Any]:
        series, dataset = self.series, self.run_setup.dataset
        dates = [f"{key} {dataset[key]}" for key in ("val_start", "test_start") if dataset.get(key) is not None]
        return [series.values[..., : series.num_targets].float(), series.times, str(self.protocol.horizon), *dates]

    def adopt_calibration(self, chosen: Task) -> None:
        self.model.quantiles = chosen.model.quantiles

    def scores(self, part: str, quick: bool = False) -> Scores:
        origins, quantiles = self.origins[part], None if quick else self.model.quantiles
        if quick and self.model.carries_state:
            origins = origins[: self.settings.max_val_windows * self.model.steps]
        elif quick:
            origins = _thinned(origins, self.settings.max_val_windows)
        rank, processes = (self.global_rank, self.trainer.world_size) if self._trainer else (0, 1)
        sums = torch.zeros(9, self.protocol.horizon, self.series.num_targets, dtype=torch.float64, device=self.device)
        share, actual = slice(rank, None, processes), None if quick else self._actual
        for output, batch in forecasts(self.model, self.windows, origins, share, actual, brief=quick):
            columns = self.model.point(output)[..., None] if quick else self.model.columns(output)
            sums[:5] += error_sums(columns[..., 0], batch.targets)
            if quantiles is not None:
                sums[5:] += interval_sums(columns[..., 1:], batch.targets, quantiles.levels)
        if processes > 1:
            sums = self.trainer.strategy.reduce(sums, reduce_op="sum")
        scores = error_scores(sums[:5], self.series.variables, self.protocol.mape, detailed=not quick)
        self._scored[part] = scores | ({} if quantiles is None else interval_scores(sums[5:]))
        return self._scored[part]

    def reference_scores(self, part: str) -> dict[str, Scores]:
        sums: dict[str, Tensor] = {}
        for origins in self.origins[part].split(8 * self.settings.batch_size):
            batch, actual = (x.batch(origins, 1).to(self.device) for x in (self.windows, self._actual))
            for name, forecast in self.model.references(batch).items():
                sums[name] = sums.get(name, 0) + error_sums(forecast, actual.targets)
        return {name: error_scores(x, self.series.variables, self.protocol.mape, False) for name, x in sums.items()}

    def probe(self) -> None:
        next(forecasts(self.model, self.windows, self.origins["val"], brief=True))

    def draw(self, part: str, folder: Path) -> None:
        horizon, model = self.protocol.horizon, self.model
        origins = self.origins[part][: max(MAX_PLOTTED_STEPS * 200 // max(len(self.series.nodes), 200), 50)]
        furthest = [
            model.columns(x)[..., -1, 0, :].transpose(1, 2).flatten(0, 1)
            for x, _ in forecasts(model, self.windows, origins)
        ]
        title = f"{self.series.variables[0]}: forecasts {horizon} step{'s' * (horizon > 1)} ahead, {part} period"
        plot_against_truth(self.series, origins + horizon, torch.cat(furthest).cpu(), title, folder / "forecast.png")
        if model.quantiles is not None:
            covered = {
                name: [x.get(f"coverage_step_{1 + step}") for step in range(horizon)]
                for name, x in self._scored.items()
            }
            plot_coverage(covered, model.quantiles.coverage, folder / "coverage.png")


def _thinned(origins: Tensor, most: int) -> Tensor:
    """At most ``most`` origins, spread evenly without falling into step with a daily cycle."""
    if len(origins) <= most:
        return origins
    return origins[
        (torch.arange(most, dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * len(origins)).long().unique()
    ]
