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

from data_pipelines.errors import DataError
from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.gaps import GapShapes, WithheldSeries
from data_pipelines.series.node_order import order_by_readings, reordered
from data_pipelines.series.series import Series
from data_pipelines.tables.table import listed
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.tasks.series.datasets import USERS_SERIES
from graphmamba.tasks.series.doubts import doubts
from graphmamba.tasks.series.impute.building import describe, fitted, graph_of, left_out_nodes, parts_of
from graphmamba.tasks.series.impute.calibration import best_blend, calibrate
from graphmamba.tasks.series.impute.cues import cues_of
from graphmamba.tasks.series.impute.departures import Departures
from graphmamba.tasks.series.impute.estimates import Estimates
from graphmamba.tasks.series.impute.model import MEDIUM_GAP, SHORT_GAP, Batch, Imputer
from graphmamba.tasks.series.impute.plots import plot_filled
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.rules import RULES
from graphmamba.tasks.series.impute.sampling import Sampler
from graphmamba.tasks.series.impute.scores import error_scores, interval_scores
from graphmamba.tasks.series.impute.sensors import UNLINKED, Sensors, restored, tempered_to
from graphmamba.tasks.series.impute.serving import Query, chunks, estimate, margin_of, queries
from graphmamba.tasks.series.impute.settings import Protocol
from graphmamba.tasks.series.impute.warm_start import copy_weights, with_inputs_of
from graphmamba.tasks.series.inheritance import seen_test_period
from graphmamba.tasks.series.matching import on_clock
from graphmamba.tasks.series.quantiles import Quantiles
from graphmamba.tasks.training.parts import Part
from graphmamba.tasks.training.task import Scores, Setup, Task
from graphmamba.validation import parse

SCORED_SHARE = 0.15  # of a part's readings, in each draw of gaps
SCORED_CELLS, MAX_DRAWS, MAX_TRIES = 250_000, 4, 100  # a small part is cut several times, in different places
QUICK_CELLS = 150_000  # that the network reads in the validation after an epoch
UNSENSED_DRAWS = 4  # in each of which every eighth node stands for a place without a sensor
FURTHER_GAPS = {SHORT_GAP: 1, MEDIUM_GAP: 8}  # steps, of the gaps that are added to calibrate a small file
FURTHER_CELLS, FURTHER_DRAWS = 100, 3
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
        self.parts, listed_as = parts_of(series, protocol, start and start.metadata), []
        if setup.dataset["name"] in USERS_SERIES:
            _require_all_read(series, setup)
            if settings.node_order == "readings":
                seen_values = series.values[self.parts["train"]]
                order = order_by_readings(
                    series, seen_values.masked_fill(left_out_nodes(series, settings)[:, None], torch.nan)
                )
                series, listed_as = reordered(series, order), order.argsort().tolist()
        self._true, self.left_out = series.values[..., :targets], left_out_nodes(series, settings)
        self.series = replace(series, values=series.values.masked_fill(self.left_out[:, None], torch.nan))
        for name, part in self.parts.items():
            if self.series.values[part, :, :targets].isnan().all():
                first, last = series.times[part.numpy()][[0, -1]]
                raise DataError(f"The series has no readings from {first} to {last}, which is its {name} part.")

        trained = (self.parts["train"] | setup.refit).nonzero()[:, 0]
        train_end, seen = int(trained[-1]) + 1, self._within(self.parts["train"] | setup.refit)
        metadata = describe(seen.until(train_end), settings, train_end)
        if start is None and (lost := set(settings.seasons or ()) - {x.steps for x in metadata.seasons}):
            raise SettingError(
                f"task.seasons has {max(lost)}, and the {train_end} training steps do not hold that season twice. "
                "Leave it out, or add rows."
            )
        metadata = metadata if start is None else with_inputs_of(start.metadata, metadata)
        self._faults, seen = doubts(self.series, metadata), seen.until(train_end)
        edges = graph_of(metadata.tempered(seen), protocol)
        metadata = metadata.model_copy(update={"num_edges": len(edges.weight), "listed": listed_as})
        self.model = Imputer(metadata, settings, setup.model)
        if start is not None:
            copy_weights(start, self.model)

        static = torch.zeros(len(series.nodes), 0) if series.places is None else series.places.features
        sensors, readings = fitted(Readings.of(seen, metadata).at(trained), edges, static, metadata, settings.peers)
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
        self._references: dict[tuple[str, str], tuple[Estimates, Tensor]] = {}

    def warnings(self, refit: bool) -> list[str]:
        found, sensors, nodes = [*self._faults], self.model.sensors, np.array(self.series.nodes)
        if (start := self.run_setup.init_from) is not None and not isinstance(self.series, WithheldSeries):
            found += seen_test_period(self.series.times, int(self.parts["test"].byte().argmax()), start.metadata)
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
        actual, scale, unit = to_device((actual[wanted], scale[row, target], self._unit[target]), self.device)
        z = self.model(batch, wanted)
        value, slope = restored(z[:, 0], scale)
        error = (actual - value) / unit
        # The scales are learned in units of z, in which a quiet hour counts as much as a busy one.
        spread = Quantiles.loss(F.pad(z[:, 1:], (1, 0)), ((actual - value) / slope).detach()[:, None])
        total = (error.abs() if self.settings.loss == "mae" else error.square()).sum() + spread.sum() / 2
        return part.weighted((total / max(len(error), 1)).float(), len(error))

    def _within(self, steps: Tensor) -> Series:
        """The series without the readings and the known values of all other steps."""
        others, known = ~steps[:, None, None], self.series.known
        if known is not None:
            known = replace(known, values=known.values[: len(steps)].masked_fill(others, torch.nan))
        return replace(self.series, values=self.series.values.masked_fill(others, torch.nan), known=known)

    def _trial(self, part: str, hidden: Tensor, actual: Tensor, unfamiliar: Tensor | None = None) -> Trial:
        """``hidden`` broadcasts to the series' values, and ``actual`` has what is to be recovered, or NaN."""
        metadata, sensors = self.model.metadata, self.model.sensors
        series = self.series if part == "test" else self._within(~self.parts["test"])
        series = replace(series, values=series.values.masked_fill(hidden, torch.nan))
        readings, steps = Readings.of(series, metadata), self.parts[part].nonzero()[:, 0]
        end = len(readings) if part == "test" else int((~self.parts["test"]).nonzero()[-1]) + 1
        span = slice(max(int(steps[0]) - margin_of(readings), 0), min(int(steps[-1]) + 1 + margin_of(readings), end))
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
        actual = self._true.masked_fill(~self.left_out[:, None], torch.nan)
        return self._trial(part, torch.tensor(False), actual)

    def _estimated(self, trials: Iterator[Trial], rule: str | None = None) -> tuple[Estimates, Tensor]:
        found = [(estimate(self.model, x.readings, x.sensors, x.wanted, rule), x.actual) for x in trials]
        return Estimates.joined([estimates for estimates, _ in found]), torch.cat([actual for _, actual in found])

    def _of_part(self, part: str, rule: str | None) -> tuple[Estimates, Tensor]:
        if (rule := rule or self.model.rule) is None:
            return self._estimated(self._trials(part))
        if (part, rule) not in self._references:
            self._references[part, rule] = self._estimated(self._trials(part), rule)
        return self._references[part, rule]

    @cached_property
    def _quick(self) -> list[tuple[Query, Tensor, Tensor]]:
        """A sample of the validation windows, each with its cells' true values and scales."""
        found, cells = [], 0
        for trial in self._trials("val"):
            sensors = trial.sensors
            actual = torch.zeros(trial.wanted.shape, dtype=torch.float64).masked_scatter(trial.wanted, trial.actual)
            actual = tempered_to(actual.where(trial.wanted, torch.nan), sensors.usual[:, : sensors.targets])
            scale = sensors.scale[:, : sensors.targets].flatten(0, 1)
            for span, own in chunks(trial.readings, trial.wanted):
                readings, true = (
                    Departures.of(trial.readings.at(span), sensors, self.settings.peers).ordinary,
                    actual[..., span].flatten(),
                )
                for query in queries(self.model, cues_of(readings, sensors, self.settings), readings, sensors, own):
                    found.append((query, true[query.places], scale[query.places // len(readings)]))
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
        def of(estimates: Estimates, actual: Tensor) -> Scores:
            scores = error_scores(estimates, actual, self.series.variables[: self.series.num_targets])
            if rule is None and self.model.quantiles is not None:
                scores |= interval_scores(estimates, actual, estimates.quantiles(self.model))
            return scores

        scores = of(*self._of_part(part, rule))
        unsensed = of(*self._estimated(iter([self._left_out_trial(part)]), rule)) if self.left_out.any() else {}
        return scores | {f"{name}_left_out": unsensed[name] for name in ("mae", "coverage") if name in unsensed}

    def reference_scores(self, part: str) -> dict[str, Scores]:
        return {rule: self._scores(part, rule) for rule in RULES}

    def calibrate(self) -> None:
        model = self.model
        model.metadata = model.metadata.model_copy(update={"blend": [], "ratios": []})
        estimates, actual = self._of_part("val", None)
        if model.rule is None and not self.settings.readings_only:
            rules = {rule: self._of_part("val", rule)[0] for rule in RULES}
            blend = best_blend(estimates, rules, actual, self.settings.loss)
            model.metadata, estimates = (
                model.metadata.model_copy(update={"blend": blend}),
                estimates.blended(blend, rules),
            )

        found = [(estimates, actual)]
        if model.quantiles is not None:
            found += [self._estimated(iter([trial])) for trial in self._further_trials(estimates.kind)]
        calibrate(model, Estimates.joined([x for x, _ in found]), torch.cat([x for _, x in found]))

    def _further_trials(self, kinds: Tensor) -> Iterator[Trial]:
        """For the intervals: gaps of the lengths that ``kinds`` has few of, and places without a sensor."""
        values = self.series.values[..., : self.series.num_targets]
        step, node = torch.arange(len(values))[:, None, None], torch.arange(values.shape[1])[:, None]
        for kind, length in FURTHER_GAPS.items():
            count = int((kinds == kind).sum())
            for turn in range(FURTHER_DRAWS):
                hidden = ((step // length + 3 * node) % 7 == 2 * turn) & self.parts["val"][:, None, None]
                if count < FURTHER_CELLS and (more := int((hidden & ~values.isnan()).sum())):
                    count += more
                    yield self._trial("val", hidden, values.masked_fill(~hidden, torch.nan))
        for turn in range(min(UNSENSED_DRAWS, len(node) - 1)):
            hidden = node % (2 * UNSENSED_DRAWS) == 2 * turn
            if hidden.any():
                yield self._trial("val", hidden, values.masked_fill(~hidden, torch.nan), hidden[:, 0])

    def adopt_calibration(self, chosen: Task) -> None:
        self.model.quantiles, self.model.typical = chosen.model.quantiles, chosen.model.typical
        kept = {key: getattr(chosen.model.metadata, key) for key in ("blend", "ratios")}
        self.model.metadata = self.model.metadata.model_copy(update=kept)

    def scored_on(self) -> list[Any]:
        withheld = [self.data.withheld] if isinstance(self.data, WithheldSeries) else []
        return [self._true.float(), self.data.times, *self.parts.values(), self.left_out, *withheld]

    def described(self) -> dict[str, Any]:
        missing = self.series.values[..., : self.series.num_targets].isnan().double().mean()
        seasons, blend = [asdict(x) for x in self.model.metadata.seasons], self.model.metadata.blend
        shares = {
            name: {"rule": x, "share": y} for name, (x, y) in zip(self.series.variables, blend, strict=False) if y
        }
        return {"seasons": seasons, "missing": float(missing), "blend": shares}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        seasons = " and ".join(str(season["steps"]) for season in metrics["seasons"])
        lines = [
            f"{metrics['missing']:.1%} of the readings are missing." + f" Seasons: {seasons} steps." * bool(seasons)
        ]
        for name, blend in metrics.get("blend", {}).items():
            rule, share, of = blend["rule"], blend["share"], f" of {name}" * (self.series.num_targets > 1)
            served = f"by {rule} alone" if share == 1 else f"{share:.0%} {rule} and {1 - share:.0%} the network"
            lines.append(f"The network alone lost to a rule on validation, so the fills{of} are {served}.")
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


def _require_all_read(series: Series, setup: Setup) -> None:
    """A rule reads less than the network does."""
    if (rule := setup.model["name"]) not in RULES:
        return
    unread = {
        "dataset.known": series.known is not None,
        "dataset.past": setup.dataset.get("past") and rule not in ("ridge", "autoregression"),
        "task.readings_only": setup.task.readings_only,
    }
    if keys := [key for key, given in unread.items() if given]:
        raise SettingError(f"model={rule} does not read {' or '.join(keys)}. Leave that out, or use model=graphmamba.")
