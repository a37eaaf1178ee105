"""What the tasks on labels that change share: their scores, their baselines and what they serve."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from data_pipelines.errors import DataError
from graphmamba.tasks.events.snapshots.blends import Blend, calibrates, choose_blend
from graphmamba.tasks.metrics import REGRESSION, selecting_metric
from graphmamba.tasks.objective.class_counts import ClassCounts
from graphmamba.tasks.objective.classification import check_monitor, rare_class_scores
from graphmamba.tasks.objective.decisions import Classes, serving_remarks
from graphmamba.tasks.objective.outputs import AS_IT_IS, Serving
from graphmamba.tasks.objective.regression import Regression, ReportsLabels
from graphmamba.tasks.temporal_node.model import WithLabels
from graphmamba.tasks.training.task import Scores, Setup

RANKINGS = ("average_precision", "auroc")


class LabelsOverTime(ReportsLabels):
    """A task calls ``take_labels``, and implements ``outputs``, ``ridge_features`` and ``label_rules``."""

    model: Any

    def take_labels(self, data: Any, rows: dict[str, Tensor], setup: Setup, describe: Callable[[int], str]) -> str:
        """``rows`` are the masks of the parts, and ``describe`` names a row. Returns the score that picks the epoch."""
        self.rows, self.y, monitor = rows, data.y, setup.task.select_by
        if setup.task.objective == "regression" or data.y.dtype == torch.float64:
            monitor = selecting_metric(vars(setup.task) | {"objective": "regression"})
            earlier = setup.init_from and setup.init_from.metadata.targets
            self.regression = Regression(data.y, rows, data.classes, describe, earlier)
            self.regression.require_for(monitor)
            return monitor
        if any(monitor == metric.name for metric in REGRESSION):
            check_monitor(monitor, len(data.classes))
        if len(data.y[rows["train"]].unique()) < 2:
            raise DataError("All labels of the training period are of one class, so it can teach nothing. Add rows.")
        self.classes = Classes(data.y, rows, len(data.classes))
        self.class_counts = ClassCounts.of(data.y, rows, data.classes, data.unlabelled)
        # Average precision is of the classes that are not the commonest in training.
        self.rare = torch.arange(len(data.classes)) != self.classes.prior.argmax()
        return "loss" if monitor in RANKINGS and len(data.y[rows["val"]].unique()) < 2 else monitor

    def outputs(self, part: str) -> Tensor:
        """The network's, for the labels of ``part``, on the CPU."""
        raise NotImplementedError

    def ridge_features(self) -> Tensor:
        """``[labels, features]``, as the predictor makes them."""
        raise NotImplementedError

    def label_rules(self) -> dict[str, Tensor]:
        """``[labels, classes]`` probabilities from earlier labels, which the network is not given."""
        raise NotImplementedError

    @cached_property
    def _rules(self) -> dict[str, Tensor]:
        return self.label_rules()

    def calibrate(self) -> None:
        if not calibrates(self.run_setup):
            return
        outputs, with_labels = self.outputs("val"), None
        if self.regression is not None:
            serving = self.regression.serving(outputs, self.ridge_features(), self.monitor)
        else:
            serving = self.classes.serving(outputs, self.monitor)

            def served_with(blend: Blend) -> WithLabels:
                blended = blend.of(outputs.log_softmax(1), self._rules[blend.rule][self.rows["val"]])
                prior = tuple(self.classes.prior.tolist())
                return WithLabels(blend=blend, serving=self.classes.serving(blended, self.monitor), prior=prior)

            blend = choose_blend(
                self._scores(outputs, "val", serving),
                self._rule_scores("val"),
                {self.monitor: -1 if self.monitor == "loss" else 1},
                lambda blends: [self._scores_with(outputs, "val", served_with(x)) for x in blends],
            )
            with_labels = None if blend is None else served_with(blend)
        self.model.metadata = self.model.metadata.model_copy(update={"serving": serving, "with_labels": with_labels})

    def scores(self, part: str, quick: bool = False) -> Scores:
        metadata, outputs = self.model.metadata, self.outputs(part)
        if metadata.with_labels is not None:
            return self._scores_with(outputs, part, metadata.with_labels)
        return self._scores(outputs, part, metadata.serving)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        metadata = self.model.metadata
        if self.regression is not None:
            found = self.regression.references(self.ridge_features(), part)
        else:
            found = self._rule_scores(part)
        if metadata.with_labels is not None:
            found["without labels"] = self._scores(self.outputs(part), part, metadata.serving)
        elif metadata.serving.rules:
            found["network"] = self._scores(self.outputs(part), part)
        return found

    def _rule_scores(self, part: str) -> dict[str, Scores]:
        return {name: self.scores_of_rule(x, part) for name, x in self._rules.items()}

    def scores_of_rule(self, probabilities: Tensor, part: str) -> Scores:
        return self._scores(probabilities[self.rows[part]].clamp(min=1e-6).log(), part)

    def _scores_with(self, outputs: Tensor, part: str, chosen: WithLabels) -> Scores:
        blended = chosen.blend.of(outputs.log_softmax(1), self._rules[chosen.blend.rule][self.rows[part]])
        return self._scores(blended, part, chosen.serving)

    def _scores(self, outputs: Tensor, part: str, serving: Serving = AS_IT_IS) -> Scores:
        outputs, y = serving.blended(outputs, lambda: self.ridge_features()[self.rows[part]]), self.y[self.rows[part]]
        if self.regression is not None:
            return self.regression.scores(outputs, part)
        scores = rare_class_scores(outputs.log_softmax(1), y, self.rare) | self.classes.scores(outputs, part, serving)
        return {name: x for name, x in scores.items() if name not in RANKINGS or y.min() < y.max()}

    def described(self) -> dict[str, Any]:
        metadata, lines = self.model.metadata, []
        if (chosen := metadata.with_labels) is not None:
            lines.append(
                f"The network lost to {chosen.blend.rule} on validation, so this run scores {chosen.blend.described}. "
                "Give predict the labels so far, as labels=."
            )
        lines += serving_remarks(metadata.serving if chosen is None else chosen.serving, metadata.classes)
        return super().described() | ({"serving": lines} if lines else {})

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return super().remarks(metrics) + metrics.get("serving", [])
