"""What the tasks that label nodes and whole graphs share: their scores, their baselines and what they serve."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from graphmamba.errors import SettingError
from graphmamba.tasks.graphs.datasets import USERS_GRAPHS
from graphmamba.tasks.graphs.inputs import attribute_remarks
from graphmamba.tasks.metrics import selecting_metric
from graphmamba.tasks.objective.class_counts import ClassCounts
from graphmamba.tasks.objective.classification import check_monitor
from graphmamba.tasks.objective.decisions import Classes, serving_remarks
from graphmamba.tasks.objective.regression import Regression, ReportsLabels
from graphmamba.tasks.training.task import Scores, Setup, Task


class LabelTask(ReportsLabels, Task):
    """A subclass implements ``logits`` and ``ridge_features``. Its ``data`` has ``y``, ``parts`` and ``classes``.

    A benchmark measures the network, so there it is served as it is.
    """

    def __init__(self, data: Any, setup: Setup, describe: Callable[[int], str]) -> None:
        """``describe`` names a labelled row."""
        super().__init__(data, setup)
        settings, self._is_users = setup.task, setup.dataset["name"] in USERS_GRAPHS
        self._names = data.classes or range(data.num_classes)
        if settings.objective == "regression" or data.y.dtype == torch.float64:
            earlier = setup.init_from and setup.init_from.metadata.targets
            self.monitor = selecting_metric(vars(settings) | {"objective": "regression"})
            if settings.objective is None and settings.select_by not in (None, self.monitor):
                raise SettingError(
                    f"task.select_by={settings.select_by} is for classes, and the labels look like quantities. Leave "
                    "it out, or set task.objective=classification."
                )
            self.regression = Regression(data.y, data.parts, data.classes, describe, earlier)
            self.regression.require_for(self.monitor)
            return
        self.classes = Classes(data.y, data.parts, data.num_classes)
        if settings.select_by is None and self._has_rare_class:
            self.monitor = "loss"
        check_monitor(self.monitor, data.num_classes, self.classes.are_flags)
        self.class_counts = ClassCounts.of(data.y, data.parts, self._names)
        self.class_counts.require_for(self.monitor)

    @property
    def _has_rare_class(self) -> bool:
        return self._is_users and self.regression is None and self.classes.has_rare

    @torch.no_grad()
    def start_at_the_prior(self, head: nn.Module | None) -> None:
        """Otherwise the first epochs teach every weight that a class is rare, and not what marks it."""
        if self._has_rare_class and isinstance(head, nn.Linear):
            head.bias.copy_(self.classes.prior.log() - self.classes.prior.log().mean())

    def logits(self, part: str, quick: bool = False) -> Tensor:
        """The network's outputs for the rows of ``part``, on the CPU."""
        raise NotImplementedError

    def ridge_features(self) -> Tensor:
        """``[rows, features]``, as the predictor makes them."""
        raise NotImplementedError

    def calibrate(self) -> None:
        if not (self._is_users if self.settings.calibrate is None else self.settings.calibrate):
            return
        if self.regression is not None:
            serving = self.regression.serving(self.logits("val"), self.ridge_features(), self.monitor)
        else:
            serving = self.classes.serving(self.logits("val"), self.monitor)
        self.model.metadata = self.model.metadata.model_copy(update={"serving": serving})

    def scores(self, part: str, quick: bool = False) -> Scores:
        serving = self.model.metadata.serving
        outputs = serving.blended(self.logits(part, quick), lambda: self.ridge_features()[self.data.parts[part]])
        if self.regression is not None:
            return self.regression.scores(outputs, part)
        return self.classes.scores(outputs, part, serving)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        if self.regression is not None:
            found = self.regression.references(self.ridge_features(), part)
        else:
            found = self.classes.references(part)
        if self.model.metadata.serving.rules:
            found["network"] = (self.regression or self.classes).scores(self.logits(part), part)
        return found

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return attribute_remarks(self.model.metadata) + super().remarks(metrics) + metrics.get("serving", [])

    def described(self) -> dict[str, Any]:
        remarks = serving_remarks(self.model.metadata.serving, self._names)
        return super().described() | ({"serving": remarks} if remarks else {})
