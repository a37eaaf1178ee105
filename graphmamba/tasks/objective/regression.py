"""The loss, the scores and the baselines of ``task.objective=regression``."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from data_pipelines.errors import DataError, and_more
from data_pipelines.graphs.scaling import TAIL
from data_pipelines.influence import softly_bounded
from data_pipelines.series.faults import is_far, ordinary_range
from data_pipelines.tables.table import quote
from graphmamba.devices import to_device
from graphmamba.errors import SettingError
from graphmamba.models.ridge import Ridge
from graphmamba.tasks.objective.class_counts import ReportsClasses
from graphmamba.tasks.objective.outputs import AS_IT_IS, Serving, Target, in_units
from graphmamba.tasks.training.task import Scores

SQUARED_UP_TO = 3  # standard deviations; beyond it the loss is linear, so that one far label cannot steer training
LARGEST = 100  # standard deviations, beyond which the loss would lose the digits of the other labels
RIDGE_FEATURES = 1024  # more are projected at random onto so many
SHARES = (0.9, 0.75, 0.5, 0.25, 0.1, 0.01)  # of the network in a blend


class Regression:
    """The labels ``y`` ``[rows, targets]``, in float64 and NaN where unknown.

    Args:
        y: The labels.
        parts: The rows of ``train``, ``val`` and ``test``.
        names: Those of the targets.
        describe: Names a row, for a warning.
        earlier: The targets of a model that training starts from. If they have these names, their scaling is kept.
    """

    def __init__(
        self,
        y: Tensor,
        parts: Mapping[str, Tensor],
        names: Sequence[object] | None,
        describe: Callable[[int], str],
        earlier: Sequence[Target] | None = None,
    ) -> None:
        if y.dtype != torch.float64 or names is None:
            raise SettingError("task.objective=regression needs your own labels. Those of this data set are classes.")
        self.y, self.parts, self._describe = y, parts, describe
        self.counts = {
            str(name): {part: int((~y[rows, k].isnan()).sum()) for part, rows in parts.items()}
            for k, name in enumerate(names)
        }
        for name, counts in self.counts.items():
            if empty := [part for part, count in counts.items() if not count]:
                raise DataError(f"The {empty[0]} part has no label for {quote(name)}. Add some, or leave it out.")
        ordinary = ordinary_range(y[parts["train"]][:, None], TAIL)[:, 0]
        self._far = is_far(y, ordinary)
        self.targets = tuple(map(_target, self.counts, y[parts["train"]].T, ordinary.T))
        if earlier is not None and [target.name for target in earlier] == list(self.counts):
            self.targets = tuple(
                then.model_copy(update={"non_negative": now.non_negative})
                for then, now in zip(earlier, self.targets, strict=True)
            )
        self.scaled = softly_bounded(self._as_outputs(y), -LARGEST, LARGEST).float()

    def _as_outputs(self, y: Tensor) -> Tensor:
        return torch.stack([target.as_output(x) for target, x in zip(self.targets, y.unbind(-1), strict=True)], -1)

    def require_for(self, metric: str) -> None:
        if metric == "r2" and "r2" not in self.scores(torch.zeros_like(self.scaled[self.parts["val"]]), "val"):
            raise DataError("task.select_by=r2 needs validation labels that vary. Use task.select_by=mae.")

    def loss(self, outputs: Tensor, rows: Tensor | slice) -> Tensor:
        known = ~self.scaled[rows].isnan().flatten()
        places, y = to_device((known.nonzero()[:, 0], self.scaled[rows].flatten()[known]), outputs.device)
        return F.huber_loss(outputs.float().flatten()[places], y, "sum", SQUARED_UP_TO) / max(len(y), 1)

    def terms(self, rows: Tensor | slice) -> Tensor:
        """How many labels ``loss`` averages over."""
        return (~self.scaled[rows].isnan()).sum()

    def scores(self, outputs: Tensor, part: str) -> Scores:
        """Means over the targets, and each target's own if there are several. ``r2`` needs labels that vary."""
        y = self.y[self.parts[part]]
        errors = in_units(outputs, self.targets) - y
        errors = errors.nan_to_num(torch.inf).where(~y.isnan(), torch.nan)  # so that no failed output is passed over
        mse, variance = errors.square().nanmean(0), (y - y.nanmean(0)).square().nanmean(0)
        found = {"mae": errors.abs().nanmean(0), "rmse": mse.sqrt()}
        found |= {"r2": 1 - mse / variance} if variance.all() else {}
        scores = {score: float(values.mean()) for score, values in found.items()}
        for score, values in found.items() if len(self.targets) > 1 else ():
            scores |= {f"{score}_{name}": float(x) for name, x in zip(self.counts, values, strict=True)}
        return scores | {"loss": float(self.loss(outputs, self.parts[part]))}

    def references(self, features: Tensor, part: str) -> dict[str, Scores]:
        """The training mean and median, and a ridge regression on ``features`` ``[rows, channels]``."""
        x = features[self.parts[part]].double()
        return {name: self.scores(x @ w.T + b, part) for name, (w, b) in self._baselines(features).items()}

    def _baselines(self, features: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """Each as weights ``[targets, channels]`` and a bias, in float64."""
        x, y, projection = features.float(), self.y[self.parts["train"]], None
        if x.shape[1] > RIDGE_FEATURES:
            projection = torch.randn(x.shape[1], RIDGE_FEATURES, generator=torch.Generator().manual_seed(0))
            x = x @ projection
        deviation, mean = torch.std_mean(x[self.parts["train"]], 0, correction=0)
        deviation = deviation.where(deviation > 1e-6, torch.inf)
        x, fitted = (x - mean) / deviation, []
        for target in self.scaled.split(1, 1):  # each gets a penalty of its own
            ridge = Ridge(x.shape[1], 1)
            ridge.fit(*([(x[self.parts[name]], target[self.parts[name]])] for name in ("train", "val")))
            fitted.append(ridge.weight[:, 0].double())
        weights, bias = torch.stack(fitted)[:, :-1] / deviation, torch.stack(fitted)[:, -1]
        bias = bias - weights @ mean.double()
        weights = weights if projection is None else weights @ projection.T.double()
        constants = {"mean": y.nanmean(0), "median": y.nanmedian(0).values}
        rules = {name: (torch.zeros_like(weights), self._as_outputs(value)) for name, value in constants.items()}
        return rules | {"ridge": (weights, bias)}

    def serving(self, outputs: Tensor, features: Tensor, monitor: str) -> Serving:
        """For each target at which the network's validation ``outputs`` lose to a baseline, the best blend with one.

        Unless ``monitor`` names a score, both ``mae`` and ``rmse`` count: each as a multiple of the baselines' best.
        """
        y, x, outputs = self.y[self.parts["val"]], features[self.parts["val"]].double(), outputs.cpu().double()
        baselines, powers = self._baselines(features), {"mae": [1], "rmse": [2], "r2": [2]}.get(monitor, [1, 2])
        rules = {name: x @ weights.T + bias for name, (weights, bias) in baselines.items()}

        def errors(outputs: Tensor) -> Tensor:
            distance = (in_units(outputs, self.targets) - y).abs()
            return torch.stack([distance.pow(power).nanmean(0).pow(1 / power) for power in powers]) + 1e-300

        best = torch.stack(list(map(errors, rules.values()))).amin(0)
        choices = [("mean", 1.0), ("ridge", 0.0), *((name, share) for name in rules for share in SHARES)]
        ratios = torch.stack([(errors(rules[name].lerp(outputs, share)) / best).amax(0) for name, share in choices])
        if not (places := ratios.argmin(0).where(ratios[0] > 1, 0)).any():
            return AS_IT_IS
        names, shares = zip(*(choices[place] for place in places), strict=True)
        weights = tuple(tuple(baselines[name][0][k].tolist()) for k, name in enumerate(names))
        bias = tuple(float(baselines[name][1][k]) for k, name in enumerate(names))
        return Serving(rules=names, share=shares, bias=bias, weights=weights if "ridge" in names else None)

    def warnings(self) -> list[str]:
        if not len(places := self._far.nonzero()):
            return []
        row, column = places[0].tolist()
        return [
            f"{self._describe(row)} has the label {float(self.y[row, column]):.10g} for "
            f"{quote(self.targets[column].name)}, far outside the usual ones of training{and_more(len(places))}. It "
            "is used as it is. If it is a mistake or marks a gap, correct it or leave it empty."
        ]


def _target(name: str, values: Tensor, ordinary: Tensor) -> Target:
    """A few far labels do not decide the scale, or the model could not tell the others apart."""
    values = values[~values.isnan()]
    usual = values[~is_far(values, ordinary)]
    mean, deviation = float(usual.mean()), float(usual.std(correction=0)) if usual.min() < usual.max() else 1.0
    target = Target(name=name, mean=mean, deviation=deviation, non_negative=bool(values.min() >= 0))
    if len(usual) == len(values):
        return target
    linear = target.as_output(torch.stack(usual.aminmax())).tolist()
    extremes = softly_bounded(target.as_output(torch.stack(values.aminmax())), *linear).tolist()
    return target.model_copy(update={"linear": tuple(linear), "extremes": tuple(extremes)})


class ReportsLabels(ReportsClasses):
    """``ReportsClasses`` for a task that sets either ``class_counts`` or ``regression``."""

    regression: Regression | None = None
    monitor: str

    def described(self) -> dict[str, Any]:
        labels = super().described() if self.regression is None else {"targets": self.regression.counts}
        return labels | {"selected_by": self.monitor}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        if self.regression is None:
            return super().remarks(metrics)
        found = "The labels are taken for quantities. If they are classes, set task.objective=classification."
        several = "Scores are means over the targets. metrics.json has those of each."
        return [found] * (self.run_setup.task.objective is None) + [several] * (len(self.regression.targets) > 1)

    def warnings(self, refit: bool) -> list[str]:
        return super().warnings(refit) if self.regression is None else self.regression.warnings()
