"""What the tasks that learn labels share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from graphmamba.errors import SettingError
from graphmamba.tasks.objective.base import Objective
from graphmamba.tasks.objective.breakdown import label_breakdown
from graphmamba.tasks.objective.classes import Classes, Flags
from graphmamba.tasks.objective.outputs import Calibration
from graphmamba.tasks.objective.quantities import Quantities
from graphmamba.tasks.sources.loading import USERS_TABLES
from graphmamba.tasks.training.breakdown import Breakdown
from graphmamba.tasks.training.parts import Part
from graphmamba.tasks.training.task import Scores, Setup, Task


def reads_users_data(setup: Setup) -> bool:
    return setup.dataset["name"] in (*USERS_TABLES, "pyg")


def calibrates(setup: Setup) -> bool:
    """A benchmark measures the network, so there it is served as it is."""
    return reads_users_data(setup) if setup.task.calibrate is None else setup.task.calibrate


class LabelTask(Task):
    """A subclass sets ``objective`` to what ``objective_for`` returns, and implements ``outputs``.

    Its model's metadata keeps the objective's ``targets``, and as ``serving`` what ``calibrate`` has decided.
    """

    objective: Objective
    classes_objective: type[Classes] = Classes

    def objective_for(
        self, data: Any, parts: Mapping[str, Tensor], setup: Setup, describe: Callable[[int], str]
    ) -> Objective:
        """``data`` has ``y``, which is float64 for quantities, and the names ``classes`` or else ``num_classes``."""
        y, settings = data.y, setup.task
        if settings.objective == "regression" and y.dtype != torch.float64:
            raise SettingError("task.objective=regression needs your own labels. Those of this data set are classes.")
        kind = Quantities if y.dtype == torch.float64 else Flags if y.dim() == 2 else self.classes_objective
        return kind(
            y,
            parts,
            data.classes or range(data.num_classes),
            settings.select_by,
            features=self.ridge_features,
            describe=describe,
            unlabelled=getattr(data, "unlabelled", 0),
            is_users=reads_users_data(setup),
            is_stated=settings.objective is not None,
            targets=setup.init_from and setup.init_from.metadata.targets,
        )

    def outputs(self, part: str, quick: bool = False) -> Tensor:
        """The network's, for the labels of ``part``, on the CPU."""
        raise NotImplementedError

    def ridge_features(self) -> Tensor:
        """``[labels, features]`` for a ridge regression, as the predictor makes them."""
        raise NotImplementedError

    def label_loss(self, outputs: Tensor, rows: Tensor, part: Part) -> Tensor:
        """Of the labels ``rows``, which are this process's ``part`` of a batch."""
        return part.weighted(self.objective.loss(outputs, rows), self.objective.terms(rows))

    @property
    def calibration(self) -> Calibration:
        return self.model.metadata.serving

    def calibrate(self) -> None:
        if calibrates(self.run_setup):
            chosen = self.objective.calibration(self.outputs("val"))
            self.model.metadata = self.model.metadata.model_copy(update={"serving": chosen})

    def scores(self, part: str, quick: bool = False) -> Scores:
        return self.objective.scores(self.outputs(part, quick), part, self.calibration)

    def served(self, part: str) -> tuple[Tensor, Calibration]:
        """The outputs that ``scores`` judges, and how they are served."""
        return self.outputs(part), self.calibration

    def label_groups(self) -> Tensor | None:
        """``[labels]``: a number that labels share if they are not independent, such as a patient's. None: all are."""
        return None

    def breakdown(self, part: str) -> Breakdown:
        return label_breakdown(self.objective, part, *self.served(part), self.label_groups())

    def reference_scores(self, part: str) -> dict[str, Scores]:
        alone = {"network": self.objective.scores(self.outputs(part), part)} if self.calibration.rules else {}
        return self.objective.baselines(part) | alone

    def serving_remarks(self) -> list[str]:
        """Says what is served, where that is not the network as it is."""
        return self.calibration.remarks(self.objective.names)

    def described(self) -> dict[str, Any]:
        lines = self.serving_remarks()
        return self.objective.counts() | {"selected_by": self.monitor} | ({"serving": lines} if lines else {})

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return self.objective.remarks() + metrics.get("serving", [])

    def warnings(self, refit: bool) -> list[str]:
        return self.objective.warnings()
