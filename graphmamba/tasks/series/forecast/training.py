"""Forecasting on a graph."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError, listed
from data_pipelines.series.series import Series
from data_pipelines.series.splits import split_by_date
from graphmamba.tasks.series.doubts import doubts, seen_test_period
from graphmamba.tasks.series.edges import edges_of
from graphmamba.tasks.series.forecast.added_faults import with_added_faults
from graphmamba.tasks.series.forecast.building import forecaster_for
from graphmamba.tasks.series.forecast.calibration import References, choose_blends, quantile_errors, sampled_outputs
from graphmamba.tasks.series.forecast.disturbances import Disturbances
from graphmamba.tasks.series.forecast.indexing import thinned
from graphmamba.tasks.series.forecast.metadata import ForecastMetadata
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.origins import is_short, origins_of
from graphmamba.tasks.series.forecast.plots import plot_coverage, plot_forecasts
from graphmamba.tasks.series.forecast.profiles import ProfileForecaster
from graphmamba.tasks.series.forecast.rules import RULES
from graphmamba.tasks.series.forecast.sampling import TRAINED_STEPS, Sampler
from graphmamba.tasks.series.forecast.scores import Evaluation, naive_errors, remarks
from graphmamba.tasks.series.forecast.serving import Output, RollingForecasts
from graphmamba.tasks.series.forecast.settings import ForecastProtocol
from graphmamba.tasks.series.forecast.windows import Batch
from graphmamba.tasks.series.metadata import as_saved
from graphmamba.tasks.series.node_order import order_by_readings
from graphmamba.tasks.series.quantiles import scale_loss
from graphmamba.tasks.series.seasons import find_seasons
from graphmamba.tasks.series.training import SeriesTask
from graphmamba.tasks.training.breakdown import Breakdown
from graphmamba.tasks.training.task import Scores, Setup, Task

MAX_PLOTTED_STEPS = 400
MIN_BATCHES, MAX_BATCHES, CHUNK_BATCHES = 10, 120, 50  # in an epoch: of histories by season, and of look-backs


class ForecastTask(SeriesTask):
    """With ``refit``, it trains on all steps, and only ridge's penalty is still chosen on the validation period.

    Attributes:
        parts: The steps of ``train``, ``val`` and ``test``.
        origins: For each part, the last steps that its forecasts read.
        actual: For each part, the targets that its forecasts are scored against.
        rolling: The model's forecasts on the series.
    """

    model: Forecaster

    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup, ForecastProtocol)
        settings, protocol = self.settings, self.protocol
        self.series = series = self.series.up_to_last_reading() if series.past_targets else self.series
        self.parts = self.split(protocol.horizon) | ({"train": range(len(series.times))} if setup.refit else {})
        self.origins = origins_of(series, protocol.lookback, protocol.horizon, self.parts)
        self.train_end = train_end = self.parts["train"].stop
        seen_end = max(train_end, self.parts["val"].stop)
        self.actual = dict.fromkeys(self.parts, series.values[..., : series.num_targets])
        metadata = self._describe(seen_end)

        if settings.faults:
            series = with_added_faults(series, settings.faults, metadata.scaler()[1])
        self._doubts = doubts(series, metadata)
        # Means and least squares are fitted to this one. The network reads every reading as it came.
        steady = metadata.tempered(series) if settings.robust else series
        # Whatever is drawn for each node, or decided between equal ones, goes by this order and not by their names.
        order = order_by_readings(series, series.values[:train_end])
        self._places, seen = order.argsort(), series.until(train_end)
        if protocol.correlation:  # a far reading says nothing of how alike two nodes are
            seen = replace(seen, values=seen.values.where(seen.values == steady.values[:train_end], torch.nan))
        edges = edges_of(seen, protocol, order)
        if series.edges.step is None:
            seen = replace(steady.until(train_end), edges=setup.ablation.of_series(edges))
        else:  # a model keeps no edges that change, and reads them from the series
            edges = setup.ablation.of_series(series.edges)
            series, steady = replace(series, edges=edges), replace(steady, edges=edges)
            seen = steady.until(train_end)
        if is_short(self.parts, protocol.horizon):  # its horizons reach into the other parts
            steady = replace(steady, values=_within(steady.values, range(seen_end)))
            self.actual["val"] = _within(self.actual["val"], self.parts["val"])
        self._steady = steady

        seasons = find_seasons(steady, metadata.clock, metadata.train_steps or 0, settings.seasons)
        model = forecaster_for(seen, metadata, settings, setup.model, seasons, setup.init_from, self._places)
        self.model, self.monitor, self.rolling = model, model.loss_name, RollingForecasts(model, series)
        self.steps_per_epoch = settings.batches_per_epoch or self._batches_per_epoch()
        self._calibrated_on: list[Output] = []

        naive = naive_errors(seen.values[..., : series.num_targets], min(seasons, default=1))
        self._evaluation = Evaluation(self.rolling, self.origins, self.actual, naive, protocol.mape)
        sample = thinned(self.origins["val"], settings.max_val_windows)
        self._references = References(self.rolling, seasons, sample, self.actual["val"])
        self._may_blend = isinstance(model, ProfileForecaster) if settings.blend is None else settings.blend
        self._blend_margin = 0.0
        if (name := setup.model["name"]) in RULES:
            model.record(blends=(self._references.alone(name),))
            self._may_blend = False

    def _batches_per_epoch(self) -> int:
        one_pass = min(max(len(self.origins["train"]) // self.model.batch_size, MIN_BATCHES), MAX_BATCHES)
        return one_pass if self.model.reader else CHUNK_BATCHES

    def _describe(self, seen_end: int) -> ForecastMetadata:
        series, settings, sizes = self.series, self.settings, (self.protocol.lookback, self.protocol.horizon)
        per_node = settings.scale == "node"
        metadata = ForecastMetadata.of(series, self.train_end, seen_end, *sizes, per_node, settings.robust)
        if metadata.known and not metadata.clock.even:
            raise DataError("dataset.known needs a series with even steps, or the times of the horizon are not known.")
        metadata = metadata.replace(trained_until=as_saved(series.times[self.train_end - 1]))
        return metadata if self.inherited is None else metadata.continuing(self.inherited)

    def warnings(self, refit: bool) -> list[str]:
        found, times = [*self._doubts], self.series.times
        if unseen := self.model.metadata.unseen:
            found.append(
                f"{listed(unseen)}: no readings by {times[self.train_end - 1]}, where training ends. The forecasts "
                "there are those of a typical node, scaled to the latest readings."
                + (" The refit then trains on them." if refit else " refit=true trains on all rows.")
            )
        return found + seen_test_period(times, self.parts["test"].start, self.inherited)

    def fit_closed_forms(self) -> bool:
        model = self.model
        if not (model.learns_by_gradient and self.inherited):  # one that goes on has learned its own anchor's errors
            model.fit_closed_forms(RollingForecasts(model, self._steady).windows, self.origins, self.train_end)
        return model.learns_by_gradient

    @cached_property
    def _sampler(self) -> Sampler:
        seen = self._steady.values[: self.train_end, :, : self.series.num_targets]
        return Sampler(seen, self.origins["train"], self.protocol.horizon, self.model.unit.cpu())

    def batch(self, rows: slice = slice(None)) -> Batch:
        """Draws a batch of the training period for ``model``, on its device. ``rows`` keeps some of its origins."""
        model, metadata, windows = self.model, self.model.metadata, self.rolling.windows
        if windows.reader is None:
            outputs = model.steps if model.reader is None else 1
            return windows.batch(self._any_origins()[rows], model.steps, outputs, self.train_end).to(model.device)
        origins, ahead, weights = self._sampler.draw(model.batch_size, TRAINED_STEPS)
        changes = Disturbances.draw(origins, metadata, model.input_steps, self.settings.disturbed, self._places)
        batch = windows.batch(
            origins[rows], model.steps, 1, self.train_end, ahead=ahead[rows], disturbances=changes[rows]
        )
        return replace(batch, weights=(weights * changes.weight[:, None])[rows, None, :, None, None]).to(model.device)

    def _any_origins(self) -> Tensor:
        return self.origins["train"][torch.randint(len(self.origins["train"]), (self.model.batch_size,))]

    def loss(self, step: int) -> Tensor:
        part, model = self.part(self.model.batch_size), self.model
        batch = self.batch(part.rows)
        point, scales, _ = model(batch)
        targets = batch.targets[:, -point.shape[1] :]
        known, total = ~targets.isnan(), model.losses(point, targets)
        if model.quantiles is not None:  # this moves the scales, and not the forecast
            total = (
                total + model.softened(scale_loss(targets.nan_to_num(0) - point.detach(), *scales.unbind(-1))) * known
            )
        return part.weighted(((total * batch.weights).sum() / known.sum().clamp(min=1)).float(), known.sum())

    @torch.no_grad()
    def calibrate(self) -> None:
        """Chooses the blends, and then sets the quantiles by the errors of what is served."""
        model, rolling, references = self.model, self.rolling, self._references
        outputs = sampled_outputs(rolling, self.origins["val"]) if self._may_blend or model.quantiles else []
        self._calibrated_on = outputs
        if self._may_blend:
            blends = choose_blends(rolling, outputs, self.actual["val"], references.rules, self._blend_margin)
            model.record(blends=blends)
        if model.quantiles is not None:
            model.quantiles.calibrate(*quantile_errors(rolling, outputs, self.parts["val"], self.actual, references))

    def adopt_calibration(self, chosen: Task) -> None:
        super().adopt_calibration(chosen)
        self.model.quantiles = chosen.model.quantiles
        self.model.record(blends=chosen.model.metadata.blends)

    def scored_on(self) -> list[Any]:
        series, dataset = self.series, self.run_setup.dataset
        dates = [f"{key} {dataset[key]}" for key in ("val_start", "test_start") if dataset.get(key) is not None]
        if self.parts["test"] != split_by_date(series, self.protocol.val_start, self.protocol.test_start)["test"]:
            dates.append(f"test from step {self.parts['test'].start}")
        return [self.actual["test"].float(), series.times, str(self.protocol.horizon), *dates]

    @torch.no_grad()
    def scores(self, part: str, quick: bool = False) -> Scores:
        strategy = self.trainer.strategy if self._trainer and self.trainer.world_size > 1 else None
        if quick:
            return self._evaluation.quick_scores(part, strategy)
        # A run scores validation right after its calibration, which has made the same forecasts.
        made, self._calibrated_on = self._calibrated_on if part == "val" else [], []
        return self._evaluation.scores(part, strategy, self._may_blend and bool(self.model.metadata.blends), made)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        return self._evaluation.reference_scores(part, self._references)

    def breakdown(self, part: str) -> Breakdown:
        return self._evaluation.breakdown(part)

    def described(self) -> dict[str, Any]:
        metadata, best = self.model.metadata, self._references.rules.get("seasonal_rule")
        return super().described() | {
            "seasons": [asdict(season) for season in metadata.seasons],
            "history": self.model.history,
            "seasonal_rule": best and str(best),
            "blend": [{"rule": blend.name, "share": blend.share} for blend in metadata.blends if self._may_blend],
            "selected_by": self.monitor,
            "intermittent": int(self.model.intermittent.sum()),
        }

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return remarks(metrics, self.monitor, self.run_setup.model["name"])

    def probe(self) -> None:
        next(self._evaluation.quick_outputs(self.origins["val"]))

    def draw(self, part: str, folder: Path) -> None:
        series, horizon, quantiles = self.series, self.protocol.horizon, self.model.quantiles
        origins = self.origins[part][: max(MAX_PLOTTED_STEPS * 200 // max(len(series.nodes), 200), 50)]
        ahead = 1 if is_short(self.parts, horizon) else horizon
        furthest, steps = torch.cat([x[:, ahead - 1].cpu() for _, x in self.rolling.columns(origins)]), origins + ahead
        title = f"forecasts {ahead} step{'s' * (ahead > 1)} ahead, {part} period"
        plot_forecasts(series, steps, series.times[steps.numpy()], furthest, title, folder / "forecast.png")
        if quantiles is not None:
            plot_coverage(self._evaluation.scored, horizon, quantiles.coverage, folder / "coverage.png")


def _within(values: Tensor, steps: range) -> Tensor:
    """With no readings outside ``steps``."""
    kept = torch.full_like(values, torch.nan)
    kept[steps.start : steps.stop] = values[steps.start : steps.stop]
    return kept
