"""Fine-tunes ``model=pretrained`` to fill gaps."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from data_pipelines.series.series import Series
from graphmamba.models.pretrained.window import in_patches, reach_of
from graphmamba.tasks.series.impute.batches import Query
from graphmamba.tasks.series.impute.model import PRETRAINED
from graphmamba.tasks.series.impute.pretrained import STEPS as WINDOW, fine_tuning_loss
from graphmamba.tasks.series.impute.readings import Readings
from graphmamba.tasks.series.impute.training import ImputeTask
from graphmamba.tasks.training.task import Setup

BLOCK = 8  # steps with gaps, whose errors are taken to be unlike those of the next so many
MIN_BATCHES, MAX_BATCHES = 4, 50  # in an epoch


class PretrainedImputeTask(ImputeTask):
    def __init__(self, series: Series, setup: Setup) -> None:
        super().__init__(series, setup)
        self.note_pretrained()

    def _batches_per_epoch(self, steps: int) -> int:
        return min(max(steps // 64, MIN_BATCHES), MAX_BATCHES)

    @cached_property
    def _trained_on(self) -> tuple[Readings, Tensor]:
        """All steps up to the last of training, without the readings of other parts, and the steps of training."""
        trained = self.parts["train"] | self.run_setup.refit
        steps = trained.nonzero()[:, 0]
        return Readings.of(self._split.within(trained).until(int(steps[-1]) + 1), self.model.metadata), steps

    def loss(self, step: int) -> Tensor:
        """Of new gaps in one window."""
        (readings, trained), (_, statistics, gaps) = self._trained_on, self._drawn_from
        part = self.part(self.trainer.world_size if self.splits_batches else 1)
        draws = torch.randint(1 << 62, (part.size, 2))[part.rows][0].tolist()
        reach = reach_of(tuple(season.steps for season in self.model.metadata.seasons))
        steps = min(WINDOW, in_patches(len(readings)))
        start = min(max(int(trained[draws[0] % len(trained)]) - steps // 2, 0), in_patches(len(readings)) - steps)
        readings, start = readings.at(slice(max(start - reach, 0), start + steps + reach)), min(start, reach)
        hidden, count = torch.zeros(readings.values.shape, dtype=torch.bool), min(steps, len(readings) - start)
        gaps = replace(gaps, longest=min(gaps.longest, count // 2), longest_blackout=min(gaps.longest, count // 8 + 1))
        hidden[..., start : start + count] = gaps.draw(
            count, self.settings.hidden_share, np.random.default_rng(draws[1])
        )
        actual = readings.values[:, : statistics.targets]
        query = Query(readings.without(hidden), statistics, hidden[:, : statistics.targets], actual)
        return part.weighted(fine_tuning_loss(self.model, query, start, steps))

    def validation_losses(self) -> tuple[Tensor, float]:
        errors = self.evaluations["val"].quick_errors().abs() ** (1 if self.settings.loss == "mae" else 2)
        errors = errors.nansum((0, 1))[errors.isfinite().any(0).any(0)]
        return errors, len(errors) / BLOCK

    def _quick_errors(self, part: str) -> Tensor:
        errors = self.evaluations[part].quick_errors()
        return errors[errors.isfinite()]


def impute_task(series: Series, setup: Setup) -> ImputeTask:
    return (PretrainedImputeTask if setup.model["name"] == PRETRAINED else ImputeTask)(series, setup)
