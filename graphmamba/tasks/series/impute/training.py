"""Learns to fill gaps from a gappy series alone, by hiding more of its readings."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from data_pipelines.errors import DataError, listed
from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.series import Series
from data_pipelines.series.withheld import WithheldSeries
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.tasks.series.datasets import USERS_SERIES
from graphmamba.tasks.series.doubts import doubts, seen_test_period
from graphmamba.tasks.series.fine_tuning import FINE_TUNED, NOT_FINE_TUNED
from graphmamba.tasks.series.impute.batches import Batch
from graphmamba.tasks.series.impute.building import Split, build_imputer
from graphmamba.tasks.series.impute.calibration import calibrate
from graphmamba.tasks.series.impute.evaluation import Evaluation
from graphmamba.tasks.series.impute.gap_generator import GapGenerator
from graphmamba.tasks.series.impute.graph import UNLINKED
from graphmamba.tasks.series.impute.linear import RULES
from graphmamba.tasks.series.impute.model import NETWORK, Imputer
from graphmamba.tasks.series.impute.plots import plot_filled
from graphmamba.tasks.series.impute.sampling import training_batches
from graphmamba.tasks.series.impute.serving import estimate
from graphmamba.tasks.series.quantiles import scale_loss
from graphmamba.tasks.series.training import SeriesTask
from graphmamba.tasks.training.breakdown import Breakdown
from graphmamba.tasks.training.parts import Part
from graphmamba.tasks.training.task import Scores, Setup, Task

MIN_STEPS = 20
MIN_BATCHES, MAX_BATCHES, PASSES = 20, 100, 4  # in an epoch
LONGEST_OUTAGE = 14  # days, or else cycles of the shortest season


class ImputeTask(SeriesTask):
    """Training sees the training steps alone, validation also its own, and the test all but its hidden readings."""

    model: Imputer

    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup)
        settings, targets, self.parts = setup.task, series.num_targets, self._parts()
        if from_tables := setup.dataset["name"] in USERS_SERIES:
            _require_all_read(series, setup)
        # Without any, the model would choose edges of its own, and those are not the user's graph.
        setup.ablation.require_edges(len(series.edges.weight) > 0 or self.protocol.derives_edges)
        left_out, reorder = list(map(str, settings.left_out or ())), from_tables and settings.node_order == "readings"
        self._split = split = Split.of(self.series, self.parts, left_out, reorder)
        self.model, statistics, readings = build_imputer(split, self.protocol, setup)
        self.series, metadata = split.series, self.model.metadata

        missing = readings.values.isnan()
        cycle = metadata.clock.steps_per_day or min(readings.seasons, default=24)
        gaps = GapGenerator((missing & ~missing.all(2, keepdim=True)).numpy(), targets, LONGEST_OUTAGE * cycle)
        self.evaluations = {part: Evaluation(self.model, split, part, gaps) for part in ("val", "test")}
        # A blackout of days is too rare to score, as one would outweigh all other gaps. But the model must have met it.
        self._drawn_from = readings, statistics, replace(gaps, longest_blackout=gaps.longest)
        self._batches = training_batches(self.model, *self._drawn_from, self.part)
        self._unit = metadata.scaler()[1][:, :targets].mean(0)
        self.steps_per_epoch = settings.batches_per_epoch or self._batches_per_epoch(len(readings))

    def _batches_per_epoch(self, steps: int) -> int:
        return min(max(PASSES * len(self.series.nodes) * steps // self.settings.batch_cells, MIN_BATCHES), MAX_BATCHES)

    def _parts(self) -> dict[str, Tensor]:
        """``[steps]`` for each part, true at its steps."""
        if isinstance(self.series, WithheldSeries):
            return {name: self.series.part == place for place, name in enumerate(PARTS)}
        if (steps := len(self.series.times)) < MIN_STEPS:
            raise DataError(
                f"The series has {steps} steps: too few to train, validate and test. That takes {MIN_STEPS}."
            )
        step = torch.arange(steps)
        return {name: (step >= part.start) & (step < part.stop) for name, part in self.split(MIN_STEPS).items()}

    def warnings(self, refit: bool) -> list[str]:
        found, statistics = doubts(self.series, self.model.metadata), self.model.statistics
        if not isinstance(self.series, WithheldSeries):
            found += seen_test_period(self.series.times, int(self.parts["test"].byte().argmax()), self.inherited)
        silent, nodes = self.series.values[..., : statistics.targets].isnan().all(2).all(0), np.array(self.series.nodes)
        notes = {
            "no readings, so estimated from the neighbours": silent & statistics.linked & ~self._split.left_out,
            UNLINKED: silent & ~statistics.linked,
            "no readings in the training period, so filled without peers"
            + (" until the refit" if refit else ". refit=true trains on all rows"): ~silent & ~statistics.familiar,
        }
        return found + [f"{listed(nodes[x.numpy()].tolist())}: {note}." for note, x in notes.items() if x.any()]

    def fit_closed_forms(self) -> bool:
        return self.model.learns

    def batches(self) -> Iterator[Batch]:
        """Training batches without end, for a loop of your own. Their gaps are drawn from torch's generator."""
        return (batch for batch, _ in training_batches(self.model, *self._drawn_from, Part))

    def loss(self, step: int) -> Tensor:
        if step == 0:  # no draw outlasts its epoch, so a resumed run sees the same batches
            self._batches = training_batches(self.model, *self._drawn_from, self.part)
        batch, part = next(self._batches)
        output, (_, target, _) = self.model(batch), batch.places
        actual, unit = to_device((batch.actual, self._unit[target]), self.device)
        error = (actual - output.value) / unit
        # The scales are learned in units of z, in which a quiet hour counts as much as a busy one.
        spread = scale_loss(((actual - output.value) / output.slope).detach(), output.down, output.up)
        total = (error.abs() if self.settings.loss == "mae" else error.square()).sum() + spread.sum() / 2
        return part.weighted((total / max(len(error), 1)).float(), len(error))

    def scores(self, part: str, quick: bool = False) -> Scores:
        if not quick:
            return self.evaluations[part].scores()
        errors = self._quick_errors(part)
        return {"mae": float(errors.abs().mean()), "mse": float(errors.square().mean())}

    def _quick_errors(self, part: str) -> Tensor:
        return torch.cat([self.model(x).value.detach().cpu() - x.actual for x in self.evaluations[part].quick_batches])

    def reference_scores(self, part: str) -> dict[str, Scores]:
        return self.evaluations[part].rule_scores()

    def breakdown(self, part: str) -> Breakdown:
        return self.evaluations[part].breakdown()

    def calibrate(self) -> None:
        calibrate(self.model, self.evaluations["val"])

    def adopt_calibration(self, chosen: Task) -> None:
        super().adopt_calibration(chosen)
        self.model.quantiles, self.model.typical = chosen.model.quantiles, chosen.model.typical
        self.model.record(blend=chosen.model.metadata.blend, ratios=chosen.model.metadata.ratios)

    def scored_on(self) -> list[Any]:
        withheld = [self.data.withheld] if isinstance(self.data, WithheldSeries) else []
        return [self._split.truth.float(), self.data.times, *self.parts.values(), self._split.left_out, *withheld]

    def described(self) -> dict[str, Any]:
        missing = self.series.values[..., : self.series.num_targets].isnan().double().mean()
        seasons, blend = [asdict(x) for x in self.model.metadata.seasons], self.model.metadata.blend
        shares = {
            name: {"rule": x, "share": y} for name, (x, y) in zip(self.series.variables, blend, strict=False) if y
        }
        return super().described() | {"seasons": seasons, "missing": float(missing), "blend": shares}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        seasons = " and ".join(str(season["steps"]) for season in metrics["seasons"])
        lines = [
            f"{metrics['missing']:.1%} of the readings are missing." + f" Seasons: {seasons} steps." * bool(seasons)
        ]
        if (tuned := metrics.get("fine_tuned")) is not None:
            lines.append(FINE_TUNED if tuned else NOT_FINE_TUNED)
        for name, blend in metrics.get("blend", {}).items():
            rule, share, of = blend["rule"], blend["share"], f" of {name}" * (self.series.num_targets > 1)
            served = f"by {rule} alone" if share == 1 else f"{share:.0%} {rule} and {1 - share:.0%} the network"
            lines.append(f"Validation favours a rule's help, so the fills{of} are {served}.")
        return lines

    def probe(self) -> None:
        if self.model.method == NETWORK:
            self.model(self.evaluations["val"].quick_batches[0])

    def draw(self, part: str, folder: Path) -> None:
        evaluation, series = self.evaluations[part], self.series
        query, title = next(evaluation.queries()), f"{series.variables[0]}: {part} gaps"
        columns = estimate(self.model, query).with_quantiles(self.model)
        plot_filled(series.nodes, series.times[evaluation.span], query, columns, title, folder / "filled.png")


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
