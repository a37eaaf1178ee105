"""What the tasks on labels that change share: rules on the earlier labels, and blends with them."""

from functools import cached_property

import torch
from torch import Tensor

from graphmamba.tasks.events.snapshots.blends import Blend, choose_blend
from graphmamba.tasks.objective.classes import Classes, RankedClasses
from graphmamba.tasks.objective.task import LabelTask, calibrates
from graphmamba.tasks.temporal_node.model import WithLabels
from graphmamba.tasks.training.task import Scores


class LabelsOverTime(LabelTask):
    """A subclass also implements ``label_rules``."""

    classes_objective = RankedClasses

    def label_rules(self, prior: Tensor) -> dict[str, Tensor]:
        """``[labels, classes]`` probabilities from earlier labels, which the network is not given."""
        raise NotImplementedError

    @cached_property
    def _prior(self) -> Tensor:
        return self.objective.prior if isinstance(self.objective, Classes) else torch.zeros(0)

    @cached_property
    def _rules(self) -> dict[str, Tensor]:
        return self.label_rules(self._prior) if len(self._prior) else {}

    def calibrate(self) -> None:
        super().calibrate()
        if not (self._rules and calibrates(self.run_setup)):
            return
        outputs = self.outputs("val")

        def served_with(blend: Blend) -> WithLabels:
            calibration = self.objective.calibration(self._blended(outputs, "val", blend))
            return WithLabels(blend=blend, serving=calibration, prior=tuple(self._prior.tolist()))

        blend = choose_blend(
            self.objective.scores(outputs, "val", self.calibration),
            self._rule_scores("val"),
            {self.monitor: -1 if self.monitor == "loss" else 1},
            lambda blends: [self._scores_with(outputs, "val", served_with(x)) for x in blends],
        )
        self.model.metadata = self.model.metadata.model_copy(update={"with_labels": blend and served_with(blend)})

    def scores(self, part: str, quick: bool = False) -> Scores:
        if (chosen := self.model.metadata.with_labels) is None:
            return super().scores(part)
        return self._scores_with(self.outputs(part), part, chosen)

    def reference_scores(self, part: str) -> dict[str, Scores]:
        if self.model.metadata.with_labels is not None:
            return self._rule_scores(part) | {"without labels": super().scores(part)}
        others = {name: x for name, x in super().reference_scores(part).items() if name != "majority"}
        return self._rule_scores(part) | others

    def _rule_scores(self, part: str) -> dict[str, Scores]:
        return {name: self.scores_of_rule(x, part) for name, x in self._rules.items()}

    def scores_of_rule(self, probabilities: Tensor, part: str) -> Scores:
        return self.objective.scores(probabilities[self.objective.parts[part]].clamp(min=1e-6).log(), part)

    def _blended(self, outputs: Tensor, part: str, blend: Blend) -> Tensor:
        return blend.of(outputs.log_softmax(1), self._rules[blend.rule][self.objective.parts[part]])

    def _scores_with(self, outputs: Tensor, part: str, chosen: WithLabels) -> Scores:
        return self.objective.scores(self._blended(outputs, part, chosen.blend), part, chosen.serving)

    def serving_remarks(self) -> list[str]:
        if (chosen := self.model.metadata.with_labels) is None:
            return super().serving_remarks()
        return [
            f"The network lost to {chosen.blend.rule} on validation, so this run scores {chosen.blend.described}. "
            "Give predict the labels so far, as labels=.",
            *chosen.serving.remarks(self.objective.names),
        ]
