"""Forecasting on a graph."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from data_pipelines.series.node_order import order_by_readings
from data_pipelines.series.series import Series
from data_pipelines.series.splits import is_short, origins_of, split_by_date
from data_pipelines.tables.table import listed
from graphmamba.devices import to_device
from graphmamba.models.baselines.echo_state import DynGESN
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.edges import with_derived_edges
from graphmamba.tasks.series.forecast.added_faults import with_added_faults
from graphmamba.tasks.series.forecast.boosting import BoostedForecaster
from graphmamba.tasks.series.forecast.building import build_forecaster, describe_series
from graphmamba.tasks.series.forecast.calibration import choose_blends, examples, scaled_errors, set_quantiles
from graphmamba.tasks.series.forecast.choice import season_lengths
from graphmamba.tasks.series.forecast.disturbances import Disturbances
from graphmamba.tasks.series.forecast.metadata import Blend
from graphmamba.tasks.series.forecast.model import Forecaster
from graphmamba.tasks.series.forecast.plots import plot_against_truth, plot_coverage
from graphmamba.tasks.series.forecast.profile_model import ProfileForecaster
from graphmamba.tasks.series.forecast.references import References
from graphmamba.tasks.series.forecast.remarks import remarks
from graphmamba.tasks.series.forecast.rules import RULES, naive_errors
from graphmamba.tasks.series.forecast.sampling import Sampler
from graphmamba.tasks.series.forecast.scores import ERROR_SUMS, error_scores, error_sums, interval_scores, interval_sums
from graphmamba.tasks.series.forecast.serving import bounded, forecasts, outputs
from graphmamba.tasks.series.forecast.settings import Protocol
from graphmamba.tasks.series.forecast.windows import Batch, Windows
from graphmamba.tasks.series.inheritance import seen_test_period, unseen_parts
from graphmamba.tasks.series.matching import on_clock
from graphmamba.tasks.training.task import Scores, Setup, Task
from graphmamba.validation import parse

MAX_RIDGE_ROWS = 1_000_000
MAX_CALIBRATION_ERRORS = 5_000_000
MIN_HORIZONS = 6  # that set the quantiles
MAX_PLOTTED_STEPS = 400
MIN_BATCHES, MAX_BATCHES, CHUNK_BATCHES = 10, 120, 50  # in an epoch: of histories by season, and of look-backs
MAX_QUICK_ROWS, MIN_QUICK_ORIGINS = 16_000, 16  # of the validation after an epoch, where a row is an origin and a node
TRAINED_STEPS = 4  # of the horizon, drawn for each origin: more origins teach more than all steps of a few


class ForecastTask(Task):
    """With ``refit``, it trains on all steps, and only ridge's penalty is still chosen on the validation period."""

    model: Forecaster

    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup)
        settings, keys = setup.task, Protocol.model_fields
        self.protocol = protocol = parse(Protocol, {k: x for k, x in setup.dataset.items() if k in keys}, "dataset")
        if (start := setup.init_from) is not None:
            series = on_clock(series, start.metadata.clock, "The series")
            series = replace(series, period=start.metadata.clock.period)
        series = series.up_to_last_reading() if series.past_targets else series
        self.parts = unseen_parts(
            series, protocol.val_start, protocol.test_start, protocol.horizon, start and start.metadata
        )
        if setup.refit:
            self.parts["train"] = range(len(series.times))
        self.origins = origins_of(series, protocol.lookback, protocol.horizon, self.parts)
        self.train_end = self.parts["train"].stop
        ends = self.train_end, max(self.train_end, self.parts["val"].stop)
        metadata = describe_series(series, protocol, settings, ends, start)
        self.series = series
        if settings.faults:
            series = with_added_faults(series, settings.faults, metadata.scaler()[1])
        self._doubts = doubts(series, metadata)
        # Means and least squares are fitted to this one. The network reads every reading as it came.
        steady = metadata.tempered(series) if settings.robust else series
        # Whatever is drawn for each node, or decided between equal ones, goes by this order and not by their names.
        order = order_by_readings(series, series.values[: self.train_end])
        self._places = order.argsort()
        ordinary = series
        if protocol.correlation:  # a far reading says nothing of how alike two nodes are
            ordinary = replace(series, values=series.values.where(series.values == steady.values, torch.nan))
        steady = replace(steady, edges=with_derived_edges(ordinary, protocol, self.train_end, order).edges)
        if short := is_short(self.parts, protocol.horizon):
            steady = _within(steady, range(ends[1]))
        self.model = build_forecaster(steady, metadata, setup, self.train_end, self._places)
        self.monitor = self.model.loss
        one_pass = min(max(len(self.origins["train"]) // self.model.batch_size, MIN_BATCHES), MAX_BATCHES)
        self.steps_per_epoch = settings.batches_per_epoch or (one_pass if self.model.reader else CHUNK_BATCHES)

        sizes = metadata.clock, protocol.lookback, protocol.horizon
        self.windows = Windows(replace(series, edges=steady.edges), *sizes, self.model.reader)
        self._steady = Windows(steady, *sizes, self.model.reader)
        self._actual = dict.fromkeys(("val", "test"), Windows(self.series, *sizes))
        if short:
            self._actual["val"] = Windows(_within(self.series, self.parts["val"]), *sizes)
        seasons = season_lengths(steady, self.model.metadata, settings)
        self._naive = naive_errors(steady, self.train_end, min(seasons, default=1))
        sample = _thinned(self.origins["val"], settings.max_val_windows), self._actual["val"]
        self._references = References(self.model, self.windows, seasons, sample)
        if (name := setup.model["name"]) in RULES:
            self._serve((self._references.alone(name),))
        self._scored: dict[str, Scores] = {}

    def warnings(self, refit: bool) -> list[str]:
        found, times, start = [*self._doubts], self.series.times, self.run_setup.init_from
        if unseen := self.model.metadata.unseen:
            found.append(
                f"{listed(unseen)}: no readings by {times[self.train_end - 1]}, where training ends. The forecasts "
                "there are those of a typical node, scaled to the latest readings."
                + (" The refit then trains on them." if refit else " refit=true trains on all rows.")
            )
        return found + seen_test_period(times, self.parts["test"].start, start and start.metadata)

    def fit_closed_forms(self) -> bool:
        def batches(part: str) -> Iterator[Batch]:
            if isinstance(self.model, BoostedForecaster):
                yield from self._examples(part, self.model.boosting.max_rows // (1 if part == "train" else 4))
                return
            origins = _thinned(self.origins[part], max(MAX_RIDGE_ROWS // len(self.series.nodes), 1))
            for some in origins.split(self.model.batch_size):
                yield self._steady.batch(some, self.model.steps, 1, self.train_end if part == "train" else None)

        by_gradient = self.model.network is not None and not isinstance(self.model.network, DynGESN)
        if not (
            by_gradient and self.run_setup.init_from
        ):  # a network that goes on has learned the errors of its own anchor
            self.model.fit_closed_forms(batches)
        return by_gradient

    def _examples(self, part: str, rows: int) -> Iterator[Batch]:
        """About so many pairs of a node and a step ahead, from as many different origins as that allows."""
        each, horizon = len(self.series.nodes) * self.series.num_targets, self.protocol.horizon
        origins = _thinned(self.origins[part], max(rows // each, 1))
        count = max(rows // (each * len(origins)), 1)
        for some in origins.split(self.model.batch_size):
            chosen = torch.rand(len(some), horizon).argsort(1)[:, :count]
            yield self._steady.batch(
                some, self.model.steps, 1, self.train_end if part == "train" else None, chosen=chosen
            )

    @cached_property
    def _sampler(self) -> Sampler:
        sizes = self.protocol.horizon, self.train_end
        return Sampler(self._steady.series, self.origins["train"], *sizes, self.model.unit.cpu())

    def _training_batch(self, own: slice = slice(None)) -> tuple[Batch, Tensor]:
        """The ``own`` rows of one, with the weights of their errors."""
        origins, steps, size = self.origins["train"], self.model.steps, self.model.batch_size
        if self.model.reader is None:
            origins = origins[torch.randint(len(origins), (size,))][own]
            return self.windows.batch(origins, steps, steps, self.train_end), torch.ones(())
        origins, chosen, weights = self._sampler.draw(size, TRAINED_STEPS)
        metadata = self.model.metadata
        scales = metadata.scaler()[1][:, : metadata.num_targets], torch.tensor(metadata.multiplicative), self._places
        changes = Disturbances.draw(
            origins, metadata.lookback, self.model.input_steps, self.settings.disturbed, *scales
        )
        batch = self.windows.batch(
            origins[own], steps, 1, self.train_end, chosen=chosen[own], disturbances=changes[own]
        )
        return batch, (weights * changes.weight[:, None])[own, None, None, :, None]

    def loss(self, step: int) -> Tensor:
        part = self.part(self.model.batch_size)
        batch, drawn = self._training_batch(part.rows)
        batch, drawn = batch.to(self.device), to_device(drawn, self.device)
        output = self.model(batch)[0]
        targets = batch.targets[:, :, -output.shape[2] :]
        known, total = ~targets.isnan(), self.model.losses(self.model.point(output), targets)
        if self.model.quantiles is not None:
            total = total + self.model.softened(self.model.quantiles.loss(output, targets.nan_to_num(0))) * known
        return part.weighted(((total * drawn).sum() / known.sum().clamp(min=1)).float(), known.sum())

    def calibrate(self) -> None:
        """Chooses the blends, and then sets the quantiles by the errors of what is served."""
        model, actual, origins = self.model, self._actual["val"], self._at_most(self.origins["val"])
        if self._may_blend:
            rules = self._references.rules
            self._serve(choose_blends(model, examples(model, self.windows, origins, actual, rules), rules))
        if model.quantiles is None:
            return
        errors = scaled_errors(model, self.windows, origins, actual)
        # A day or two may be calm by chance. The model's errors in training are too small to make up for that, but
        # those of a rule are not.
        val, horizon = self.parts["val"], self.protocol.horizon
        end = val.start - horizon
        start = max(end - (MIN_HORIZONS * horizon - len(val)), self.protocol.lookback - 1)
        if start < end:
            earlier, rule = torch.arange(start, end), (self._references.best, self._references.rules)
            errors += scaled_errors(model, self.windows, self._at_most(earlier), self._actual["test"], rule)
        set_quantiles(model.quantiles, torch.cat(errors), (len(val) + max(end - start, 0)) / horizon)

    def _at_most(self, origins: Tensor) -> Tensor:
        """As many as calibration takes."""
        each = self.protocol.horizon * self.series.num_targets * len(self.series.nodes)
        return origins if self.model.carries_state else _thinned(origins, max(MAX_CALIBRATION_ERRORS // each, 1))

    @property
    def _may_blend(self) -> bool:
        if self.run_setup.model["name"] in RULES:
            return False
        return isinstance(self.model, ProfileForecaster) if self.settings.blend is None else self.settings.blend

    def _serve(self, blends: tuple[Blend, ...]) -> None:
        self.model.metadata = self.model.metadata.model_copy(update={"blends": blends})

    def scored_on(self) -> list[Any]:
        series, dataset = self.series, self.run_setup.dataset
        dates = [f"{key} {dataset[key]}" for key in ("val_start", "test_start") if dataset.get(key) is not None]
        if self.parts["test"] != split_by_date(series, self.protocol.val_start, self.protocol.test_start)["test"]:
            dates.append(f"test from step {self.parts['test'].start}")
        return [series.values[..., : series.num_targets].float(), series.times, str(self.protocol.horizon), *dates]

    def adopt_calibration(self, chosen: Task) -> None:
        self.model.quantiles = chosen.model.quantiles
        self._serve(chosen.model.metadata.blends)

    def scores(self, part: str, quick: bool = False) -> Scores:
        origins, quantiles = self.origins[part], None if quick else self.model.quantiles
        if quick and self.model.carries_state:
            origins = origins[: self.settings.max_val_windows * self.model.steps]
        elif quick:
            most = self.settings.max_val_windows
            if self.model.reader is not None:
                most = min(most, max(MAX_QUICK_ROWS // len(self.series.nodes), MIN_QUICK_ORIGINS))
            origins = _thinned(origins, most)
        # Where a sample of the origins picks the epoch, a model that forecasts each step apart gives a sample of those.
        sampled = self.model.reader is not None and len(origins) < len(self.origins[part])
        ahead = min(TRAINED_STEPS, self.protocol.horizon) if sampled else None
        rank, processes = (self.global_rank, self.trainer.world_size) if self._trainer else (0, 1)
        shape = ERROR_SUMS + 4, ahead or self.protocol.horizon, self.series.num_targets
        sums, naive = torch.zeros(shape, dtype=torch.float64, device=self.device), self._naive.to(self.device)
        model, share, actual = self.model, slice(rank, None, processes), self._actual[part]
        if quick:  # these pick the epoch, which one far reading must not decide
            for found in outputs(model, self.windows, origins, share, actual, brief=True, ahead=ahead):
                point, targets = model.point(bounded(model, self.windows, found)), found.batch.targets
                sums[:ERROR_SUMS] += error_sums(targets + model.softened(point - targets) * model.unit, targets, naive)
        else:
            for columns, batch in forecasts(model, self.windows, origins, share=share, actual=actual):
                sums[:ERROR_SUMS] += error_sums(columns[..., 0], batch.targets, naive)
                if quantiles is not None:
                    sums[ERROR_SUMS:] += interval_sums(columns[..., 1:], batch.targets, quantiles.levels)
        if processes > 1:
            sums = self.trainer.strategy.reduce(sums, reduce_op="sum")
        scores = error_scores(sums[:ERROR_SUMS], self.series.variables, self.protocol.mape, detailed=not quick)
        self._scored[part] = scores | ({} if quantiles is None else interval_scores(sums[ERROR_SUMS:]))
        return self._scored[part]

    def reference_scores(self, part: str) -> dict[str, Scores]:
        sums, naive, references = dict[str, Tensor](), self._naive.to(self.device), self._references
        for found, targets in references.forecasts(self.origins[part], self._actual[part], references.rules):
            for name, forecast in found.items():
                sums[name] = sums.get(name, 0) + error_sums(forecast, targets, naive)
        if (blends := self.model.metadata.blends) and self._may_blend:
            self._serve(())
            for x in outputs(self.model, self.windows, self.origins[part], actual=self._actual[part]):
                forecast = self.model.point(bounded(self.model, self.windows, x))
                sums["model_alone"] = sums.get("model_alone", 0) + error_sums(forecast, x.batch.targets, naive)
            self._serve(blends)
        return {name: error_scores(x, self.series.variables, self.protocol.mape, False) for name, x in sums.items()}

    def described(self) -> dict[str, Any]:
        metadata, best = self.model.metadata, self._references.rules.get("seasonal_rule")
        return {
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
        next(outputs(self.model, self.windows, self.origins["val"], brief=True))

    def draw(self, part: str, folder: Path) -> None:
        horizon, model = self.protocol.horizon, self.model
        origins = self.origins[part][: max(MAX_PLOTTED_STEPS * 200 // max(len(self.series.nodes), 200), 50)]
        ahead = 1 if is_short(self.parts, horizon) else horizon
        furthest = [
            x[..., ahead - 1, 0, :].transpose(1, 2).flatten(0, 1) for x, _ in forecasts(model, self.windows, origins)
        ]
        title = f"{self.series.variables[0]}: forecasts {ahead} step{'s' * (ahead > 1)} ahead, {part} period"
        plot_against_truth(self.series, origins + ahead, torch.cat(furthest).cpu(), title, folder / "forecast.png")
        if model.quantiles is not None:
            covered = {
                name: [x.get(f"coverage_step_{1 + step}") for step in range(horizon)]
                for name, x in self._scored.items()
            }
            plot_coverage(covered, model.quantiles.coverage, folder / "coverage.png")


def _within(series: Series, steps: range) -> Series:
    """The series with no readings outside ``steps``."""
    values = torch.full_like(series.values, torch.nan)
    values[steps.start : steps.stop] = series.values[steps.start : steps.stop]
    return replace(series, values=values)


def _thinned(origins: Tensor, most: int) -> Tensor:
    """At most ``most`` origins, spread evenly without falling into step with a daily cycle."""
    if len(origins) <= most:
        return origins
    return origins[
        (torch.arange(most, dtype=torch.float64) * (math.sqrt(5) - 1) / 2 % 1 * len(origins)).long().unique()
    ]
