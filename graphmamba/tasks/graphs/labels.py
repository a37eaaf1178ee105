"""What the tasks that label nodes and whole graphs share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from graphmamba.errors import SettingError
from graphmamba.tasks.graphs.inputs import attribute_remarks
from graphmamba.tasks.objective.task import LabelTask
from graphmamba.tasks.training.task import Setup


class StaticLabelTask(LabelTask):
    def __init__(self, data: Any, setup: Setup, describe: Callable[[int], str]) -> None:
        """``describe`` names a labelled row."""
        super().__init__(data, setup)
        self.objective = self.objective_for(data, data.parts, setup, describe)
        self.monitor, settings = self.objective.monitor, setup.task
        if settings.objective is None and settings.select_by not in (None, self.monitor):
            raise SettingError(
                f"task.select_by={settings.select_by} is for classes, and the labels look like quantities. Leave "
                "it out, or set task.objective=classification."
            )

    @torch.no_grad()
    def start_at_the_prior(self, head: nn.Module | None) -> None:
        if isinstance(head, nn.Linear) and (bias := self.objective.initial_bias()) is not None:
            head.bias.copy_(bias)

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return attribute_remarks(self.model.metadata) + super().remarks(metrics)
