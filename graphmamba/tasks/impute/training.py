"""Learns to fill gaps from a gappy series alone, by hiding more of its readings."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.devices import sent
from data_pipelines.errors import DataError
from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.gaps import GapShapes, WithheldSeries
from data_pipelines.series.series import Series
from data_pipelines.tables.table import listed
from graphmamba.tasks.impute.building import describe, graph_of, left_out_nodes, parts_of
from graphmamba.tasks.impute.model import KINDS, Batch, Imputer
from graphmamba.tasks.impute.plots import plot_filled
from graphmamba.tasks.impute.readings import Readings
from graphmamba.tasks.impute.rules import RULES
from graphmamba.tasks.impute.sampling import Sampler
from graphmamba.tasks.impute.scores import error_scores, interval_scores
from graphmamba.tasks.impute.sensors import UNLINKED, Sensors, restored
from graphmamba.tasks.impute.serving import Estimates, Query, estimate, margin_of, queries
from graphmamba.tasks.impute.settings import Protocol
from graphmamba.tasks.impute.warm_start import copy_weights, with_inputs_of
from graphmamba.tasks.parts import Part
from graphmamba.tasks.series.matching import on_clock
from graphmamba.tasks.series.quantiles import Quantiles
from graphmamba.tasks.series.screening import screened
from graphmamba.tasks.training import Scores, Setup, Task
from graphmamba.validation import parse

SCORED_SHARE = 0.15  # of a part's readings, in each draw of gaps
SCORED_CELLS, MAX_DRAWS, MAX_TRIES = 250_000, 4, 100  # a small part is cut several times, in different places
QUICK_CELLS = 150_000  # that the network reads in the validation after an epoch
UNSENSED_DRAWS = 4  # in each of which every eighth node stands for a place without a sensor
MIN_CALIBRATED = 50  # errors in a kind of gap, below which those of all kinds serve
MIN_BATCHES, MAX_BATCHES, PASSES = 20, 100, 4  # in an epoch
LONGEST_OUTAGE = 14  # days, or else cycles of the shortest season


@dataclass(frozen=True)
class Trial:
    """What the model sees from step ``start`` on, the cells that it is asked for, and their true values."""

    start: int
    readings: Readings
    sensors: Sensors
    wanted: Tensor
    actual: Tensor


class ImputeTask(Task):
    """Training sees the training steps alone, validation also its own, and the test all but its hidden readings."""

    model: Imputer

    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup)
        settings, keys, targets = setup.task, Protocol.model_fields, series.num_targets
        protocol = parse(Protocol, {key: x for key, x in setup.dataset.items() if key in keys}, "dataset")
        if (start := setup.init_from) is not None:
            series = replace(on_clock(series, start.metadata.clock, "The series"), period=start.metadata.clock.period)
        self.parts, self.left_out = parts_of(series, protocol), left_out_nodes(series, settings)
        self.series = replace(series, values=series.values.masked_fill(self.left_out[:, None], torch.nan))
        for name, part in self.parts.items():
            if self.series.values[part, :, :targets].isnan().all():
                first, last = series.times[part.numpy()][[0, -1]]
                raise DataError(f"The series has no readings from {first} to {last}, which is its {name} part.")

        trained = (self.parts["train"] | setup.refit).nonzero()[:, 0]
        train_end, seen = int(trained[-1]) + 1, self._within(self.parts["train"] | setup.refit)
        metadata = describe(seen.until(train_end), settings, train_end)
        metadata = metadata if start is None else with_inputs_of(start.metadata, metadata)
        self._faults = screened(self.series, metadata, True, train_end)[1]
        seen = screened(seen, metadata, True, train_end)[0].until(train_end)
        edges = graph_of(seen, protocol)
        metadata = metadata.model_copy(update={"num_edges": len(edges.weight)})
        self.model = Imputer(metadata, settings, setup.model)
        if start is not None:
            copy_weights(start, self.model)

        readings = Readings.of(seen, metadata).at(trained)
        static = torch.zeros(len(series.nodes), 0) if series.places is None else series.places.features
        sensors = Sensors.fit(readings, edges, static, metadata.multiplicative, targets, settings.peers)
        self.model.keep(sensors)
        missing = readings.values.isnan()
        cycle = metadata.clock.steps_per_day or min(readings.lengths, default=24)
        self._shapes = GapShapes((missing & ~missing.all(2, keepdim=True)).numpy(), targets, LONGEST_OUTAGE * cycle)
        # A blackout of days is too rare to score, as one would outweigh all other gaps. But the model must have met it.
        shapes = replace(self._shapes, longest_blackout=self._shapes.longest)
        self._sampler = Sampler(self.model, readings, sensors, shapes)
        self._unit = metadata.scaler()[1][:, :targets].mean(0)
        passes = PASSES * len(series.nodes) * len(readings) // settings.batch_cells
        self.steps_per_epoch = settings.batches_per_epoch or min(max(passes, MIN_BATCHES), MAX_BATCHES)
        self._batches: Iterator[tuple[Batch, Tensor, Tensor, Part]] = iter(())

    def warnings(self, refit: bool) -> list[str]:
        found, sensors, nodes = [*self._faults], self.model.sensors, np.array(self.series.nodes)
        silent = self.series.values[..., : sensors.targets].isnan().all(2).all(0)
        notes = {
            "no readings, so estimated from the neighbours": silent & sensors.linked & ~self.left_out,
            UNLINKED: silent & ~sensors.linked,
            "no readings in the training period, so filled without peers"
            + (" until the refit" if refit else ". refit=true trains on all rows"): ~silent & ~sensors.familiar,
        }
        return found + [f"{listed(nodes[x.numpy()].tolist())}: {note}." for note, x in notes.items() if x.any()]

    def fit_closed_forms(self) -> bool:
        return self.model.rule is None

    def loss(self, step: int) -> Tensor:
        if step == 0:  # no draw outlasts its epoch, so a resumed run sees the same batches
            self._batches = self._sampler.batches(self.part)
        batch, actual, scale, part = next(self._batches)
        wanted = ~actual.isnan()
        row, _, target = wanted.nonzero().T
        actual, scale, unit = sent((actual[wanted], scale[row, target], self._unit[target]), self.device)
        z = self.model(batch, wanted)
        value, slope = restored(z[:, 0], scale)
        error = (actual - value) / unit
        # The scales are learned in units of z, in which a quiet hour counts as much as a busy one.
        spread = Quantiles.loss(F.pad(z[:, 1:], (1, 0)), ((actual - value) / slope).detach()[:, None])
        total = (error.abs() if self.settings.loss == "mae" else error.square()).sum() + spread.sum() / 2
        return part.weighted((total / max(len(error), 1)).float(), len(error))

    def _within(self, steps: Tensor) -> Series:
        return replace(self.series, values=self.series.values.masked_fill(~steps[:, None, None], torch.nan))

    def _trial(self, part: str, hidden: Tensor, actual: Tensor, unfamiliar: Tensor | None = None) -> Trial:
        """``hidden`` broadcasts to the series' values, and ``actual`` has what is to be recovered, or NaN."""
        metadata, sensors = self.model.metadata, self.model.sensors
        series = self.series if part == "test" else self._within(~self.parts["test"])
        series = screened(replace(series, values=series.values.masked_fill(hidden, torch.nan)), metadata, True)[0]
        readings, steps = Readings.of(series, metadata), self.parts[part].nonzero()[:, 0]
        span = slice(max(int(steps[0]) - margin_of(readings), 0), int(steps[-1]) + 1 + margin_of(readings))
        if unfamiliar is not None:
            sensors = replace(sensors, familiar=sensors.familiar & ~unfamiliar)
        actual = actual.masked_fill(~self.parts[part][:, None, None], torch.nan)[span].permute(1, 2, 0).double()
        wanted = ~actual.isnan()
        return Trial(span.start, readings.at(span), sensors.for_readings(readings.values), wanted, actual[wanted])

    def _trials(self, part: str) -> Iterator[Trial]:
        """The gaps that are cut from a part depend on neither the seed nor the model."""
        series, targets = self.series, self.series.num_targets
        if part == "test" and isinstance(series, WithheldSeries):
            yield self._trial(part, torch.tensor(False), series.withheld.masked_fill(self.left_out[:, None], torch.nan))
            return
        steps, present = self.parts[part], ~series.values[..., :targets].isnan()
        draws = min(-(-SCORED_CELLS // int(present[steps].sum())), MAX_DRAWS)
        shapes = replace(self._shapes, longest=max(min(self._shapes.longest, int(steps.sum()) // 2), 1))
        for attempt in range(MAX_TRIES):
            hidden = torch.zeros(series.values.shape, dtype=torch.bool)
            random = np.random.default_rng([PARTS.index(part), attempt])
            hidden[steps] = shapes.draw(int(steps.sum()), SCORED_SHARE, random).permute(2, 0, 1)
            if (hidden[..., :targets] & present).any():
                yield self._trial(part, hidden, series.values.masked_fill(~hidden, torch.nan)[..., :targets])
                if not (draws := draws - 1):
                    return

    def _left_out_trial(self, part: str) -> Trial:
        actual = self.data.values[..., : self.series.num_targets].masked_fill(~self.left_out[:, None], torch.nan)
        return self._trial(part, torch.tensor(False), actual)

    def _estimated(self, trials: Iterator[Trial], rule: str | None = None) -> tuple[Estimates, Tensor]:
        found = [(estimate(self.model, x.readings, x.sensors, x.wanted, rule), x.actual) for x in trials]
        return Estimates.joined([estimates for estimates, _ in found]), torch.cat([actual for _, actual in found])

    @cached_property
    def _quick(self) -> list[tuple[Query, Tensor, Tensor]]:
        """A sample of the validation windows, each with its cells' true values and scales."""
        found, cells = [], 0
        for trial in self._trials("val"):
            actual = torch.zeros(trial.wanted.shape, dtype=torch.float64).masked_scatter(trial.wanted, trial.actual)
            scale = trial.sensors.scale[:, : self.series.num_targets].flatten(0, 1)
            for query in queries(self.model, trial.readings, trial.sensors, trial.wanted):
                found.append((query, actual.flatten()[query.places], scale[query.places // actual.shape[2]]))
                if (cells := cells + query.batch.first.numel()) >= QUICK_CELLS:
                    return found
        return found

    def scores(self, part: str, quick: bool = False) -> Scores:
        if quick:
            errors = [restored(self.model(x.batch, x.wanted)[:, 0].cpu(), scale)[0] - y for x, y, scale in self._quick]
            error = torch.cat(errors)
            return {"mae": float(error.abs().mean()), "mse": float(error.square().mean())}
        return self._scores(part, None)

    def _scores(self, part: str, rule: str | None) -> Scores:
        def of(trials: Iterator[Trial]) -> Scores:
            estimates, actual = self._estimated(trials, rule)
            scores = error_scores(estimates, actual, self.series.variables[: self.series.num_targets])
            if rule is None and self.model.quantiles is not None:
                scores |= interval_scores(estimates, actual, estimates.quantiles(self.model))
            return scores

        scores = of(self._trials(part))
        unsensed = of(iter([self._left_out_trial(part)])) if self.left_out.any() else {}
        return scores | {f"{name}_left_out": unsensed[name] for name in ("mae", "coverage") if name in unsensed}

    def reference_scores(self, part: str) -> dict[str, Scores]:
        return {rule: self._scores(part, rule) for rule in RULES}

    def calibrate(self) -> None:
        model, targets = self.model, self.series.num_targets

        def trials() -> Iterator[Trial]:
            yield from self._trials("val")
            for turn in range(min(UNSENSED_DRAWS, len(self.left_out) - 1) if model.quantiles else 0):
                nodes = torch.arange(len(self.left_out)) % (2 * UNSENSED_DRAWS) == 2 * turn
                actual = self.series.values[..., :targets].masked_fill(~nodes[:, None], torch.nan)
                yield self._trial("val", nodes[:, None], actual, nodes)

        estimates, actual = self._estimated(trials())
        errors = estimates.scaled_errors(actual).float()
        for target in range(targets):
            own = estimates.target == target
            for kind in KINDS:
                choices = (errors[own & (estimates.kind == kind)], errors[own])
                chosen = next((x for x in choices if len(x) >= MIN_CALIBRATED), errors).numpy()
                # The few readings that are themselves wrong must not set what counts as an ordinary error.
                model.typical[kind, target] = max(float(np.abs(chosen).clip(max=10).mean()), 1e-6)
                if model.quantiles is not None:
                    model.quantiles.z[kind, target] = torch.from_numpy(np.quantile(chosen, model.quantiles.levels))

    def adopt_calibration(self, chosen: Task) -> None:
        self.model.quantiles, self.model.typical = chosen.model.quantiles, chosen.model.typical

    def scored_on(self) -> list[Any]:
        withheld = [self.data.withheld] if isinstance(self.data, WithheldSeries) else []
        values = self.data.values[..., : self.data.num_targets].float()
        return [values, self.data.times, *self.parts.values(), self.left_out, *withheld]

    def described(self) -> dict[str, Any]:
        missing = self.series.values[..., : self.series.num_targets].isnan().double().mean()
        return {"seasons": [asdict(season) for season in self.model.metadata.seasons], "missing": float(missing)}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        seasons = " and ".join(str(season["steps"]) for season in metrics["seasons"])
        lines = [
            f"{metrics['missing']:.1%} of the readings are missing." + f" Seasons: {seasons} steps." * bool(seasons)
        ]
        own, references = metrics["val"][self.monitor], metrics["references"]["val"]
        if self.model.rule is None and (better := [name for name, x in references.items() if x[self.monitor] < own]):
            lines.append(f"Warning: this run's validation {self.monitor} of {own:#.4g} loses to {', '.join(better)}.")
        return lines

    def probe(self) -> None:
        if self.model.rule is None:
            query = self._quick[0][0]
            self.model(query.batch, query.wanted)

    def draw(self, part: str, folder: Path) -> None:
        trial = next(self._trials(part))
        estimates = estimate(self.model, trial.readings, trial.sensors, trial.wanted)
        columns = torch.cat([estimates.value[:, None], estimates.quantiles(self.model)], 1)
        filled = torch.full((*trial.wanted.shape, columns.shape[1]), torch.nan, dtype=torch.float64)
        filled[trial.wanted] = columns
        actual = torch.full_like(filled[..., 0], torch.nan).masked_scatter(trial.wanted, trial.actual)
        times, title = (
            self.series.times[trial.start :][: len(trial.readings)],
            f"{self.series.variables[0]}: {part} gaps",
        )
        shown = trial.readings.values[:, 0], filled[:, 0], actual[:, 0]
        plot_filled(self.series.nodes, times, *shown, title, folder / "filled.png")
